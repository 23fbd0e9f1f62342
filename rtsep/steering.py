"""From a learner's matrices to what is heard: the order of the outputs, their microphones, and causal filters."""

import numpy as np

from rtsep.dsp import convolver
from rtsep.dsp.demixing import Demixing
from rtsep.dsp.direction import SAME_DELAY_MS, Directions, angle_deg, in_order, locate
from rtsep.dsp.faults import FaultWatch
from rtsep.dsp.path import PRESENT, SUPPRESS, new_path
from rtsep.errors import OptionError
from rtsep.filters import Filters
from rtsep.nlw_scng.bandwise.learner import BandwiseLearner, hop_of
from rtsep.nlw_scng.bandwise.frames import regridded
from rtsep.nlw_scng.bandwise.model import FRAME_HOPS
from rtsep.nlw_scng.causal import fit, passthrough
from rtsep.nlw_scng.learner import Learner
from rtsep.options import DEFAULT_METHOD
from rtsep.status import SourceStatus, State, Status

FIT_STEPS = 3
LEAK_WEIGHTS = 0.5, 8.0  # without and with `suppress`, which gives up some fidelity of tone for less leak
COLD_FIT_STEPS = 20
SETTLING = 6  # updates in a row with two sources in one order, after which they keep their outputs
NEARER = 0.1  # the balance by which the other microphone must hear a source better, to become its reference
PATIENCE_S = 8.0  # of sound with no source found, before "listening" becomes "struggling"


class Steering:
    def __init__(self, samplerate: int, method: str, lookahead: int, suppress: bool, filters: Filters | None) -> None:
        self.samplerate, self._method, self.updates = samplerate, method, 0
        self._learner = self._new_learner(None)
        self.hop, self._length = self._learner.hop, FRAME_HOPS[-1] * hop_of(samplerate) // 2
        self.path = new_path(samplerate, self._length, lookahead, suppress)
        self._watch = FaultWatch(samplerate, self.hop)
        self.reset()
        if filters is not None:
            self._resume(filters)
        taps, self._pending = self._audible(), False
        convolver.install(self.path.convolver, taps, 0)

    def _new_learner(self, start: Demixing | None) -> Learner:
        if self._method == DEFAULT_METHOD:
            return BandwiseLearner(self.samplerate, start)
        from rtsep.nlw_scng.fullband import FullbandLearner

        return FullbandLearner(self.samplerate, start)

    def reset(self) -> None:
        self._learner = self._new_learner(None)
        self._taps = passthrough(np.eye(2), self.path.lookahead, self.path.lookahead + 1)
        self._demixing: Demixing | None = None
        self._directions: Directions | None = None
        self._reference = np.arange(2)
        self._crossed = self._swapped = False
        self._settled, self._pending, self._unexplained_s = 0, True, 0.0

    def _resume(self, filters: Filters) -> None:
        if filters.demixing is None:
            raise OptionError("these filters cannot start a live separator: save ones that separate two microphones")
        known = filters.demixing
        ratio = self.samplerate / self._length / (filters.samplerate / (known.matrices.shape[2] - 1))
        matrices, covariance = (regridded(a, self._length + 1, ratio) for a in (known.matrices, known.covariance))
        start = Demixing(matrices, covariance, known.present)
        self._learner, self._settled = self._new_learner(start), SETTLING * all(start.present)
        self._follow(start, COLD_FIT_STEPS)

    def swap(self) -> None:
        self._swapped = not self._swapped
        self._cross()

    def _cross(self) -> None:
        self._crossed, self._pending, self._directions = not self._crossed, True, None
        self._taps, self._reference = self._taps[::-1].copy(), self._reference[::-1].copy()
        self._demixing = self._demixing and self._demixing.swapped()

    def step(self, block: np.ndarray, frozen: bool) -> None:
        bypassed = self._bypassed()
        if self._watch.usable(block) and not frozen and (demixing := self._learner.step(block)):
            self._follow(demixing, FIT_STEPS)
        self._pending |= bypassed != self._bypassed()
        if self._pending and (bank := convolver.spare_bank(self.path.convolver.counters)) >= 0:
            convolver.install(self.path.convolver, self._audible(), bank)
            convolver.offer(self.path.convolver.counters)
            self._pending, self.updates = False, self.updates + 1

    def _follow(self, demixing: Demixing, steps: int) -> None:
        self._demixing = demixing.swapped() if self._crossed else demixing
        self._directions, self._pending = None, True
        if not any(demixing.present):
            return
        if self._settled < SETTLING or not all(demixing.present):
            wrong = self._ordered() == self._swapped
            self._settled = 0 if wrong or not all(demixing.present) else self._settled + 1
            if wrong:
                self._cross()
        balance = self.directions().balance
        self._reference = np.where(abs(balance) > NEARER, balance < 0, self._reference)
        self._taps = fit(
            self._demixing,
            self._taps,
            self.path.lookahead,
            self._reference,
            LEAK_WEIGHTS[self.path.controls[SUPPRESS]],
            steps,
        )

    def _ordered(self) -> bool:
        directions, present = self.directions(), self._present()
        if all(present):
            return in_order(directions)
        own = present.index(True)  # a lone source goes to its side's output, and stays put if it is in the middle
        delay_ms, balance = directions.delays_ms[own], directions.balance[own]
        side = delay_ms if abs(delay_ms) > SAME_DELAY_MS else balance * (abs(balance) > 3 * NEARER)
        return bool((side > 0) == (own == 0)) if side else not self._swapped

    def _bypassed(self) -> bool:
        return self._watch.fault in ("dead channel", "identical channels")

    def _present(self) -> tuple[bool, bool]:
        return (False, False) if self._demixing is None or self._bypassed() else self._demixing.present

    def _audible(self) -> np.ndarray:
        """Set the path's controls, and return the taps that go with them."""
        first, second = self._present()
        self.path.controls[:2], self.path.controls[PRESENT] = self._reference, first + 2 * second
        return self.filters().taps

    def directions(self) -> Directions:
        assert self._demixing is not None
        self._directions = self._directions or locate(self._demixing, self.samplerate)
        return self._directions

    def filters(self) -> Filters:
        taps = self._taps
        if not any(self._present()):
            taps = passthrough(np.eye(2)[:: 1 - 2 * self._swapped], self.path.lookahead, self.path.lookahead + 1)
        return Filters(taps, self.samplerate, self.path.lookahead, self._demixing)

    def status(self, spacing: float | None) -> Status:
        present = self._present()
        *powers, floor = self.path.meters.tolist()
        sources = []
        for k, power in enumerate(powers):
            level, active = float(10 * np.log10(power + 1e-20)), power > max(4 * floor, 0.02 * powers[1 - k], 1e-40)
            if present[k]:
                delay, confidence = (float(values[k]) for values in self.directions()[:2])
                sources.append(SourceStatus(level, active, delay, confidence, spacing and angle_deg(delay, spacing)))
            else:
                sources.append(SourceStatus(level, active and not any(present), None, 0.0, None))
        states: tuple[State, ...] = ("listening", "one source", "separating")
        return Status(states[sum(present)], (sources[0], sources[1]), None, self._watch.fault)
