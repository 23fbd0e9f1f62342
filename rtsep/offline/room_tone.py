"""Steady room tone for a track whose bleed was taken out, since its own noise went with that."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from rtsep.dsp.spectrogram import local_power
from rtsep.postfilter.clip import stft_of

SMOOTH_FRAMES = 9  # 140 ms, over which powers are taken
QUIET, BIAS = 0.05, 2.2  # the quantile of those that is noise, and how many times more the mean of steady noise is
RISE = 2.0  # of the noise from one piece to the next, at most, since a piece may have no pause


def _powers(spectra: np.ndarray) -> np.ndarray:
    return abs(uniform_filter1d(local_power(spectra, 0.0), SMOOTH_FRAMES, output=float))


class RoomTone:
    """Of one microphone, learned from its quietest moments in each bin."""

    def __init__(self, samplerate: int, seed: int) -> None:
        self._stft, self._rng, self._floor = stft_of(samplerate), np.random.default_rng(seed), np.array(np.inf)

    def missing(self, heard: np.ndarray, kept: np.ndarray) -> np.ndarray:
        """The noise that tops what was `kept` of the microphone up to its tone. It never passes what was `heard`."""
        stft, scale = self._stft, abs(heard).max() + np.float32(1e-30)
        before, after = (_powers(each) * float(scale) ** 2 for each in stft.analyse(np.c_[heard, kept] / scale))
        self._floor = np.minimum(BIAS * np.quantile(before[:, ::4], QUIET, axis=1, keepdims=True), RISE * self._floor)
        lacking = np.maximum(np.minimum(self._floor, before) - after, 0) / (stft.window @ stft.window)
        self._floor[self._floor == 0] = np.inf  # a stretch of digital silence says nothing of what follows
        noise = stft.analyse(self._rng.standard_normal((len(heard), 1), np.float32))
        return stft.synthesise(noise * np.sqrt(lacking).astype(np.float32), len(heard))[:, 0]
