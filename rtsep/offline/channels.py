"""Which channels are microphones. A USB array adds a processed and a silent one, and a recorder spare inputs."""

from collections.abc import Iterable

import numpy as np
from scipy import fft

from rtsep.dsp.blocks import overlapping
from rtsep.dsp.faults import COPY_DB, working
from rtsep.dsp.samples import LARGEST
from rtsep.dsp.spectrogram import power
from rtsep.dsp.windows import hann

FRAME_S, FRAMES_AT_ONCE = 0.05, 100
LOW_BINS = slice(7, 20)  # 140 to 400 Hz, where the microphones of an array hear nearly the same
ALIKE, STEADY_DB = 0.7, 3.0  # their least correlation there, and the most that their levels swing against each other
HISS_DB = 1.0  # a level that swings less than this follows no sound
FAINTEST = 1e-8  # of a frame's loudest channel


def _statistics(blocks: Iterable[np.ndarray], samplerate: int) -> tuple[np.ndarray, ...]:
    """(channel, channel): the products in all bins and in the low ones, and the covariance of the levels in dB."""
    size, sums, count = round(FRAME_S * samplerate), 0, 0
    for block in overlapping(blocks, FRAMES_AT_ONCE * size):
        frames = block[: len(block) // size * size].T.reshape(block.shape[1], -1, size)
        spectra = fft.rfft(np.where(abs(frames) < LARGEST, frames, 0) * hann(size))[..., 2:].astype(complex)
        powers = power(spectra).sum(2)
        sounding = powers.any(0)
        spectra, powers = spectra[:, sounding], powers[:, sounding]
        spectra /= np.sqrt(powers.sum(0))[:, None]  # so that no click decides
        levels = 10 * np.log10(powers + FAINTEST * powers.max(0))
        rows = [each.reshape(len(each), -1) for each in (spectra, spectra[..., LOW_BINS])]
        products = [*((each @ each.conj().T).real for each in rows), levels @ levels.T]
        sums, count = sums + np.array([*products, np.diag(levels.sum(1))]), count + levels.shape[1]
    if not count:
        return ()
    whole, low, squares, levels = np.asarray(sums) / count
    return whole, low, squares - np.outer(levels.diagonal(), levels.diagonal())


def _correlations(products: np.ndarray) -> np.ndarray:
    return abs(products) / (np.sqrt(np.outer(products.diagonal(), products.diagonal())) + 1e-300)


def find_spare_channels(blocks: Iterable[np.ndarray], samplerate: int) -> dict[int, str]:
    """Those of a whole recording that are no microphones, each with a sentence. None, unless two others are left."""
    if not (statistics := _statistics(blocks, samplerate)):
        return {}
    whole, low, levels = statistics
    swings_db, channels = np.sqrt(abs(levels.diagonal())), range(len(whole))
    alive, same = working(whole.diagonal().tolist()), 1 - _correlations(whole) ** 2 < 10 ** (-COPY_DB / 10)
    reasons = {m: "is silent" for m in channels if m not in alive or swings_db[m] < min(HISS_DB, swings_db.max() / 3)}
    for m in channels:
        if m not in reasons and (original := int(same[m].argmax())) < m:
            reasons[m] = f"is a copy of channel {original + 1}"
    rest = [m for m in channels if m not in reasons]
    apart_db = np.sqrt(abs(np.add.outer(levels.diagonal(), levels.diagonal()) - 2 * levels))
    neighbours = (_correlations(low) > ALIKE) & (apart_db < STEADY_DB)
    array = [m for m in rest if neighbours[m, rest].sum() > 1]
    if len(array) > max(2, len(rest) / 2):
        reasons |= {m: "is processed, or no part of the array" for m in rest if m not in array}
    if len(reasons) > len(channels) - 2:
        return {}
    return {m: f"Left out: channel {m + 1} {reasons[m]}." for m in sorted(reasons)}
