"""How much of each component goes into each source, as (source, component), and the filters that result."""

import numpy as np

from rtsep.tabcd.components import lagged

TOEPLITZ_ALPHA, ORIGINAL_ALPHA = 0.1, 1.0  # the paper's choices
PIECE_FRAMES = 4096  # whose delayed copies fit in the cache


def component_filters(demixer: np.ndarray, microphones: int) -> np.ndarray:
    """Eq. 11 for each component alone: (output microphone, component, microphone, 2L − 1), looking L − 1 ahead."""
    size, lags = len(demixer), len(demixer) // microphones
    mixer = np.linalg.inv(demixer).reshape(microphones, lags, size)
    taps = np.zeros((microphones, size, microphones, 2 * lags - 1))
    for p in range(lags):
        taps[..., lags - 1 - p : 2 * lags - 1 - p] += mixer[:, p, :, None, None] * demixer.reshape(size, -1, lags)
    return taps / lags


def criterion(demixer: np.ndarray, x: np.ndarray) -> np.ndarray:
    """G of eq. 7: the energy of the rows of Ŝ, less that of their aligned mean. One covariance of x gives both."""
    size, microphones = len(demixer), x.shape[1]
    lags = size // microphones
    pieces = (x[n : n + PIECE_FRAMES + 2 * lags - 2] for n in range(0, len(x) - 2 * lags + 2, PIECE_FRAMES))
    covariance = np.sum([wide @ wide.T for wide in (lagged(piece, 2 * lags - 1) for piece in pieces)], axis=0)
    mixer = np.linalg.inv(demixer).reshape(microphones, lags, size)
    rows = np.arange(len(covariance)).reshape(microphones, -1)
    energy = np.zeros((size, size))
    for p in range(lags):
        shifted = rows[:, lags - 1 - p : 2 * lags - 1 - p].ravel()
        energy += (mixer[:, p].T @ mixer[:, p]) * (demixer @ covariance[np.ix_(shifted, shifted)] @ demixer.T)
    means = component_filters(demixer, microphones).reshape(microphones, size, -1)
    return energy - lags * (means @ covariance @ means.mT).sum(0)


def binary(shares: np.ndarray) -> np.ndarray:
    """Eq. 5. A cluster that wins no component gets the one that is most its own."""
    return 1.0 * ((shares == shares.max(0)) | (shares == shares.max(1, keepdims=True)))


def original(shares: np.ndarray, similarity: np.ndarray, alpha: float | None) -> np.ndarray:
    """A component's similarity to the cluster over that to the rest, to the power α."""
    inside = binary(shares)
    ratios = (inside @ similarity + 1e-12) / ((1 - inside) @ similarity + 1e-12)
    return (ratios / ratios.max(1, keepdims=True)) ** (ORIGINAL_ALPHA if alpha is None else alpha)


def block_toeplitz(shares: np.ndarray, gram: np.ndarray, alpha: float | None, tau: float) -> np.ndarray:
    """Sections 2.2 to 2.5. Each cluster's part of G is scaled to unit norm, or α would depend on the level."""
    weights = np.zeros_like(shares)
    for row, share in zip(weights, shares):
        members = np.flatnonzero((share > tau) | (share == share.max()))
        part, spread = gram[np.ix_(members, members)], np.eye(len(members)) - 1 / len(members)
        penalised = part / (np.linalg.norm(part, 2) or 1) + (TOEPLITZ_ALPHA if alpha is None else alpha) * spread
        least = abs(np.linalg.eigh(penalised)[1][:, 0])
        row[members] = least / least.max()
    return weights
