"""The live band-wise learner: passes of the recurrence over the frames that match where the talkers are now.

It keeps frames of two lengths. Long ones hold a room, but overfit a second of sound, so the short ones serve while a
talker has said little from their present place: at the start, on joining, and after a move.
"""

import numpy as np

from rtsep.dsp.demixing import Demixing, regridded
from rtsep.dsp.direction import bearings
from rtsep.dsp.guidance import BANDS, Guidance
from rtsep.dsp.spectrogram import spread
from rtsep.nlw_scng.bandwise.alignment import align
from rtsep.nlw_scng.bandwise.frames import as_demixing
from rtsep.nlw_scng.bandwise.labels import covariances, first_matrices, relevance
from rtsep.nlw_scng.bandwise.memory import HIGHEST_HZ, OVERLAP, Memory
from rtsep.nlw_scng.bandwise.recurrence import add_prior, band_powers, descend, floored, normalise, score_weights, weigh

SHORT, LONG = (8, 64), (16, 192)  # steps in a frame, and frames kept: 256 ms for 4 s, and 512 ms for 24 s
ENOUGH_S = 3.0  # of each talker's sound, for the long frames
BAND_HZ = 12.0  # of an output's power in the nonlinearity: narrow enough to see between a voice's harmonics
BROADBAND = 0.003  # share of the whole frame's power in it
FLOOR = 0.001  # under it, relative to the output's mean power
POOLING = 12  # frames; with fewer of a talker, neighbouring bins pool their statistics: the paper's nonlocal weighting
PRIOR_FRAMES = 0.3  # what the tracker's templates are worth, which steadies bins that hold little
PACE = 14  # a pass follows when the frames since the last move have grown by this part, so the cost is bounded
SLOWEST = 8  # long frames between passes
PASS_TOPS = (4, HIGHEST_HZ), (2, 8000.0), (1, 4000.0)  # every so many passes reach this high; high bins hold little
ALIGN_EVERY = 2  # passes
MOVED, LEAPT = 1.0, 2.0  # reaches since the last pass, from which passes are frequent again, and start afresh
SAVED_FRAMES = 32  # what a talker is worth who is known from saved filters
SAVED_BLUR = 0.004  # of such a frame's power comes from all around


class BandwiseLearner:
    def __init__(self, samplerate: int, hop: int, start: tuple[Demixing, Guidance] | None = None) -> None:
        """`start` holds matrices to go on from, and where their talkers are."""
        self._samplerate, self._steps = samplerate, 0
        self._short, self._long = (Memory(samplerate, hop, *shape) for shape in (SHORT, LONG))
        self._sound = np.zeros((2, LONG[0] * hop), np.float32)
        self._onsets, self._places = np.zeros((LONG[0], 2, BANDS), np.float32), np.zeros((LONG[0], 2, 2))
        self._learned_at = np.full((2, 2), np.inf)  # the talkers' places at the last pass
        self._matrices, self._memory = np.empty((2, 2, 0), np.complex64), self._short
        self._news = self._waited = self._passes = 0  # long frames since the last move and the last pass; passes since
        if start:
            self._recall(*start)

    def step(self, block: np.ndarray, guidance: Guidance) -> Demixing | None:
        self._sound = np.concatenate([self._sound[:, len(block) :], block.T], axis=1)
        for history, latest in (self._onsets, guidance.onsets), (self._places, guidance.places):
            history[:-1], history[-1] = history[1:], latest
        self._steps += 1
        if self._steps % (self._memory.steps // OVERLAP) == 0:  # half as many, while they are only held in reserve
            self._short.hear(self._sound, self._onsets, self._places)
        if self._steps % (self._long.steps // OVERLAP) or not self._long.hear(self._sound, self._onsets, self._places):
            return None
        self._news, self._waited = self._news + 1, self._waited + 1
        if not (guidance.present.all() and self._short.count):
            return None
        moved = guidance.moved_from(self._learned_at)
        if moved > MOVED:
            self._news = self._passes = 0
        if self._waited < min(self._news // PACE, SLOWEST):
            return None
        self._waited, self._learned_at = 0, guidance.places
        if moved > LEAPT:  # one step does not get that far
            self._improve(guidance, leapt=True)
            self._passes = 0
        return self._improve(guidance, leapt=False)

    def _improve(self, guidance: Guidance, leapt: bool) -> Demixing:
        """One step of the recurrence."""
        for memory in self._long, self._short:
            weights, worth = relevance(memory.labels, guidance.places, guidance.reaches)
            if worth * memory.frame_s > ENOUGH_S:
                break
        weights[memory.count :] = 0
        weights /= weights.sum()
        reach = int(POOLING / (worth + 0.5))
        covariance = spread(floored((memory.frames.reshape(-1, len(weights)) @ weights).reshape(-1, 4)), reach)
        if not self._matrices.size or (leapt and worth * memory.frame_s < ENOUGH_S / 2):
            self._matrices = first_matrices(covariances(guidance, memory.bins, memory.bin_hz), covariance)
        elif memory is not self._memory:
            self._matrices = regridded(self._matrices, memory.bins, memory.bin_hz / self._memory.bin_hz)
            self._passes = 0
        if not self._passes:
            normalise(self._matrices, covariance)
        top = round(next(hz for every, hz in PASS_TOPS if self._passes % every == 0) / memory.bin_hz)
        frames, band = memory.frames[:top], max(1, round(BAND_HZ / memory.bin_hz))
        scores = score_weights(band_powers(self._matrices, frames, band), BROADBAND, FLOOR, weights)
        weighted, talkers = (
            spread(weigh(frames, scores, band), reach),
            covariances(guidance, len(frames), memory.bin_hz),
        )
        add_prior(weighted, self._matrices, talkers, PRIOR_FRAMES * weights.max())
        descend(self._matrices, weighted, covariance[:top], 1.0, 1)
        if self._passes % ALIGN_EVERY == 0:
            power = covariance[:, 0] + covariance[:, 1]
            align(self._matrices, frames, weights, power, memory.bin_hz, memory.labels.onsets, talkers)
        self._memory, self._passes = memory, self._passes + 1
        return as_demixing(self._matrices, covariance, memory.size)

    def _recall(self, known: Demixing, guidance: Guidance) -> None:
        """Take over other matrices, as frames in which each of their talkers sounds alone."""
        for memory in self._short, self._long:
            ratio = memory.bin_hz * (known.matrices.shape[2] - 1) / (self._samplerate / 2)
            self._matrices, self._memory = regridded(known.matrices, memory.bins, ratio), memory
            power = regridded(known.covariance[0, 0].real + known.covariance[1, 1].real, memory.bins, ratio)
            power = power.astype(float) / (power.mean(dtype=float) + 1e-300) + 1e-9
            for k in np.flatnonzero(guidance.present):
                real, imaginary, balance = (1 - SAVED_BLUR) * bearings(self._matrices)[:, k].T
                frame = np.stack([1 + balance, 1 - balance, real, imaginary], axis=1) * (power / 2)[:, None]
                onsets = np.outer(np.arange(2) == k, np.ones(BANDS, np.float32)) * memory.steps
                for _ in range(SAVED_FRAMES):
                    memory.add(frame.astype(np.float32), onsets, guidance.places)
        if guidance.present.all():
            self._learned_at = guidance.places
