"""One pass of the live learner over its memory: for a pair of microphones, and for more."""

import numpy as np

from rtsep.dsp.demixing import Demixing, regridded
from rtsep.dsp.direction import bearings
from rtsep.dsp.guidance import Guidance
from rtsep.dsp.spectrogram import spread
from rtsep.nlw_scng.bandwise import array
from rtsep.nlw_scng.bandwise.alignment import align
from rtsep.nlw_scng.bandwise.frames import as_demixing
from rtsep.nlw_scng.bandwise.labels import covariances, first_matrices
from rtsep.nlw_scng.bandwise.memory import HIGHEST_HZ, Memory
from rtsep.nlw_scng.bandwise.recurrence import add_prior, band_powers, descend, floored, normalise, score_weights, weigh

BAND_HZ = 12.0  # of an output's power in the nonlinearity: narrow enough to see between a voice's harmonics
BROADBAND = 0.003  # share of the whole frame's power in it
FLOOR = 0.001  # under it, relative to the output's mean power
PRIOR_FRAMES = 0.3  # what the tracker's templates are worth, which steadies bins that hold little
PASS_TOPS = (4, HIGHEST_HZ), (2, 8000.0), (1, 4000.0)  # every so many passes reach this high; high bins hold little
ALIGN_EVERY, RUN_WEIGHT = 2, 0.4  # passes; and see `align`. A wrong turn is heard at once, so a bin must be surer
ARRAY_STEPS = 3  # of the recurrence, in each pass


def _top(passes: int, memory: Memory) -> int:
    return round(next(hz for every, hz in PASS_TOPS if passes % every == 0) / memory.bin_hz)


class PairPasses:
    """Each is one step of the recurrence, from the last matrices."""

    pace, fewest_talkers = 14, 2

    def __init__(self) -> None:
        self.count = 0  # since the last move
        self._matrices, self._bin_hz = np.empty((2, 2, 0), np.complex64), 0.0

    def run(self, memory: Memory, weights: np.ndarray, reach: int, guidance: Guidance, leapt: bool) -> Demixing:
        """`reach` is that of the bins which pool their statistics. If a talker has `leapt`, it starts afresh."""
        covariance = spread(floored((memory.frames.reshape(-1, len(weights)) @ weights).reshape(-1, 4)), reach)
        if not self._matrices.size or leapt:
            self._matrices = first_matrices(covariances(guidance, memory.bins, memory.bin_hz), covariance)
            self._bin_hz = memory.bin_hz
            self.run(memory, weights, reach, guidance, False)  # one step does not get that far
            self.count = 0
        elif memory.bin_hz != self._bin_hz:
            self._matrices, self.count = regridded(self._matrices, memory.bins, memory.bin_hz / self._bin_hz), 0
        if not self.count:
            normalise(self._matrices, covariance)
        frames, band = memory.frames[: _top(self.count, memory)], max(1, round(BAND_HZ / memory.bin_hz))
        scores = score_weights(band_powers(self._matrices, frames, band), BROADBAND, FLOOR, weights)
        weighted = spread(weigh(frames, scores, band), reach)
        talkers = covariances(guidance, len(frames), memory.bin_hz)
        add_prior(weighted, self._matrices, talkers, PRIOR_FRAMES * weights.max())
        descend(self._matrices, weighted, covariance[: len(frames)], 1.0, 1)
        if self.count % ALIGN_EVERY == 0:
            power = covariance[:, 0] + covariance[:, 1]
            align(self._matrices, frames, weights, power, memory.bin_hz, memory.labels.onsets, talkers, RUN_WEIGHT)
        self._bin_hz, self.count = memory.bin_hz, self.count + 1
        return as_demixing(self._matrices, covariance, memory.size)

    def recall(self, known: Demixing, k: int, memory: Memory, ratio: float, count: int) -> np.ndarray:
        """Go on from `known`, whose bins are 1 / `ratio` as wide. Returns frames in which talker k sounds alone."""
        self._matrices, self._bin_hz = regridded(known.matrices, memory.bins, ratio), memory.bin_hz
        power = regridded(known.covariance[0, 0].real + known.covariance[1, 1].real, memory.bins, ratio)
        power = power.astype(float) / (power.mean(dtype=float) + 1e-300) + 1e-9
        real, imaginary, balance = (1 - array.SAVED_BLUR**2) * bearings(self._matrices)[:, k].T
        frame = np.stack([1 + balance, 1 - balance, real, imaginary], axis=1) * (power / 2)[:, None]
        return frame.astype(np.float32)[..., None].repeat(count, 2)


class ArrayPasses:
    """Each starts from the tracker's shares, so a wrong order cannot last. They cost more, and come less often."""

    pace, fewest_talkers = 2, 1

    def __init__(self) -> None:
        self.count = 0
        self._found: list[np.ndarray] = []
        self._problem: tuple = ()  # that they were found for

    def run(self, memory: Memory, weights: np.ndarray, reach: int, guidance: Guidance, leapt: bool) -> Demixing:
        present, references = guidance.present, guidance.references
        if self._problem != (problem := (memory.bin_hz, present.tobytes(), references.tobytes())):
            self._problem, self.count = problem, 0
        frames, onsets = memory.frames[: _top(self.count, memory)], memory.labels.onsets[:, present] / memory.steps
        found = array.learn(frames, weights, onsets, references[present], memory.bin_hz, ARRAY_STEPS, reach)
        if self.count:
            for whole, low in zip(self._found, found):
                whole[..., : len(frames)] = low
        else:
            self._found = list(found)
        self.count += 1
        rows, covariance = self._found
        demixing = array.as_demixing(rows, covariance, memory.size, references[present])
        return demixing.among(np.flatnonzero(present), len(present))

    def recall(self, known: Demixing, k: int, memory: Memory, ratio: float, count: int) -> np.ndarray:
        return array.recalled(known, k, memory.bins, ratio, count)
