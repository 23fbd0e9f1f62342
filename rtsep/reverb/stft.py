"""Short-time spectra with Hann frames, and back. Frames and hops are whole numbers of units of about 8 ms."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

UNIT_S = 0.008
BATCH = 64  # frames per call, so that only the spectra are ever held whole


def unit(samplerate: int) -> int:
    """In samples, rounded up to a size that FFTs are fast at."""
    return fft.next_fast_len(round(UNIT_S * samplerate), real=True)


class Stft:
    def __init__(self, samplerate: int, frame_units: int, hop_units: int) -> None:
        self._unit, self._frame_units, self._hop_units = unit(samplerate), frame_units, hop_units
        self._size, self._hop = frame_units * self._unit, hop_units * self._unit
        self.hop_ms = 1000 * self._hop / samplerate
        self._window = np.hanning(self._size + 1)[:-1].astype(np.float32)
        phase = np.arange(self._size) % self._hop
        self._dual = (self._window / np.bincount(phase, self._window**2)[phase]).astype(np.float32)

    def analyse(self, x: np.ndarray) -> np.ndarray:
        """(frames, channels) to (channel, time, bin). The first frame ends where the second hop begins."""
        padded = np.zeros((x.shape[1], len(x) + 2 * self._size - self._hop), np.float32)
        padded[:, self._size - self._hop : -self._size] = x.T
        frames = sliding_window_view(padded, self._size, axis=1)[:, :: self._hop]
        spectra = np.empty((*frames.shape[:2], self._size // 2 + 1), np.complex64)
        for start in range(0, frames.shape[1], BATCH):
            spectra[:, start : start + BATCH] = fft.rfft(frames[:, start : start + BATCH] * self._window)
        return spectra

    def synthesise(self, spectra: np.ndarray, frames: int) -> np.ndarray:
        channels, times, _ = spectra.shape
        total = np.zeros((channels, times * self._hop_units + self._frame_units, self._unit), np.float32)
        for start in range(0, times, BATCH):
            parts = fft.irfft(spectra[:, start : start + BATCH], self._size) * self._dual
            for place, part in enumerate(np.split(parts, self._frame_units, axis=2)):
                total[:, start * self._hop_units + place :: self._hop_units][:, : part.shape[1]] += part
        return np.ascontiguousarray(total.reshape(channels, -1)[:, self._size - self._hop :][:, :frames].T)
