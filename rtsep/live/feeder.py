"""A recording in place of the microphones, and a timer in place of a device."""

import time
from collections.abc import Iterable, Iterator

import numpy as np

from rtsep.dsp.resampling import resampled
from rtsep.live.engine import Engine
from rtsep.streaming.ring import WRITTEN, push

INTERVAL_S = 0.1
PIECE = 4096  # frames pushed at once, far fewer than the feed holds
TIMER_S = 0.01


class Feeder:
    """Keeps the engine's feed full of these (frames, microphone) blocks, and stops the engine at their end."""

    def __init__(self, engine: Engine, blocks: Iterable[np.ndarray], samplerate: int) -> None:
        self._engine, rate = engine, engine.route.samplerate
        channels = engine.separator.microphones
        self._pieces = _cut(blocks if samplerate == rate else resampled(blocks, samplerate, rate, channels))
        self._next = next(self._pieces, None)
        self.step()

    def step(self) -> None:
        feed = self._engine.state.feed
        while self._next is not None and push(feed, self._next):
            self._next = next(self._pieces, None)
        if self._next is None:
            self._engine.stop_at(int(feed.cursors[WRITTEN]))

    def close(self) -> None:
        """Lets go of the file and the resampler. A session lives until exit, when soxr would report that as a leak."""
        self._pieces = iter(())


def _cut(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    for block in blocks:
        for start in range(0, len(block), PIECE):
            yield np.array(block[start : start + PIECE], np.float32, order="C")


class Timer:
    """Calls a fed engine back in real time, where there is no output device to do so."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._due_s = engine, 0.0
        self._block = np.empty((engine.route.blocksize or round(TIMER_S * engine.route.samplerate), 0), np.float32)

    def step(self) -> None:
        now_s = time.monotonic()
        self._due_s = max(self._due_s or now_s, now_s - 1)  # a long pause is not caught up with
        while self._due_s <= now_s:
            self._engine.call(self._block)
            self._due_s += len(self._block) / self._engine.route.samplerate
