"""From the network's results to gains, and to what it believes about each output.

In moving sound, each output bids to keep its own y and to take its r, which is the other's y at this microphone. The
bids on one sound are set against each other, so its two gains add up to 1, and nothing is thrown away.
"""

import numpy as np

from rtsep.dsp.jit import inlined, realtime
from rtsep.dsp.vector_math import sigmoid

# Rows of the results. A pair is for y and for r.
CAREFUL, CLEAN = 0, 2  # pairs: bids, and gains that also remove noise
SPEECH = 4  # the talker's own share of the microphone's power
QUICK, ERROR = 5, 7  # streams only: bids for filters of ±1 ms, and the share of that power that is wrong in the output
SLOPES = 5  # clips only, from here on: see `clip.in_bins`
OVERSHOOT = 0.02  # gains are stretched by this at either end and cut, so that they can reach 0 and 1
SPEAKING = 0.18  # a talker's share of their microphone's power, from which they count as active
UNSHARED = 1e4  # times the other microphone's power
MUTING = 0.8  # log-odds that `suppress` takes from every gain


@inlined
def gain(odds: np.float32) -> np.float32:
    stretched = np.float32(1 + 2 * OVERSHOOT) * sigmoid(odds) - np.float32(OVERSHOOT)
    return min(max(stretched, np.float32(0)), np.float32(1))


@realtime
def keep_unshared(results: np.ndarray, bids: int, powers: np.ndarray) -> None:
    """Raise the bids on sound that only one output's microphone hears, which the other would have no way to take."""
    bands = powers.shape[1]
    for k in range(2):
        for band in range(bands):
            if powers[k, band] > UNSHARED * powers[1 - k, band]:
                results[bids, k * bands + band] += 2 * np.log(
                    powers[k, band] / (UNSHARED * powers[1 - k, band] + 1e-37)
                )


@realtime
def share_out(results: np.ndarray, bids: int, muting: float, gains: np.ndarray) -> None:
    """Fill gains (y or r, output, band) from the pair of rows at `bids`."""
    bands = gains.shape[2]
    for k in range(2):
        keep, take = results[bids, k * bands :], results[bids + 1, (1 - k) * bands :]
        for band in range(bands):
            odds = keep[band] - take[band]
            gains[0, k, band], gains[1, 1 - k, band] = gain(odds - np.float32(muting)), gain(-odds - np.float32(muting))


@realtime
def remove_noise(results: np.ndarray, floor: float, gains: np.ndarray) -> None:
    """Move gains that only share the sound out toward the clean ones, until `floor` of what they differ by is left."""
    bands = gains.shape[2]
    for part in range(2):
        for k in range(2):
            odds = results[CLEAN + part, k * bands :]
            for band in range(bands):
                clean = gain(odds[band])
                gains[part, k, band] = clean + np.float32(floor) * (gains[part, k, band] - clean)
