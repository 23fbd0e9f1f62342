"""Which output is the user's own voice: one rule for live use and for files."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from rtsep.options import KEEPS, check_choice
from rtsep.streaming.status import Status

SAME_PLACE_MS = 0.02  # closer delays do not tell two sources apart
SAME_LEVEL_DB = 2.0  # a rival must be this much louder to take over
WRONG_SIDE_MS = 0.1  # a lone talker this far to the other side is somebody else
FADE_S = 0.02  # from one output to the other, so that there is no click
LEVEL_MEMORY_S = 10.0  # of a source's own speech, so that one loud word changes nothing


def choose(keep: str, delays_ms: Sequence[float | None], levels_db: Sequence[float], current: int = 0) -> int:
    """The index of the output to keep. Left is microphone 1's side.

    A delay is None for an empty output, and a level is taken while its source is active. `current` wins close calls.
    """
    check_choice("voice to keep", keep, KEEPS)
    outputs = range(len(delays_ms))
    if keep in ("left", "right"):
        side = 1 if keep == "left" else -1
        # Outputs are ordered from left to right, which settles it for microphones in one spot.
        scores = [
            (-WRONG_SIDE_MS if d is None else side * d) - side * k * SAME_PLACE_MS for k, d in enumerate(delays_ms)
        ]
    elif keep == "front":
        scores = [-math.inf if d is None else (k == current) * SAME_PLACE_MS - abs(d) for k, d in enumerate(delays_ms)]
    else:
        scores = [-math.inf if delays_ms[k] is None else levels_db[k] + (k == current) * SAME_LEVEL_DB for k in outputs]
    return max(outputs, key=lambda k: (scores[k], k == current))


class Keeper:
    """`choose`, for a separator that is running."""

    def __init__(self, keep: str, outputs: int = 2) -> None:
        self.keep, self.output, self._time_s = keep, (outputs - 1) * (keep == "right"), 0.0
        self._powers, self._heard_s, self._swaps = deque([0.0] * outputs), deque([0.0] * outputs), 0
        self._shares = np.eye(outputs)[self.output]  # of each output in `voice`

    def update(self, time_s: float, status: Status) -> int:
        """The index of the output to keep from now on."""
        step_s, self._time_s = time_s - self._time_s, time_s
        turns, self._swaps = self._swaps - status.swaps, status.swaps  # what is known of each talker goes with them
        self.output = (self.output + turns) % len(self._shares)
        self._powers.rotate(turns)
        self._heard_s.rotate(turns)
        for k, source in enumerate(status.sources):
            if source.active and step_s > 0:
                self._heard_s[k] = min(self._heard_s[k], LEVEL_MEMORY_S) + step_s
                self._powers[k] += (10 ** (source.level_db / 10) - self._powers[k]) * step_s / self._heard_s[k]
        levels_db = [10 * math.log10(power + 1e-30) for power in self._powers]
        self.output = choose(self.keep, [source.delay_ms for source in status.sources], levels_db, self.output)
        return self.output

    def voice(self, sources: np.ndarray, samplerate: int) -> np.ndarray:
        """The kept column of (frames, output), cross-faded when the choice changes."""
        if self._shares[self.output] == 1 or not len(sources):
            return sources[:, self.output, None]
        slopes = np.where(np.arange(len(self._shares)) == self.output, 1, -1) / (FADE_S * samplerate)
        shares = np.clip(self._shares + slopes * np.arange(1, len(sources) + 1)[:, None], 0, 1)
        self._shares = shares[-1]
        return (shares * sources).sum(1, keepdims=True)
