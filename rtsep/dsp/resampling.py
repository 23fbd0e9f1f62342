"""A stream of blocks at another sample rate."""

from collections.abc import Iterable, Iterator

import numpy as np
import soxr

LOUDEST = 1e15  # a larger sample is damage, and its square would overflow


def resampled(
    blocks: Iterable[np.ndarray], rate: float, new_rate: float, channels: int, quality: str = "HQ"
) -> Iterator[np.ndarray]:
    """Float32 (frames, channels), lined up with the input. Bad samples become silence, or they would spread."""
    resampler = soxr.ResampleStream(rate, new_rate, channels, quality=quality)
    try:
        for block in blocks:
            yield resampler.resample_chunk(np.where(abs(block) < LOUDEST, block, 0).astype(np.float32, order="C"))
        yield resampler.resample_chunk(np.zeros((0, channels), np.float32), last=True)
    finally:
        del resampler  # a traceback would keep it, and one that is alive at exit makes soxr report a leak
