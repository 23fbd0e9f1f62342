"""Which output is the user's own voice. On files one is chosen. Live, all pass but those known to be somebody else."""

import math
from collections.abc import Sequence

import numpy as np

from rtsep.options import KEEPS, check_choice
from rtsep.streaming.status import SourceStatus

SAME_PLACE_MS = 0.02  # closer delays do not tell two sources apart
SAME_LEVEL_DB = 3.0  # nor do closer levels
WRONG_SIDE_MS = 0.1  # a lone talker this far to the other side is somebody else
DIRECTNESS_DB = 80.0  # for a unit of confidence: a far loudspeaker may be the loudest, but it is mostly echoes
KNOWN_S = 2.0  # of a talker's speech, before their level says how near they are
LEVEL_MEMORY_S = 10.0  # of a source's own speech, so that one loud word changes nothing
IN_SEAT, NEAR_SEAT = 0.7, 1.5  # in reaches: the user; and the user unless somebody is nearer
DEAD_DB = 10.0  # by which a microphone must be weaker than another, to be given up while nobody is placed


def _merits(keep: str, delays_ms: Sequence[float | None], levels_db: Sequence[float]) -> list[float]:
    """How well each output fits the rule, in the least steps that tell two apart. An empty one has no delay."""
    if keep in ("left", "right"):
        side = 1 if keep == "left" else -1
        # Outputs are ordered from left to right, which settles it for microphones in one spot.
        return [(-WRONG_SIDE_MS if d is None else side * d) / SAME_PLACE_MS - side * k for k, d in enumerate(delays_ms)]
    if keep == "front":
        return [-math.inf if d is None else -abs(d) / SAME_PLACE_MS for d in delays_ms]
    return [-math.inf if d is None else level_db / SAME_LEVEL_DB for d, level_db in zip(delays_ms, levels_db)]


def choose(keep: str, delays_ms: Sequence[float | None], levels_db: Sequence[float]) -> int:
    """The index of the output that fits best. Left is microphone 1's side, and levels are those while active."""
    return int(np.argmax(_merits(check_choice("voice to keep", keep, KEEPS), delays_ms, levels_db)))


class Keeper:
    """Sets each output's share in the kept voice of a running separator. Any thread may read `shares`.

    `keep` is one of KEEPS, or "me" for whoever is in the user's seat.
    """

    def __init__(self, keep: str, outputs: int) -> None:
        self.keep, self.shares = keep, np.zeros(outputs)
        self.reset()

    def reset(self) -> None:
        outputs = len(self.shares)
        self._heard_s, self._powers, self._directness = (np.zeros(outputs) for _ in range(3))
        self._beaten = np.zeros(outputs, bool)
        self._microphone = (outputs - 1) * (self.keep == "right")
        self.picked: int | None = None  # an output that overrules `keep`

    def swap(self) -> None:
        """What is known of each talker goes with them."""
        for each in self.shares, self._heard_s, self._powers, self._directness, self._beaten:
            each[:] = np.roll(each, -1)
        self._microphone = (self._microphone - 1) % len(self.shares)
        self.picked = None if self.picked is None else (self.picked - 1) % len(self.shares)

    def update(self, step_s: float, sources: Sequence[SourceStatus], from_seat: Sequence[float] = ()) -> None:
        """`from_seat` is each output's distance, for "me"."""
        for k, source in enumerate(sources):
            if source.active and source.delay_ms is not None and step_s:
                self._heard_s[k] = min(self._heard_s[k], LEVEL_MEMORY_S) + step_s
                weight = step_s / self._heard_s[k]
                self._powers[k] += weight * (10 ** (source.level_db / 10) - self._powers[k])
                self._directness[k] += weight * (source.confidence - self._directness[k])
        outputs = np.arange(len(sources))
        if all(source.delay_ms is None for source in sources):
            self.shares[:] = outputs == self._working_microphone([source.level_db for source in sources])
        elif self.picked is not None:
            self.shares[:] = outputs == self.picked
        else:
            self.shares[:] = self._possible([source.delay_ms for source in sources], from_seat)

    def _working_microphone(self, levels_db: list[float]) -> int:
        """With nobody placed, the outputs are the microphones. Each hears the user, and their sum sounds hollow."""
        if max(levels_db) > levels_db[self._microphone] + DEAD_DB:
            self._microphone = levels_db.index(max(levels_db))
        return self._microphone

    def _possible(self, delays_ms: list[float | None], from_seat: Sequence[float]) -> np.ndarray:
        """Which outputs may be the user's. An empty one may: it is nearly silent until a newcomer speaks."""
        known = np.array([delay_ms is not None for delay_ms in delays_ms])
        if self.keep == "me":
            farthest = math.inf if known.all() else NEAR_SEAT  # with every output taken, the user is on one of them
            return ~known | np.less_equal(from_seat, np.clip(min(from_seat), IN_SEAT, farthest))
        nearness_db = 10 * np.log10(self._powers + 1e-30) + DIRECTNESS_DB * self._directness
        merits = np.array(_merits(self.keep, delays_ms, nearness_db.tolist()))
        if self.keep in ("left", "right"):
            return ~known | (merits == merits.max())
        if self.keep == "nearest":
            known &= self._heard_s > KNOWN_S
        best = merits.max(where=known, initial=-math.inf)
        self._beaten = known & (merits < np.where(self._beaten, best, best - 1))  # until they draw level
        return ~self._beaten
