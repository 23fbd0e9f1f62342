"""The half of the live engine that may take its time: track, learn, fit causal filters, and tell the audible chain."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from scipy import fft

from rtsep.dsp.demixing import Demixing, regridded
from rtsep.dsp.guidance import hop_of
from rtsep.dsp.matrices import unit_matrices
from rtsep.dsp.projection import projected
from rtsep.errors import OptionError
from rtsep.filters import Filters
from rtsep.methods import METHODS, load
from rtsep.nlw_scng.bandwise.labels import rough_demixing
from rtsep.nlw_scng.causal import fit, passthrough
from rtsep.nlw_scng.learner import Learner
from rtsep.postfilter.stream import SUPPRESS
from rtsep.streaming import convolver, lag
from rtsep.streaming.chain import FILTER_STEPS, Chain
from rtsep.streaming.faults import FaultWatch
from rtsep.tracking.references import choose_references
from rtsep.tracking.tracker import Tracker

# Without and with `suppress`, which gives up some fidelity of tone for less crosstalk:
CROSSTALK_WEIGHTS = 1.0, 4.0
FIT_STEPS = 2, 6  # of conjugate gradients, from the last taps
ARRAY_FIT_STEPS = 3  # their passes are rarer, and change more
COLD_FIT_STEPS = 20

log = logging.getLogger(__name__)


class Adaptation:
    """Everything here is in the tracker's order of outputs. The user hears them in the chain's `order`."""

    def __init__(self, chain: Chain, method: str, filters: Filters | None) -> None:
        self.chain, self._samplerate, self._method = chain, chain.samplerate, method
        self._outputs, self._microphones = chain.glides.shape
        self._pair = self._microphones == 2
        self.hop = hop_of(chain.samplerate)
        self.watch = FaultWatch(chain.samplerate, self.hop)
        self.updates = self.failures = self.swaps = 0
        self._time_s = 0.0
        self._length, self._lag = FILTER_STEPS * self.hop, lag.new_lag(chain.samplerate)
        self.reset(self._start_from(filters) if filters else None)
        self._install(0)

    def _start_from(self, filters: Filters) -> Demixing | None:
        """Saved filters of any rate and length, on this engine's bins."""
        known = filters.demixing
        shape = (known.matrices if known else filters.taps).shape
        if shape[:2] != self.chain.glides.shape:
            wanted = f"{self._microphones} microphones to {self._outputs} outputs"
            raise OptionError(f"live filters must take {wanted}, not {shape[1::-1]}")
        if known is None:
            if not filters.taps.any(2).all():  # taps that only pass the microphones through know nothing
                return None
            responses = fft.rfft(filters.taps, 2 * max(self._length, filters.taps.shape[2]))
            known = Demixing(responses, unit_matrices(self._microphones, responses.shape[2]))
        ratio = self._samplerate / self._length / (filters.samplerate / (known.matrices.shape[2] - 1))
        matrices, covariance = (regridded(a, self._length + 1, ratio) for a in (known.matrices, known.covariance))
        return Demixing(matrices, covariance, known.present) if any(known.present) else None

    def reset(self, start: Demixing | None = None) -> None:
        self.tracker = Tracker(self._samplerate, self._microphones, self._outputs)
        self._references = self.tracker.rig.references
        self.chain.order[:], self.chain.post.stale[0] = range(self._outputs), True
        self._set_lag(0)
        if start:
            self.tracker.expect(start)
        self.guidance = self.tracker.guidance()
        self._choose_references(np.zeros(self._outputs, bool))
        self._mind_the_lag()
        if start:
            start = start.delayed(self.lag_frames) if self._pair else projected(start, self._references)
        self._restart(start)
        if start and self._filtering:
            with self._guarded():
                self._fit(start, COLD_FIT_STEPS)
        self._tell()

    def swap(self) -> None:
        self.chain.order[:] = np.roll(self.chain.order, -1)
        self.swaps += 1

    def step(self, block: np.ndarray, frozen: bool) -> None:
        """Take the next clean (hop, microphone) frames, which it may change."""
        before, was_hopeless = self.guidance.present, self.watch.hopeless
        usable = self.watch.usable(block, self.tracker.apart)
        lag.delay(self._lag, block)
        self._time_s += self.tracker.step_s
        if usable:
            self.tracker.time_s = self._time_s - self.tracker.step_s  # it may have missed steps, or been reset
            guidance = self.tracker.step(block)
            if not frozen or (guidance.present == before).all():  # frozen filters keep their number of talkers
                self.guidance = guidance
            if not (frozen or self.watch.hopeless):
                self._choose_references(before)
                self._learn(block)
                self._mind_the_lag()
        if self.watch.hopeless:  # the microphones pass through as they are
            self._shift(-self.lag_frames)
        elif was_hopeless:  # what the post-filter heard of the fault would mislead it for seconds
            self.chain.post.stale[0] = True
        self._pending |= was_hopeless != self.watch.hopeless or before.tobytes() != self.guidance.present.tobytes()
        if self._pending and (bank := convolver.spare_bank(self.chain.convolver.counters)) >= 0:
            self._install(bank)
            convolver.offer(self.chain.convolver.counters)
            self.updates += 1
        self._tell()

    @property
    def present(self) -> np.ndarray:
        """Which outputs hold a talker. With none, the microphones pass through."""
        return self.guidance.present & (not self.watch.hopeless)

    @property
    def _filtering(self) -> bool:
        """Whether the filters have work to do. Spare microphones take noise off a lone talker too."""
        return bool(self.present.sum() > self._pair)

    @property
    def lag_frames(self) -> int:
        return int(self._lag.counters[lag.WANTED])

    def filters(self) -> Filters:
        """With the lag folded into them, so that they stand alone."""
        taps, demixing = self._audible_taps(), self._demixing if self._filtering else None
        if self._pair:
            waits = max(self.lag_frames, 0), max(-self.lag_frames, 0)
            rows = [np.pad(taps[:, m], ((0, 0), (wait, sum(waits) - wait))) for m, wait in enumerate(waits)]
            if self.present.any() and not demixing:
                demixing = rough_demixing(self.guidance, 2 * self._length, self._samplerate)
            taps, demixing = np.stack(rows, axis=1), demixing and demixing.delayed(-self.lag_frames)
        return Filters(taps, self._samplerate, self.chain.lookahead, demixing).ordered(self.chain.order.tolist())

    def _restart(self, start: Demixing | None = None) -> None:
        new_learner = load(METHODS[self._method].live)
        self._learner: Learner = new_learner(self._samplerate, self.hop, self._microphones, self.guidance, start)
        self._demixing: Demixing | None = None
        self._taps, self._pending = passthrough(self.chain.lookahead, self._references, self._microphones), True

    def _learn(self, block: np.ndarray) -> None:
        with self._guarded():
            if demixing := self._learner.step(block, self.guidance._replace(references=self._references)):
                steps = FIT_STEPS[self.chain.post.controls[SUPPRESS]] if self._pair else ARRAY_FIT_STEPS
                self._fit(demixing, steps if self._demixing else COLD_FIT_STEPS)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """However the learner fails, nothing of it reaches the sound, and a new one takes its place."""
        try:
            yield
        except Exception:
            self.failures += 1
            log.warning("Learning failed, and starts again.", exc_info=self.failures == 1)
            self._restart()

    def _fit(self, demixing: Demixing, steps: int) -> None:
        weight = CROSSTALK_WEIGHTS[self.chain.post.controls[SUPPRESS]]
        taps = fit(demixing, self._taps, self.chain.lookahead, self._references, weight, steps)
        if not np.isfinite(taps.sum()):
            raise FloatingPointError("the filters are not finite")
        self._demixing, self._taps, self._pending = demixing, taps, True

    def _choose_references(self, before: np.ndarray) -> None:
        references = choose_references(self._references, self.guidance, before, self.tracker.rig)
        if references is not self._references:
            self._references, self._demixing, self._pending = references, None, True

    def _mind_the_lag(self) -> None:
        if not self._pair:
            return
        per_ms = self._samplerate / 1000
        if jump_ms := self.tracker.take_jump():
            self._set_lag(self.lag_frames + round(jump_ms * per_ms))
        elif wait_ms := lag.needed_ms(self.tracker.delays_ms(), self._references, self.chain.lookahead / per_ms):
            self._shift(round(wait_ms * per_ms))

    def _shift(self, frames: int) -> None:
        """Change the lag, and with it everyone's delay."""
        before = self.lag_frames
        self._set_lag(before + frames)
        if self.lag_frames != before:
            self.tracker.shift((before - self.lag_frames) * 1000 / self._samplerate)
            self.guidance = self.tracker.guidance()

    def _set_lag(self, frames: int) -> None:
        longest = int(lag.LONGEST_S * self._samplerate)
        self._lag.counters[lag.WANTED] = self.chain.lag.counters[lag.WANTED] = min(max(frames, -longest), longest)

    def _audible_taps(self) -> np.ndarray:
        if self._demixing and self._filtering:
            return self._taps
        return passthrough(self.chain.lookahead, self._audible_references(), self._microphones)

    def _audible_references(self) -> np.ndarray:
        return self._references if self._filtering else self.tracker.rig.references

    def _install(self, bank: int) -> None:
        convolver.install(self.chain.convolver, self._audible_taps(), bank)
        self.chain.post.references[:], self.chain.post.present[:] = self._audible_references(), self.present
        self._pending = False

    def _tell(self) -> None:
        self.chain.post.features.templates[:] = self.guidance.templates
