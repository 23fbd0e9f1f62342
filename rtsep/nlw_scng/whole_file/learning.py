"""The band-wise recurrence over all frames of a clip, from coarse to fine."""

import numpy as np
from scipy import fft

from rtsep.dsp.demixing import Demixing
from rtsep.nlw_scng.bandwise.alignment import align
from rtsep.nlw_scng.bandwise.frames import analyse, as_demixing, spread
from rtsep.nlw_scng.bandwise.recurrence import (
    band_powers,
    descend,
    identity,
    mean_covariance,
    normalise,
    score_weights,
    weigh,
)

BAND_HZ = 62.5


def learn(x: np.ndarray, samplerate: int, frame_s: float = 0.512) -> Demixing:
    size = 4 * fft.next_fast_len(round(frame_s * samplerate / 4), real=True)
    bin_hz = samplerate / size
    frames = analyse(np.pad(x / x.std(), ((size // 2, size // 2), (0, 0))), size, size // 4, size // 2)
    count, band = frames.shape[2], round(BAND_HZ / bin_hz)
    matrices, covariance = identity(size // 2), mean_covariance(frames, count)
    normalise(matrices, covariance)
    for index, broadband in enumerate((1, 1, 1, 0.3, 0.1, 0.02, 0.02, 0.02, 0.02, 0.02)):
        weights = score_weights(band_powers(matrices, frames, band), broadband, 0.003)
        descend(matrices, spread(weigh(frames, weights, band), max(16 - 4 * index, 0)), covariance, 0.7, 3)
        if index > 2 and index % 2:
            align(matrices, frames, count, covariance, bin_hz)
    return as_demixing(matrices, covariance, size)
