"""What the recurrence is fed: the input, made white and level. Both microphones are treated alike, so filters that
separate the result also separate the input."""

from types import SimpleNamespace

import numpy as np
from scipy import fft

from rtsep.dsp.windows import hann
from rtsep.nlw_scng.fullband.recurrence import samples

SPECTRAL_FLOOR = 1e-4  # of the mean power: bands below it are taken for empty, and not raised further
LEVEL_FLOOR = 0.01  # of a frame's mean power: pauses are raised by 20 dB at most
NOISE = 0.03  # of the level. W grows until its output fills every band and direction, so none may be empty
BLOCK_MS = 5.0  # the gain that levels a frame moves in steps of this length


def unit_peak(x: np.ndarray) -> np.ndarray:
    """So that squares neither overflow nor vanish in float32."""
    return x / (abs(x).max() or np.float32(1))


class Conditioner:
    def __init__(self, samplerate: int, settings: SimpleNamespace, span: int) -> None:
        self.size = 2 ** int(np.ceil(np.log2(2 * samples(max(settings.filter_ms, settings.whitening_ms), samplerate))))
        self.covariance = np.zeros((2, 2, self.size // 2 + 1), np.complex64)
        self._order = samples(settings.whitening_ms, samplerate)
        self._whitener: np.ndarray | None = None
        self._level, self._span, self._block = settings.level, span, samples(BLOCK_MS, samplerate)
        self._window = np.hanning(round(settings.levelling_ms / BLOCK_MS) | 1)
        self._noise = NOISE * self._level * np.random.default_rng(0).standard_normal((2, span), np.float32)

    def observe(self, x: np.ndarray, keep: float = 1.0) -> None:
        """Add (microphone, size) to the statistics, and keep a share of the old. Loud and soft frames count alike."""
        spectra = fft.rfft(unit_peak(x) * hann(self.size))
        self.covariance = keep * self.covariance + spectra[:, None] * spectra.conj() / np.float32(self.size)
        self._whitener = None

    def whitener(self) -> np.ndarray:
        """The minimum-phase inverse of the mean spectrum's envelope, from the first of its cepstral coefficients."""
        if self._whitener is None:
            power = np.trace(self.covariance).real
            cepstrum = fft.irfft(np.log(power + SPECTRAL_FLOOR * power.mean() + np.float32(1e-30)))[: self._order + 1]
            cepstrum[0] = 0
            self._whitener = np.exp(-fft.rfft(cepstrum, self._span))
        return self._whitener

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """(microphone, span) to (microphone, 1, span), as `advance` takes it."""
        white = fft.irfft(fft.rfft(unit_peak(x)) * self.whitener(), self._span)
        power = np.add.reduceat((white**2).mean(0), np.arange(0, self._span, self._block)) / self._block
        middle = slice(len(self._window) // 2, len(self._window) // 2 + len(power))
        nearby, weight = (np.convolve(values, self._window)[middle] for values in (power, np.ones_like(power)))
        gain = self._level / np.sqrt(nearby / weight + LEVEL_FLOOR * power.mean() + 1e-30)
        return (white * gain.astype(np.float32).repeat(self._block)[: self._span] + self._noise)[:, None]
