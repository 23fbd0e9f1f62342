"""The live band-wise learner."""

import numpy as np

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

GROW_AT_S = (1.5, 5.0)
CAPACITY = 192


class BandwiseLearner:
    def __init__(self, samplerate: int) -> None:
        self.samplerate = samplerate
        self.hop = 64 * round(0.032 * samplerate / 64)
        self.tape = np.zeros((0, 2), np.float32)
        self.matrices = identity(2 * self.hop)
        self.clock = self.due = 0

    def step(self, block: np.ndarray) -> Demixing | None:
        self.clock += 1
        self.tape = np.concatenate([self.tape[-4 * CAPACITY * self.hop :], block])
        if self.clock < max(self.due, 8) or not self.tape.any():
            return None
        seconds = len(self.tape) / self.samplerate
        self.due = self.clock + max(2, round(2 * seconds))
        size = 4 * self.hop << int(np.digitize(seconds, GROW_AT_S))
        frames = analyse(self.tape / abs(self.tape).max(), size, size // 4, size // 2)
        band, reach = size // (8 * self.hop) * 16 or 8, int(12 * size / self.samplerate / seconds)
        self.matrices = self.matrices[..., np.arange(size // 2) * self.matrices.shape[2] * 2 // size].copy()
        covariance = spread(mean_covariance(frames, frames.shape[2]), reach)
        normalise(self.matrices, covariance)
        weights = score_weights(band_powers(self.matrices, frames, band), 0.02, 0.003)
        descend(self.matrices, spread(weigh(frames, weights, band), reach), covariance, 0.5, 2)
        align(self.matrices, frames, frames.shape[2], covariance, self.samplerate / size)
        return as_demixing(self.matrices, covariance, size)
