"""Tells sound from the room's background, at any input level. Pauses teach nothing, and must not displace speech."""

from collections import deque
from itertools import islice

import numpy as np

from rtsep.dsp.jit import kernel

FLOOR_HOPS = 64  # the noise floor is the quietest of this many hops: 2 s
ABOVE_FLOOR = 2.5  # power ratio that counts as sound; steady noise varies less, and music more
HOLD_HOPS = 10  # a sound's echoes follow it
AWAKENING = 30.0  # times the loudest recent hop
PEAK_HOPS = 16  # about a frame
FAINT = 0.03  # of the sources' usual peak power
LEVEL_RATE = 0.05  # per frame in which a source is recognised
LEVEL_DECAY = 0.9999  # per hop, 1 dB a minute: sources may have become both quieter and different


@kernel
def _power(block: np.ndarray, lag: int) -> float:
    """Of the difference over `lag` frames, which leaves out hum and rumble."""
    now, before, total = block[lag:].reshape(-1), block.reshape(-1), 0.0
    for i in range(len(now)):
        total += (np.float64(now[i]) - before[i]) ** 2
    return total


class Gate:
    def __init__(self, samplerate: int) -> None:
        self.power = 0.0  # of the last hop
        self.awakened = False  # by it: it was far louder than anything before
        self._lag, self._hold = round(samplerate / 8000), 0
        self._loudest = self._level = 0.0
        self._powers: deque[float] = deque(maxlen=FLOOR_HOPS)

    def admits(self, block: np.ndarray) -> bool:
        """Whether the next hop holds more than steady noise."""
        self.power = _power(block, self._lag)
        self._powers.append(self.power)
        self._hold = HOLD_HOPS if self.power > ABOVE_FLOOR * min(self._powers) else max(self._hold - 1, 0)
        self.awakened, self._loudest = self.power > AWAKENING * self._loudest, max(self.power, 0.98 * self._loudest)
        self._level *= LEVEL_DECAY
        return self._hold > 0 and self.power > 0

    @property
    def _peak(self) -> float:
        """Of the recent hops, leaving out the loudest, which may hold a click."""
        return sorted([0.0, *islice(reversed(self._powers), PEAK_HOPS)])[-2]

    @property
    def faint(self) -> bool:
        """Whether the sound is far below the known sources, like a crowd in a pause."""
        return self._peak < FAINT * self._level

    def note_source(self) -> None:
        """The sound just admitted came from a known source."""
        self._level = self._level ** (1 - LEVEL_RATE) * self._peak**LEVEL_RATE or self._peak
