"""From the network's results to gains, and to what it believes about each output.

In moving sound, each output bids to keep its own y and to take its r, which is the other's y at this microphone. The
bids on one sound are set against each other, so its two gains add up to 1, and nothing is thrown away.
"""

import numpy as np

from rtsep.dsp.jit import inlined, realtime
from rtsep.dsp.vector_math import sigmoid
from rtsep.postfilter.features import BANDS

# Rows of the results. The first three are pairs, for y and for r.
QUICK, CAREFUL, CLEAN = 0, 2, 4  # bids for filters of ±1 ms and for longer ones, and gains that also remove noise
SPEECH, ERROR = 6, 7  # shares of the microphone's power: the talker's own, and what is wrong in the output
OVERSHOOT = 0.02  # gains are stretched by this at either end and cut, so that they can reach 0 and 1
SPEAKING = 0.25  # a talker's share of their microphone's power, from which they count as active
MUTING = 0.8  # log-odds that `suppress` takes from every gain


@inlined
def gain(odds: np.float32) -> np.float32:
    stretched = np.float32(1 + 2 * OVERSHOOT) * sigmoid(odds) - np.float32(OVERSHOOT)
    return min(max(stretched, np.float32(0)), np.float32(1))


@realtime
def share_out(results: np.ndarray, bids: int, muting: float, gains: np.ndarray) -> None:
    """Fill gains (y or r, output, band) from the pair of rows at `bids`."""
    for k in range(2):
        keep, take = results[bids, k * BANDS :], results[bids + 1, (1 - k) * BANDS :]
        for band in range(BANDS):
            odds = keep[band] - take[band]
            gains[0, k, band], gains[1, 1 - k, band] = gain(odds - np.float32(muting)), gain(-odds - np.float32(muting))


@realtime
def remove_noise(results: np.ndarray, floor: float, gains: np.ndarray) -> None:
    """Move gains that only share the sound out toward the clean ones, until `floor` of what they differ by is left."""
    for part in range(2):
        for k in range(2):
            for band in range(BANDS):
                clean = gain(results[CLEAN + part, k * BANDS + band])
                gains[part, k, band] = clean + np.float32(floor) * (gains[part, k, band] - clean)
