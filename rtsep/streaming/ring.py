"""A lock-free queue of frames between exactly one writing thread and one reading thread.

Each cursor counts all the frames that ever passed it, and only its own thread moves it. No call waits.
"""

from typing import NamedTuple

import numpy as np

from rtsep.dsp.atomics import load_acquire, store_release
from rtsep.dsp.jit import kernel

WRITTEN, READ = 0, 16  # 128 bytes apart, so that the two threads share no cache line


class Ring(NamedTuple):
    frames: np.ndarray  # float32 (capacity, width)
    cursors: np.ndarray  # int64


def new_ring(capacity: int, width: int) -> Ring:
    # np.zeros would leave the pages to be faulted in by the audio callback.
    return Ring(np.full((capacity, width), 0, np.float32), np.zeros(READ + 1, np.int64))


@kernel
def waiting(ring: Ring) -> int:
    """Frames written and not yet read: at least so many for the reader, at most so many for the writer."""
    return load_acquire(ring.cursors, WRITTEN) - load_acquire(ring.cursors, READ)


@kernel
def push(ring: Ring, block: np.ndarray) -> bool:
    """Append the whole block, or nothing if it does not fit."""
    capacity, width = ring.frames.shape
    written = ring.cursors[WRITTEN]
    # Acquire: a slot is overwritten only after the reader is done with it.
    if written + len(block) - load_acquire(ring.cursors, READ) > capacity:
        return False
    slot = written % capacity
    for n in range(len(block)):
        for column in range(width):
            ring.frames[slot, column] = block[n, column]
        slot = slot + 1 if slot + 1 < capacity else 0
    store_release(ring.cursors, WRITTEN, written + len(block))  # release: the frames are there before they are counted
    return True


@kernel
def pop(ring: Ring, out: np.ndarray) -> int:
    """Move the oldest frames into `out`, as many as there are and fit, and return their number."""
    capacity, width = ring.frames.shape
    read = ring.cursors[READ]
    count = min(len(out), load_acquire(ring.cursors, WRITTEN) - read)  # acquire: no frame is read before it is counted
    slot = read % capacity
    for n in range(count):
        for column in range(width):
            out[n, column] = ring.frames[slot, column]
        slot = slot + 1 if slot + 1 < capacity else 0
    store_release(ring.cursors, READ, read + count)  # release: the frames are copied before their slots are given up
    return count


def drain(ring: Ring) -> np.ndarray:
    """All that is waiting, as a new array."""
    out = np.empty((waiting(ring), ring.frames.shape[1]), np.float32)
    pop(ring, out)
    return out
