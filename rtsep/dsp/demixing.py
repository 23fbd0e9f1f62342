"""What a learner knows: a 2×2 demixing matrix in each frequency bin, and the input's statistics there."""

from dataclasses import dataclass

import numpy as np


def inverse(matrices: np.ndarray) -> np.ndarray:
    """Of (2, 2, bin), finite even where a matrix is singular."""
    (a, b), (c, d) = matrices
    determinant = a * d - b * c
    return np.array([[d, -b], [-c, a]]) * (determinant.conj() / (abs(determinant) ** 2 + 1e-30))


@dataclass(frozen=True)
class Demixing:
    """Bins run evenly from 0 to half the sample rate, both included. The scale of each output is arbitrary."""

    matrices: np.ndarray  # complex64 (output, microphone, bin)
    covariance: np.ndarray  # complex64 (microphone, microphone, bin): E[x xᴴ], at any one scale
    present: tuple[bool, bool] = (True, True)  # which outputs are known to hold a source

    def swapped(self) -> "Demixing":
        return Demixing(self.matrices[::-1].copy(), self.covariance, (self.present[1], self.present[0]))


def regridded(values: np.ndarray, bins: int, ratio: float) -> np.ndarray:
    """(..., bin) on `bins` bins that are `ratio` times as wide, each taken from the nearest old one."""
    return np.ascontiguousarray(
        values[..., np.minimum((np.arange(bins) * ratio + 0.5).astype(int), values.shape[-1] - 1)]
    )
