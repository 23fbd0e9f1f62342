"""What the filters leave in the wrong output is handed back to the right one.

The images add up to the recording, so an error is one signal e: too much in one image and too little in the other. With
shares s and 1 − s of a point's power for the sources, and λ for the error, Wiener's estimate of e moves the part
λ (1 − s) / (s (1 − s) + λ) of image 1 into image 2, and likewise back. Nothing is thrown away: a talker who is alone
comes out as the microphones heard them. Where the filters work well λ is small, and next to nothing moves.

Both s and log λ are linear in a few cues. The weights gave the least error on 76 scenes of still and swaying talkers,
turns, music and noise.
"""

from typing import NamedTuple

import numpy as np

from rtsep.dsp.direction import SPEECH_HZ
from rtsep.dsp.spectrogram import blur, pooled, power, usual_power

BAND = 4  # bins, about 62 Hz
WIDE = 8  # bands to either side, about 500 Hz
SYLLABLE, WORD, PHRASE = 2, 12, 20  # steps of 32 ms to either side
VOICED_HZ = (60.0, 3000.0)  # where the filters work best, and so where it shows who has the turn
EXTREMES = (0.03, 0.97)  # quantiles of a band's lead that stand for each source alone
FAINT = 0.01  # of a band's mean power: fainter points say little
EMPTY = 1e-7  # of the mean power of all points
SILENT = 1e-7  # steps under this share of the mean are left alone, and out of the statistics


class Cues(NamedTuple):
    """Leads are natural logarithms of source 1's power over source 2's. The last axis is time."""

    point_lead: np.ndarray  # (bin), in three bins
    band_lead: np.ndarray  # (band), over a syllable and 1 kHz
    turn_lead: np.ndarray  # over a word and all voiced bands
    usual_lead: np.ndarray  # the middle of its range, which is far from 0 if one source is much the quieter
    swing: np.ndarray  # (band), half the range of the lead: how deeply the filters separate there
    imbalance: np.ndarray  # (band), how far the middle of that range is from 0
    pitch: np.ndarray  # (band), log of kilohertz: movement matters more at short wavelengths
    level: np.ndarray  # (band), log of the power over its mean: faint points are mostly noise and late echoes
    excess: np.ndarray  # (bin), log of the images' power over the recording's: they cancel where they are wrong
    band_echo: np.ndarray  # (band), correlation of the outputs' fine patterns: high if one is a leak of the other
    turn_echo: np.ndarray  # the same over a phrase and all bands


WEIGHTS = Cues(0.28, 0.4, 1.6, -0.4, -0.87, -0.36, 0.2, -0.49, 1.5, 8.8, 4.7)  # type: ignore[arg-type]
SHALLOW = 2.1  # where the swing is small, the same lead means more
USUAL_ERROR = -2.0  # log λ when every cue is 0


def lead(powers: np.ndarray, bands: int, steps: int) -> np.ndarray:
    return np.log(blur(powers[0], bands, steps) / blur(powers[1], bands, steps))


def read_cues(powers: np.ndarray, recorded: np.ndarray, bin_hz: float) -> Cues:
    """From the power of the images (source, bin, step) and of the recording (bin, step)."""
    empty = EMPTY * recorded.mean()
    powers = powers + empty
    bands = pooled(powers, BAND)
    hz = (np.arange(bands.shape[1], dtype=np.float32) + 0.5) * BAND * bin_hz
    bands /= blur(usual_power(bands.sum(0)), 2, 0)
    total = bands.sum(0)
    lowest, highest = np.quantile(lead(bands, 2, 1), EXTREMES, axis=1, keepdims=True, method="nearest")
    swing, middle = (highest - lowest) / 2, (highest + lowest) / 2

    voiced = slice(*np.searchsorted(hz, VOICED_HZ))
    votes = (bands[:, voiced] * (swing[voiced] + 0.1) / (total[voiced] + FAINT)).sum(1, keepdims=True)

    patterns = np.log(bands + FAINT**2)
    patterns -= patterns.mean(2, keepdims=True)
    first, second = (pattern - blur(pattern, 2, 2 * SYLLABLE) for pattern in patterns)
    products = np.array([first * second, (first**2 + second**2) / 2 + 1e-4])
    by_band = products.mean(2, keepdims=True)
    by_step = products[:, hz < SPEECH_HZ].mean(1, keepdims=True)
    return Cues(
        point_lead=lead(powers, 1, 0),
        band_lead=lead(bands, WIDE, SYLLABLE),
        turn_lead=lead(votes, 0, WORD),
        usual_lead=middle[voiced].mean(keepdims=True),
        swing=swing,
        imbalance=abs(blur(middle, 2, 0)),
        pitch=np.log(np.minimum(hz, SPEECH_HZ) / 1000)[:, None],
        level=np.log(blur(total, 1, 1)),
        excess=np.log(blur(powers.sum(0), 1, 0) / (blur(recorded, 1, 0) + 2 * empty)),
        band_echo=blur(by_band[0], WIDE // 2, 0) / blur(by_band[1], WIDE // 2, 0),
        turn_echo=blur(by_step[0], 0, PHRASE) / blur(by_step[1], 0, PHRASE),
    )


def misplaced(cues: Cues) -> np.ndarray:
    """The part of each image that belongs to the other, (source, bin, step)."""
    weighted = Cues(*(weight * cue for weight, cue in zip(WEIGHTS, cues)))
    bands = np.minimum(np.arange(len(cues.point_lead)) // BAND, len(cues.swing) - 1)
    slope = 1 + SHALLOW / np.maximum(cues.swing, 1)
    odds = slope * weighted.band_lead + weighted.turn_lead + weighted.usual_lead
    odds = odds[bands] + slope[bands] * weighted.point_lead
    error = USUAL_ERROR + weighted.swing + weighted.imbalance + weighted.pitch + weighted.band_echo
    error = np.exp(np.clip((error + weighted.level + weighted.turn_echo)[bands] + weighted.excess, -20, 10))
    share = 0.5 + 0.5 * np.tanh(odds / 2)
    return np.array([1 - share, share]) * (error / (share * (1 - share) + error))


def hand_back(images: np.ndarray, powers: np.ndarray, bin_hz: float) -> np.ndarray:
    """Source 1's STFT, corrected. From (source, microphone, bin, step) and its powers at both microphones."""
    recorded = power(images[0] + images[1]).sum(0)
    sounding = recorded.sum(0) > SILENT * recorded.sum(0).mean()
    moved = np.zeros_like(powers)
    moved[..., sounding] = misplaced(read_cues(powers.compress(sounding, 2), recorded.compress(sounding, 1), bin_hz))
    return (1 - moved[0]) * images[0] + moved[1] * images[1]
