"""An STFT with windows of 64 ms, in which speech is far sparser than in the windows that hold a room."""

import numpy as np
from scipy import fft

from rtsep.dsp.guidance import hop_of
from rtsep.dsp.stft import Stft
from rtsep.dsp.windows import sine


class ShortStft(Stft):
    """A tight frame with sine windows. Step t is centred on frame t · hop."""

    def __init__(self, samplerate: int, top_hz: float) -> None:
        hop = hop_of(samplerate)
        super().__init__(samplerate, sine(2 * hop), hop, top_hz)

    def steps(self, frames: int) -> int:
        """None is all padding, which would count as silence in the statistics."""
        return -(-frames // self.hop) + 1

    def taps(self, bank: np.ndarray, lags: np.ndarray, length: int) -> np.ndarray:
        """The one centred filter that acts as filters along time in every bin do, given as (bin, lag)."""
        size, offsets = 2 * self.hop, np.arange(1 - 2 * self.hop, 2 * self.hop)
        pieces = fft.irfft(bank.T, size)[:, offsets] * np.cos(np.pi / 2 * offsets / size, dtype=np.float32) ** 2
        taps = np.zeros(length, np.float32)
        for lag, piece in zip(lags, pieces):
            taps[(length // 2 + lag * self.hop + offsets) % length] += piece
        return taps
