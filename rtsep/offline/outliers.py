"""Sounds so loud and brief that long filters would learn nothing else, and would ring with them for seconds."""

import numpy as np

from rtsep.dsp.samples import LARGEST
from rtsep.offline.separation import block_powers, loudness

BLOCK_S = 0.05
SPIKE = 30.0  # a sample this many times its neighbours, and the recording's usual peaks, is damaged
LOUD_S, LOUD_SHARE = 0.15, 0.025  # loud speech is the power reached for this long, and for this share of the time
KNOCK = 50.0  # times that power; the sharpest consonants reach half of it
KNOCK_BLOCK_S = 0.01


def without_spikes(x: np.ndarray, samplerate: int) -> np.ndarray:
    """Raw (frames, channels), in which lone huge samples have become NaN, and so count as missing."""
    block = round(BLOCK_S * samplerate)
    if len(x) < block:
        return x
    sizes = abs(x)
    sizes[~(sizes < LARGEST)] = 0
    peaks = sizes[: len(x) // block * block].reshape(len(x) // block, -1).max(1)
    frames, channels = np.divmod(np.flatnonzero(sizes > SPIKE * float(loudness(peaks, BLOCK_S))), x.shape[1])
    around = sizes[np.clip(frames[:, None] + np.array([-4, -3, -2, -1, 1, 2, 3, 4]), 0, len(x) - 1), channels[:, None]]
    lone = sizes[frames, channels] > SPIKE * np.sort(around)[:, 2]
    if lone.any():
        x = x.copy()
        x[frames[lone], channels[lone]] = np.nan
    return x


def knock_gains(x: np.ndarray, samplerate: int, earlier: float) -> tuple[np.ndarray | None, float]:
    """Gains (frames, 1) that bring knocks down to the power of loud speech, or None if there are no knocks.

    Also that power. It is `earlier` at least, so that one word in a long silence is no knock.
    """
    block = round(KNOCK_BLOCK_S * samplerate)
    powers = block_powers(np.pad(x, ((0, -len(x) % block), (0, 0)))[None], block)[0]
    seconds = max(LOUD_S, LOUD_SHARE * np.count_nonzero(powers) * KNOCK_BLOCK_S)
    loud = max(float(loudness(powers, KNOCK_BLOCK_S, seconds)), earlier)
    if not 0 < KNOCK * loud < powers.max():
        return None, loud
    gains = np.sqrt(loud / np.maximum(powers, loud)) ** (powers > KNOCK * loud)
    edges = np.minimum(np.append(gains, 1), np.append(1, gains))
    return np.interp(np.arange(len(x)) / block, np.arange(len(edges)), edges).astype(np.float32)[:, None], loud
