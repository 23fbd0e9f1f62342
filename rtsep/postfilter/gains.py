"""From the network's results to gains, and to what it believes about each output.

In moving sound, each output bids to keep its own y and to take its r, which holds the others' y at this microphone.
Each bid is set against the highest rival for that sound. Between two outputs its gains then add up to 1, and nothing is
thrown away.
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
SPEAKING = 0.14  # a talker's share of their microphone's power, from which they count as active
UNSHARED = 1e4  # times the other microphone's power
MUTING = 0.8  # log-odds that `suppress` takes from every gain


@inlined
def gain(odds: np.float32) -> np.float32:
    stretched = np.float32(1 + 2 * OVERSHOOT) * sigmoid(odds) - np.float32(OVERSHOOT)
    return min(max(stretched, np.float32(0)), np.float32(1))


@realtime
def keep_unshared(results: np.ndarray, bids: int, powers: np.ndarray) -> None:
    """Raise the bids on sound that only one output's microphone hears, which the others would have no way to take."""
    outputs, bands = powers.shape
    for k in range(outputs):
        for band in range(bands):
            shared = 1e-37
            for j in range(outputs):
                shared = max(shared, UNSHARED * powers[j, band] * (j != k))
            if powers[k, band] > shared:
                results[bids, k * bands + band] += 2 * np.log(powers[k, band] / shared)


@realtime
def share_out(results: np.ndarray, bids: int, muting: float, present: np.ndarray, gains: np.ndarray) -> None:
    """Fill gains (y or r, output, band) from the pair of rows at `bids`. Only those who are `present` are rivals."""
    _, outputs, bands = gains.shape
    for part in range(2):
        for k in range(outputs):
            out, own = gains[part, k], results[bids + part, k * bands :]
            out[:] = -1e9
            for j in range(outputs):
                rival = results[bids + 1 - part, j * bands :]
                for band in range(bands if j != k and present[j] else 0):
                    out[band] = max(out[band], rival[band])
            for band in range(bands):
                out[band] = gain(own[band] - out[band] - np.float32(muting))


@realtime
def remove_noise(results: np.ndarray, floor: float, gains: np.ndarray) -> None:
    """Move gains that only share the sound out toward the clean ones, until `floor` of what they differ by is left."""
    bands = gains.shape[2]
    for part in range(2):
        for k in range(gains.shape[1]):
            odds = results[CLEAN + part, k * bands :]
            for band in range(bands):
                clean = gain(odds[band])
                gains[part, k, band] = clean + np.float32(floor) * (gains[part, k, band] - clean)
