"""The pairs of microphones between which places are measured. No geometry is needed to choose them."""

from functools import cache

import numpy as np


@cache
def baselines_of(microphones: int) -> np.ndarray:
    """(baseline, 2): every microphone with the one halfway down the list, which in a ring is opposite it."""
    first = np.arange(half := (microphones + 1) // 2)
    return np.stack([first, (first + half) % microphones], axis=1)


@cache
def toward_microphones(microphones: int) -> np.ndarray:
    """(microphone, baseline): takes leanings toward each baseline's first microphone to those toward each one."""
    signs = np.eye(microphones)[baselines_of(microphones)].T.swapaxes(0, 1)
    return (signs[0] - signs[1]) / signs.sum((0, 2))[:, None]
