"""Whether a clip holds two sources or one.

The recurrence always makes two outputs. With one talker, the second holds noise, late echoes and what sway leaves over.
A true second source takes the lead now and then, rises and falls by itself, and mostly has a direction of its own.
"""

from itertools import pairwise

import numpy as np

from rtsep.dsp.direction import SAME_DELAY_MS, Directions
from rtsep.dsp.spectrogram import blur, pooled
from rtsep.nlw_scng.bandwise.alignment import unit

BINS, BAND = slice(4, 260), 8  # 60 Hz to 4 kHz, in bands of 125 Hz
NOISE_QUANTILE, OVER_NOISE = 0.05, 10.0
DECAY = 0.75  # of an echo's power in one step, in a room that rings for 1.5 s
LEAD = 0.7  # the share of a point's power with which an output leads
TURN = 0.4  # share of the bands in which the lesser output leads during a word; echoes and sway stay under it
OFTEN = 0.12  # share of all points in which it leads, if both sources are about as strong
ALIKE = 0.35  # correlation of the outputs' envelopes over which one may be a leak of the other
SHARP = 0.3  # confidence in a second delay that needs no other evidence
HINTS = 0.006  # that confidence times the share of points, where neither suffices alone


def holds_two(powers: np.ndarray, directions: Directions) -> bool:
    """From the power of both images in the short STFT, (source, bin, step)."""
    bands = pooled(powers[:, BINS], BAND)
    bands = np.array([blur(each, 0, 2) for each in bands.compress(bands.sum((0, 1)) > 1e-7 * bands.mean(), 2)]) + 1e-20
    total = bands.sum(0)
    echo = total.T.copy()
    for before, now in pairwise(echo):
        np.maximum(now, DECAY * before, out=now)
    noise = OVER_NOISE * np.quantile(total, NOISE_QUANTILE, 1, keepdims=True) + 0.003 * total.mean(1, keepdims=True)
    fresh = (2 * total > echo.T) * total / (total + noise)
    share = bands[0] / total
    lesser = np.where(np.average(share, 1, fresh, keepdims=True) > 0.5, 1 - share, share)
    leading = fresh * (lesser > LEAD)
    turn, often = blur(leading.mean(0, keepdims=True), 0, 6).max(), leading.sum() / fresh.sum()
    first, second = (unit(envelopes - envelopes.mean(1, keepdims=True)) for envelopes in np.sqrt(bands))
    alike = np.vecdot(first, second).mean()
    apart, confidence = np.ptp(directions.delays_ms) > 1.5 * SAME_DELAY_MS, directions.confidence.min()
    by_direction = apart and (confidence > SHARP or confidence * often > HINTS)
    return bool(by_direction or turn > TURN or (often > OFTEN and alike < ALIKE))
