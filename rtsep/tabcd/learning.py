"""From a recording at any rate to filters for every source's image at every microphone."""

from functools import cmp_to_key
from types import SimpleNamespace
from typing import Any

import numpy as np
import soxr
from scipy import fft

from rtsep.dsp.demixing import Demixing, inverse
from rtsep.dsp.direction import audibility, in_order, locate_pooled
from rtsep.dsp.stft import stft
from rtsep.errors import AudioError, OptionError
from rtsep.filters import Filters
from rtsep.methods import settle
from rtsep.options import MOST_CHANNELS, check_whole
from rtsep.tabcd import clusters, components, weights

PAPER_RATE = 16_000  # at higher rates most components would hold no speech, and the clusters come out worse
PAPER_LAGS = 20
USUAL_COMPONENTS, MOST_COMPONENTS = 120, 240  # the cost grows with the cube of their number
CROSSOVER_HZ = (6500.0, 7300.0)  # the resampler passes nothing higher
CROSSOVER_S = 0.004  # how far the crossover's response reaches to either side
PIECE_S = 0.25
SHORTEST_S = 0.5
LOUD_RANK = 1 / 6  # of a segment's pieces may be louder than the one that counts as loud
SILENT, KNOCK = 3e-4, 10.0  # pieces outside these multiples of its power are left out: a knock would outweigh the rest
GAINS = (0.5, 4.0)  # limits for restoring a source's level, in case two images are nearly the same
DIRECTION_FRAME_S = 0.032  # frame length for reading directions


def learn(x: np.ndarray, samplerate: int, sources: int = 2, **options: Any) -> Filters:
    """From clean float32 (frames, microphones). Output k · microphones + r is source k at microphone r.

    Sources are ordered from the first microphone's side to the second one's. The options are in `rtsep.methods`.
    """
    settings, microphones = settle("t-abcd", options), x.shape[1]
    if (sources := check_whole("sources", sources, 2, MOST_CHANNELS)) > microphones:
        raise OptionError(f"more sources ({sources}) than microphones ({microphones}): ask for fewer")
    if sources * microphones > MOST_CHANNELS:
        raise OptionError(f"sources times microphones may be {MOST_CHANNELS} at most: pick fewer channels")
    settings.lags = settings.lags or min(PAPER_LAGS, USUAL_COMPONENTS // microphones)
    if settings.lags * microphones > MOST_COMPONENTS:
        raise OptionError(f"with {microphones} microphones, lags may be {MOST_COMPONENTS // microphones} at most")
    sound, rate = segment(x, samplerate, settings.segment_s), min(samplerate, PAPER_RATE)
    taps = image_taps(soxr.resample(sound, samplerate, rate).astype(float), sources, settings)
    taps = (taps if rate == samplerate else widened(taps, samplerate)).astype(np.float32)

    images = as_filters(taps[:, :2], samplerate).convolve(sound).reshape(len(sound), sources, 2).transpose(1, 0, 2)
    taps *= levels(images, sound[:, :2])[:, None, None, None]
    size = 2 * fft.next_fast_len(round(DIRECTION_FRAME_S * samplerate / 2), real=True)
    mixture, each = covariance(sound[:, :2], size), np.array([covariance(image, size) for image in images])
    order = left_to_right(each, mixture, samplerate)
    steering = np.linalg.eigh(each[order].transpose(0, 3, 1, 2))[1][..., -1].transpose(2, 0, 1)
    return as_filters(taps[order], samplerate, Demixing(inverse(steering), mixture) if microphones == 2 else None)


def as_filters(taps: np.ndarray, samplerate: int, demixing: Demixing | None = None) -> Filters:
    return Filters(taps.reshape(-1, *taps.shape[2:]), samplerate, taps.shape[-1] // 2, demixing)


def segment(x: np.ndarray, samplerate: int, seconds: float) -> np.ndarray:
    """At most `seconds` of sound, from all over x so that talkers who take turns are both in it, at a level near 1."""
    size = round(PIECE_S * samplerate)
    pieces = x[: len(x) // size * size].reshape(-1, size, x.shape[1])
    powers = np.einsum("pnm,pnm->p", pieces, pieces, dtype=float) / size
    if len(x) < SHORTEST_S * samplerate:
        raise AudioError(f"{len(x) / samplerate:.2f} s of audio is too short: give at least {SHORTEST_S} s")
    if not powers.any():
        raise AudioError("the audio is silent: there is nothing to learn from")
    ranked, count = np.sort(powers[powers > 0])[::-1], round(seconds / PIECE_S)
    loud = ranked[int(LOUD_RANK * min(len(ranked), count))]
    usable = np.flatnonzero((powers >= SILENT * loud) & (powers <= KNOCK * loud))
    chosen = usable[np.linspace(0, len(usable) - 1, min(len(usable), count)).round().astype(int)]
    return (pieces[chosen] / np.sqrt(loud)).reshape(-1, x.shape[1]).astype(np.float32)


def image_taps(x: np.ndarray, sources: int, settings: SimpleNamespace) -> np.ndarray:
    """Steps 1 to 4 of the paper's section 3: (source, output microphone, microphone, 2L − 1)."""
    observations = components.lagged(x, settings.lags)
    demixer = components.decompose(observations)
    parts = (demixer @ observations).astype(np.float32)
    measured = (
        clusters.coherence(parts) if settings.similarity == "coherence" else clusters.projection(parts, settings.lags)
    )
    similarity = clusters.normalised(measured)
    shares = clusters.memberships(similarity, sources)
    if settings.weighting == "block-toeplitz":
        lambdas = weights.block_toeplitz(shares, weights.criterion(demixer, x), settings.alpha, settings.tau)
    elif settings.weighting == "original":
        lambdas = weights.original(shares, similarity, settings.alpha)
    else:
        lambdas = weights.binary(shares)
    return np.einsum("kc,rcmt->krmt", lambdas, weights.component_filters(demixer, x.shape[1]))


def widened(taps: np.ndarray, samplerate: int) -> np.ndarray:
    """Centred taps at a higher rate. The band that the learner never heard is shared evenly among the sources."""
    sources, microphones, _, length = taps.shape
    reach = round((length / 2 / PAPER_RATE + CROSSOVER_S) * samplerate)
    hz = fft.rfftfreq(2 * reach + 1, 1 / samplerate)
    learned = taps @ np.exp(-2j * np.pi * np.outer(np.arange(length) - length // 2, hz) / PAPER_RATE)
    low = np.cos(np.interp(hz, CROSSOVER_HZ, (0, np.pi / 2))) ** 2
    response = low * learned + (1 - low) * np.eye(microphones)[:, :, None] / sources
    return fft.fftshift(fft.irfft(response, 2 * reach + 1), -1)


def levels(images: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The gains with which the images best add up to x. The paper's weights leave sources several dB too soft."""
    flat = images.reshape(len(images), -1).astype(float)
    return np.linalg.lstsq(flat @ flat.T, flat @ x.ravel())[0].clip(*GAINS)


def covariance(x: np.ndarray, size: int) -> np.ndarray:
    """Of (frames, 2) in each bin: (2, 2, bin)."""
    spectra = stft(x, np.hanning(size).astype(np.float32), size)
    return np.einsum("ift,jft->ijf", spectra, spectra.conj())


def left_to_right(images: np.ndarray, mixture: np.ndarray, samplerate: int) -> list[int]:
    """The order of the sources, from covariances. Each is judged in the bins where it has much of the power."""
    bin_hz = samplerate / 2 / (mixture.shape[2] - 1)
    heard = slice(round(min(CROSSOVER_HZ[0], samplerate / 2) / bin_hz))
    (first, cross), (_, second) = images[..., heard].transpose(1, 2, 3, 0)
    power = np.trace(mixture[..., heard]).real
    points = np.stack([2 * cross.real, 2 * cross.imag, (first - second).real], axis=2)
    points *= (audibility(power) / (power + 1e-30))[:, None, None]

    def compare(a: int, b: int) -> int:
        return -1 if in_order(locate_pooled(points[:, (a, b)], bin_hz, bin_hz)[0]) else 1

    return sorted(range(len(images)), key=cmp_to_key(compare))
