"""The stages in their order."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import fft

from rtsep.dsp.demixing import Demixing
from rtsep.dsp.direction import in_order, locate, side
from rtsep.dsp.projection import image_taps, nearer_microphones
from rtsep.dsp.spectrogram import power
from rtsep.filters import filtered
from rtsep.nlw_scng.whole_file.counting import holds_two
from rtsep.nlw_scng.whole_file.learning import learn
from rtsep.nlw_scng.whole_file.moves import find_move
from rtsep.nlw_scng.whole_file.refinement import refine
from rtsep.nlw_scng.whole_file.short_stft import ShortStft
from rtsep.nlw_scng.whole_file.sway import unswayed
from rtsep.postfilter.wiener import hand_back

HIGHEST_HZ = 16000.0  # no filter is learned above this
NEGLIGIBLE = 1e-6  # nor above the frequency over which this share of the power lies
LOWEST_TOP_HZ = 1000.0


class Estimate(NamedTuple):
    """What any method makes of a clip."""

    images: np.ndarray  # (source, frames, microphone); all zeros for a source that is not there
    taps: np.ndarray  # of the fixed filters: (source, microphone, input, tap), centred
    demixing: Demixing | None
    move: int | None = None  # the frame at which a source changed place, for a method that can tell

    def ordered(self, order: np.ndarray) -> "Estimate":
        demixing = self.demixing and self.demixing.ordered(order)
        return Estimate(self.images[order], self.taps[order], demixing, self.move)


def occupied_hz(x: np.ndarray, samplerate: int) -> float:
    """Where the sound ends, as in audio that was upsampled or compressed."""
    size = 512
    spectra = fft.rfft(x[: len(x) // size * size].T.reshape(-1, size) * np.hanning(size).astype(np.float32))
    above = power(spectra).sum(0, dtype=float)[::-1].cumsum()
    return max(np.count_nonzero(above > NEGLIGIBLE * above[-1]) * samplerate / size, LOWEST_TOP_HZ)


def in_side_order(demixing: Demixing, samplerate: int) -> Demixing:
    return demixing if in_order(locate(demixing, samplerate)) else demixing.swapped()


def project(x: np.ndarray, samplerate: int, demixing: Demixing, matrices: np.ndarray) -> Estimate:
    """The images by fixed filters alone. `matrices` are those of `demixing`, on a grid that holds those filters."""
    taps = image_taps(matrices)
    first = filtered(taps[0], x, samplerate)
    return Estimate(np.array([first, x - first]), taps, demixing)


def separate_clip(x: np.ndarray, samplerate: int, known: Demixing | None, watching: bool) -> Estimate:
    """From clean float32 (frames, 2) at a level near 1. If it is `watching`, it stops early on finding a move."""
    stft = ShortStft(samplerate, min(HIGHEST_HZ, occupied_hz(x, samplerate)))
    learned = learn(x, stft, known)
    matrices = refine(x, stft, in_side_order(learned, samplerate).matrices, learned is known)
    demixing = Demixing(matrices[..., ::2].copy(), learned.covariance)
    images, taps, *_ = project(x, samplerate, demixing, matrices)
    if watching and (move := find_move(images[0], x, samplerate)):
        return Estimate(images, taps, demixing, move)
    nearer = nearer_microphones(images)
    first = images[0] + unswayed(images[(0, 1), :, nearer].T, stft, matrices, nearer)

    stft = ShortStft(samplerate, samplerate / 2)
    spectra = stft.analyse(np.hstack([first, x - first])).reshape(2, 2, stft.bins, -1)
    powers, directions = power(spectra).sum(1), locate(demixing, samplerate)
    if holds_two(powers, directions):
        first = stft.synthesise(hand_back(spectra, powers, stft.bin_hz), len(x))
        return Estimate(np.array([first, x - first]), taps, demixing)
    talker = int(powers.sum((1, 2)).argmax())
    images[talker], images[1 - talker] = x, 0
    output = int(side(directions, talker) < 0)
    demixing = replace(demixing, present=(talker == 0, talker == 1))
    return Estimate(images, taps, demixing).ordered(np.array([0, 1] if output == talker else [1, 0]))
