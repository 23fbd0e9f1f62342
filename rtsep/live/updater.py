"""Learning, off the audio thread. However slow or broken it is, sound goes on with the last good filters."""

import logging
from collections.abc import Callable
from queue import SimpleQueue

import numpy as np

from rtsep.live.callback import UPDATER
from rtsep.live.engine import Engine
from rtsep.live.ring import drain
from rtsep.streaming.separator import Separator

INTERVAL_S = 0.02  # well under a learner's hop
MOST_BACKLOG_S = 2.0  # older sound is skipped, so that a slow machine learns from the present
STATUS_S = 0.1

log = logging.getLogger(__name__)


class Updater:
    """Once it runs, no other thread may touch the separator: they `ask`, and read `status`."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._separator = engine, engine.separator
        self._requests: SimpleQueue[Callable[[Separator], object]] = SimpleQueue()
        self._unreported = 0
        self.status = self._separator.status
        self.failures = 0

    def ask(self, request: Callable[[Separator], object]) -> None:
        self._requests.put(request)

    def step(self) -> None:
        rate = self._separator.samplerate
        frames = drain(self._engine.state.taps[UPDATER])[-round(MOST_BACKLOG_S * rate) :]
        self._unreported += len(frames)
        try:
            while not self._requests.empty():
                self._requests.get()(self._separator)
            self._separator.learn(np.ascontiguousarray(frames[:, self._engine.mixer.microphones]))
            if self._unreported >= STATUS_S * rate:
                self.status, self._unreported = self._separator.status, 0
        except Exception as error:
            self.failures += 1
            if self.failures == 1:
                log.warning("Learning failed (%r). Sound goes on with the last good filters.", error)
