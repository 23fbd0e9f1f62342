"""Which of two separations of a clip is the better, with no truth to go by: the one whose sources are sparser."""

import numpy as np

from rtsep.dsp.spectrogram import local_power, spread
from rtsep.nlw_scng.whole_file.short_stft import ShortStft

JUDGED_HZ = (50.0, 4000.0)
JUDGED_STEPS = 8  # reach over which densities are compared
OVERFIT = 0.4  # times a filter's share of the clip: how much sparser it looks on the sound that it was learned from


def density(sources: np.ndarray, samplerate: int, top_hz: float = JUDGED_HZ[1]) -> np.ndarray:
    """At each step, the sum of the magnitudes of (frames, source) at one microphone. Leaks and echoes add to it."""
    stft = ShortStft(samplerate, min(JUDGED_HZ[1], top_hz))
    spectra = stft.analyse(sources)[:, round(JUDGED_HZ[0] / stft.bin_hz) :]
    return np.sum([np.sqrt(local_power(each, 0.0)).sum(0) for each in spectra], axis=0)


def sparser(mine: np.ndarray, theirs: np.ndarray, their_share: float = 0.0) -> bool:
    """For most of the sound. A sum would be decided by one slammed door, with which long filters ring longer.

    If only their filters were learned from this clip, give the share of it that those span.
    """
    mine, theirs = spread(np.stack([mine, theirs * (1 + OVERFIT * their_share)], axis=1), JUDGED_STEPS).T
    return bool(np.sign(theirs - mine) @ np.minimum(theirs, np.quantile(theirs, 0.9)) > 0)
