"""Causal FIR filters from demixing matrices.

The filter that gives a source's image at a microphone looks as far ahead as the room rings. The live filters may look a
few milliseconds ahead, so they are fitted to it by least squares: on this input, and with extra weight on the other
source, since crosstalk is heard more than a change of tone. Conjugate gradients start from the last taps.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import fft

from rtsep.dsp.demixing import Demixing
from rtsep.dsp.jit import kernel
from rtsep.dsp.matrices import product, solved, unit_matrices

WHITENING = 0.75  # 0 would fit the loud bins only, and slowly; 1 would count all bins alike
HISS = 1e-5  # white noise assumed in each bin, relative to its power
FLOOR = 1e-7  # the same for bins with no signal, relative to the mean power
ARRAY_HISS = 1e-3  # for Wiener filters, which have weighed the noise already
TINY = 1e-20  # a residual this small has converged
LEAST_VOLUME = 1e-4  # |det W|² with rows of unit length; under it the sources cannot be told apart, and gain is bounded


Metric = Callable[[np.ndarray, bool], np.ndarray]  # as `_through`


def passthrough(lookahead: int, references: np.ndarray, microphones: int) -> np.ndarray:
    """Taps that only delay each output's microphone."""
    taps = np.zeros((len(references), microphones, lookahead + 1), np.float32)
    taps[range(len(references)), references, lookahead] = 1
    return taps


@kernel
def _problem(
    matrices: np.ndarray, covariance: np.ndarray, reference: np.ndarray, turn: complex, crosstalk_weight: float
) -> tuple[np.ndarray, np.ndarray]:
    """The ideal filters (output, microphone, bin), delayed by `turn` per bin, and their error's metric as terms."""
    bins, level, late = matrices.shape[2], 1e-35, 1 + 0j
    for f in range(bins):
        level += np.float64(covariance[0, 0, f].real + covariance[1, 1, f].real) / bins
    ideal, metric = np.empty((2, 2, bins), np.complex64), np.empty((2, bins, 4), np.float32)
    for f in range(bins):
        c0, c1, cross = (
            covariance[0, 0, f].real / level,
            covariance[1, 1, f].real / level,
            covariance[0, 1, f] * (1 / level),
        )
        a0, a1 = np.complex128(matrices[0, 0, f]), np.complex128(matrices[0, 1, f])
        b0, b1 = np.complex128(matrices[1, 0, f]), np.complex128(matrices[1, 1, f])
        determinant, lengths = a0 * b1 - a1 * b0, (_square(a0) + _square(a1)) * (_square(b0) + _square(b1))
        scale = determinant.conjugate() * (1 / (max(_square(determinant), LEAST_VOLUME * lengths) + 1e-300))
        weight = np.float32(abs(c0 + c1) + 10 * FLOOR) ** np.float32(-WHITENING)
        for k in range(2):  # a is the output's own row, and b the other's
            image = (-b0 if reference[k] else b1) * scale * late
            ideal[k, 0, f], ideal[k, 1, f] = image * a0, image * a1
            other = _square(b0) * c0 + _square(b1) * c1 + 2 * (b0 * cross * b1.conjugate()).real
            crosstalk = crosstalk_weight * abs(other) * _square(scale)  # it arrives along (a1, −a0)
            first, second = c0 + crosstalk * _square(a1), c1 + crosstalk * _square(a0)
            corner = cross - crosstalk * a1 * a0.conjugate()
            load = HISS * (first + second) + FLOOR
            metric[k, f, 0], metric[k, f, 1] = weight * (first + load), weight * (second + load)
            metric[k, f, 2], metric[k, f, 3] = weight * corner.real, weight * corner.imag
            a0, a1, b0, b1, scale = b0, b1, a0, a1, -scale
        late *= turn
    return ideal, metric


@kernel
def _square(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag


@kernel
def _through(metric: np.ndarray, spectra: np.ndarray, inverted: bool) -> np.ndarray:
    """Multiply each output's row by its metric or by the inverse, in place. Returns old · new, as if over the taps."""
    products, bins = np.zeros((2, 1, 1), np.float32), spectra.shape[2]
    for k in range(2):
        product = np.float32(0)
        for f in range(bins):
            first, second, real, imaginary = metric[k, f, 0], metric[k, f, 1], metric[k, f, 2], metric[k, f, 3]
            if inverted:
                scale = np.float32(1) / (first * second - real * real - imaginary * imaginary)
                first, second, real, imaginary = second * scale, first * scale, -real * scale, -imaginary * scale
            a, b, corner = spectra[k, 0, f], spectra[k, 1, f], np.complex64(complex(real, imaginary))
            u, v = a * first + b * corner.conjugate(), a * corner + b * second
            spectra[k, 0, f], spectra[k, 1, f] = u, v
            both = u.real * a.real + u.imag * a.imag + v.real * b.real + v.imag * b.imag
            product += both * np.float32(1 if 0 < f < bins - 1 else 0.5)
        products[k, 0, 0] = product / (bins - 1)
    return products


def _array_problem(demixing: Demixing, lookahead: int) -> tuple[np.ndarray, Metric]:
    """Beyond a pair, the learner's rows are the ideal filters already, and the input's covariance is the metric."""
    size, _, bins = demixing.covariance.shape
    covariance = demixing.covariance / (abs(np.trace(demixing.covariance)).mean() + np.float32(1e-35))
    powers, units = abs(covariance[range(size), range(size)]), unit_matrices(size, bins)
    total = powers.sum(0) + np.float32(10 * FLOOR)
    even, weight = (covariance + units * (ARRAY_HISS * powers + FLOOR)) / total, total ** np.float32(1 - WHITENING)
    metrics = even * weight, solved(even, units) / weight

    def through(spectra: np.ndarray, inverted: bool) -> np.ndarray:
        new = product(spectra, metrics[inverted])
        both = np.vecdot(spectra, new).real - np.vecdot(spectra[..., :: bins - 1], new[..., :: bins - 1]).real / 2
        spectra[:] = new
        return both.sum(1)[:, None, None] / (bins - 1)

    return demixing.matrices * np.exp(-1j * np.pi * lookahead * np.linspace(0, 1, bins)).astype(np.complex64), through


def fit(
    demixing: Demixing, taps: np.ndarray, lookahead: int, reference: np.ndarray, crosstalk_weight: float, steps: int
) -> np.ndarray:
    """Taps (output, microphone, tap), half a frame long, for output k's source as microphone reference[k] hears it.

    For a pair, the other source counts `crosstalk_weight` times more than its share of the input.
    """
    length = demixing.matrices.shape[2] - 1
    shape = *demixing.matrices.shape[:2], length
    if shape[1] == 2:
        turn = np.exp(-1j * np.pi * lookahead / length)
        ideal, metric = _problem(demixing.matrices, demixing.covariance, reference, turn, crosstalk_weight)
        through: Metric = partial(_through, metric)
    else:
        ideal, through = _array_problem(demixing, lookahead)
    padded = np.zeros((*shape[:2], 2 * length), np.float32)

    def spectrum(causal: np.ndarray) -> np.ndarray:
        padded[..., :length] = causal
        return fft.rfft(padded)

    start, taps = taps, np.zeros(shape, np.float32)
    taps[..., : start.shape[2]] = start[..., :length]
    ideal -= spectrum(taps)
    through(ideal, False)
    residual, direction, before = fft.irfft(ideal)[..., :length], np.zeros_like(taps), np.ones(1, np.float32)
    for step in range(steps):
        now = through(descent := spectrum(residual), True)
        direction, before = fft.irfft(descent)[..., :length] + now / (before + TINY) * direction, now
        stride = now / (through(change := spectrum(direction), False) + TINY)
        taps += stride * direction
        if step < steps - 1:
            residual -= stride * fft.irfft(change)[..., :length]
    return taps
