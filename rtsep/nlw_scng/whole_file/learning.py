"""The band-wise recurrence over all frames of a clip, with the frames' length chosen from the data.

The tracker's templates start short frames, which find the order of the outputs most surely. Long ones hold more of
the room. So each length starts from the one before, and the length that leaves the outputs sparsest is kept.
"""

from typing import NamedTuple

import numpy as np

from rtsep.dsp.demixing import Demixing, regridded
from rtsep.dsp.guidance import Guidance, typical
from rtsep.dsp.projection import as_taps, first_image
from rtsep.dsp.spectrogram import restraint, spread
from rtsep.dsp.windows import hann, tukey
from rtsep.filters import filtered
from rtsep.nlw_scng.bandwise.alignment import align
from rtsep.nlw_scng.bandwise.frames import analyse, as_demixing
from rtsep.nlw_scng.bandwise.labels import covariances, first_matrices, frame_onsets
from rtsep.nlw_scng.bandwise.recurrence import band_powers, descend, floored, normalise, score_weights, weigh
from rtsep.nlw_scng.whole_file.short_stft import ShortStft
from rtsep.nlw_scng.whole_file.sparsity import density, sparser


class Pass(NamedTuple):
    band_hz: float  # over which an output's power is taken
    broadband: float = 0.005  # the share of all bands in that power, which ties their orders together
    reach: int = 0  # bins to either side that share their statistics
    aligned: bool = False  # whether the order of the bins is checked afterwards


class Candidate(NamedTuple):
    density: np.ndarray
    demixing: Demixing


COLD = (Pass(62, 0.05, 3), Pass(62, 0.02, 1, aligned=True), *[Pass(31, 0.02), Pass(31, 0.02, aligned=True)] * 2)
WARM = (Pass(31, 0.02), Pass(31, 0.02, aligned=True), Pass(16), Pass(16, aligned=True), Pass(16), Pass(16))
UNALIGNED = tuple(each._replace(aligned=False) for each in WARM)  # the longest frames are too few to tell the order
FIRST_STEPS = 8  # 256 ms
FEWEST_FRAMES = 3  # a clip is at least this many frames long
FLOOR = 0.001  # under an output's power, of its mean
SILENT = 1e-8  # a frame with less than this share of the mean power is left out
STEP, REPEATS = 0.7, 3
RUN_WEIGHT = 0.15  # see `align`
BATCH = 16  # frames analysed at a time, to bound the memory


def frames_of(x: np.ndarray, size: int, bins: int, window: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(bin, term, frame) for the frames that hold sound, a quarter of their length apart, and their middles."""
    hop = size // 4
    padded = np.pad(x.T, ((0, 0), (size // 2, size // 2))).T
    frames: np.ndarray = np.empty((bins, 4, len(x) // hop + 1), np.float32)
    kept: list[int] = []
    faint = SILENT * size * bins * np.einsum("nm,nm->", x, x) / len(x)
    for start in range(0, len(x) + 1, BATCH * hop):
        batch = analyse(padded[start : start + (BATCH + 3) * hop], size, hop, bins, window)
        sounding = np.flatnonzero(batch[:, :2].sum((0, 1)) >= faint)
        frames[..., len(kept) :][..., : len(sounding)] = batch[..., sounding]
        kept += (start + hop * sounding).tolist()
    frames = frames[..., : len(kept)]
    return frames * restraint(frames[:, 0] + frames[:, 1]), np.array(kept)


def recur(
    x: np.ndarray, stft: ShortStft, guidance: Guidance, steps: int, passes: tuple[Pass, ...], start: Demixing | None
) -> Demixing:
    """Learn on frames that are so many of the tracker's `steps` long, up to the top of the STFT."""
    size = steps * stft.hop
    bin_hz = stft.samplerate / size
    bins = min(size // 2, round(stft.top_hz / bin_hz))
    frames, middles = frames_of(x, size, bins, tukey(size, 0.5) if start else hann(size))  # a flat top holds more room
    counts, talkers = np.ones(len(middles), np.float32), covariances(typical(guidance), bins, bin_hz)
    covariance = floored(frames @ counts / len(counts))
    onsets = frame_onsets(guidance, middles // stft.hop, steps)
    if start:
        matrices = regridded(start.matrices, bins, (2 * start.matrices.shape[2] - 2) / size)
        normalise(matrices, covariance)
    else:
        matrices = first_matrices(talkers, covariance)
    for each in passes:
        band = max(1, round(each.band_hz / bin_hz))
        weights = score_weights(band_powers(matrices, frames, band), each.broadband, FLOOR, counts)
        descend(matrices, spread(weigh(frames, weights, band), each.reach), covariance, STEP, REPEATS)
        if each.aligned:
            align(matrices, frames, counts, covariance[:, 0] + covariance[:, 1], bin_hz, onsets, talkers, RUN_WEIGHT)
    return as_demixing(matrices, covariance, size)


def judge(x: np.ndarray, stft: ShortStft, demixing: Demixing) -> Candidate:
    """Listen to each source at a microphone of its own, since a call's echo is at one alone."""
    size = 2 * demixing.matrices.shape[2] - 2
    first = filtered(as_taps(first_image(demixing.matrices, 0), size), x, stft.samplerate)
    return Candidate(density(x * np.array([0, 1], np.float32) - first, stft.samplerate, stft.top_hz), demixing)


def learn(x: np.ndarray, stft: ShortStft, guidance: Guidance, known: Demixing | None = None) -> Demixing:
    """From clean (frames, 2) at a level near 1. What is `known` already is kept if nothing better is found."""
    best = first = judge(x, stft, recur(x, stft, guidance, FIRST_STEPS, COLD, None))
    for steps, passes in (2 * FIRST_STEPS, WARM), (4 * FIRST_STEPS, UNALIGNED), (FIRST_STEPS // 2, WARM):
        if len(x) >= FEWEST_FRAMES * steps * stft.hop and (best is first) == (passes is WARM):
            rival = judge(x, stft, recur(x, stft, guidance, steps, passes, best.demixing))
            best = rival if sparser(rival.density, best.density) else best
    if known and sparser(judge(x, stft, known).density, best.density, 2 * best.demixing.matrices.shape[2] / len(x)):
        return known
    return best.demixing
