"""Powers over frequency and time, and their smoothing. The last two axes are (bin, step), as the STFT gives them."""

import numpy as np

from rtsep.dsp.jit import kernel

OUTSTANDING = 5.0  # times the power that a tenth of the steps exceed


def power(values: np.ndarray) -> np.ndarray:
    return values.real**2 + values.imag**2


def restraint(powers: np.ndarray) -> np.ndarray:
    """Weights of at most 1 for the steps of (bin, step), so that no brief sound makes up most of the bins' power."""
    whitened = 1 / (powers.sum(1) + 1e-20) @ powers
    ceiling = np.float32(OUTSTANDING * np.quantile(whitened[whitened > 0], 0.9))
    return ceiling / np.maximum(whitened, ceiling)


def usual_power(powers: np.ndarray) -> np.ndarray:
    """The mean of (bin, step) under `restraint`, as (bin, 1)."""
    return (powers @ restraint(powers) / powers.shape[1])[:, None] if powers.any() else powers[:, :1]


@kernel
def spread(values: np.ndarray, reach: int) -> np.ndarray:
    """The nonlocal weighting: the mean of (bin, column) under a hat that spans `reach` bins to either side."""
    bins, columns = values.shape
    out = np.zeros_like(values)
    source, target = values.reshape(-1), out.reshape(-1)
    for shift in range(-min(reach, bins - 1), min(reach, bins - 1) + 1):
        weight = np.float32((reach + 1 - abs(shift)) / (reach + 1) ** 2)
        into, neighbours = target[max(-shift, 0) * columns :], source[max(shift, 0) * columns :]
        for i in range((bins - abs(shift)) * columns):
            into[i] += weight * neighbours[i]
    return out


@kernel
def local_power(spectra: np.ndarray, spill: float) -> np.ndarray:
    """The power of (bin, step) as a mean over three bins, of which `spill` comes from the steps to either side."""
    bins, steps = spectra.shape
    out, rows = np.empty((bins, steps), np.float32), np.zeros((3, steps + 2), np.float32)
    own, side = np.float32((1 - spill) / 3), np.float32(spill / 6)
    total = np.empty(steps + 2, np.float32)
    for f in range(-1, bins):
        newest, source = rows[(f + 1) % 3, 1:], spectra[min(f + 1, bins - 1)]
        for t in range(steps):
            newest[t] = source[t].real ** 2 + source[t].imag ** 2
        if f >= 0:
            for t in range(steps + 2):
                total[t] = rows[0, t] + rows[1, t] + rows[2, t]
            for t in range(steps):
                out[f, t] = own * total[t + 1] + side * (total[t] + total[t + 2])
    return out
