"""Learning, off the audio thread. However slow or broken it is, sound goes on with the last good filters."""

import logging
from collections.abc import Callable

import numpy as np

from rtsep.streaming.ring import Ring, drain

INTERVAL_S = 0.02  # well under a learner's hop
RING_S = 4.0
MOST_BACKLOG_S = 2.0  # older sound is skipped, so that a slow machine learns from the present

log = logging.getLogger(__name__)


class Updater:
    """Each step has a separator `learn` what the audio thread has put into these `columns` of a ring."""

    def __init__(
        self, learn: Callable[[np.ndarray], None], samplerate: int, ring: Ring, columns: slice = slice(None)
    ) -> None:
        self._learn, self._ring, self._columns = learn, ring, columns
        self._backlog = round(MOST_BACKLOG_S * samplerate)
        self.failures = 0

    def step(self) -> None:
        frames = drain(self._ring)[-self._backlog :, self._columns]
        try:
            self._learn(frames)
        except Exception as error:
            self.failures += 1
            if self.failures == 1:
                log.warning("Learning failed (%r). Sound goes on with the last good filters.", error)
