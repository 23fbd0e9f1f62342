"""Where each source is, read from the demixing matrices, and the rule for the order of the outputs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from rtsep.dsp.demixing import Demixing
from rtsep.dsp.jit import kernel
from rtsep.dsp.projection import steering_of

GROUP_HZ = 31.25  # bins are pooled this widely, which leaves delays of ±16 ms unambiguous
SPEECH_HZ = 8000.0  # directions are read below this
OVERSAMPLING = 8  # of the cross-correlation
LONGEST_DELAY_MS = 8.0  # microphones up to 2.7 m apart; later peaks are echoes
SAME_DELAY_MS = 0.02  # sources nearer in delay than this (7 mm of path) are ordered by level


class Directions(NamedTuple):
    """One entry per source."""

    delays_ms: np.ndarray  # how much sooner it reaches microphone 1
    confidence: np.ndarray  # 1 if the delay explains the phase at every frequency, near 0 for diffuse sound
    balance: np.ndarray  # from 1, heard by microphone 1 alone, to −1


@kernel
def bearings(matrices: np.ndarray) -> np.ndarray:
    """Each source's steering vector a as a point on the unit sphere, which is free of its arbitrary scale and phase.

    Returns (bin, source, 3): the real and imaginary part of 2 a₁ a₂*, then |a₁|² − |a₂|², for |a| = 1.
    """
    points = np.empty((matrices.shape[2], 2, 3), np.float32)
    for f in range(len(points)):
        for k in range(2):
            a, b = matrices[1 - k, 1, f], -matrices[1 - k, 0, f]  # what the other output is deaf to
            first, second = a.real * a.real + a.imag * a.imag, b.real * b.real + b.imag * b.imag
            cross, scale = a * b.conjugate(), np.float32(1) / (first + second + np.float32(1e-35))
            points[f, k, 0], points[f, k, 1] = 2 * scale * cross.real, 2 * scale * cross.imag
            points[f, k, 2] = scale * (first - second)
    return points


@kernel
def pool(values: np.ndarray, weights: np.ndarray, group: int) -> np.ndarray:
    """The weighted sum of (bin, column) over every `group` bins."""
    sums = np.zeros((-(-len(values) // group), values.shape[1]), np.float32)
    for f in range(len(values)):
        total, row, weight = sums[f // group], values[f], weights[f]
        for i in range(len(row)):
            total[i] += weight * row[i]
    return sums


def locate_pooled(points: np.ndarray, group_hz: float, bin_hz: float) -> tuple[Directions, np.ndarray]:
    """From pooled bearings (group, source, 3), weighted to sum to 1. Also each source's polarity, 1 or −1."""
    points = points[: round(SPEECH_HZ / group_hz)]
    size = 2 * fft.next_fast_len(OVERSAMPLING * len(points), real=True)
    spectrum = np.zeros((points.shape[1], size // 2 + 1), np.complex64)
    centres = slice(round(1 - bin_hz / group_hz), 2 * len(points), 2)  # to the nearest half group
    spectrum[:, centres] = (points[..., 0] - 1j * points[..., 1]).T
    step_ms = 2000 / (size * group_hz)
    reach = min(round(LONGEST_DELAY_MS / step_ms), size // 4 - 1)
    correlation = fft.irfft(spectrum, norm="forward").take(np.arange(-reach - 1, reach + 2), axis=1) / 2
    peaks = abs(correlation[:, 1:-1]).argmax(1)  # a microphone may be wired in reverse
    before, height, after = (correlation[range(len(peaks)), peaks + i] for i in range(3))
    between = np.clip((after - before) / (4 * height - 2 * before - 2 * after + 1e-30), -1, 1)  # a parabola's vertex
    balance = points[..., 2].sum(0)
    confidence = np.minimum(abs(height) / np.sqrt(np.maximum(1 - balance**2, 0.05)), 1)
    return Directions((peaks - reach + between) * step_ms, confidence, balance), np.sign(height)


def locate(demixing: Demixing, samplerate: int, baseline: Sequence[int] = (0, 1)) -> Directions:
    bin_hz = samplerate / 2 / (demixing.matrices.shape[2] - 1)
    bins, group = round(min(SPEECH_HZ, samplerate / 2) / bin_hz), max(1, round(GROUP_HZ / bin_hz))
    weights = audibility(demixing.covariance[0, 0, :bins].real + demixing.covariance[1, 1, :bins].real)
    if demixing.matrices.shape[:2] == (2, 2):
        points = bearings(np.ascontiguousarray(demixing.matrices[..., :bins]))
    else:
        first, second = steering_of(demixing)[list(baseline), :, :bins].astype(complex)
        cross, (a, b) = 2 * first * second.conj(), (abs(first) ** 2, abs(second) ** 2)
        points = (np.array([cross.real, cross.imag, a - b]) / (a + b + 1e-300)).T.astype(np.float32, order="C")
    pooled = pool(points.reshape(bins, -1), weights, group)
    return locate_pooled(pooled.reshape(len(pooled), -1, 3), group * bin_hz, bin_hz)[0]


def audibility(power: np.ndarray) -> np.ndarray:
    """Weights that sum to 1 and count all bins alike, except those that hold next to no signal."""
    weights = power / (power + 1e-3 * power.mean() + 1e-30) + np.float32(1e-9)
    return weights / weights.sum()


def in_order(directions: Directions) -> bool:
    """Whether source 1 is the one more to the first microphone's side: by delay, and then by level."""
    sooner = directions.delays_ms[0] - directions.delays_ms[1]
    return bool(sooner > 0 if abs(sooner) > SAME_DELAY_MS else directions.balance[0] >= directions.balance[1])
