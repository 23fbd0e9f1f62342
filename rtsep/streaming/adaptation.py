"""From a learner's matrices to what is heard: the order of the outputs, their microphones, and causal filters."""

import numpy as np
from scipy import fft

from rtsep.dsp.demixing import Demixing, regridded
from rtsep.dsp.direction import Directions, locate
from rtsep.errors import OptionError
from rtsep.filters import Filters
from rtsep.methods import METHODS, load
from rtsep.nlw_scng.bandwise.learner import hop_of
from rtsep.nlw_scng.bandwise.model import FRAME_HOPS
from rtsep.nlw_scng.causal import fit, passthrough
from rtsep.nlw_scng.learner import Learner
from rtsep.streaming import convolver
from rtsep.streaming.chain import PRESENT, SUPPRESS, new_chain
from rtsep.streaming.faults import FaultWatch
from rtsep.streaming.order import Order
from rtsep.streaming.status import State

# Without and with `suppress`, which gives up some fidelity of tone for less crosstalk:
CROSSTALK_WEIGHTS = 1.0, 9.0
FIT_STEPS = 2, 6  # of conjugate gradients, from the last taps
COLD_FIT_STEPS = 20
NEARER = 0.1  # the balance by which the other microphone must hear a source better, to become its reference
REFERENCE_EVERY = 4  # updates
PATIENCE = 30  # updates with no source found, about 4 s of sound, before "listening" becomes "struggling"


class Adaptation:
    def __init__(self, samplerate: int, method: str, lookahead: int, suppress: bool, filters: Filters | None) -> None:
        self._samplerate, self._method, self._length = samplerate, method, FRAME_HOPS[-1] * hop_of(samplerate) // 2
        self.chain = new_chain(samplerate, self._length, lookahead, suppress)
        self.updates = 0
        self.reset(self._start_from(filters) if filters else None)
        self.hop = self._learner.hop
        self.watch = FaultWatch(samplerate, self.hop)
        self._install(0)

    def _start_from(self, filters: Filters) -> Demixing:
        """Saved filters of any rate and length, on this engine's bins."""
        known = filters.demixing
        shape = (known.matrices if known else filters.taps).shape
        if shape[:2] != (2, 2):
            raise OptionError(f"live filters must take 2 microphones to 2 outputs, not {shape[1::-1]}")
        if known is None:
            responses = fft.rfft(filters.taps, 2 * max(self._length, filters.taps.shape[2]))
            mixing = bool(filters.taps.any(2).all())  # taps that only pass the microphones through know nothing
            known = Demixing(responses, np.eye(2, dtype=np.complex64)[..., None] + 0 * responses, (mixing, mixing))
        ratio = self._samplerate / self._length / (filters.samplerate / (known.matrices.shape[2] - 1))
        matrices, covariance = (regridded(a, self._length + 1, ratio) for a in (known.matrices, known.covariance))
        return Demixing(matrices, covariance, known.present)

    def reset(self, start: Demixing | None = None) -> None:
        self._learner: Learner = load(METHODS[self._method].live)(self._samplerate, start)
        self._taps, self._reference, self._order = passthrough(self.chain.lookahead), np.arange(2), Order()
        self._demixing: Demixing | None = None
        self._directions: Directions | None = None
        self._crossed, self._pending, self._fruitless = False, True, 0
        if start:
            self._order.keep()
            self._follow(start, COLD_FIT_STEPS)

    def swap(self) -> None:
        self._order.reversed ^= True
        self._cross()

    def step(self, block: np.ndarray, frozen: bool) -> None:
        """Take the next clean (hop, 2) frames."""
        hopeless = self.watch.hopeless
        if self.watch.usable(block) and not frozen and (demixing := self._learner.step(block)):
            self._follow(demixing, FIT_STEPS[self.chain.controls[SUPPRESS]])
        self._pending |= hopeless != self.watch.hopeless
        if self._pending and (bank := convolver.spare_bank(self.chain.convolver.counters)) >= 0:
            self._install(bank)
            convolver.offer(self.chain.convolver.counters)
            self.updates += 1

    @property
    def present(self) -> tuple[bool, ...]:
        """Which outputs hold a source. With none, the microphones pass through."""
        return (False, False) if self._demixing is None or self.watch.hopeless else self._demixing.present

    @property
    def state(self) -> State:
        if self._fruitless >= PATIENCE or self.watch.fault not in (None, "silent"):
            return "struggling"
        return "separating" if all(self.present) else "one source" if any(self.present) else "listening"

    def directions(self) -> Directions:
        """Only while a source is present."""
        assert self._demixing is not None
        self._directions = self._directions or locate(self._demixing, self._samplerate)
        return self._directions

    def filters(self) -> Filters:
        return Filters(self._audible_taps(), self._samplerate, self.chain.lookahead, self._demixing)

    def _audible_taps(self) -> np.ndarray:
        return self._taps if any(self.present) else passthrough(self.chain.lookahead, self._order.reversed)

    def _install(self, bank: int) -> None:
        convolver.install(self.chain.convolver, self._audible_taps(), bank)
        self.chain.controls[:2], self.chain.controls[PRESENT] = self._reference, self.present[0] + 2 * self.present[1]
        self._pending = False

    def _cross(self) -> None:
        self._crossed, self._pending, self._directions = not self._crossed, True, None
        self._taps, self._reference = self._taps[::-1].copy(), self._reference[::-1].copy()
        self._demixing = self._demixing and self._demixing.swapped()

    def _follow(self, demixing: Demixing, steps: int) -> None:
        had_sources = bool(self._demixing and any(self._demixing.present))
        self._demixing = demixing.swapped() if self._crossed else demixing
        self._directions, self._pending = None, self._pending or had_sources or any(demixing.present)
        if not any(demixing.present):
            self._fruitless += PATIENCE if had_sources else 1
            return
        self._fruitless, present = 0, self._demixing.present
        if self._order.is_open(present) and self._order.needs_swap(present, self.directions()):
            self._cross()
        if self._directions or self.updates % REFERENCE_EVERY == 0:
            balance = self.directions().balance
            self._reference = np.where(abs(balance) > NEARER, balance < 0, self._reference)
        crosstalk_weight = CROSSTALK_WEIGHTS[self.chain.controls[SUPPRESS]]
        self._taps = fit(self._demixing, self._taps, self.chain.lookahead, self._reference, crosstalk_weight, steps)
