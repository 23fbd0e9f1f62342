"""The same sound in two recordings that may have started minutes apart."""

from typing import NamedTuple

import numpy as np
import soxr
from scipy import fft

from rtsep.dsp.stft import Stft
from rtsep.dsp.windows import sine
from rtsep.offline.clocks.correlation import ACOUSTIC_S, RATE
from rtsep.offline.clocks.places import MOST_DRIFT

SEARCHED_S = 600  # of each; separate recorders must have sound in common within this
SEARCH_RATE, SEARCH_CLIP_S, SEARCH_CLIPS = 2000, 2, 24  # clips so short and low that drift does not blur them
CHANCE_PEAK = 6.0  # what noise reaches over a million lags; voices reach more, so a match is checked afterwards


class Found(NamedTuple):
    time_s: float  # in the first
    lag_s: float  # how much later the other has the same sound


def search(first: np.ndarray, other: np.ndarray, reach_s: float) -> Found | None:
    """Clips of the first vote. A lag of zero needs no search, and does not count: a jingle in mono would win."""
    first, other, clip = _whitened(first), _whitened(other), SEARCH_CLIP_S * SEARCH_RATE
    if min(len(first), len(other)) < clip:
        return None
    reach, votes = round(reach_s * SEARCH_RATE), []
    starts = np.linspace(0, len(first) - clip, min(SEARCH_CLIPS, len(first) // clip)).astype(int)
    for start in starts[starts < len(other) + reach]:
        begin = max(start - reach, 0)
        region = other[begin : start + clip + reach]
        size = fft.next_fast_len(len(region) + clip, real=True)
        curve = abs(fft.irfft(fft.rfft(region, size) * fft.rfft(first[start : start + clip], size).conj(), size))
        at = int(curve.argmax())
        votes.append((start, begin + at - size * (at >= len(region)) - start, curve[at] / np.sqrt(clip)))
    times, lags, peaks = np.transpose(votes)
    slack = 2 * ACOUSTIC_S * SEARCH_RATE + MOST_DRIFT * abs(times - times[:, None])
    peaks *= abs(lags) > ACOUSTIC_S * SEARCH_RATE
    agree = (abs(lags - lags[:, None]) < slack) & (peaks > CHANCE_PEAK)
    best = (agree @ peaks + peaks).argmax()
    if agree[best].sum() < min(2, len(votes)):
        return None
    best = np.flatnonzero(agree[best])[agree[best].sum() // 2]  # the middle of what they share, not an opening jingle
    return Found(times[best] / SEARCH_RATE, lags[best] / SEARCH_RATE)


def _whitened(x: np.ndarray) -> np.ndarray:
    """At SEARCH_RATE, with unit power at every moment and frequency that is not silent."""
    hop = SEARCH_RATE // 16
    stft, low = Stft(SEARCH_RATE, sine(2 * hop), hop), soxr.resample(x, RATE, SEARCH_RATE)
    spectra = stft.analyse(low[:, None])
    spectra[:, :12] = 0  # DC, rumble and hum
    return stft.synthesise(spectra / (abs(spectra) + 1e-30), len(low))[:, 0] * (3 * hop) ** 0.5
