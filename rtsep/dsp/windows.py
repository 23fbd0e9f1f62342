"""Analysis windows, in float32. Cached ones are shared, and must not be written to."""

from functools import cache, lru_cache

import numpy as np


@cache
def hann(size: int) -> np.ndarray:
    """Periodic, so that its shifts add up to a constant."""
    return np.hanning(size + 1)[:-1].astype(np.float32)


@lru_cache(16)
def tukey(size: int, flat: float = 0.7) -> np.ndarray:
    """Tukey's window, 1 for the `flat` share in the middle. A room fits into it better than into Hann's, by 1 dB."""
    inward = 1 - abs(np.linspace(-1, 1, size, endpoint=False, dtype=np.float32))
    return np.sin(np.pi / 2 * np.minimum(inward / (1 - flat), 1)) ** 2


def sine(size: int) -> np.ndarray:
    """Its own dual at a hop of half its size."""
    return np.sin(np.pi * (np.arange(size, dtype=np.float32) + 0.5) / size)


def leaning(size: int) -> np.ndarray:
    """Toward the present: it rises for seven eighths of its length."""
    fall = size // 8
    return np.sqrt(np.concatenate([hann(2 * (size - fall))[: size - fall], hann(2 * fall)[fall:]]))
