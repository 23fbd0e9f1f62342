"""Cross-spectra of two recorders, and the delays in them (GCC-PHAT)."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import fft

from rtsep.offline.clocks.clock import Clock

RATE = 8000  # clocks are compared on audio at this rate
FRAME, HOP = 2048, 1024
HOP_S = HOP / RATE
WINDOW = np.hanning(FRAME).astype(np.float32)
BAND = slice(16, 900)  # 60 to 3500 Hz
HZ = fft.rfftfreq(FRAME, 1 / RATE)[BAND].astype(np.float32)
LAGS = 4 * FRAME  # points of an oversampled correlation
LAG_S = FRAME / RATE / LAGS
CLEAR_PEAK = 7.0  # of a correlation, over its RMS; unrelated recordings reach 5.5
ACOUSTIC_S = 0.016  # sound takes this long over 5.5 m


class Signal(Protocol):
    """One channel at RATE, which need not be in memory."""

    def __len__(self) -> int: ...

    def __getitem__(self, span: slice, /) -> np.ndarray: ...


def excerpt(signal: Signal, start: int, length: int) -> np.ndarray:
    """With silence for what lies outside the signal."""
    before = min(max(-start, 0), length)
    inside = signal[max(start, 0) : max(start + length, 0)]
    return np.pad(inside, (before, length - before - len(inside)))


@dataclass(frozen=True)
class Pair:
    first: Signal
    other: Signal

    def shared(self, clock: Clock) -> range:
        """The first's frames that the other has too."""
        begin_s = max(-clock.offset_s / (1 + clock.drift), 0)
        end_s = min(len(self.first) / RATE, (len(self.other) / RATE - clock.offset_s) / (1 + clock.drift))
        return range(int(begin_s / HOP_S), int(end_s / HOP_S) - 1)

    def spectra(self, frames: range, clock: Clock) -> tuple[np.ndarray, np.ndarray]:
        """(frame, bin) of each, lined up by the clock."""
        starts, lags = np.array(frames) * HOP, clock.lag_s(times_s(frames)) * RATE
        whole = np.rint(lags).astype(int)
        return _spectra(self.first, starts), _spectra(self.other, starts + whole) * turned((lags - whole) / RATE)

    def cross(self, frames: range, clock: Clock) -> np.ndarray:
        return phases(*self.spectra(frames, clock))


def times_s(frames: range) -> np.ndarray:
    return (np.array(frames) + 1) * HOP_S


def _spectra(signal: Signal, starts: np.ndarray) -> np.ndarray:
    samples = excerpt(signal, starts.min(), np.ptp(starts) + FRAME)
    return fft.rfft(np.lib.stride_tricks.sliding_window_view(samples, FRAME)[starts - starts.min()] * WINDOW)[:, BAND]


def phases(first: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Their cross-spectrum at unit magnitude, so that every moment and frequency has one vote."""
    return first / (abs(first) + np.float32(1e-30)) * (other / (abs(other) + np.float32(1e-30))).conj()


def turned(delays_s: np.ndarray | float) -> np.ndarray:
    """The cross-spectrum of a plain delay, or a row for each of several."""
    angles = np.multiply.outer(np.float32(2 * np.pi * delays_s), HZ)
    return np.cos(angles) + np.complex64(1j) * np.sin(angles)


def correlation(cross: np.ndarray) -> np.ndarray:
    """By lag, with zero in the middle. It peaks where the other recorder has the sound that much later."""
    padded = np.zeros((*cross.shape[:-1], LAGS // 2 + 1), np.complex64)
    padded[..., BAND] = cross.conj()
    return fft.fftshift(fft.irfft(padded, norm="forward"), -1) / 2


def peaks(curves: np.ndarray, reach_s: float) -> tuple[np.ndarray, np.ndarray]:
    """The lag in seconds, between the points, and the height of each row's highest peak within reach of zero."""
    rows, reach = np.arange(len(curves)), min(int(reach_s / LAG_S) + 2, LAGS // 2 - 2)
    at = curves[:, LAGS // 2 - reach : LAGS // 2 + reach + 1].argmax(1) - reach
    before, height, after = (curves[rows, LAGS // 2 + at + k] for k in (-1, 0, 1))
    between = np.clip((after - before) / (2 * np.maximum(2 * height - before - after, 1e-12)), -0.5, 0.5)
    return (at + between) * LAG_S, height


def direct_path(cross: np.ndarray, reach_s: float = FRAME / RATE) -> float | None:
    """The delay of the strongest source in one cross-spectrum, if it stands out."""
    curve = abs(correlation(cross))  # a microphone may be wired in reverse
    (delay,), (height,) = peaks(curve[None], reach_s)
    return float(delay) if height > CLEAR_PEAK * np.sqrt(np.mean(curve**2)) else None


def median(values: np.ndarray, weights: np.ndarray) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
