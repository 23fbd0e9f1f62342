"""Small matrices in every bin, as complex64 (row, column, bin), so that the loops run along the bins."""

import numpy as np

from rtsep.dsp.jit import kernel

LOADING = 3e-5  # of each diagonal entry: above float32's error in sums over hundreds of frames
TINY = 1e-12


def adjoint(a: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(a.swapaxes(0, 1)).conj()


def unit_matrices(size: int, bins: int) -> np.ndarray:
    return np.repeat(np.eye(size, dtype=np.complex64)[..., None], bins, axis=2)


@kernel
def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    out = np.zeros((len(a), b.shape[1], b.shape[2]), np.complex64)
    for i in range(len(a)):
        for k in range(b.shape[1]):
            for j in range(len(b)):
                total, first, second = out[i, k], a[i, j], b[j, k]
                for f in range(len(total)):
                    total[f] += first[f] * second[f]
    return out


@kernel
def solved(covariance: np.ndarray, b: np.ndarray) -> np.ndarray:
    """covariance⁻¹ b, for entries near 1. It is loaded to be positive definite, so elimination needs no pivoting."""
    size, bins = len(covariance), covariance.shape[2]
    both, scale = np.concatenate((covariance, b), axis=1), np.empty(bins, np.float32)
    for i in range(size):
        for f in range(bins):
            both[i, i, f] = np.float32(1 + LOADING) * both[i, i, f].real + np.float32(TINY)
    for i in range(size):
        for f in range(bins):
            scale[f] = np.float32(1) / (abs(both[i, i, f].real) + np.float32(TINY))
        for column in range(i + 1, both.shape[1]):
            pivots = both[i, column]
            for f in range(bins):
                pivots[f] = complex(pivots[f].real * scale[f], pivots[f].imag * scale[f])
            for j in range(size):
                if j != i:
                    row, factors = both[j, column], both[j, i]
                    for f in range(bins):
                        row[f] -= factors[f] * pivots[f]
    return both[:, size:].copy()
