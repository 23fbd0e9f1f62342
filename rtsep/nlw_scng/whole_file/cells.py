"""Short-time cells: frames of 64 ms, in which speech is far sparser than in the frames that hold a room.

Cells are complex64 (channel, bin, step), so that the hot loops run along time.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from rtsep.dsp.jit import kernel
from rtsep.nlw_scng.bandwise.frames import spread

STEP_S = 0.032  # half a frame
OUTSTANDING = 5.0  # times the power that a tenth of the steps exceed
BATCH = 64  # frames per call of the FFT, which stay in the cache while they are transposed


class Grid:
    """A tight frame with sine windows: `synthesise` undoes `analyse`, apart from the bins above `top_hz`."""

    def __init__(self, samplerate: int, top_hz: float) -> None:
        self.samplerate, self.hop = samplerate, fft.next_fast_len(round(STEP_S * samplerate), real=True)
        self.bin_hz = samplerate / (2 * self.hop)
        self.bins = min(self.hop, round(top_hz / self.bin_hz)) + 1
        self.top_hz = (self.bins - 1) * self.bin_hz
        self.window = np.sin(np.pi * (np.arange(2 * self.hop, dtype=np.float32) + 0.5) / (2 * self.hop))

    def analyse(self, x: np.ndarray) -> np.ndarray:
        """Of (frames, channels). Step t is centred on frame t · hop."""
        steps = -(-len(x) // self.hop) + 1
        padded = np.zeros((x.shape[1], (steps + 1) * self.hop), np.float32)
        padded[:, self.hop : self.hop + len(x)] = x.T
        frames = sliding_window_view(padded, 2 * self.hop, axis=1)[:, :: self.hop]
        cells = np.empty((x.shape[1], self.bins, steps), np.complex64)
        for start in range(0, steps, BATCH):
            spectra = fft.rfft(frames[:, start : start + BATCH] * self.window)
            cells[..., start : start + BATCH] = spectra[..., : self.bins].transpose(0, 2, 1)
        return cells

    def synthesise(self, cells: np.ndarray, frames: int) -> np.ndarray:
        channels, _, steps = cells.shape
        hops = np.zeros((channels, steps + 1, self.hop), np.float32)
        for start in range(0, steps, BATCH):
            batch = fft.irfft(cells[..., start : start + BATCH].transpose(0, 2, 1), 2 * self.hop) * self.window
            hops[:, start : start + batch.shape[1]] += batch[..., : self.hop]
            hops[:, start + 1 : start + 1 + batch.shape[1]] += batch[..., self.hop :]
        return hops.reshape(channels, -1)[:, self.hop : self.hop + frames].T

    def taps(self, bank: np.ndarray, lags: np.ndarray, length: int) -> np.ndarray:
        """The one centred filter that acts as filters along time in every bin do, given as (bin, lag)."""
        size, offsets = 2 * self.hop, np.arange(1 - 2 * self.hop, 2 * self.hop)
        pieces = fft.irfft(bank.T, size)[:, offsets] * np.cos(np.pi / 2 * offsets / size, dtype=np.float32) ** 2
        taps = np.zeros(length, np.float32)
        for lag, piece in zip(lags, pieces):
            taps[(length // 2 + lag * self.hop + offsets) % length] += piece
        return taps


def power(values: np.ndarray) -> np.ndarray:
    return values.real**2 + values.imag**2


def restraint(powers: np.ndarray) -> np.ndarray:
    """Weights of at most 1 for the steps of (bin, step), so that no brief sound makes up most of the bins' power."""
    whitened = 1 / (powers.sum(1) + 1e-20) @ powers
    ceiling = np.float32(OUTSTANDING * np.quantile(whitened[whitened > 0], 0.9))
    return ceiling / np.maximum(whitened, ceiling)


def usual_power(powers: np.ndarray) -> np.ndarray:
    """The mean of (bin, step) under `restraint`, as (bin, 1)."""
    return (powers @ restraint(powers) / powers.shape[1])[:, None] if powers.any() else powers[:, :1]


def pooled(values: np.ndarray, group: int) -> np.ndarray:
    """The sum of (..., bin, step) over every `group` bins. Those left over are dropped."""
    *rest, bins, steps = values.shape
    return values[..., : bins // group * group, :].reshape(*rest, bins // group, group, steps).sum(-2)


def blur(values: np.ndarray, bands: int, steps: int) -> np.ndarray:
    """The mean of (band, step) under a hat."""
    across = spread(values, bands) / spread(np.ones((len(values), 1), np.float32), bands)
    return np.ascontiguousarray(spread(np.ascontiguousarray(across.T), steps).T) if steps else across


@kernel
def local_power(cells: np.ndarray, spill: float) -> np.ndarray:
    """The power of (bin, step) as a mean over three bins, of which `spill` comes from the steps to either side."""
    bins, steps = cells.shape
    out, rows = np.empty((bins, steps), np.float32), np.zeros((3, steps + 2), np.float32)
    own, side = np.float32((1 - spill) / 3), np.float32(spill / 6)
    total = np.empty(steps + 2, np.float32)
    for f in range(-1, bins):
        newest, source = rows[(f + 1) % 3, 1:], cells[min(f + 1, bins - 1)]
        for t in range(steps):
            newest[t] = source[t].real ** 2 + source[t].imag ** 2
        if f >= 0:
            for t in range(steps + 2):
                total[t] = rows[0, t] + rows[1, t] + rows[2, t]
            for t in range(steps):
                out[f, t] = own * total[t + 1] + side * (total[t] + total[t + 2])
    return out
