"""Sounds so loud and brief that long filters would learn nothing else, and would ring with them for seconds."""

import numpy as np

from rtsep.dsp.samples import LARGEST
from rtsep.offline.separation import block_powers, loudness

BLOCK_S = 0.05
SPIKE = 30.0  # a sample this many times its neighbours, and the recording's usual peaks, is damaged
KNOCK = 10.0  # a sound with this many times the power that the recording reaches for a second in all is a knock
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


def knock_gains(x: np.ndarray, samplerate: int) -> np.ndarray | None:
    """Gains (frames, 1) that bring knocks down to the level of the rest of the sound. None if there are no knocks."""
    block = round(KNOCK_BLOCK_S * samplerate)
    powers = block_powers(np.pad(x, ((0, -len(x) % block), (0, 0)))[None], block)[0]
    loud = loudness(powers, KNOCK_BLOCK_S, min(1.0, np.count_nonzero(powers) * KNOCK_BLOCK_S / 10 + KNOCK_BLOCK_S))
    if powers.max() <= KNOCK * loud:
        return None
    gains = np.where(powers > KNOCK * loud, np.sqrt(loud / np.maximum(powers, loud)), 1)
    edges = np.minimum(np.append(gains, 1), np.append(1, gains))
    return np.interp(np.arange(len(x)) / block, np.arange(len(edges)), edges).astype(np.float32)[:, None]
