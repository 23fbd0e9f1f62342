"""Eq. 2.8 of Yu and Xin in one frequency bin at a time, with y = W x.

The paper's sgn(y) becomes y / r, with r the output's power in the band around the bin. Its H becomes Φ W, with
Φ = E[(y / r) yᴴ]. Its kernel M, which balances H's diagonal, becomes the measured diagonal of Φ, so only the cross
terms move W. Its one step size becomes one for each bin and entry, and its soft constraints become unit output power.

Shapes: matrices are complex64 (output, microphone, bin); a covariance is float32 (bin, term); see frames.py.
"""

import numpy as np

from rtsep.dsp.jit import kernel

LOADING = 1e-6  # of a matrix's trace, added to its diagonal: about float32's error, and enough for bins of rank one
TINY = 1e-30


@kernel
def form(a0: complex, a1: complex, m: tuple[float, float, complex], b0: complex, b1: complex) -> complex:
    """a M bᴴ for the rows a and b."""
    return (a0 * m[0] + a1 * m[2].conjugate()) * b0.conjugate() + (a0 * m[2] + a1 * m[1]) * b1.conjugate()


@kernel
def loaded(rows: np.ndarray, f: int, first: int) -> tuple[float, float, complex]:
    """The matrix whose terms start at rows[f, first], made safely positive definite."""
    load = LOADING * (rows[f, first] + rows[f, first + 1]) + TINY
    return rows[f, first] + load, rows[f, first + 1] + load, complex(rows[f, first + 2], rows[f, first + 3] * 1.0)


@kernel
def power_terms(matrices: np.ndarray, k: int, f: int, scale: float) -> tuple[np.float32, ...]:
    """The coefficients that turn a frame's four terms into output k's power, times `scale`."""
    a, b = matrices[k, 0, f], matrices[k, 1, f]
    cross = a * b.conjugate()
    return (
        np.float32(scale * (a.real**2 + a.imag**2)),
        np.float32(scale * (b.real**2 + b.imag**2)),
        np.float32(2 * scale * cross.real),
        np.float32(-2 * scale * cross.imag),
    )


@kernel
def band_powers(matrices: np.ndarray, frames: np.ndarray, band: int) -> np.ndarray:
    """Each output's mean power in every `band` bins, (output, band, frame). The last band may be short."""
    bins, _, count = frames.shape
    powers = np.zeros((2, -(-bins // band), count), np.float32)
    for f in range(bins):
        x0, x1, x2, x3 = frames[f, 0], frames[f, 1], frames[f, 2], frames[f, 3]
        p, q = power_terms(matrices, 0, f, 1 / band), power_terms(matrices, 1, f, 1 / band)
        first, second = powers[0, f // band], powers[1, f // band]
        for t in range(count):
            a, b, c, d = x0[t], x1[t], x2[t], x3[t]
            first[t] += p[0] * a + p[1] * b + p[2] * c + p[3] * d
            second[t] += q[0] * a + q[1] * b + q[2] * c + q[3] * d
    return powers


@kernel
def score_weights(powers: np.ndarray, broadband: float, floor: float, counts: np.ndarray) -> np.ndarray:
    """What each frame `counts`, over r: the power around the band, a share of the `broadband` power, and a `floor`."""
    outputs, bands, count = powers.shape
    weights, share = np.empty_like(powers), np.float32((1 - broadband) / 4)
    for k in range(outputs):
        base = np.full(count, floor, np.float32)
        for b in range(bands):
            here = powers[k, b]
            for t in range(count):
                base[t] += np.float32(broadband / bands) * abs(here[t])
        for b in range(bands):
            below, here, above, row = (
                powers[k, max(b - 1, 0)],
                powers[k, b],
                powers[k, min(b + 1, bands - 1)],
                weights[k, b],
            )
            for t in range(count):
                row[t] = counts[t] / (share * abs(below[t] + here[t] + here[t] + above[t]) + base[t])
    return weights


@kernel
def weigh(frames: np.ndarray, weights: np.ndarray, band: int) -> np.ndarray:
    """The sum of x xᴴ over the frames under each output's weights (output, band, frame), as (bin, output · term)."""
    bins, _, count = frames.shape
    sums = np.empty((bins, 8), np.float32)
    for f in range(bins):
        x0, x1, x2, x3 = frames[f, 0], frames[f, 1], frames[f, 2], frames[f, 3]
        u, v = weights[0, f // band], weights[1, f // band]
        u0 = u1 = u2 = u3 = v0 = v1 = v2 = v3 = np.float32(0)
        for t in range(count):
            u0, u1, u2, u3 = u0 + u[t] * x0[t], u1 + u[t] * x1[t], u2 + u[t] * x2[t], u3 + u[t] * x3[t]
            v0, v1, v2, v3 = v0 + v[t] * x0[t], v1 + v[t] * x1[t], v2 + v[t] * x2[t], v3 + v[t] * x3[t]
        sums[f, 0], sums[f, 1], sums[f, 2], sums[f, 3] = u0, u1, u2, u3
        sums[f, 4], sums[f, 5], sums[f, 6], sums[f, 7] = v0, v1, v2, v3
    return sums


@kernel
def add_prior(weighted: np.ndarray, matrices: np.ndarray, talkers: np.ndarray, share: float) -> None:
    """To what `weigh` returned, add for each output a `share` of frames in which only the other talker is heard.

    `talkers` are their covariances (output, bin, term). The nearer one is to a single direction, the more it binds.
    """
    for f in range(len(weighted)):
        for k in range(2):
            p, other = power_terms(matrices, k, f, 1.0), talkers[1 - k, f]
            leak = abs(p[0] * other[0] + p[1] * other[1] + p[2] * other[2] + p[3] * other[3]) + TINY
            for term in range(4):
                weighted[f, 4 * k + term] += share / leak * other[term]


@kernel
def descend(matrices: np.ndarray, weighted: np.ndarray, covariance: np.ndarray, step: float, repeats: int) -> None:
    """Take steps on what `weigh` returned, then scale each output to unit power on `covariance`. In place."""
    for f in range(len(covariance)):
        a0, a1 = np.complex128(matrices[0, 0, f]), np.complex128(matrices[0, 1, f])
        b0, b1 = np.complex128(matrices[1, 0, f]), np.complex128(matrices[1, 1, f])
        first, second, plain = loaded(weighted, f, 0), loaded(weighted, f, 4), loaded(covariance, f, 0)
        for _ in range(repeats):
            into_a = form(a0, a1, first, b0, b1) * (step / form(b0, b1, first, b0, b1).real)
            a0, a1 = a0 - into_a * b0, a1 - into_a * b1
            into_b = form(b0, b1, second, a0, a1) * (step / form(a0, a1, second, a0, a1).real)
            b0, b1 = b0 - into_b * a0, b1 - into_b * a1
        scale_a = 1 / np.sqrt(form(a0, a1, plain, a0, a1).real)
        scale_b = 1 / np.sqrt(form(b0, b1, plain, b0, b1).real)
        matrices[0, 0, f], matrices[0, 1, f] = a0 * scale_a, a1 * scale_a
        matrices[1, 0, f], matrices[1, 1, f] = b0 * scale_b, b1 * scale_b


def normalise(matrices: np.ndarray, covariance: np.ndarray) -> None:
    """Only the scale constraint of `descend`."""
    descend(matrices, np.zeros((len(covariance), 8), np.float32), covariance, 0.0, 0)


def floored(covariance: np.ndarray) -> np.ndarray:
    """Adds, in place, a floor for the bins that hold no signal."""
    floor = 1e-9 * covariance[:, 0].mean() + 1e-9 * covariance[:, 1].mean() + 1e-20
    covariance[:, 0] += floor
    covariance[:, 1] += floor
    return covariance
