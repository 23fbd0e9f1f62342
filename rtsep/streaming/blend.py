"""One signal made of several, by gains that glide, so that no change of choice clicks."""

import numpy as np

from rtsep.dsp.jit import kernel

FADE_S = 0.02  # long enough not to click, short enough to compare by ear


@kernel
def blend(frames: np.ndarray, targets: np.ndarray, gains: np.ndarray, samplerate: int, out: np.ndarray) -> None:
    """Fill `out` from (frames, column). The columns' `gains` move toward `targets`, which any thread may set."""
    fade = 1 / (FADE_S * samplerate)
    for n in range(len(frames)):
        out[n] = 0
    for column in range(len(gains)):
        gain, target = gains[column], targets[column]
        if gain or target:
            for n in range(len(frames)):
                gain = min(max(target, gain - fade), gain + fade)
                out[n] += gain * frames[n, column]
            gains[column] = gain
