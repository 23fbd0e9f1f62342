"""The live engine."""

import numpy as np
from numpy.typing import ArrayLike

from rtsep.dsp import convolver
from rtsep.dsp.demixing import Demixing
from rtsep.dsp.direction import angle_deg, in_order, locate
from rtsep.dsp.handle import pin
from rtsep.dsp.path import new_path, render_at
from rtsep.dsp.samples import as_frames, clean, new_offsets
from rtsep.filters import Filters
from rtsep.nlw_scng.bandwise.learner import BandwiseLearner
from rtsep.nlw_scng.causal import fit, passthrough
from rtsep.options import DEFAULT_METHOD, LIVE_METHODS, check_choice, check_range, check_samplerate
from rtsep.status import SourceStatus, Status


class Separator:
    def __init__(
        self,
        samplerate: int,
        method: str = DEFAULT_METHOD,
        *,
        suppress: bool = False,
        lookahead_ms: float = 4,
        filters: Filters | None = None,
        spacing: float | None = None,
    ) -> None:
        self.samplerate, self.method = check_samplerate(samplerate), check_choice("method", method, LIVE_METHODS)
        self.latency = int(check_range("lookahead_ms", lookahead_ms, 0, 32) * self.samplerate / 1000)
        self.suppress, self.frozen, self._spacing, self._swapped = suppress, False, spacing, False
        self.reset()
        self._demixing: Demixing | None = filters.demixing if filters else None
        self.updates = 0
        self.path = new_path(self.samplerate, 8 * self._learner.hop)
        convolver.install(self.path.convolver, self._taps, 0)
        self._handle = pin(self.path)
        self._address = self._handle.address
        self._block, self._filled, self._offsets = np.zeros((self._learner.hop, 2), np.float32), 0, new_offsets(2)

    def reset(self) -> None:
        self._learner = BandwiseLearner(self.samplerate)
        self._taps = passthrough(np.eye(2), self.latency, self.latency + 1)
        self._demixing = None

    def swap(self) -> None:
        self._swapped = not self._swapped

    def warm_up(self) -> None:
        Separator(8000).process(np.random.default_rng(0).standard_normal((4000, 2)))

    @property
    def filters(self) -> Filters:
        return Filters(self._taps, self.samplerate, self.latency, self._demixing)

    @property
    def status(self) -> Status:
        levels = 10 * np.log10((self._block**2).mean(0) + 1e-12)
        if self._demixing is None:
            first, second = (SourceStatus(float(level), False, None, 0.0, None) for level in levels)
            return Status("listening", (first, second), None, None)
        delays, confidence, _ = locate(self._demixing, self.samplerate)
        first, second = (
            SourceStatus(
                float(v), bool(v > -50), float(d), float(c), angle_deg(d, self._spacing) if self._spacing else None
            )
            for v, d, c in zip(levels, delays, confidence)
        )
        return Status("separating", (first, second), None, None)

    def process(self, block: ArrayLike) -> np.ndarray:
        x = as_frames(block, 2)
        y, done = np.empty_like(x), 0
        while done < len(x):
            span = slice(done, done := done + len(self._block) - self._filled)
            render_at(self._address, x[span], y[span])
            self._take(x[span])
        return y

    def learn(self, block: ArrayLike) -> None:
        x, done = as_frames(block, 2), 0
        while done < len(x):
            self._take(x[done : (done := done + len(self._block) - self._filled)])

    def _take(self, x: np.ndarray) -> None:
        clean(self._offsets, self.samplerate, x, self._block[self._filled :])
        self._filled = (self._filled + len(x)) % len(self._block)
        if self._filled or self.frozen or (demixing := self._learner.step(self._block)) is None:
            return
        ordered = in_order(locate(demixing, self.samplerate)) != self._swapped
        self._demixing = demixing if ordered else demixing.swapped()
        self._taps = fit(self._demixing, self._taps, self.latency, np.arange(2), 2)
        if (bank := convolver.spare_bank(self.path.convolver.counters)) >= 0:
            convolver.install(self.path.convolver, self._taps, bank)
            convolver.offer(self.path.convolver.counters)
            self.updates += 1
