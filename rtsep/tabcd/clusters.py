"""Which components belong to which source: their similarity, and relational fuzzy C-means on it."""

import numpy as np
from scipy import fft

COHERENCE_FRAMES = 128  # P of eq. 12
FUZZIFIER = 1.2
STARTS, STEPS = 8, 60


def coherence(components: np.ndarray) -> np.ndarray:
    """Eq. 12 for every pair of (component, frames)."""
    count, frames = components.shape
    windows = components[:, : frames - frames % COHERENCE_FRAMES].reshape(count, -1, COHERENCE_FRAMES)
    spectra = fft.rfft(windows * np.hanning(COHERENCE_FRAMES).astype(np.float32)).transpose(2, 0, 1).copy()
    cross = np.array([band @ band.conj().T for band in spectra], complex)
    powers = cross.diagonal(axis1=1, axis2=2).real + 1e-30
    squared = abs(cross) ** 2 / (powers[:, :, None] * powers[:, None])
    return (squared.sum(0) + squared[1:-1].sum(0)) / COHERENCE_FRAMES  # the negative frequencies count too


def projection(components: np.ndarray, lags: int) -> np.ndarray:
    """The earlier measure: the share of one component's energy that another explains with lags from −L to L."""
    frames, shifts = components.shape[1], np.arange(2 * lags + 1)
    ahead = np.array([components[:, shift:] @ components[:, : frames - shift].T for shift in shifts], float)
    own = ahead.diagonal(axis1=1, axis2=2).T
    grams = own[:, abs(shifts[:, None] - shifts)] + 1e-5 * own[:, :1, None] * np.eye(len(shifts))
    crosses = np.concatenate([ahead[lags:0:-1].mT, ahead[: lags + 1]]).transpose(2, 0, 1)
    shares = (crosses * np.linalg.solve(grams, crosses)).sum(1) / own[:, 0]
    return (shares + shares.T) / 2


def normalised(similarity: np.ndarray) -> np.ndarray:
    """With a zero diagonal, and scaled to reach 1."""
    others = similarity * (1 - np.eye(len(similarity)))
    return others / (others.max() or 1)


def memberships(similarity: np.ndarray, clusters: int) -> np.ndarray:
    """(cluster, component), summing to 1 over the clusters. The best of a few seeded starts: an even one is stuck."""
    distances = (1 - similarity) * (1 - np.eye(len(similarity)))
    shares = np.random.default_rng(0).dirichlet(np.ones(clusters), (STARTS, len(similarity))).mT
    for _ in range(STEPS):
        centres = shares**FUZZIFIER + 1e-300
        centres /= centres.sum(2, keepdims=True)
        reach = centres @ distances
        gaps = np.maximum(reach - (reach * centres).sum(2, keepdims=True) / 2, 1e-9)  # D need not be Euclidean
        shares = gaps ** (-1 / (FUZZIFIER - 1))
        shares /= shares.sum(1, keepdims=True)
    return shares[(shares**FUZZIFIER * gaps).sum((1, 2)).argmin()]
