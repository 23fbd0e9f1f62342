"""What a voice sounds like, wherever it comes from. It tells a newcomer from a talker who has moved in silence.

A small network turns each frame's spectrum into traits, which add up as a track speaks. `python -m tools.fit_voices`
trains it.
"""

from functools import cache
from pathlib import Path

import numpy as np

from rtsep.dsp.guidance import BINS
from rtsep.dsp.jit import kernel
from rtsep.dsp.vector_math import log

WEIGHTS = Path(__file__).with_name("voices.npz")
HIDDEN, TRAITS = 96, 32
FAINTEST = 1e-3  # of a frame's mean power; under that, a bin is all echo and noise
CERTAINTY = 8.0  # log-odds between voices that are plainly the same, and two that have nothing in common
BY_CHANCE = 3.0  # of those, how much is even odds
REMEMBERED = 1500.0  # nats of a track's own speech, about eight seconds


@cache
def layers() -> tuple[np.ndarray, ...]:
    """(input + 1, output): the last row is the bias."""
    with np.load(WEIGHTS) as stored:
        return tuple(layer.astype(np.float32) for layer in stored.values())


@kernel
def spectrum_of(shares: np.ndarray) -> np.ndarray:
    """What the network hears of each bin's power over their mean."""
    heard = np.empty(BINS, np.float32)
    for f in range(BINS):
        heard[f] = log(shares[f] + np.float32(FAINTEST)) / np.float32(2) + np.float32(2)
    return heard


@kernel
def traits_of(shares: np.ndarray, layers: tuple[np.ndarray, ...]) -> np.ndarray:
    values = spectrum_of(shares)
    for layer in layers:
        summed = layer[-1].copy()
        for i in range(len(values)):  # BLAS would take longer to load than a live start may
            for j in range(len(summed)):
                summed[j] += values[i] * layer[i, j]
        values = np.maximum(summed, np.float32(0))
    return summed


def differences(voices: np.ndarray) -> np.ndarray:
    """Log-odds that every two of (voice, trait) are not one. A match says nothing, since two may sound alike."""
    units = voices / np.sqrt(np.vecdot(voices, voices) + 1)[:, None]  # few traits say little
    products = units @ units.T
    sizes = np.sqrt(products.diagonal())
    return np.maximum(BY_CHANCE * np.outer(sizes, sizes) - CERTAINTY * products, 0)
