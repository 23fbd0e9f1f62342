"""The band-wise recurrence over all frames of a clip, with the frames' length chosen from the data.

Short frames find the order of the outputs most surely, and long ones hold more of the room. So each length starts from
the one before, and the length that leaves the outputs sparsest is kept.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft

from rtsep.dsp.demixing import Demixing
from rtsep.dsp.direction import SPEECH_HZ
from rtsep.dsp.projection import as_taps, first_image
from rtsep.dsp.spectrogram import local_power, power, restraint, spread
from rtsep.dsp.windows import hann, tukey
from rtsep.filters import filtered
from rtsep.nlw_scng.bandwise.alignment import align
from rtsep.nlw_scng.bandwise.frames import analyse, as_demixing
from rtsep.nlw_scng.bandwise.recurrence import (
    band_powers,
    descend,
    identity,
    mean_covariance,
    normalise,
    score_weights,
    weigh,
)
from rtsep.nlw_scng.whole_file.runs import turned_runs
from rtsep.nlw_scng.whole_file.short_stft import ShortStft


class Pass(NamedTuple):
    band_hz: float  # over which an output's power is taken
    broadband: float = 0.005  # the share of all bands in that power, which ties their orders together
    reach: int = 0  # bins to either side that share their statistics
    aligned: bool = False  # whether the order of the bins is checked afterwards


class Candidate(NamedTuple):
    density: np.ndarray  # at each step, the sum of the sources' magnitudes, to which leaks and false echoes add
    demixing: Demixing

    def beats(self, other: "Candidate") -> bool:
        """For most of the sound. A sum would be decided by one slammed door, with which long filters ring longer."""
        mine, theirs = spread(np.stack([self.density, other.density], axis=1), JUDGED_STEPS).T
        return bool(np.sign(theirs - mine) @ np.minimum(theirs, np.quantile(theirs, 0.9)) > 0)


COLD = (
    *[Pass(62, 1, 12)] * 2,
    Pass(62, 1, 6),
    Pass(62, 0.3, 6, aligned=True),
    Pass(62, 0.05, 3),
    Pass(62, 0.02, 1, aligned=True),
    *[Pass(31, 0.02), Pass(31, 0.02, aligned=True)] * 2,
)
WARM = (Pass(31, 0.02), Pass(31, 0.02, aligned=True), Pass(16), Pass(16, aligned=True), Pass(16), Pass(16))
UNALIGNED = tuple(each._replace(aligned=False) for each in WARM)  # the longest frames are too few to tell the order
FIRST_FRAME_S = 0.256
FEWEST_FRAMES = 3  # a clip is at least this many frames long
FLOOR = 0.001  # under an output's power, of its mean
SILENT = 1e-8  # a frame with less than this share of the mean power is left out
STEP, REPEATS = 0.7, 3
BATCH = 16  # frames analysed at a time, to bound the memory
OVERFIT = 0.4  # times a frame's share of the clip: how much sparser filters look on the sound that they learned
JUDGED_HZ = (50.0, 4000.0)
JUDGED_STEPS = 8  # reach over which densities are compared


def frames_of(x: np.ndarray, size: int, bins: int, window: np.ndarray) -> np.ndarray:
    """(bin, term, frame) for the frames that hold sound, a quarter of their length apart."""
    hop = size // 4
    padded = np.pad(x.T, ((0, 0), (size // 2, size // 2))).T
    frames, count = np.empty((bins, 4, len(x) // hop + 1), np.float32), 0
    faint = SILENT * size * bins * np.einsum("nm,nm->", x, x) / len(x)
    for start in range(0, len(x) + 1, BATCH * hop):
        batch = analyse(padded[start : start + (BATCH + 3) * hop], size, hop, bins, window)
        batch = batch[..., batch[:, :2].sum((0, 1)) >= faint]
        frames[..., count : (count := count + batch.shape[2])] = batch
    return frames[..., :count] * restraint(frames[:, 0, :count] + frames[:, 1, :count])


def recur(x: np.ndarray, stft: ShortStft, size: int, passes: tuple[Pass, ...], start: Demixing | None) -> Demixing:
    """Learn on frames of `size`, up to the top of the STFT."""
    bin_hz = stft.samplerate / size
    bins = min(size // 2, round(stft.top_hz / bin_hz))
    frames = frames_of(x, size, bins, tukey(size, 0.5) if start else hann(size))  # a flat top holds more of the room
    count = frames.shape[2]
    covariance, matrices = mean_covariance(frames, count), identity(bins)
    if start:
        nearest = np.arange(bins) * (2 * start.matrices.shape[2] - 2) // size
        matrices = np.ascontiguousarray(start.matrices[..., nearest])
    normalise(matrices, covariance)
    for each in passes:
        band = max(1, round(each.band_hz / bin_hz))
        weights = score_weights(band_powers(matrices, frames, band), each.broadband, FLOOR)
        descend(matrices, spread(weigh(frames, weights, band), each.reach), covariance, STEP, REPEATS)
        if each.aligned:
            align(matrices, frames, count, covariance, bin_hz, 3)
    return as_demixing(matrices, covariance, size)


def judge(x: np.ndarray, stft: ShortStft, demixing: Demixing) -> Candidate:
    """Listen to both sources at microphone 1 in the short STFT, and turn round any runs of bins in the wrong order."""
    stft, size = ShortStft(stft.samplerate, min(SPEECH_HZ, stft.top_hz)), 2 * demixing.matrices.shape[2] - 2
    first = filtered(as_taps(first_image(demixing.matrices, 0)[:1], size), x, stft.samplerate)
    spectra = stft.analyse(np.hstack([first, x[:, :1] - first]))
    judged = slice(*(round(hz / stft.bin_hz) for hz in JUDGED_HZ))
    density = np.sum([np.sqrt(local_power(each[judged], 0.0)).sum(0) for each in spectra], axis=0)
    nearest = np.minimum(np.arange(size // 2 + 1) * (2 * stft.hop / size) + 0.5, stft.bins - 1).astype(int)
    turned = turned_runs(power(spectra), stft.bin_hz)[nearest]
    matrices = np.where(turned, demixing.matrices[::-1], demixing.matrices)
    return Candidate(density, Demixing(matrices, demixing.covariance))


def learn(x: np.ndarray, stft: ShortStft, known: Demixing | None = None) -> Demixing:
    """From clean (frames, 2) at a level near 1. What is `known` already is kept if nothing better is found."""
    size = 8 * fft.next_fast_len(round(FIRST_FRAME_S * stft.samplerate / 8), real=True)
    best = first = judge(x, stft, recur(x, stft, size, COLD, None))
    for length, passes in (2 * size, WARM), (4 * size, UNALIGNED), (size // 2, WARM):
        if len(x) >= FEWEST_FRAMES * length and (best is first) == (passes is WARM):
            rival = judge(x, stft, recur(x, stft, length, passes, best.demixing))
            best = rival if rival.beats(best) else best
    flattery = OVERFIT * 2 * best.demixing.matrices.shape[2] / len(x)
    if known and judge(x, stft, known).beats(best._replace(density=best.density * (1 + flattery))):
        return known
    return best.demixing
