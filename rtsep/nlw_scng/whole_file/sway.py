"""Filters that follow a talker who sways.

A head that moves by a centimetre changes the room's response in every bin, but it does so along one slow course p(t)
that all bins share. So a talker's crosstalk into the other output is fitted as (g0 + p g1 + p² g2) applied to their own
output. The course is found blindly, and costs a few numbers a second.
"""

import numpy as np

from rtsep.dsp.direction import SPEECH_HZ
from rtsep.dsp.projection import as_taps, transfers
from rtsep.dsp.spectrogram import local_power, power, spread
from rtsep.filters import filtered
from rtsep.nlw_scng.whole_file.crosstalk import SPILL, cancel, echo_prior, nearest_first, predict, quiet_weights
from rtsep.nlw_scng.whole_file.short_stft import ShortStft

COURSE_HZ = 4000.0  # the course is read below this, where crosstalk still grows in proportion to the movement
BLOCK = 8  # steps of the STFT, about a quarter of a second, in which the course is first taken as constant
STEADY = 12.0  # a course that explains no more than this many times what chance does is not followed
ROUNDS = 3
REACH = 8  # lags to either side
FLOOR = 0.01  # under the weights' power, of each bin's mean
PRIOR = 100.0  # strength of the prior on late taps, until their sizes have been measured
PRIOR_BINS = 10  # reach of the bins whose taps have like sizes
GLIDE_STEPS = 9  # reach over which the course is smoothed
PULL = 0.02  # toward the middle of the course where the talker is silent, of the mean evidence
GENUINE = 0.1  # a point with this share of the other output's power is half its own


def likeness(own: np.ndarray, other: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How alike the crosstalk is in every two blocks of time, (block, block). Chance gives entries of about 1."""
    steps = (own.shape[1] - 1) // BLOCK * BLOCK

    def blocks(values: np.ndarray) -> np.ndarray:
        return (values.reshape(-1, BLOCK) @ np.ones(BLOCK, np.float32)).reshape(len(values), -1)

    weighted, evidence = own * weights, blocks((weights * power(other))[:, :steps])
    scale = 1 / np.sqrt(evidence + evidence.mean(1, keepdims=True) + 1e-12)
    pairs = ((0, 0), (0, 1), (1, 0))
    products = np.vstack(
        [scale * blocks(weighted[:, a : a + steps] * other[:, b : b + steps].conj()) for a, b in pairs]
    )
    gram = (products.conj().T @ products).real
    chance = gram.trace() / len(gram) / np.sqrt(len(products)) + 1e-30
    np.fill_diagonal(gram, 0)
    return gram / chance


def genuine(spectra: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Without points that hold little but the other output's crosstalk, by which that output could cancel itself."""
    own = local_power(spectra, SPILL)
    return spectra * (own / (own + GENUINE * local_power(other, SPILL) + np.float32(1e-20)))


class Crosstalk:
    """Of one talker into the other output."""

    def __init__(self, own: np.ndarray, other: np.ndarray, low: slice) -> None:
        self.low, self.lags = low, nearest_first(REACH)
        strengths, courses = np.linalg.eigh(likeness(own[low], other[low], quiet_weights(own[low], FLOOR)))
        self.strength = strengths[-1] / np.sqrt(len(strengths))
        self.course = np.interp((np.arange(own.shape[1]) + 0.5) / BLOCK - 0.5, np.arange(len(courses)), courses[:, -1])
        self.bank = np.zeros((len(own), 3, len(self.lags)), np.complex64)
        self.precisions = echo_prior(own, other, self.lags, PRIOR).repeat(3, axis=1)
        self.courses = np.zeros((3, own.shape[1]), np.float32)

    def remove(self, own: np.ndarray, other: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """One round of fitting. Returns `own` without the crosstalk."""
        if self.bank.any():
            self._follow(own[self.low], other[self.low], weights[self.low])
        p = self.course = (self.course - self.course.mean()) / (self.course.std() + 1e-12)
        self.courses[:] = np.ones_like(p), p, (p**2 - 1) / 2
        rest = own - predict(other, self.courses, self.lags, self.bank) if self.bank.any() else own.copy()
        evidence = cancel(rest, other, weights, self.courses, self.lags, self.precisions, self.bank, 1)
        # MacKay's rule: each lag in each band gets the variance that its taps show, so the data set the length.
        determined, sizes = (
            spread(values.reshape(len(own), -1), PRIOR_BINS)
            for values in (evidence / (evidence + self.precisions), power(self.bank))
        )
        self.precisions = ((determined + 1e-5) / (sizes + 1e-12)).reshape(self.bank.shape)
        return rest

    def _follow(self, own: np.ndarray, other: np.ndarray, weights: np.ndarray) -> None:
        """A Gauss-Newton step of the course, with the filters held."""
        bank = self.bank[self.low]
        rest = own - predict(other, self.courses, self.lags, bank)
        slope = predict(other, self.courses[:1], self.lags, bank[:, 1:2].copy())
        evidence = np.einsum("ft,ft->t", weights, power(slope))
        found = np.einsum("ft,ft->t", weights, (rest * slope.conj()).real) + evidence * self.course
        found, evidence = spread(np.stack([found, evidence], axis=1).astype(np.float32), GLIDE_STEPS).T
        self.course = found / (evidence + PULL * evidence.mean() + 1e-12)


def unswayed(sources: np.ndarray, stft: ShortStft, matrices: np.ndarray, nearer: np.ndarray) -> np.ndarray | float:
    """What to add to source 1's image and take from source 2's, given the sources at their `nearer` microphones."""
    stft = ShortStft(stft.samplerate, min(SPEECH_HZ, stft.top_hz))
    spectra, low = stft.analyse(sources), slice(round(COURSE_HZ / stft.bin_hz))
    fits = {k: Crosstalk(spectra[k], genuine(spectra[1 - k], spectra[k]), low) for k in range(2)}
    fits = {k: crosstalk for k, crosstalk in fits.items() if crosstalk.strength > STEADY}
    if not fits:
        return 0.0
    rest = spectra.copy()
    for _ in range(ROUNDS):
        for k, crosstalk in fits.items():
            rest[k] = crosstalk.remove(spectra[k], genuine(rest[1 - k], rest[k]), quiet_weights(rest[k], FLOOR))
    steering = np.array([[matrices[1, 1], -matrices[0, 1]], [-matrices[1, 0], matrices[0, 0]]])
    taps = as_taps(transfers(steering, nearer) * np.array([[-1], [1]], np.float32), matrices.shape[2] - 1)
    return filtered(taps, stft.synthesise(spectra - rest, len(sources)), stft.samplerate)
