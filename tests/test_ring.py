from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from rtsep.streaming.ring import new_ring, pop, push, waiting


def numbered(start, count):
    """Frames that spell their own numbers, in two parts that float32 holds exactly."""
    return np.stack(np.divmod(np.arange(start, start + count), 4096), 1).astype(np.float32)


@pytest.mark.parametrize("seed", range(20))
def test_no_pattern_of_calls_loses_or_repeats_a_frame(seed):
    rng = np.random.default_rng(seed)
    capacity = int(rng.integers(1, 40))
    ring, written, read = new_ring(capacity, 2), 0, 0
    for size in rng.integers(0, capacity + 3, 300):
        if rng.random() < 0.5:
            fits = written - read + size <= capacity
            assert push(ring, numbered(written, size)) == fits
            written += size * fits
        else:
            out = np.empty((size, 2), np.float32)
            count = pop(ring, out)
            assert np.array_equal(out[:count], numbered(read, min(size, written - read)))
            read += count
        assert waiting(ring) == written - read


def test_ten_million_frames_cross_between_two_threads():
    sent = numbered(0, 10_000_000)
    ring, received = new_ring(100_003, 2), np.full_like(sent, -1)
    sizes = np.random.default_rng(0).integers(1, 30_000, (2, 1009))

    def write():
        done = turn = 0
        while done < len(sent):
            block = sent[done : done + sizes[0, (turn := turn + 1) % 1009]]
            done += len(block) * push(ring, block)

    with ThreadPoolExecutor(1) as pool:
        writer, done, turn = pool.submit(write), 0, 0
        while not writer.done() or waiting(ring):
            done += pop(ring, received[done : done + sizes[1, (turn := turn + 1) % 1009]])
        writer.result()
    assert np.array_equal(received, sent)
