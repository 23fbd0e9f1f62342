"""Long filters as short ones: in each bin of the STFT, a filter along time predicts the crosstalk between outputs.

The fit is weighted least squares. A point counts by the inverse of its power, so crosstalk is measured where the
output's own talker pauses. A filter may follow `courses`, (course, step): it is then the sum of one filter per course,
each scaled by its course's value at that step.
"""

import numpy as np

from rtsep.dsp.guidance import STEP_S
from rtsep.dsp.jit import kernel
from rtsep.dsp.spectrogram import local_power, power, usual_power

SPILL = 0.2  # of a point's power comes from its neighbours in time, which steadies the weights
ECHO_S = 0.12  # before any evidence, a tap's variance falls by e in this time


def nearest_first(reach: int) -> np.ndarray:
    """Lags to either side, with the ones that explain most at the start."""
    return np.array(sorted(range(-reach, reach + 1), key=abs))


def quiet_weights(spectra: np.ndarray, floor: float) -> np.ndarray:
    """1 / power, with a `floor` relative to each bin's mean."""
    local = local_power(spectra, SPILL)
    local += floor * usual_power(local) + np.float32(1e-14)
    return np.reciprocal(local, out=local)


def echo_prior(own: np.ndarray, other: np.ndarray, lags: np.ndarray, strength: float) -> np.ndarray:
    """Precisions (bin, 1, lag) that hold late taps back, so that they grow only on evidence."""
    ratio = (power(other).mean(1) + 1e-14) / (power(own).mean(1) + 1e-14)
    return (strength * ratio[:, None, None] * np.exp(abs(lags) * STEP_S / ECHO_S)).astype(np.float32)


@kernel
def lay_out(row: np.ndarray, courses: np.ndarray, margin: int, scaled: np.ndarray) -> None:
    """One bin times each course, with real and imaginary parts apart so that loops over them vectorise."""
    for c in range(len(courses)):
        real, imaginary = scaled[c, 0, margin:], scaled[c, 1, margin:]
        for t in range(len(row)):
            real[t], imaginary[t] = row[t].real * courses[c, t], row[t].imag * courses[c, t]


@kernel
def cancel(
    own: np.ndarray,
    other: np.ndarray,
    weights: np.ndarray,
    courses: np.ndarray,
    lags: np.ndarray,
    precisions: np.ndarray,
    bank: np.ndarray,
    sweeps: int,
) -> np.ndarray:
    """Improve `bank` (bin, course, lag) a tap at a time, and take each change out of `own`. Both change in place.

    `precisions` are the inverse variances that the taps are expected to have. Returns those that the data give them.
    """
    steps, reach = own.shape[1], np.abs(lags).max()
    evidence = np.empty(bank.shape, np.float32)
    real, imaginary = np.empty(steps, np.float32), np.empty(steps, np.float32)
    scaled = np.zeros((len(courses), 2, steps + 2 * reach), np.float32)
    for f in range(len(own)):
        weight = weights[f]
        for t in range(steps):
            real[t], imaginary[t] = own[f, t].real, own[f, t].imag
        lay_out(other[f], courses, reach, scaled)
        for turn in range(sweeps * len(lags) * len(courses)):
            i, c = turn // len(courses) % len(lags), turn % len(courses)
            a, b = scaled[c, 0, reach - lags[i] :], scaled[c, 1, reach - lags[i] :]
            along = across = energy = np.float32(0)
            for t in range(steps):
                wa, wb = weight[t] * a[t], weight[t] * b[t]
                along += real[t] * wa + imaginary[t] * wb
                across += imaginary[t] * wa - real[t] * wb
                energy += wa * a[t] + wb * b[t]
            tap, precision = bank[f, c, i], precisions[f, c, i]
            along = (along - precision * tap.real) / (energy + precision)
            across = (across - precision * tap.imag) / (energy + precision)
            bank[f, c, i], evidence[f, c, i] = complex(tap.real + along, tap.imag + across), energy
            for t in range(steps):
                real[t] -= along * a[t] - across * b[t]
                imaginary[t] -= along * b[t] + across * a[t]
        for t in range(steps):
            own[f, t] = complex(real[t], imaginary[t])
    return evidence


@kernel
def predict(other: np.ndarray, courses: np.ndarray, lags: np.ndarray, bank: np.ndarray) -> np.ndarray:
    """The crosstalk that `bank` makes of the other output."""
    steps, reach = other.shape[1], np.abs(lags).max()
    crosstalk, scaled = np.empty_like(other), np.zeros((len(courses), 2, steps + 2 * reach), np.float32)
    for f in range(len(other)):
        real, imaginary = np.zeros(steps, np.float32), np.zeros(steps, np.float32)
        lay_out(other[f], courses, reach, scaled)
        for c in range(len(courses)):
            for i in range(len(lags)):
                a, b, tap = scaled[c, 0, reach - lags[i] :], scaled[c, 1, reach - lags[i] :], bank[f, c, i]
                for t in range(steps):
                    real[t] += tap.real * a[t] - tap.imag * b[t]
                    imaginary[t] += tap.real * b[t] + tap.imag * a[t]
        for t in range(steps):
            crosstalk[f, t] = complex(real[t], imaginary[t])
    return crosstalk
