"""One step of eqs. 2.1 and 2.8 to 2.10. Filters are float32 (output, microphone, tap), with taps 0 to L."""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import rocket_fft
from scipy import fft

from rtsep.dsp.jit import kernel

FIRST_TAP = 0.001  # the paper's W₀
LARGEST_CONTROL = 3.0  # the most that F1 and F2 can fall below zero with the paper's constants; they are clipped alike


class Recurrence(NamedTuple):
    filters: np.ndarray  # W
    sigmas: np.ndarray  # σ1, σ2
    controls: np.ndarray  # F1, F2 of the last step, before clipping
    hat: np.ndarray  # M, centred
    frame: int  # N
    span: int  # samples that a step reads: 2L before the frame, L after it, and the rest of a fast FFT size
    short_span: int  # a fast FFT size that holds the lags −L to L
    nu: float
    c1: float
    c2: float
    e: float


def samples(ms: float, samplerate: int) -> int:
    return round(ms * samplerate / 1000)


def new_recurrence(samplerate: int, settings: SimpleNamespace) -> Recurrence:
    lags, frame = samples(settings.filter_ms, samplerate), samples(settings.frame_ms, samplerate)
    filters = np.zeros((2, 2, lags + 1), np.float32)
    filters[..., min(samples(settings.first_tap_ms, samplerate), lags // 2)] = FIRST_TAP * np.eye(2)
    reach = max(settings.hat_width // 2, 1)
    hat = (settings.hat_height * (1 - abs(np.arange(1 - reach, reach)) / reach)).astype(np.float32)
    spans = (fft.next_fast_len(size, real=True) for size in (frame + 3 * lags, 2 * lags + 1))
    constants = map(float, (settings.nu, settings.c1, settings.c2, settings.e))
    sigmas = np.array([settings.sigma1, settings.sigma2], float)
    return Recurrence(filters, sigmas, np.zeros(2), hat, frame, *spans, *constants)


@kernel
def spectra(signals: np.ndarray, size: int) -> np.ndarray:
    """Of (2, column, sample), padded with zeros to `size`."""
    padded = np.zeros((2, signals.shape[1], size), np.float32)
    for i in range(2):
        for j in range(signals.shape[1]):
            for n in range(signals.shape[2]):
                padded[i, j, n] = signals[i, j, n]
    out = np.empty((2, signals.shape[1], size // 2 + 1), np.complex64)
    rocket_fft.r2c(padded, out, np.full(1, 2), True, 1.0, 1)
    return out


@kernel
def waveforms(values: np.ndarray, size: int) -> np.ndarray:
    """The inverse of `spectra`."""
    out = np.empty((2, values.shape[1], size), np.float32)
    rocket_fft.c2r(values, out, np.full(1, 2), False, 1.0 / size, 1)
    return out


@kernel
def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """(2, 2, bin) times (2, column, bin), in each bin."""
    out = np.empty_like(right)
    for i in range(2):
        for j in range(right.shape[1]):
            for f in range(right.shape[2]):
                out[i, j, f] = left[i, 0, f] * right[0, j, f] + left[i, 1, f] * right[1, j, f]
    return out


@kernel
def correlation(state: Recurrence, x: np.ndarray) -> np.ndarray:
    """Φ(η) = E[sgn(y(l)) yᵀ(l − η)] over the frame in x (microphone, 1, span). Negative lags stand at the end."""
    lags, span = state.filters.shape[2] - 1, x.shape[2]
    outputs = product(spectra(state.filters, span), spectra(x, span))
    signs = waveforms(outputs, span)
    for i in range(2):
        for n in range(span):
            signs[i, 0, n] = np.sign(signs[i, 0, n]) / state.frame if 0 <= n - 2 * lags < state.frame else 0
    scores = spectra(signs, span)
    cross = np.empty((2, 2, scores.shape[2]), np.complex64)
    for i in range(2):
        for j in range(2):
            for f in range(scores.shape[2]):
                cross[i, j, f] = scores[i, 0, f] * outputs[j, 0, f].conjugate()
    every, near = waveforms(cross, span), np.zeros((2, 2, state.short_span), np.float32)
    for i in range(2):
        for j in range(2):
            for lag in range(-lags, lags + 1):
                near[i, j, lag] = every[i, j, lag]
    return near


@kernel
def gradient(state: Recurrence, x: np.ndarray) -> tuple[np.ndarray, float]:
    """H = Φ ∗ W (eq. 2.1), in the first L + 1 taps. Also the largest row sum of |Φ(f)|, which bounds Φ's gain."""
    phi = spectra(correlation(state, x), state.short_span)
    gain = 0.0
    for i in range(2):
        for f in range(phi.shape[2]):
            gain = max(gain, abs(phi[i, 0, f]) + abs(phi[i, 1, f]))
    return waveforms(product(phi, spectra(state.filters, state.short_span)), state.short_span), gain


@kernel
def advance(state: Recurrence, x: np.ndarray) -> None:
    """Take one step on x, float32 (microphone, 1, span)."""
    filters, hat, sigma1, sigma2 = state.filters, state.hat, state.sigmas[0], state.sigmas[1]
    taps, centre = filters.shape[2], len(hat) // 2
    slope, gain = gradient(state, x)
    # Damping both terms alike keeps their balance. A cap on σ2 alone starves the upper half of the band.
    damping = 1 / max(1.0, sigma2 * gain, sigma1 * hat.sum())
    for i in range(2):
        size = 0.0
        for j in range(2):
            before = filters[i, j].copy()
            for p in range(taps):
                smoothed = 0.0
                for q in range(max(p - centre, 0), min(p + centre + 1, taps)):
                    smoothed += hat[p - q + centre] * before[q]
                filters[i, j, p] += damping * (sigma1 * smoothed - sigma2 * slope[i, j, p])  # eq. 2.8
                size += sigma1 * abs(before[p]) + sigma2 * abs(slope[i, j, p])
        state.controls[i] = size - state.c2 + sigma2 * state.e if i else size - state.c1  # eq. 2.10
        state.sigmas[i] *= np.exp(-state.nu * min(max(state.controls[i], -LARGEST_CONTROL), LARGEST_CONTROL))  # eq. 2.9
