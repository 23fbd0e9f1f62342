"""Separated audio a piece at a time, from either engine, and what the pieces add up to."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from rtsep.dsp.blocks import overlapping
from rtsep.dsp.direction import angle_deg
from rtsep.dsp.samples import cleaned, new_offsets
from rtsep.files.events import MOVE_MS, Turn
from rtsep.files.microphones import Stretch
from rtsep.filters import Filters
from rtsep.offline import separate_blocks
from rtsep.offline.faults import find_fault
from rtsep.separator import Separator

GLANCE_S = 0.1  # how often the live engine is asked who is active
CHECKED_S = 10  # audio is checked for faults in stretches this long, until one is sound
SEAM_S = 0.02  # turns this close are one, cut by the end of a piece


@dataclass(frozen=True)
class Piece:
    sources: np.ndarray  # (frames, source)
    activity: list[list[tuple[float, float]]] = field(default_factory=list)  # from the piece's start
    delays_ms: list[float | None] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    filters: Filters | None = None


Engine = Callable[[Iterator[np.ndarray]], Iterator[Piece]]


def whole_file(blocks: Iterator[np.ndarray], samplerate: int, method: str, **options: Any) -> Iterator[Piece]:
    for part in separate_blocks(blocks, samplerate, method, **options):
        yield Piece(part.sources, part.activity, part.delays_ms, part.warnings, part.filters)


def streamed(blocks: Iterator[np.ndarray], separator: Separator) -> Iterator[Piece]:
    """What the live engine makes of a recording."""
    rate = separator.samplerate
    for sources in lined_up(overlapping(_checked(blocks, rate), round(GLANCE_S * rate)), separator):
        now = separator.status.sources
        yield Piece(sources, [[(0, len(sources) / rate)] * s.active for s in now], [s.delay_ms for s in now])
    yield Piece(np.zeros((0, 2), np.float32), filters=separator.filters)


def lined_up(blocks: Iterable[np.ndarray], separator: Separator) -> Iterator[np.ndarray]:
    """The separator's output with its latency taken out: as many frames as came in, each where it belongs."""
    skip, last = separator.latency, None
    for block in blocks:
        if len(block):
            yield separator.process(block)[skip:]
            skip, last = max(skip - len(block), 0), block[-1:]
    if last is not None:  # holding the last sample, unlike silence, is no step where there is DC
        yield separator.process(last.repeat(separator.latency, 0))[skip:]


def _checked(blocks: Iterator[np.ndarray], samplerate: int) -> Iterator[np.ndarray]:
    """The live engine passes anything through, but a file that is faulty from end to end is refused."""
    fault = find_fault(np.zeros((0, 2), np.float32), samplerate)
    for block in overlapping(blocks, CHECKED_S * samplerate):
        if fault:
            found = find_fault(cleaned(block, samplerate), samplerate)
            fault = found and max(found, fault, key=lambda each: each.rank)
        yield block
    if fault:
        raise fault.error()


def reworked(
    pieces: Iterable[Piece], process: Callable[[Iterator[np.ndarray]], Iterator[np.ndarray]]
) -> Iterator[Piece]:
    """The same pieces, with their sound put through a process that keeps its length but cuts it anew."""
    waiting: deque[Piece] = deque()

    def sound() -> Iterator[np.ndarray]:
        for piece in pieces:
            waiting.append(piece)
            yield piece.sources

    ready = None
    for block in process(sound()):
        ready = block if ready is None else np.concatenate([ready, block])
        while waiting and (frames := len(waiting[0].sources)) <= len(ready):
            yield replace(waiting.popleft(), sources=ready[:frames])
            ready = ready[frames:]
    yield from waiting  # only those with no sound are left


def separated(stretches: Iterable[Stretch], engine: Engine, samplerate: int, sources: int) -> Iterator[Piece]:
    """Run the engine where all microphones were recording. Elsewhere each output is its own microphone."""
    ran = False
    for together, group in groupby(stretches, itemgetter(0)):
        blocks = (block for _, block in group)
        if together:
            ran = True
            yield from engine(blocks)
        else:
            offsets, frames = new_offsets(sources), 0
            for block in blocks:
                frames += len(block)
                yield Piece(cleaned(np.ascontiguousarray(block[:, :sources]), samplerate, offsets))
            if frames > samplerate:
                warning = f"For {frames / samplerate:.0f} s a microphone was not recording, and nothing is separated."
                yield Piece(np.zeros((0, sources), np.float32), warnings=[warning])
    if not ran:
        yield from engine(iter(()))  # which says that there is too little


class Findings:
    """Who sounded when, from where and how loudly, in all the pieces so far."""

    def __init__(self, samplerate: int, sources: int, spacing: float | None) -> None:
        self.samplerate, self.spacing, self.frames = samplerate, spacing, 0
        self.turns: list[list[Turn]] = [[] for _ in range(sources)]
        self.warnings: list[str] = []
        self.filters: Filters | None = None  # the latest
        self._energies = np.zeros(sources)  # while active

    def add(self, piece: Piece) -> None:
        now, rate = self.frames / self.samplerate, self.samplerate
        for k, (spans, delay) in enumerate(zip(piece.activity, piece.delays_ms)):
            for start, end in spans:
                self._extend(self.turns[k], Turn(k + 1, now + start, now + end, delay, self.angle_deg(delay)))
                self._energies[k] += np.square(
                    piece.sources[round(start * rate) : round(end * rate), k], dtype=float
                ).sum()
        self.frames += len(piece.sources)
        self.warnings += [warning for warning in piece.warnings if warning not in self.warnings]
        self.filters = piece.filters or self.filters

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

    def angle_deg(self, delay_ms: float | None) -> float | None:
        return None if delay_ms is None or self.spacing is None else angle_deg(delay_ms, self.spacing)

    def active_s(self, k: int) -> float:
        return sum(turn.end_s - turn.start_s for turn in self.turns[k])

    def level_db(self, k: int) -> float:
        """While the source is active."""
        return float(10 * np.log10(self._energies[k] / max(self.active_s(k) * self.samplerate, 1) + 1e-20))

    def delay_ms(self, k: int) -> float | None:
        """The median over the source's active time."""
        placed = [(turn.delay_ms, turn.end_s - turn.start_s) for turn in self.turns[k] if turn.delay_ms is not None]
        if not placed:
            return None
        delays, seconds = np.transpose(placed)
        return float(np.quantile(delays, 0.5, weights=seconds + 1e-9, method="inverted_cdf"))

    def summary(self, k: int) -> dict[str, float | None]:
        active_s, delay = self.active_s(k), self.delay_ms(k)
        level_db = self.level_db(k) if active_s else None
        return {"active_s": active_s, "level_db": level_db, "delay_ms": delay, "angle_deg": self.angle_deg(delay)}
