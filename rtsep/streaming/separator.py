"""The live engine: a compiled audible chain, and an updater that only ever replaces its filters."""

from collections.abc import Iterable, Iterator
from os import PathLike
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rtsep.dsp.geometry import geometry_of
from rtsep.dsp.pinning import pin
from rtsep.dsp.samples import as_frames, clean, new_offsets
from rtsep.errors import OptionError, RtsepError
from rtsep.filters import Filters
from rtsep.methods import DEFAULT_METHOD, LIVE_METHODS, check_shape
from rtsep.options import check_choice, check_denoise, check_range, check_samplerate
from rtsep.postfilter.stream import DENOISE_MB, SUPPRESS
from rtsep.streaming import chain
from rtsep.streaming.adaptation import Adaptation
from rtsep.streaming.report import report
from rtsep.streaming.status import Status


class Separator:
    """Separates so many `sources` in a stream from so many `microphones`, learning as it goes.

    `suppress` throws away more crosstalk, and `denoise` noise from all around, by at most so many decibels. Either or
    both add 6 ms to the delay of `lookahead_ms`. `filters` are saved ones to start from, or their file.
    `spacing` between the microphones of a row, or the `positions` of any, both in metres, turn delays into angles.
    """

    def __init__(
        self,
        samplerate: int,
        method: str = DEFAULT_METHOD,
        *,
        microphones: int = 2,
        sources: int = 2,
        suppress: bool = False,
        denoise: bool | float = False,
        lookahead_ms: float = 4,
        filters: Filters | str | PathLike[str] | None = None,
        spacing: float | None = None,
        positions: ArrayLike | None = None,
    ) -> None:
        self.samplerate, self.method = check_samplerate(samplerate), check_choice("method", method, LIVE_METHODS)
        self.microphones, self.sources = check_shape(self.method, microphones, sources)
        if self.sources > self.microphones:
            raise OptionError(f"live, {sources} sources need as many microphones: record, and use `rtsep separate`")
        self.frozen = False  # set it to keep the present filters
        self._geometry = geometry_of(self.microphones, spacing, positions)
        lookahead = int(check_range("lookahead_ms", lookahead_ms, 1, 32) * self.samplerate / 1000)
        self.chain = chain.new_chain(self.samplerate, lookahead, self.microphones, self.sources)
        self.suppress, self.denoise = suppress, denoise
        self.chain.post.glide[0] = bool(suppress or self.denoise)
        saved = Filters.load(filters) if isinstance(filters, str | PathLike) else filters
        self._adaptation = Adaptation(self.chain, self.method, saved)
        self._pin()
        self._block, self._filled = np.zeros((self._adaptation.hop, self.microphones), np.float32), 0
        self._offsets = new_offsets(self.microphones)

    def _pin(self) -> None:
        self._pinned = pin(self.chain)
        self._address, self._idle = self._pinned.address, Lock()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy must not render through the original's memory."""
        vars(self).update(state)
        self._pin()

    def process(self, block: ArrayLike) -> np.ndarray:
        """(frames, microphones) in and float32 (frames, sources) out, `latency` frames late, however it is cut."""
        x = as_frames(block, self.microphones)
        y, done = np.empty((len(x), self.sources), np.float32), 0
        if not self._idle.acquire(blocking=False):
            raise RtsepError("two threads are in `process` at once: give each stream a Separator of its own")
        try:
            while done < len(x):
                span = slice(done, done := done + len(self._block) - self._filled)
                chain.render_at(self._address, part := x[span], y[span])
                self._take(part)
        finally:
            self._idle.release()
        return y

    def learn(self, block: ArrayLike) -> None:
        """The learning half of `process`, for when the audio callback renders `chain` with the same frames."""
        x, done = as_frames(block, self.microphones), 0
        while done < len(x):
            self._take(x[done : (done := done + len(self._block) - self._filled)])

    def _take(self, x: np.ndarray) -> None:
        clean(self._offsets, self.samplerate, x, self._block[self._filled :])
        self._filled = (self._filled + len(x)) % len(self._block)
        if not self._filled:
            self._adaptation.step(self._block, self.frozen)

    @property
    def latency(self) -> int:
        """Whole frames by which the output trails the input."""
        return chain.latency(self.chain)

    @property
    def suppress(self) -> bool:
        return bool(self.chain.post.controls[SUPPRESS])

    @suppress.setter
    def suppress(self, value: bool) -> None:
        self.chain.post.controls[SUPPRESS] = bool(value)

    @property
    def denoise(self) -> float:
        """The most decibels that are taken off the noise. Set it to a number, or to True or False."""
        return self.chain.post.controls[DENOISE_MB] / 100

    @denoise.setter
    def denoise(self, value: bool | float) -> None:
        self.chain.post.controls[DENOISE_MB] = round(100 * check_denoise(value))

    @property
    def failures(self) -> int:
        """How often the learner has failed, and started again."""
        return self._adaptation.failures

    @property
    def filters(self) -> Filters:
        """A snapshot of the linear filters, and of what is needed to go on learning from them."""
        return self._adaptation.filters()

    @property
    def updates(self) -> int:
        """How many sets of filters the audible chain has been given."""
        return self._adaptation.updates

    @property
    def status(self) -> Status:
        return report(self._adaptation, self._geometry)

    def reset(self) -> None:
        """Forget everything, and pass the microphones through until two sources are found again."""
        self._adaptation.reset()

    def swap(self) -> None:
        """Exchange the outputs, from now on. Of more than two, the first goes last and the others move up."""
        self._adaptation.swap()

    def warm_up(self) -> None:
        """Compile or load every kernel now, so that none holds up a stream later."""
        rehearsal, rng = Separator(8000, self.method, microphones=self.microphones), np.random.default_rng(0)
        bursts = rng.standard_normal((12, 1024, 2)) * np.tile(np.eye(2) + 1e-3, (6, 1))[:, None]
        gains = np.linspace([1, 0.3], [0.3, 1], self.microphones).T
        rehearsal.process((bursts * np.linspace(1, 0, 1024)[:, None] ** 4).reshape(-1, 2) @ gains)


def lined_up(blocks: Iterable[np.ndarray], separator: Separator) -> Iterator[np.ndarray]:
    """The separator's output with its latency taken out: as many frames as came in, each where it belongs."""
    skip, last = separator.latency, None
    for block in blocks:
        if len(block):
            yield separator.process(block)[skip:]
            skip, last = max(skip - len(block), 0), block[-1:]
    if last is not None:  # holding the last sample, unlike silence, is no step where there is DC
        yield separator.process(last.repeat(separator.latency, 0))[skip:]
