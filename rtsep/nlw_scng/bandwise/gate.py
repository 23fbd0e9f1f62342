"""Tells sound from the room's steady noise, at any level. Silence teaches nothing, and must not displace speech."""

from collections import deque

import numpy as np

from rtsep.dsp.jit import kernel

FLOOR_HOPS = 64  # the noise floor is the quietest of this many hops: 2 s
ABOVE_FLOOR = 2.5  # power ratio that counts as sound
HOLD_HOPS = 10  # a sound's echoes follow it
AWAKENING = 30.0  # times the loudest hop so far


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
        self._lag, self._hold, self._loudest = round(samplerate / 8000), 0, 0.0
        self._powers: deque[float] = deque(maxlen=FLOOR_HOPS)

    def admits(self, block: np.ndarray) -> bool:
        self.power = _power(block, self._lag)
        self._powers.append(self.power)
        floor = min(self._powers)
        sounding = max(self._powers[-i] for i in range(1, min(len(self._powers), 2) + 1)) > ABOVE_FLOOR * floor
        self._hold = HOLD_HOPS if sounding else max(self._hold - 1, 0)
        self.awakened = self.power > AWAKENING * self._loudest
        self._loudest = max(self.power, 0.98 * self._loudest)
        return self._hold > 0 and self.power > 0
