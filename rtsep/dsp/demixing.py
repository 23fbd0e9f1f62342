"""What a learner knows: a matrix from M microphones to N sources in each frequency bin, and the input's statistics."""

from collections.abc import Iterable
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
    present: tuple[bool, ...] = ()  # which outputs are known to hold a source; all of them, if not given

    def __post_init__(self) -> None:
        if not self.present:
            object.__setattr__(self, "present", (True,) * len(self.matrices))

    def ordered(self, order: Iterable[int]) -> Demixing:
        """Output k of the result is output order[k] of this one."""
        rows = list(order)
        return Demixing(self.matrices[rows], self.covariance, tuple(self.present[k] for k in rows))

    def among(self, outputs: np.ndarray, count: int) -> Demixing:
        """As these `outputs` of so many. The others are empty."""
        matrices, present = np.zeros((count, *self.matrices.shape[1:]), np.complex64), np.zeros(count, bool)
        matrices[outputs], present[outputs] = self.matrices, self.present
        return Demixing(matrices, self.covariance, tuple(present.tolist()))

    def delayed(self, frames: int) -> Demixing:
        """For a pair of microphones of which the first comes so many `frames` later, or if negative the second."""
        turn = np.exp(-1j * np.pi * frames * np.linspace(0, 1, self.matrices.shape[2])).astype(np.complex64)
        turns = np.array([turn, np.ones_like(turn)])
        return Demixing(self.matrices * turns.conj(), self.covariance * turns[:, None] * turns.conj(), self.present)

    def amplified(self, gains: np.ndarray) -> Demixing:
        """For the microphones times these `gains`."""
        return Demixing(
            self.matrices / gains[:, None], self.covariance * np.outer(gains, gains)[..., None], self.present
        )

    def swapped(self) -> Demixing:
        return self.ordered(reversed(range(len(self.matrices))))


def regridded(values: np.ndarray, bins: int, ratio: float) -> np.ndarray:
    """(..., bin) on `bins` bins that are `ratio` times as wide, each taken from the nearest old one."""
    return np.ascontiguousarray(
        values[..., np.minimum((np.arange(bins) * ratio + 0.5).astype(int), values.shape[-1] - 1)]
    )
