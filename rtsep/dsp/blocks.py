"""Streams of blocks, cut anew."""

from collections.abc import Iterable, Iterator

import numpy as np


def overlapping(blocks: Iterable[np.ndarray], step: int, overlap: int = 0) -> Iterator[np.ndarray]:
    """A piece from every `step`-th frame on, `step + overlap` frames long or as long as the stream still is.

    What is held over is a copy, so the blocks may all come in one buffer. A piece then lasts until the next is taken.
    """
    held: list[np.ndarray] = []
    frames = 0
    for block in blocks:
        frames += len(block)
        if frames < step + overlap:
            held.append(block.copy())
        else:
            rest = np.concatenate([*held, block]) if held else block
            while len(rest) >= step + overlap:
                yield rest[: step + overlap]
                rest = rest[step:]
            held, frames = [rest.copy()], len(rest)
    if frames:
        rest = np.concatenate(held)
        yield from (rest[start:] for start in range(0, frames, step))
