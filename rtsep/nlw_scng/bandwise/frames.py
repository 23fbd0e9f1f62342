"""The data layout that the band-wise kernels share.

A Hermitian 2×2 matrix is four real *terms*: both diagonal entries, then the real and imaginary part of the upper
corner. A frame holds the terms of x xᴴ in each bin. Frames are stored as (bin, term, frame), so that every hot loop
runs over contiguous frames with its coefficients in registers. Bins start at 0 Hz and leave out the Nyquist frequency.
"""

import numpy as np

from rtsep.dsp.demixing import Demixing
from rtsep.dsp.stft import stft
from rtsep.dsp.windows import tukey


def terms(spectra: np.ndarray) -> np.ndarray:
    """(microphone, ...) to the terms of x xᴴ, (term, ...)."""
    cross = spectra[0] * spectra[1].conj()
    return np.array([*(spectra.real**2 + spectra.imag**2), cross.real, cross.imag])


def analyse(x: np.ndarray, size: int, hop: int, bins: int, window: np.ndarray | None = None) -> np.ndarray:
    """The lowest `bins` of every whole frame of (frames, 2), as float32 (bin, term, frame)."""
    window = tukey(size) if window is None else window
    return np.ascontiguousarray(terms(stft(x, window, hop, bins)).transpose(1, 0, 2), np.float32)


def as_demixing(
    matrices: np.ndarray, covariance: np.ndarray, size: int, present: tuple[bool, ...] = (True, True)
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
