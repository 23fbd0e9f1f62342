"""Streams of blocks, cut anew."""

from collections.abc import Iterable, Iterator

import numpy as np


def overlapping(blocks: Iterable[np.ndarray], step: int, overlap: int = 0) -> Iterator[np.ndarray]:
    """A piece from every `step`-th frame on, `step + overlap` frames long or as long as the stream still is."""
    held: list[np.ndarray] = []
    frames = 0
    for block in blocks:
        held.append(block)
        frames += len(block)
        if frames >= step + overlap:
            rest = np.concatenate(held) if len(held) > 1 else block
            while len(rest) >= step + overlap:
                yield rest[: step + overlap]
                rest = rest[step:]
            held, frames = [rest], len(rest)
    if frames:
        rest = np.concatenate(held)
        yield from (rest[start:] for start in range(0, frames, step))
