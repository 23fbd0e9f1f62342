"""One signal on two channels that only a lossy codec has made to differ."""

import numpy as np
from scipy import fft

from rtsep.dsp.samples import LARGEST
from rtsep.dsp.windows import hann

FRAME_S, SPEECH_HZ = 0.032, (200, 3500)
MOST_DIFFERENCE_DB = -18.0  # a room sets even crossed microphones further apart than this
WARNING = (
    "The channels hold nearly the same signal, as mono does after a lossy codec. Separation needs two real microphones."
)


class MonoWatch:
    """How alike two channels are in each bin, whatever their gains, over all the blocks that were added."""

    def __init__(self, samplerate: int) -> None:
        self._window = hann(fft.next_fast_len(round(FRAME_S * samplerate), real=True))
        self._band = slice(*(round(hz * len(self._window) / samplerate) for hz in SPEECH_HZ))
        self._products = np.zeros((2, 2, self._band.stop - self._band.start))

    def add(self, block: np.ndarray) -> None:
        size = len(self._window)
        frames = block[: len(block) // size * size].T.reshape(2, len(block) // size, size)
        spectra = fft.rfft(np.where(abs(frames) < LARGEST, frames, 0) * self._window)[..., self._band].astype(complex)
        self._products += np.einsum("itf,jtf->ijf", spectra, spectra.conj()).real

    @property
    def warnings(self) -> list[str]:
        (first, cross), (_, second) = self._products
        likeness = abs(np.mean(cross / (np.sqrt(first * second) + 1e-300)))
        return [WARNING] if 1 - likeness < 10 ** (MOST_DIFFERENCE_DB / 10) else []
