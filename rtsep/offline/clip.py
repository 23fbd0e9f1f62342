"""The stages in their order."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from rtsep.dsp.demixing import Demixing
from rtsep.dsp.guidance import Guidance
from rtsep.dsp.projection import FLAT, as_taps, image_taps, nearer_microphones, steering_of, transfers
from rtsep.dsp.spectrogram import power
from rtsep.filters import Filters, filtered
from rtsep.nlw_scng.whole_file import array
from rtsep.nlw_scng.whole_file.learning import learn
from rtsep.nlw_scng.whole_file.refinement import refine
from rtsep.nlw_scng.whole_file.short_stft import ShortStft
from rtsep.nlw_scng.whole_file.sway import unswayed

HIGHEST_HZ = 16000.0  # no filter is learned above this
NEGLIGIBLE = 1e-6  # nor above the frequency over which this share of the power lies
LOWEST_TOP_HZ = 1000.0
MOST_IMBALANCE = 30.0  # between the channels' levels, that is evened out


class Estimate(NamedTuple):
    """What any method makes of a clip."""

    images: np.ndarray  # (source, frames, microphone); all zeros for a source that is not there
    taps: np.ndarray  # of the fixed filters: (source, microphone, input, tap), centred
    demixing: Demixing | None

    def ordered(self, order: np.ndarray) -> Estimate:
        demixing = self.demixing and self.demixing.ordered(order)
        return Estimate(self.images[order], self.taps[order], demixing)

    def among(self, outputs: np.ndarray, count: int) -> Estimate:
        """As these `outputs` of so many. The others are empty."""
        if len(outputs) == count:
            return self
        images, taps = (np.zeros((count, *each.shape[1:]), np.float32) for each in (self.images, self.taps))
        images[outputs], taps[outputs] = self.images, self.taps
        return Estimate(images, taps, self.demixing and self.demixing.among(outputs, count))

    def filters(self, microphones: np.ndarray, samplerate: int) -> Filters:
        """The fixed ones that give source k as microphones[k] hears it."""
        taps = self.taps[np.arange(len(self.taps)), microphones]
        return Filters(taps, samplerate, taps.shape[2] // 2, self.demixing)


def occupied_hz(x: np.ndarray, samplerate: int) -> float:
    """Where the sound ends, as in audio that was upsampled or compressed."""
    size = 512
    spectra = fft.rfft(x[: len(x) // size * size].T.reshape(-1, size) * np.hanning(size).astype(np.float32))
    above = power(spectra).sum(0, dtype=float)[::-1].cumsum()
    return max(np.count_nonzero(above > NEGLIGIBLE * above[-1]) * samplerate / size, LOWEST_TOP_HZ)


def project(x: np.ndarray, samplerate: int, demixing: Demixing, matrices: np.ndarray) -> Estimate:
    """The images by fixed filters alone. `matrices` are those of `demixing`, on a grid that holds those filters."""
    taps = image_taps(matrices)
    first = filtered(taps[0], x, samplerate)
    return Estimate(np.array([first, x - first]), taps, demixing)


def images_of(sources: np.ndarray, demixing: Demixing, references: np.ndarray, samplerate: int) -> np.ndarray:
    """(source, frames, microphone), from each source as its microphone in `references` hears it."""
    taps = as_taps(_spreading(demixing, references), demixing.matrices.shape[2] - 1)
    images = np.zeros((len(references), len(sources), len(taps)), np.float32)
    for k in np.flatnonzero(demixing.present).tolist():
        images[k] = filtered(taps[:, [k]], sources[:, [k]], samplerate)
    images[range(len(images)), :, references] = sources.T
    return images


def _spreading(demixing: Demixing, references: np.ndarray) -> np.ndarray:
    steering = steering_of(demixing)
    return transfers(steering / (abs(steering).max(0) + np.float32(1e-30)), references)


def separate_array(x: np.ndarray, samplerate: int, known: Demixing | None, guidance: Guidance) -> Estimate:
    """Like `separate_pair`, for any number of microphones and talkers. Each has one image, at its own microphone."""
    stft, references = ShortStft(samplerate, min(HIGHEST_HZ, occupied_hz(x, samplerate))), guidance.references[0]
    demixing = array.learn(x, stft, guidance, known)
    length = 2 * demixing.matrices.shape[2] - 2
    sources = array.without_crosstalk(filtered(as_taps(demixing.matrices, length, FLAT), x, samplerate), stft)
    responses = _spreading(demixing, references).swapaxes(0, 1)[:, :, None] * demixing.matrices[:, None]
    return Estimate(sources.T[..., None], as_taps(responses, length, FLAT), demixing)


def separate_pair(x: np.ndarray, samplerate: int, known: Demixing | None, guidance: Guidance) -> Estimate:
    """From clean float32 (frames, 2) at a level near 1, with two talkers who stay about where they are.

    The channels are brought to one level for this, or every floor would weigh more on the quieter one.
    """
    first, second = (np.linalg.norm(channel) + 1e-9 for channel in x.T)
    ratio = np.clip(first / second, 1 / MOST_IMBALANCE, MOST_IMBALANCE)
    gains, terms = np.array([ratio**-0.5, ratio**0.5], np.float32), np.array([1 / ratio, ratio, 1, 1], np.float32)
    guidance = guidance._replace(templates=guidance.templates * terms[:, None])
    images, taps, demixing = _separate_level(x * gains, samplerate, known and known.amplified(gains), guidance)
    return Estimate(
        images / gains, taps * (gains / gains[:, None])[..., None], demixing and demixing.amplified(1 / gains)
    )


def _separate_level(x: np.ndarray, samplerate: int, known: Demixing | None, guidance: Guidance) -> Estimate:
    stft = ShortStft(samplerate, min(HIGHEST_HZ, occupied_hz(x, samplerate)))
    learned = learn(x, stft, guidance, known)
    matrices = refine(x, stft, learned.matrices, learned is known)
    images, taps, demixing = project(x, samplerate, Demixing(matrices[..., ::2].copy(), learned.covariance), matrices)
    nearer = nearer_microphones(images)
    first = images[0] + unswayed(images[(0, 1), :, nearer].T, stft, matrices, nearer)
    return Estimate(np.array([first, x - first]), taps, demixing)
