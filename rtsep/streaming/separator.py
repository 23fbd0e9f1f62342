"""The live engine: a compiled audible chain, and an updater that only ever replaces its filters."""

from collections.abc import Callable, Iterable, Iterator
from os import PathLike
from threading import Lock
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from rtsep.dsp.geometry import geometry_of
from rtsep.dsp.pinning import pin
from rtsep.dsp.samples import as_frames, clean, new_offsets
from rtsep.errors import AudioError, OptionError, RtsepError
from rtsep.filters import Filters
from rtsep.methods import DEFAULT_METHOD, LIVE_METHODS, check_shape
from rtsep.options import KEEPS, check_choice, check_denoise, check_range, check_samplerate, check_whole
from rtsep.postfilter.stream import DENOISE_MB, SUPPRESS
from rtsep.streaming import chain
from rtsep.streaming.adaptation import Adaptation
from rtsep.streaming.background import render_and_hand_on, start_learning
from rtsep.streaming.blend import blend
from rtsep.streaming.events import Announcer, Listener
from rtsep.streaming.keep import Keeper
from rtsep.streaming.report import report
from rtsep.streaming.ring import drain, new_ring
from rtsep.streaming.seat import Seat, Usher, as_seat, seat_of
from rtsep.streaming.status import Status


class Separator:
    """Separates so many `sources` in a stream from so many `microphones`, learning as it goes.

    `suppress` throws away more crosstalk, and `denoise` noise from all around, by at most so many decibels. Either or
    both add 6 ms to the delay of `lookahead_ms`. `filters` are saved ones to start from, or their file.
    `spacing` between the microphones of a row, or the `positions` of any, both in metres, turn delays into angles.
    `keep` gives one voice in place of the sources: by a rule, or whoever is in a seat, which may be given as its file.
    `on_event` is told who starts, moves and stops.
    With `background`, a thread learns until `close`, and `process` is quick enough for an audio callback.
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
        keep: Seat | str | PathLike[str] | None = None,
        on_event: Listener | None = None,
        background: bool = False,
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
        self._usher = None if keep is None or keep in KEEPS else Usher(as_seat(keep, self.microphones))
        self._keeper = Keeper("me" if self._usher else str(keep), self.sources) if keep else None
        self.shares = self._keeper.shares if self._keeper else np.zeros(self.sources)  # of the outputs in the voice
        self._announcer = Announcer(on_event) if on_event else None
        self._pin()
        self._block, self._filled = np.zeros((self._adaptation.hop, self.microphones), np.float32), 0
        self._offsets, self._frames = new_offsets(self.microphones), 0
        self._look(0)
        self._gains, self.background = self.shares.copy(), bool(background)
        self._ring = new_ring(0, self.microphones)
        self._stop_learning: Callable[[], object] | None = None
        if background:
            self.warm_up()
            self.process(self._block[:0])  # these two compile what the threads will call
            drain(self._ring)
            self._ring, self._stop_learning = start_learning(self, self.learn, self.samplerate, self.microphones)

    def _pin(self) -> None:
        self._pinned = pin(self.chain)
        self._address = self._pinned.address
        self._rendering, self._learning = Lock(), Lock()  # the first is never waited for

    def __getstate__(self) -> dict[str, Any]:
        if self.background:
            raise RtsepError("a Separator that learns in the background cannot be copied: hand on its `filters`")
        return vars(self) | {"_rendering": None, "_learning": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy must not render through the original's memory."""
        vars(self).update(state)
        self._pin()

    def process(self, block: ArrayLike) -> np.ndarray:
        """(frames, microphones) in and float32 (frames, sources) out, or (frames, 1) with `keep`, `latency` late."""
        x = as_frames(block, self.microphones)
        y, voice = np.empty((len(x), self.sources), np.float32), np.empty((len(x), int(bool(self._keeper))), np.float32)
        if not self._rendering.acquire(blocking=False):
            raise RtsepError("two threads are in `process` at once: give each stream a Separator of its own")
        try:
            if self.background:
                self._frames += len(x)
                render_and_hand_on(self._address, self.samplerate, x, y, self.shares, self._gains, voice, self._ring)
            else:
                for span in self._steps(len(x)):
                    chain.render_at(self._address, part := x[span], y[span])
                    if self._keeper:
                        blend(y[span], self.shares, self._gains, self.samplerate, voice[span, 0])
                    self._frames += len(part)
                    self._take(part)
        finally:
            self._rendering.release()
        return voice if self._keeper else y

    def learn(self, block: ArrayLike) -> None:
        """The learning half of `process`, for when another thread renders `chain` with the same frames."""
        x = as_frames(block, self.microphones)
        for span in self._steps(len(x)):
            self._take(x[span])

    def _steps(self, frames: int) -> Iterator[slice]:
        """Cut at the ends of the learner's steps."""
        done = 0
        while done < frames:
            yield slice(done, done := done + len(self._block) - self._filled)

    def _take(self, x: np.ndarray) -> None:
        clean(self._offsets, self.samplerate, x, self._block[self._filled :])
        self._filled = (self._filled + len(x)) % len(self._block)
        if not self._filled:
            with self._learning:
                self._adaptation.step(self._block, self.frozen)
                if self._keeper or self._announcer or self.background:
                    self._look(len(self._block) / self.samplerate)
            if self._announcer:  # outside the lock, since a listener may use this separator
                self._announcer.update(self._frames / self.samplerate, self._status)

    def _look(self, step_s: float) -> None:
        """Bring the status up to date, and the kept voice with it."""
        status = report(self._adaptation, self._geometry, shares := self.shares.tolist())
        if self._keeper:
            self._keeper.update(step_s, status.sources, self._usher.distances(self._adaptation) if self._usher else ())
            if shares != self.shares.tolist():
                status = report(self._adaptation, self._geometry, self.shares.tolist())
        self._status = status

    def close(self) -> None:
        """End the thread of `background`, and the turns that `on_event` knows as open. The filters stay."""
        if self._stop_learning:
            self._stop_learning()
        if self._announcer:
            self._announcer.update(self._frames / self.samplerate, self.status)
            self._announcer.close()
            self._announcer = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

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
        with self._learning:
            return self._adaptation.filters()

    @property
    def updates(self) -> int:
        """How many sets of filters the audible chain has been given."""
        return self._adaptation.updates

    @property
    def status(self) -> Status:
        """It never waits: during a learning step, it is the last one."""
        if self._learning.acquire(blocking=False):
            try:
                self._status = report(self._adaptation, self._geometry, self.shares.tolist())
            finally:
                self._learning.release()
        return self._status

    @property
    def keep(self) -> str | None:
        return self._keeper.keep if self._keeper else None

    def reset(self) -> None:
        """Forget everything, and pass the microphones through until two sources are found again."""
        with self._learning:
            self._adaptation.reset()
            if self._keeper:
                self._keeper.reset()
            self._look(0)

    def swap(self) -> None:
        """Exchange the outputs, from now on. Of more than two, the first goes last and the others move up."""
        with self._learning:
            self._adaptation.swap()
            if self._keeper:
                self._keeper.swap()
            self._look(0)

    def pick(self, output: int) -> None:
        """From now on, keep the talker of this output, which counts from 0, whatever `keep` would choose."""
        if not self._keeper:
            raise OptionError("there is no kept voice to pick: make the Separator with `keep`")
        with self._learning:
            self._keeper.picked = check_whole("the output to keep", output, 0, self.sources - 1)
            self._look(0)

    def seat(self, output: int) -> Seat:
        """Where the talker of this output is, for `keep` in a later run with the same microphones."""
        with self._learning:
            seat = seat_of(self._adaptation, check_whole("the output", output, 0, self.sources - 1))
        if seat is None:
            raise AudioError(f"nobody has been heard on output {output}, so there is no seat to remember")
        return seat

    def warm_up(self) -> None:
        """Compile or load every kernel now, so that none holds up a stream later."""
        shape: dict[str, Any] = {"microphones": self.microphones, "sources": self.sources}
        rehearsal, rng = Separator(8000, self.method, keep=self.keep and "front", **shape), np.random.default_rng(0)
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
