"""What is kept from the filters, since they would learn nothing else: damaged samples, knocks, a dead microphone."""

import numpy as np

from rtsep.dsp.faults import DEAD_DB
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


def taming_gains(x: np.ndarray, samplerate: int, earlier: float, apart: bool) -> tuple[np.ndarray | None, float]:
    """Gains (frames, 1) that bring knocks down to the power of loud speech, and mute where one microphone is dead.

    They are None if not needed. Also returns that power. It is `earlier` at least, so that a lone word is no knock.
    Where the talkers are `apart`, each on a channel of their own, a silent channel is only a listener's.
    """
    block = round(KNOCK_BLOCK_S * samplerate)
    channels = block_powers(np.pad(x.T, ((0, 0), (0, -len(x) % block))), block)
    powers = channels.sum(0)
    sounding_s = np.count_nonzero(powers) * KNOCK_BLOCK_S
    seconds = min(max(LOUD_S, LOUD_SHARE * sounding_s), sounding_s)
    loud = max(float(loudness(powers, KNOCK_BLOCK_S, seconds)), earlier)
    knocks, dead = powers > KNOCK * loud, np.sort(channels, 0)[-2] < powers * 10 ** (-DEAD_DB / 10)
    dead &= (powers > loud * 10 ** (-DEAD_DB / 10)) & (not apart)
    if not (knocks.any() or dead.any()) or (dead | (powers == 0)).all():
        return None, loud
    gains = np.sqrt(loud / np.maximum(powers, loud)) ** knocks * ~dead
    edges = np.minimum(np.append(gains, 1), np.append(1, gains))
    return np.interp(np.arange(len(x)) / block, np.arange(len(edges)), edges).astype(np.float32)[:, None], loud
