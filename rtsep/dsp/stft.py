"""The short-time Fourier transform. Spectra are complex64 (channel, bin, step), so that hot loops run along time."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

BATCH = 64  # steps per call of the FFT, which stay in the cache while they are transposed


def stft(x: np.ndarray, window: np.ndarray, hop: int, bins: int | None = None) -> np.ndarray:
    """The lowest `bins` of (frames, channels), at every `hop` where the whole window fits."""
    segments = sliding_window_view(x.T, len(window), axis=1)[:, ::hop]
    channels, steps, size = segments.shape
    spectra = np.empty((channels, size // 2 + 1 if bins is None else bins, steps), np.complex64)
    for start in range(0, steps, BATCH):
        batch = slice(start, start + BATCH)
        spectra[..., batch] = fft.rfft(segments[:, batch] * window)[..., :bins].mT
    return spectra


class Stft:
    """Padded at both ends, so that `synthesise` undoes `analyse`, apart from the bins that are left out."""

    def __init__(self, samplerate: int, window: np.ndarray, hop: int, top_hz: float = math.inf) -> None:
        self.samplerate, self.window, self.size, self.hop = samplerate, window, len(window), hop
        self.hop_ms, self.bin_hz = 1000 * hop / samplerate, samplerate / self.size
        self.bins = round(min(self.size // 2, top_hz / self.bin_hz)) + 1
        self.top_hz = (self.bins - 1) * self.bin_hz
        phase = np.arange(self.size) % hop
        self._dual = (window / np.bincount(phase, window**2)[phase]).astype(np.float32)

    def steps(self, frames: int) -> int:
        return (frames + self.size) // self.hop

    def analyse(self, x: np.ndarray) -> np.ndarray:
        """Of (frames, channels). The first window ends where the second hop begins."""
        lead = self.size - self.hop
        padded = np.zeros((x.shape[1], lead + self.steps(len(x)) * self.hop), np.float32)
        padded[:, lead : lead + len(x)] = x.T
        return stft(padded.T, self.window, self.hop, self.bins)

    def synthesise(self, spectra: np.ndarray, frames: int) -> np.ndarray:
        """Overlap-add, in chunks that divide both the window and the hop, so that a whole batch is added at once."""
        channels, _, steps = spectra.shape
        chunk = math.gcd(self.size, self.hop)
        per_window, per_hop = self.size // chunk, self.hop // chunk
        total = np.zeros((channels, steps * per_hop + per_window, chunk), np.float32)
        for start in range(0, steps, BATCH):
            segments = fft.irfft(spectra[..., start : start + BATCH].mT, self.size) * self._dual
            for place, part in enumerate(np.split(segments, per_window, axis=2)):
                total[:, start * per_hop + place :: per_hop][:, : part.shape[1]] += part
        return np.ascontiguousarray(total.reshape(channels, -1)[:, self.size - self.hop :][:, :frames].T)
