"""How far apart two recorders started, and how their clocks drift, read from the sound that both heard.

Drift turns the cross-spectrum of every source at one steady pace. So the cross-spectra of two moments are correlated
with each other, which gives the shift between them, and the drift is the median of the slopes (Theil and Sen's
estimator). Maximising the coherence instead would take a change of talker for drift. A talker who walks also turns
the cross-spectrum steadily, but does not take the room's echoes or the other talker along.
"""

from dataclasses import dataclass

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

RATE = 8000  # everything here works on audio at this rate
EXCERPT_S = 60  # gives the drift to about 0.1 ppm
EXCERPT = EXCERPT_S * RATE
MOST_DRIFT = 600e-6  # quartz is within 100 ppm

FRAME, HOP, FRAMES_PER_MOMENT = 2048, 1024, 4
BAND = slice(16, 900)  # 60 to 3500 Hz
HZ = fft.rfftfreq(FRAME, 1 / RATE)[BAND]
LAGS = 4 * FRAME  # points of an oversampled correlation
LEAST_SLIP_S = 110e-6  # over the excerpt; a talker who leans by 3 cm causes up to 90 µs
PARTS = 4  # of the excerpt, for comparing echoes
LEAST_LIKENESS = 0.2  # of the room from one part of the excerpt to another; chance gives 0.1
FAINTEST_ROOM = 0.15  # beside the direct path, in amplitude
FAINT_PEAK, CLEAR_PEAK = 7.0, 9.0  # of a correlation, over its RMS; unrelated recordings reach 5.5
ACOUSTIC_S = 0.016  # sound takes this long over 5.5 m, so on one clock a smaller offset is left alone
CENTRED_S = 0.006  # and this small a one on two clocks

SEARCH_RATE, SEARCH_CLIP_S, SEARCH_CLIPS = 2000, 2, 24  # clips so short and low that drift does not blur them
CHANCE_PEAK = 6.0  # what noise reaches over a million lags; voices reach more, so a match is checked afterwards


@dataclass(frozen=True)
class Clock:
    """What the first recorder has at time t, the other has at offset_s + (1 + drift) · t."""

    offset_s: float = 0.0
    drift: float = 0.0


def nearby(first: np.ndarray, other: np.ndarray) -> Clock | None:
    """The other's clock, if the two begin with the same sound within a tenth of a second, and that leaves no doubt."""
    return _measure(first, other, 0, 0, first_look=True)


def anywhere(first: np.ndarray, other: np.ndarray, reach_s: float) -> Clock | None:
    """The other's clock, if the two hold the same sound within `reach_s`."""
    match = _search(first, other, reach_s)
    if match is None:
        return None
    time, lag = match
    start = max(min(time - EXCERPT // 2, min(len(first), len(other) - lag) - EXCERPT), 0, -lag)
    return _measure(first, other, start, lag)


def _measure(first: np.ndarray, other: np.ndarray, start: int, lag: int, first_look: bool = False) -> Clock | None:
    """From the excerpt that begins at `start` in the first and `lag` frames later in the other."""
    frames = min(EXCERPT, len(first) - start, len(other) - start - lag)
    if frames < FRAME:
        return None
    cross = _phases(first[start : start + frames]) * _phases(other[start + lag : start + lag + frames]).conj()
    drift = _drift(cross)
    delays, peak = _direct_paths(_steadied(cross, drift).sum(0))
    if peak < (CLEAR_PEAK if first_look else FAINT_PEAK):
        return None
    if first_look:
        if abs(delays[0]) > 2 * ACOUSTIC_S:  # the frames hardly overlap: look again, more closely
            lag = round(delays[0] * RATE)
            return _measure(first, other, max(0, -lag), lag)
        if frames == EXCERPT and not drift and not abs(_slope_of_rooms(cross)) * EXCERPT_S < LEAST_SLIP_S:
            return None  # nothing shows one clock either, and there is more to hear
    offsets = delays + (lag - drift * (start + FRAME / 2)) / RATE
    natural = abs(offsets.mean()) < CENTRED_S if drift else abs(offsets).min() < ACOUSTIC_S
    return Clock(0.0 if natural else float(offsets.mean()), drift)  # the true zero is unknown: put it between talkers


def _phases(x: np.ndarray) -> np.ndarray:
    """(frame, bin) of unit magnitude, so that every moment and frequency has one vote."""
    spectra = fft.rfft(sliding_window_view(x, FRAME)[::HOP] * np.hanning(FRAME).astype(np.float32))[:, BAND]
    return spectra / (abs(spectra) + np.float32(1e-30))


def _steadied(cross: np.ndarray, drift: float) -> np.ndarray:
    if not drift:
        return cross
    return cross * np.exp(np.outer(np.arange(len(cross)) * (-2j * np.pi * drift * HOP / RATE), HZ).astype(np.complex64))


def _correlation(cross: np.ndarray) -> np.ndarray:
    """By lag, with zero in the middle. It peaks where the other recorder has the sound that much later."""
    padded = np.zeros((*cross.shape[:-1], LAGS // 2 + 1), np.complex64)
    padded[..., BAND] = cross.conj()
    return fft.fftshift(fft.irfft(padded, norm="forward"), -1) / 2


def _peaks(curves: np.ndarray, reach_s: float) -> tuple[np.ndarray, np.ndarray]:
    """The lag in seconds, between the points, and the height of each row's highest peak within reach of zero."""
    step_s, rows = FRAME / RATE / LAGS, np.arange(len(curves))
    reach = min(int(reach_s / step_s) + 2, LAGS // 2 - 2)
    at = curves[:, LAGS // 2 - reach : LAGS // 2 + reach + 1].argmax(1) - reach
    before, height, after = (curves[rows, LAGS // 2 + at + k] for k in (-1, 0, 1))
    between = np.clip((after - before) / (2 * np.maximum(2 * height - before - after, 1e-12)), -0.5, 0.5)
    return (at + between) * step_s, height


def _drift(cross: np.ndarray) -> float:
    """Zero unless the evidence for two clocks is plain."""
    if len(cross) < 4 * FRAMES_PER_MOMENT:
        return 0.0
    drift = 0.0
    for slope in (_slope_of_moments, _slope_of_moments, _slope_of_rooms):  # each sees less blur than the last
        drift += slope(_steadied(cross, drift))
        if not abs(drift) * len(cross) * HOP / RATE > LEAST_SLIP_S:
            return 0.0
    before, after = (np.linalg.norm(_parts(each), axis=1) for each in (cross, _steadied(cross, drift)))
    return drift if np.median(after - before) > 0 else 0.0  # the correction must sharpen the parts, one by one


def _parts(cross: np.ndarray) -> np.ndarray:
    return np.array([part.sum(0) for part in np.array_split(cross, PARTS)])


def _slope_of_moments(cross: np.ndarray) -> float:
    """The drift that most pairs of moments agree on."""
    count = len(cross) // FRAMES_PER_MOMENT
    moments = cross[: count * FRAMES_PER_MOMENT].reshape(count, FRAMES_PER_MOMENT, -1).sum(1)
    moments /= np.linalg.norm(moments, axis=1, keepdims=True) + 1e-20
    slopes, weights = [], []
    # Pairs are at most a fifth of the excerpt apart, so that few of them straddle a change of talker.
    for apart in np.unique(np.geomspace(1, max(count // 5, 2), 6).round().astype(int)):
        seconds = apart * FRAMES_PER_MOMENT * HOP / RATE
        shifts, likeness = _peaks(_correlation(moments[apart:] * moments[:-apart].conj()), MOST_DRIFT * seconds)
        slopes.append(shifts / seconds)
        weights.append(np.maximum(likeness, 1e-3) ** 4 * seconds**0.5)  # pairs that hear the same talker count
    return _median(np.concatenate(slopes), np.concatenate(weights))


def _slope_of_rooms(cross: np.ndarray) -> float:
    """The drift between long parts that have the same echoes, and so a talker in the same place. NaN if none have."""
    parts = _parts(cross)
    delays, _ = _peaks(abs(_correlation(parts)), FRAME / RATE)
    echoes = (parts * np.exp(-2j * np.pi * np.outer(delays, HZ))).imag  # the direct path is now purely real
    echoes /= np.maximum(np.linalg.norm(echoes, axis=1), FAINTEST_ROOM * np.linalg.norm(parts, axis=1) + 1e-20)[:, None]
    likeness = echoes @ echoes.T
    earlier, later = np.nonzero(np.triu(likeness, 1) > LEAST_LIKENESS)
    if not len(earlier):
        return np.nan
    seconds = (later - earlier) * len(cross) / PARTS * HOP / RATE
    shifts, _ = _peaks(_correlation(parts[later] * parts[earlier].conj()), ACOUSTIC_S)
    return _median(shifts / seconds, likeness[earlier, later] ** 2 * seconds)


def _median(values: np.ndarray, weights: np.ndarray) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def _direct_paths(cross: np.ndarray) -> tuple[np.ndarray, float]:
    """The delays of the strongest source and of a second, if there is one, and how far the first stands out."""
    curve = abs(_correlation(cross))  # a microphone may be wired in reverse
    lags, top = (np.arange(LAGS) - LAGS // 2) * FRAME / RATE / LAGS, curve.argmax()
    distance = abs(lags - lags[top])
    rivals = curve * ((distance > 0.0004) & (distance < 2 * ACOUSTIC_S))  # beyond the first one's own ripple
    found = [top, rivals.argmax()] if rivals.max() > 0.4 * curve[top] else [top]
    return lags[found], float(curve[top] / (np.sqrt(np.mean(curve**2)) + 1e-30))


def _search(first: np.ndarray, other: np.ndarray, reach_s: float) -> tuple[int, int] | None:
    """A frame of the first, and how many frames later the other has the same sound. Clips of the first vote."""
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
    agree = (abs(lags - lags[:, None]) < slack) & (peaks > CHANCE_PEAK)
    best = (agree @ peaks + peaks).argmax()
    if agree[best].sum() < min(2, len(votes)):
        return None
    best = np.flatnonzero(agree[best])[agree[best].sum() // 2]  # the middle of what they share, not an opening jingle
    return round(times[best] * RATE / SEARCH_RATE), round(lags[best] * RATE / SEARCH_RATE)


def _whitened(x: np.ndarray) -> np.ndarray:
    """At SEARCH_RATE, with unit power at every moment and frequency that is not silent."""
    hop = SEARCH_RATE // 16
    window, low = np.sin(np.pi * (np.arange(2 * hop) + 0.5) / (2 * hop)), soxr.resample(x, RATE, SEARCH_RATE)
    spectra = fft.rfft(sliding_window_view(np.pad(low, 2 * hop), 2 * hop)[::hop] * window)
    spectra[:, :12] = 0  # DC, rumble and hum
    frames = fft.irfft(spectra / (abs(spectra) + 1e-30)) * window * np.sqrt(3 * hop)
    return (frames[1:, :hop] + frames[:-1, hop:]).ravel()[hop : hop + len(low)].astype(np.float32)
