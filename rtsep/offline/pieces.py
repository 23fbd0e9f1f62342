"""A recording separated a piece at a time, by either engine."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

import numpy as np

from rtsep.dsp.blocks import overlapping
from rtsep.dsp.samples import cleaned, new_offsets
from rtsep.offline.faults import fault_of_both, find_fault
from rtsep.offline.separation import Separation, unseparated
from rtsep.options import MOST_CHANNELS
from rtsep.streaming.separator import Separator, lined_up
from rtsep.streaming.status import News

GLANCE_S = 0.1  # how often the live engine is asked who is active
CHECKED_S = 10  # audio is checked for faults in stretches this long, until one is sound


Stretch = tuple[bool, np.ndarray]  # whether all the microphones were recording, and their samples
Separate = Callable[[Iterator[np.ndarray]], Iterator[Separation]]


def streamed(blocks: Iterator[np.ndarray], separator: Separator) -> Iterator[Separation]:
    """What the live engine makes of a recording. It has no images, so theirs is an array of no microphones."""
    rate, news = separator.samplerate, News()
    for sources in lined_up(overlapping(_checked(blocks, rate), round(GLANCE_S * rate)), separator):
        status, images = separator.status, np.empty((*sources.T.shape, 0), np.float32)
        activity = [[(0.0, len(sources) / rate)] * source.active for source in status.sources]
        delays, angles = [each.delay_ms for each in status.sources], [each.angle_deg for each in status.sources]
        yield Separation(sources, images, separator.filters, rate, activity, delays, news.of(status), angles)


def _checked(blocks: Iterator[np.ndarray], samplerate: int) -> Iterator[np.ndarray]:
    """The live engine passes anything through, but a file that is faulty from end to end is refused."""
    fault = find_fault(np.zeros((0, 2), np.float32), samplerate)
    for block in overlapping(blocks, CHECKED_S * samplerate):
        if fault:
            fault = fault_of_both(find_fault(cleaned(block, samplerate), samplerate), fault)
        yield block
    if fault:
        raise fault.error()


def reworked(
    pieces: Iterable[Separation], process: Callable[[Iterator[np.ndarray]], Iterator[np.ndarray]]
) -> Iterator[Separation]:
    """The same pieces, with their sound put through a process that keeps its length but cuts it anew."""
    waiting: deque[Separation] = deque()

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


def separated(stretches: Iterable[Stretch], separate: Separate, samplerate: int, sources: int) -> Iterator[Separation]:
    """Separate where all microphones were recording. Elsewhere each output is its own microphone."""
    filters = None
    for together, group in groupby(stretches, itemgetter(0)):
        blocks = (block for _, block in group)
        if together:
            for piece in separate(blocks):
                filters = piece.filters
                yield piece
        else:
            offsets, frames = new_offsets(MOST_CHANNELS), 0
            for block in blocks:
                frames += len(block)
                x = cleaned(np.ascontiguousarray(block), samplerate, offsets)
                yield unseparated(x, samplerate, sources, filters, [])
            if frames > samplerate:
                warning = f"For {frames / samplerate:.0f} s a microphone was not recording, and nothing is separated."
                yield unseparated(x[:0], samplerate, sources, filters, [warning])
    if filters is None:
        yield from separate(iter(()))  # which says that there is too little
