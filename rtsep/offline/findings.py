"""What the pieces of a separated recording add up to."""

from dataclasses import replace
from operator import attrgetter

import numpy as np

from rtsep.offline.separation import Separation
from rtsep.streaming.keep import choose
from rtsep.streaming.status import MOVE_MS, Turn

SEAM_S = 0.02  # turns this close are one, cut by the end of a piece


class Findings:
    """Who sounded when, from where and how loudly, in all the pieces so far."""

    def __init__(self, samplerate: int, sources: int) -> None:
        self.samplerate, self.frames = samplerate, 0
        self.turns: list[list[Turn]] = [[] for _ in range(sources)]
        self.warnings: list[str] = []
        self._energies = np.zeros(sources)  # while active

    def add(self, piece: Separation) -> None:
        now, rate = self.frames / self.samplerate, self.samplerate
        for k, (spans, *place) in enumerate(zip(piece.activity, piece.delays_ms, piece.angles_deg)):
            for start, end in spans:
                self._extend(self.turns[k], Turn(k + 1, now + start, now + end, *place))
                self._energies[k] += np.square(
                    piece.sources[round(start * rate) : round(end * rate), k], dtype=float
                ).sum()
        self.frames += len(piece.sources)
        self.warnings += [warning for warning in piece.warnings if warning not in self.warnings]

    @staticmethod
    def _extend(turns: list[Turn], new: Turn) -> None:
        """A turn that goes on from the same place grows. One from elsewhere is a turn of its own."""
        old = turns[-1] if turns and new.start_s - turns[-1].end_s < SEAM_S else None
        if old and old.delay_ms is None:
            turns[-1] = replace(new, start_s=old.start_s)
        elif old and old.delay_ms is not None and (new.delay_ms is None or abs(new.delay_ms - old.delay_ms) < MOVE_MS):
            turns[-1] = replace(old, end_s=new.end_s)
        else:
            turns.append(new)

    def active_s(self, k: int) -> float:
        return sum(turn.end_s - turn.start_s for turn in self.turns[k])

    def level_db(self, k: int) -> float:
        """While the source is active."""
        return float(10 * np.log10(self._energies[k] / max(self.active_s(k) * self.samplerate, 1) + 1e-20))

    def place(self, k: int) -> tuple[float | None, float | None]:
        """The delay and the angle at the median of the delay, over the source's active time."""
        turns = sorted((turn for turn in self.turns[k] if turn.delay_ms is not None), key=attrgetter("delay_ms"))
        if not turns:
            return None, None
        seconds = np.cumsum([turn.end_s - turn.start_s for turn in turns])
        median = turns[np.searchsorted(seconds, seconds[-1] / 2)]
        return median.delay_ms, median.angle_deg

    def kept(self, keep: str) -> int:
        outputs = range(len(self.turns))
        return choose(keep, [self.place(k)[0] for k in outputs], [self.level_db(k) for k in outputs])

    def summary(self, k: int) -> dict[str, float | None]:
        active_s, (delay, angle) = self.active_s(k), self.place(k)
        level_db = self.level_db(k) if active_s else None
        return {"active_s": active_s, "level_db": level_db, "delay_ms": delay, "angle_deg": angle}
