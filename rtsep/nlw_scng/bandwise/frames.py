"""The data layout that the band-wise kernels share.

A Hermitian 2×2 matrix is four real *terms*: both diagonal entries, then the real and imaginary part of the upper
corner. A frame holds the terms of x xᴴ in each bin. Frames are stored as (bin, term, frame), so that every hot loop
runs over contiguous frames with its coefficients in registers. Bins start at 0 Hz and leave out the Nyquist frequency.
"""

from functools import cache, lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from rtsep.dsp.demixing import Demixing
from rtsep.dsp.jit import kernel


@cache
def hann(size: int) -> np.ndarray:
    return np.hanning(size + 1)[:-1].astype(np.float32)


@lru_cache(16)
def flat_top(size: int, flat: float = 0.7) -> np.ndarray:
    """Tukey's window, 1 for the `flat` share in the middle. A room fits into it better than into Hann's, by 1 dB."""
    inward = 1 - abs(np.linspace(-1, 1, size, endpoint=False, dtype=np.float32))
    return np.sin(np.pi / 2 * np.minimum(inward / (1 - flat), 1)) ** 2


def terms(spectra: np.ndarray) -> np.ndarray:
    """(microphone, ...) to the terms of x xᴴ, (term, ...)."""
    cross = spectra[0] * spectra[1].conj()
    return np.array([*(spectra.real**2 + spectra.imag**2), cross.real, cross.imag])


def analyse(x: np.ndarray, size: int, hop: int, bins: int, window: np.ndarray | None = None) -> np.ndarray:
    """The lowest `bins` of every whole frame of (frames, 2), as float32 (bin, term, frame)."""
    window = flat_top(size) if window is None else window
    spectra = fft.rfft(sliding_window_view(x.T, size, axis=1)[:, ::hop] * window)[..., :bins]
    return np.ascontiguousarray(terms(spectra).transpose(2, 0, 1), np.float32)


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


def regridded(values: np.ndarray, bins: int, ratio: float) -> np.ndarray:
    """(..., bin) on `bins` bins that are `ratio` times as wide, each taken from the nearest old one."""
    return np.ascontiguousarray(
        values[..., np.minimum((np.arange(bins) * ratio + 0.5).astype(int), values.shape[-1] - 1)]
    )


def as_demixing(
    matrices: np.ndarray, covariance: np.ndarray, size: int, present: tuple[bool, bool] = (True, True)
) -> Demixing:
    """Fill the bins up to the Nyquist frequency of `size`-point frames. Those not learned pass through."""
    bins = covariance.shape[0]
    whole = np.zeros((2, 2, 2, size // 2 + 1), np.complex64)
    whole[0, :, :, :bins] = matrices
    whole[0, 0, 0, bins:] = whole[0, 1, 1, bins:] = 1
    whole[1, 0, 0, :bins], whole[1, 1, 1, :bins] = covariance[:, 0], covariance[:, 1]
    whole[1, 0, 1, :bins] = covariance[:, 2] + 1j * covariance[:, 3]
    whole[1, 1, 0] = whole[1, 0, 1].conj()
    return Demixing(whole[0], whole[1], present)
