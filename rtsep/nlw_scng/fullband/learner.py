"""Which frames the recurrence sees, live and on a whole clip, and what is made of its iterates."""

from collections import deque
from typing import Any

import numpy as np
import soxr
from scipy import fft

from rtsep.dsp.demixing import Demixing
from rtsep.dsp.direction import in_order, locate
from rtsep.dsp.guidance import STEP_S, Guidance
from rtsep.dsp.matrices import unit_matrices
from rtsep.dsp.projection import own_images
from rtsep.errors import AudioError
from rtsep.methods import settle
from rtsep.nlw_scng.fullband.conditioning import Conditioner
from rtsep.nlw_scng.fullband.recurrence import FIRST_TAP, advance, new_recurrence, samples

GOLDEN = (5**0.5 - 1) / 2  # its multiples cover an interval more evenly than random numbers do
AVERAGED_SHARE = 1 / 3  # of the iterates so far
SILENT = 1e-4  # of the median power of a clip's frames that have any
HIGHEST_RATE, PASSBAND = 24_000, 0.9  # at which a clip is learned, and the share of that band that resampling leaves

HOP_STEPS = 3  # of the tracker
HOP_S = HOP_STEPS * STEP_S
STEPS_PER_HOP = 4
FULL_PACE_HZ = 48_000  # at higher rates there are fewer steps, so that the cost stays the same
MEMORY_S = 10.0  # frames are drawn from this much recent sound
AVERAGE_S = 2.0  # time constant of the live average of the iterates
STEADY = 2.0  # a second whose hops differ less in power than this holds only noise, and is not remembered


class Descent:
    """The recurrence, fed with conditioned frames, and the average of its iterates."""

    def __init__(self, samplerate: int, **constants: Any) -> None:
        self.settings = settle("nlw-scng", constants)
        self.recurrence = new_recurrence(samplerate, self.settings)
        self.conditioner = Conditioner(samplerate, self.settings, self.recurrence.span)
        self.filters = self.recurrence.filters.copy()
        self.steps = 0

    def step(self, x: np.ndarray, start: int, weight: float) -> None:
        """Learn from (microphone, frames) at `start`. The new iterate gets `weight` in the average."""
        advance(self.recurrence, self.conditioner(x[:, start : start + self.recurrence.span]))
        iterate = self.recurrence.filters
        self.filters += weight * (iterate / abs(iterate).max() - self.filters)  # their scale drifts with σ1 / σ2
        self.steps += 1

    def resume(self, start: Demixing) -> None:
        """Go on from any learner's matrices. Their two-sided filters are delayed, and cut to this length."""
        rows = own_images(start.matrices)  # as heard, which is short in time
        rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)
        length = self.filters.shape[2]
        taps = fft.irfft(rows).take(np.arange(length) - length // 4, axis=2, mode="wrap")
        if taps.any():
            self.filters[:] = taps / abs(taps).max()
            self.recurrence.filters[:] = FIRST_TAP * self.filters
            self.steps = self.settings.iterations

    def pick(self, count: int) -> int:
        """Which of `count` frames comes next."""
        return int(self.steps * GOLDEN % 1 * count) if self.settings.order == "scattered" else self.steps % count

    def demixing(self) -> Demixing:
        return Demixing(fft.rfft(self.filters, self.conditioner.size), self.conditioner.covariance)


def descend(x: np.ndarray, samplerate: int, **constants: Any) -> Descent:
    descent = Descent(samplerate, **constants)
    size, span, iterations = descent.conditioner.size, descent.recurrence.span, descent.settings.iterations
    if not x.any():
        raise AudioError("the audio is silent: there is nothing to learn from")
    x = np.pad(x.T, ((0, 0), (0, max(size, span, len(x)) - len(x))), "wrap")
    for start in range(0, x.shape[1] - size + 1, size // 2):
        descent.conditioner.observe(x[:, start : start + size])
    starts = np.arange(0, x.shape[1] - span + 1, samples(descent.settings.step_ms, samplerate))
    energy = np.concatenate([[0], np.einsum("mn,mn->n", x, x, dtype=float).cumsum()])
    power = energy[starts + span] - energy[starts]
    starts = starts[power >= SILENT * np.median(power[power > 0] if power.any() else 0)]
    settled = int(iterations * (1 - AVERAGED_SHARE))
    for step in range(iterations):
        descent.step(x, starts[descent.pick(len(starts))], 1 / max(step - settled + 1, 1))
    return descent


def learn(x: np.ndarray, samplerate: int, **constants: Any) -> Demixing:
    """From a whole clip, float32 (frames, 2) and already clean. The constants are listed in `rtsep.methods`.

    Source 1 is on the first microphone's side. Above the band that is learned, each output is its own microphone.
    """
    step = -(-samplerate // HIGHEST_RATE)
    rate = round(samplerate / step)
    found = descend(soxr.resample(x, step, 1) if step > 1 else x, rate, **constants).demixing()
    found = found if in_order(locate(found, rate)) else found.swapped()
    bins = found.matrices.shape[2]
    learned, every = round(PASSBAND * bins) if step > 1 else bins, step * (bins - 1) + 1
    matrices = unit_matrices(2, every) * np.median(np.linalg.norm(found.matrices, axis=1))
    matrices[..., :learned] = found.matrices[..., :learned]
    covariance = np.pad(found.covariance, ((0, 0), (0, 0), (0, every - bins)))
    return Demixing(matrices, covariance)


class FullbandLearner:
    """A `Learner`. Each hop takes a few steps on frames from a memory of recent sound, or on the newest ones."""

    def __init__(
        self,
        samplerate: int,
        hop: int,
        microphones: int = 2,
        guidance: Guidance | None = None,
        known: Demixing | None = None,
        **constants: Any,
    ) -> None:
        self._descent, self._samplerate, self.hop = Descent(samplerate, **constants), samplerate, HOP_STEPS * hop
        if known and all(known.present):
            self._descent.resume(known)
        self._blocks: list[np.ndarray] = []
        self._steps = max(1, min(STEPS_PER_HOP, round(STEPS_PER_HOP * FULL_PACE_HZ / samplerate)))
        self._memory = np.zeros((2, round(MEMORY_S * samplerate)), np.float32)  # the newest sound is at its end
        self._filled = 0
        self._powers: deque[float] = deque(maxlen=round(1 / HOP_S))

    def step(self, block: np.ndarray, guidance: Guidance) -> Demixing | None:
        """The paper's recurrence is blind, so the tracker only says which output is whose."""
        self._blocks.append(block.copy())
        if len(self._blocks) < HOP_STEPS:
            return None
        demixing, self._blocks = self.learn(np.concatenate(self._blocks)), []
        if not (demixing and guidance.present.all()):
            return None
        delays_ms, _, balances = locate(demixing, self._samplerate)
        apart = np.array([delays_ms[0] - delays_ms[1], balances[0] - balances[1]]) / guidance.reaches**2
        return demixing if apart @ (guidance.places[0] - guidance.places[1]) >= 0 else demixing.swapped()

    def learn(self, block: np.ndarray) -> Demixing | None:
        """From the next (hop, 2) frames."""
        descent, span = self._descent, self._descent.recurrence.span
        self._powers.append(np.square(block, dtype=float).sum())
        if not block.any() or (len(self._powers) > 1 and max(self._powers) < STEADY * min(self._powers)):
            return None
        self._memory[:, : -self.hop] = self._memory[:, self.hop :]
        self._memory[:, -self.hop :] = block.T
        self._filled = min(self._filled + self.hop, self._memory.shape[1])
        descent.conditioner.observe(self._memory[:, -descent.conditioner.size :], keep=1 - HOP_S / MEMORY_S)
        if self._filled < span:
            return None
        sound, scattered = self._memory[:, -self._filled :], descent.settings.order == "scattered"
        for remaining in reversed(range(self._steps)):
            newest = self._filled - span
            start = descent.pick(newest + 1) if scattered else max(newest - remaining * self.hop // self._steps, 0)
            weight = max(1 / (1 + AVERAGED_SHARE * descent.steps), HOP_S / AVERAGE_S / self._steps)
            descent.step(sound, start, weight)
        return descent.demixing()
