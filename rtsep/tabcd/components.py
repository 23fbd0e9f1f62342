"""The complete decomposition C = WX by BGSEP, which makes the covariances of all blocks of X diagonal at once."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

BLOCK_FRAMES = 300
QUIET_BLOCK = 0.1  # of the mean power: blocks below it are left out
RIDGE = 1e-7  # of the mean power, added as if it were hiss, since empty bands leave X short of full rank
PLAIN_STEPS, WEIGHTED_ROUNDS, STEPS_PER_ROUND = 20, 3, 5
DAMPING = 1e-6  # two components whose power rises and falls alike cannot be told apart, and must not be moved far


def lagged(x: np.ndarray, lags: int) -> np.ndarray:
    """X of eq. 3 from (frames, microphones): row r·lags + j holds x_r(n − j)."""
    windows = sliding_window_view(np.ascontiguousarray(x.T), len(x) - lags + 1, axis=1)
    return windows[:, ::-1].reshape(x.shape[1] * lags, -1)


def decompose(observations: np.ndarray) -> np.ndarray:
    """W, for X in float64. The components have unit power."""
    size, frames = observations.shape
    blocks = observations[:, : frames - frames % BLOCK_FRAMES].reshape(size, -1, BLOCK_FRAMES).transpose(1, 0, 2)
    covariances = blocks @ blocks.mT / BLOCK_FRAMES
    powers = np.trace(covariances, axis1=1, axis2=2) / size
    covariances = covariances[powers >= QUIET_BLOCK * powers.mean()] + RIDGE * powers.mean() * np.eye(size)
    variances, axes = np.linalg.eigh(covariances.mean(0))
    whitener = (axes / np.sqrt(variances)).T
    return diagonalise((whitener @ covariances @ whitener.T).astype(np.float32)) @ whitener


def diagonalise(covariances: np.ndarray) -> np.ndarray:
    """The matrix that brings (block, M, M), whose mean is the identity, nearest to diagonal."""
    size = covariances.shape[1]
    demixer = np.eye(size)
    weights = np.ones(covariances.shape[:2], np.float32)  # a pair's weight in a block is the product of two of these
    for step in range(PLAIN_STEPS + WEIGHTED_ROUNDS * STEPS_PER_ROUND):
        single = demixer.astype(np.float32)
        current = single @ (covariances.reshape(-1, size) @ single.T).reshape(covariances.shape)
        powers = np.maximum(current.diagonal(axis1=1, axis2=2), RIDGE)
        if step >= PLAIN_STEPS and (step - PLAIN_STEPS) % STEPS_PER_ROUND == 0:
            weights = 1 / powers
        weighted = (weights * powers).astype(float)
        own, shared = weights.T @ (weighted * powers), weighted.T @ weighted
        pull = np.einsum("bi,bj,bij->ij", weights, weights * powers, current)
        leaks = (own.T * pull - shared * pull.T) / ((1 + DAMPING) * own * own.T - shared**2)
        np.fill_diagonal(leaks, 1)
        demixer = np.linalg.solve(leaks, demixer)
        demixer /= np.linalg.norm(demixer, axis=1, keepdims=True)
    return demixer
