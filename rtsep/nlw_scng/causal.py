"""Causal FIR filters from demixing matrices.

The filter that gives a source's image at a microphone looks as far ahead as the room rings. The live filters may look a
few milliseconds ahead, so they are fitted to it by least squares: on this input, and with extra weight on the other
source, since a leak is heard more than a change of tone. Conjugate gradients start from the last taps.
"""

import numpy as np
from scipy import fft

from rtsep.dsp.demixing import Demixing
from rtsep.dsp.jit import kernel

LEAK_WEIGHT = 2.0  # of the other source, on top of its share of the input
WHITENING = 0.6  # 0 would fit the loud bins only, and slowly; 1 would count all bins alike
HISS = 1e-4  # white noise assumed in each bin, relative to its power; it bounds the filters' gain
FLOOR = 1e-7  # the same for bins with no signal, relative to the mean power


def passthrough(routing: np.ndarray, lookahead: int, length: int) -> np.ndarray:
    """Taps that only delay and route, by the gains (output, microphone)."""
    taps = np.zeros((2, 2, length), np.float32)
    taps[..., lookahead] = routing
    return taps


@kernel
def problem(
    matrices: np.ndarray, covariance: np.ndarray, reference: np.ndarray, leak_weight: float, hiss: float
) -> tuple[np.ndarray, np.ndarray]:
    """The ideal filters (output, microphone, bin), and the terms of the metric of their error (output, bin, 4)."""
    bins = matrices.shape[2]
    ideal, metric = np.empty((2, 2, bins), np.complex64), np.empty((2, bins, 4), np.float32)
    for f in range(bins):
        c0, c1, cross = covariance[0, 0, f].real, covariance[1, 1, f].real, np.complex128(covariance[0, 1, f])
        determinant = np.complex128(matrices[0, 0, f]) * matrices[1, 1, f] - matrices[0, 1, f] * matrices[1, 0, f]
        scale = determinant.conjugate() * (1 / (determinant.real**2 + determinant.imag**2 + 1e-60))
        for k in range(2):
            own0, own1, other0, other1 = (
                matrices[k, 0, f],
                matrices[k, 1, f],
                matrices[1 - k, 0, f],
                matrices[1 - k, 1, f],
            )
            signed = -scale if k else scale
            image = -other0 * signed if reference[k] else other1 * signed
            ideal[k, 0, f], ideal[k, 1, f] = image * own0, image * own1
            power = (
                (other0.real**2 + other0.imag**2) * c0
                + (other1.real**2 + other1.imag**2) * c1
                + 2 * (other0 * cross * other1.conjugate()).real
            )
            leak = leak_weight * abs(power) * (scale.real**2 + scale.imag**2)  # along (own1, −own0)
            corner = cross - leak * own1 * own0.conjugate()
            first, second = c0 + leak * (own1.real**2 + own1.imag**2), c1 + leak * (own0.real**2 + own0.imag**2)
            load = hiss * (c0 + c1) + 1e-6 * (first + second)
            metric[k, f, 0], metric[k, f, 1] = first + load, second + load
            metric[k, f, 2], metric[k, f, 3] = corner.real, corner.imag
    return ideal, metric


@kernel
def through(spectra: np.ndarray, metric: np.ndarray, inverted: bool) -> np.ndarray:
    """Each output's row (microphone, bin) times its metric, or times the metric's inverse."""
    out = np.empty_like(spectra)
    for k in range(2):
        for f in range(spectra.shape[2]):
            first, second, real, imaginary = metric[k, f, 0], metric[k, f, 1], metric[k, f, 2], metric[k, f, 3]
            if inverted:
                scale = np.float32(1) / (first * second - real * real - imaginary * imaginary)
                first, second, real, imaginary = second * scale, first * scale, -real * scale, -imaginary * scale
            a, b, corner = spectra[k, 0, f], spectra[k, 1, f], np.complex64(complex(real, imaginary))
            out[k, 0, f], out[k, 1, f] = a * first + b * corner.conjugate(), a * corner + b * second
    return out


def fit(demixing: Demixing, taps: np.ndarray, lookahead: int, reference: np.ndarray, steps: int) -> np.ndarray:
    """Taps (output, microphone, tap), half a frame long, for output k's source as microphone reference[k] hears it."""
    length = demixing.matrices.shape[2] - 1
    size = 2 * length
    power = demixing.covariance[0, 0].real + demixing.covariance[1, 1].real
    level = 1 / (power.mean() + 1e-30)
    ideal, metric = problem(demixing.matrices, demixing.covariance * level, reference, LEAK_WEIGHT, HISS)
    metric[..., :2] += FLOOR
    metric *= ((power * level + 10 * FLOOR) ** -WHITENING)[:, None]
    ideal *= np.exp(np.arange(length + 1, dtype=np.float32) * np.complex64(-2j * np.pi * lookahead / size))

    def causal(spectra: np.ndarray) -> np.ndarray:
        return fft.irfft(spectra, overwrite_x=True)[..., :length]

    def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.einsum("kmt,kmt->k", a, b)[:, None, None] + 1e-30

    start, taps = taps, np.zeros((2, 2, length), np.float32)
    taps[..., : start.shape[2]] = start[..., :length]
    residual = causal(through(ideal - fft.rfft(taps, size), metric, False))
    direction, before = np.zeros_like(taps), np.ones((2, 1, 1), np.float32)
    for _ in range(steps):
        descent = causal(through(fft.rfft(residual, size), metric, True))
        now = dot(residual, descent)
        direction, before = descent + now / before * direction, now
        change = causal(through(fft.rfft(direction, size), metric, False))
        stride = now / dot(direction, change)
        taps, residual = taps + stride * direction, residual - stride * change
    return taps
