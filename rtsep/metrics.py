"""How good a separation is, given the truth. Every figure is in dB.

SDR, SIR and SAR are BSS Eval's (Vincent, Gribonval and Févotte, 2006). SIRI is eq. 3.1 of Yu and Xin (2010).
Both work from running sums, so memory does not grow with the length.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import fft
from scipy.optimize import linear_sum_assignment

from rtsep.dsp.blocks import overlapping
from rtsep.dsp.samples import LARGEST, as_frames
from rtsep.errors import AudioError
from rtsep.filters import Filters
from rtsep.options import check_range, check_samplerate

FORGIVEN_S = 0.032  # BSS Eval's distortion filter: 512 taps at 16 kHz
WINDOWS_S = (0.5, 600.0)
MOST_REFERENCE_CHANNELS = 16
RIDGE = 1e-10  # of a reference's energy. Empty bands, and channels that are filtered copies, leave it no full rank
SILENT = 1e-5  # a source is silent in a window that has less than this share of its mean energy
LIMIT = 1e10  # ratios are cut off at ±100 dB
PIECE_FRAMES = 2**17


@dataclass(frozen=True, eq=False)
class Scores:
    """One entry per source. Figures are NaN for a source that is silent throughout or has no estimate."""

    sdr: np.ndarray
    sir: np.ndarray
    sar: np.ndarray
    order: list[int | None]  # the estimate that was matched with each source, from 0
    sdr_gain: np.ndarray | None  # over the mixture's best microphone for that source; None without a mixture
    sir_gain: np.ndarray | None


def bss_eval(
    references: ArrayLike,
    estimates: ArrayLike,
    samplerate: int,
    *,
    mixture: ArrayLike | None = None,
    window_s: float | None = None,
) -> Scores:
    """Score estimates (frames, estimates), in any order, against references.

    References are (frames, sources), or images (sources, frames, microphones). With `window_s`, each figure is the
    median over windows of that length, and windows in which a source is silent are skipped.
    """
    truth = np.asarray(references)
    sources = list(map(as_frames, truth if truth.ndim == 3 else as_frames(truth).T[:, :, None]))
    signals = [*sources, as_frames(estimates), *([] if mixture is None else [as_frames(mixture)])]
    if len(lengths := {len(signal) for signal in signals}) > 1:
        raise AudioError(f"references, estimates and mixture must have one length, not {sorted(lengths)} frames")
    starts = range(0, len(signals[0]), PIECE_FRAMES)
    blocks = (np.hstack([signal[start : start + PIECE_FRAMES] for signal in signals]) for start in starts)
    channels = [source.shape[1] for source in sources]
    return bss_eval_blocks(blocks, channels, signals[len(sources)].shape[1], samplerate, window_s)


def bss_eval_blocks(
    blocks: Iterable[np.ndarray], channels: Sequence[int], estimates: int, samplerate: int, window_s: float | None
) -> Scores:
    """`bss_eval` of a stream. Its columns are each source's `channels`, the estimates, then any microphones."""
    taps, references = round(FORGIVEN_S * check_samplerate(samplerate)), sum(channels)
    if not 0 < references <= MOST_REFERENCE_CHANNELS:
        raise AudioError(f"references must have 1 to {MOST_REFERENCE_CHANNELS} channels in all, not {references}")
    window = None if window_s is None else round(check_range("window (s)", window_s, *WINDOWS_S) * samplerate)
    spans = ([w] for w in overlapping(blocks, window) if len(w) == window) if window else [blocks]
    groups = np.split(np.arange(references), np.cumsum(channels)[:-1])
    parts = [_decompose(*_correlate(span, references, taps), groups) for span in spans]
    if not parts:
        raise AudioError(f"the audio is too short for a window of {window_s} s")
    levels, ratios = map(np.array, zip(*parts))  # (window, source) and (window, measure, source, signal)
    present = levels.any(0)
    if not present.any():
        raise AudioError("the references are silent: there is nothing to score against")
    sounding = (levels > SILENT * levels.mean(0))[:, present].all(1)
    if not sounding.any():
        raise AudioError(f"the sources never sound within the same {window_s} s: use a longer window, or none")
    ratios = np.median(ratios[sounding], axis=0)
    rows, columns = linear_sum_assignment(ratios[0, present, :estimates], maximize=True)
    matched = dict(zip(np.flatnonzero(present)[rows].tolist(), columns.tolist()))
    order = [matched.get(source) for source in range(len(channels))]
    sdr, sir, sar = np.transpose([[np.nan] * 3 if e is None else ratios[:, k, e] for k, e in enumerate(order)])
    if ratios.shape[2] == estimates:
        return Scores(sdr, sir, sar, order, None, None)
    unprocessed = ratios[:, :, estimates:].max(2)
    return Scores(sdr, sir, sar, order, sdr - unprocessed[0], sir - unprocessed[1])


def _correlate(blocks: Iterable[np.ndarray], references: int, taps: int) -> tuple[np.ndarray, np.ndarray]:
    """Σ x_i(n) x_j(n + lag) for the references i, as (i, lag, j). Also each column's energy."""
    size = fft.next_fast_len(8 * taps, real=True)
    hop = size - taps
    step, frames, sums, energies = hop * (PIECE_FRAMES // hop), 0, np.zeros(()), np.zeros(())
    for piece in overlapping(blocks, step, taps):
        _require_finite(piece)
        own = min(len(piece), step)
        padded = np.zeros((piece.shape[1], -(-own // hop) * hop + taps))
        padded[:, : len(piece)] = piece.T
        windows = sliding_window_view(padded, size, axis=1)[:, ::hop]
        early, late = fft.rfft(windows[:references, :, :hop], size).conj(), fft.rfft(windows)
        sums = sums + np.array([np.einsum("wf,jwf->fj", spectrum, late) for spectrum in early])
        energies, frames = energies + np.vecdot(padded[:, :own], padded[:, :own]), frames + own
    if frames < 2 * references * taps:  # the distortion filters would explain anything
        raise AudioError(f"the audio is too short to score: give at least {2 * references * FORGIVEN_S:.2f} s")
    return fft.irfft(sums, size, axis=1)[:, :taps], energies


def _require_finite(x: np.ndarray) -> None:
    if not abs(x).max(initial=0) < LARGEST:
        raise AudioError("the audio holds NaN or infinity, so it has no score")


def _decompose(correlations: np.ndarray, energies: np.ndarray, groups: list[np.ndarray]) -> tuple[list, np.ndarray]:
    """Each source's energy, and the SDR, SIR and SAR of every other column as that source: (3, source, column)."""
    references = np.arange(len(correlations))
    others = np.arange(len(references), len(energies))
    scale = 1 / np.sqrt(np.where(energies > 0, energies, 1))
    normalised = correlations * scale[references, None, None] * scale
    normalised[references, 0, references] = 1 + RIDGE
    *targets, everything = (_explained(normalised[g][:, :, [*g, *others]]) for g in [*groups, references])
    target = np.array(targets)
    ratios = _db(target, 1 - target), _db(target, everything - target), _db(everything, 1 - everything)
    return [energies[group].sum() for group in groups], np.array(np.broadcast_arrays(*ratios))


def _explained(correlations: np.ndarray) -> np.ndarray:
    """The energy of each later column that filters on the first k columns explain, given (k, lag, column).

    Schur's recursion yields the backward prediction errors of each order. They are orthonormal, so their shares add up,
    and the cost grows only with the square of the filters' length. Its form with hyperbolic rotations stays stable
    when channels are nearly copies of each other.
    """
    k, taps, columns = correlations.shape
    forward = backward = np.linalg.solve(np.linalg.cholesky(correlations[:, 0, :k]), correlations.reshape(k, -1))
    total = (backward[:, k:columns] ** 2).sum(0)
    for _ in range(taps - 1):
        forward, backward = forward[:, :-columns], backward[:, columns:]
        left, reflections, right = np.linalg.svd(np.linalg.solve(forward[:, :k].T, backward[:, :k].T).T)
        sines, cosines = reflections[:, None], np.sqrt(1 - reflections[:, None] ** 2)
        forward = (right / cosines) @ forward - (sines / cosines * left.T) @ backward
        backward = (cosines * left.T) @ backward - sines * forward
        total += (backward[:, k:columns] ** 2).sum(0)
    return total


def _db(wanted: np.ndarray, unwanted: np.ndarray) -> np.ndarray:
    return 10 * np.log10(np.clip(wanted / np.maximum(unwanted, 1e-300), 1 / LIMIT, LIMIT))


def siri(images: ArrayLike, filters: Filters) -> float:
    """The gain in pooled signal to interference ratio that filters make on images (sources, frames, microphones).

    It rewards filters that favour the bands in which they separate best, however they then sound.
    """
    sources = np.asarray(images)
    if sources.ndim != 3:
        raise AudioError(f"images must have the shape (sources, frames, microphones), not {sources.shape}")
    return siri_blocks([np.hstack([as_frames(image, filters.taps.shape[1]) for image in sources])], filters)


def siri_blocks(blocks: Iterable[np.ndarray], filters: Filters) -> float:
    """`siri` of a stream whose columns are the images, side by side."""
    outputs, microphones, length = filters.taps.shape
    if outputs > microphones:
        raise AudioError(f"SIRI needs filters with a microphone per output, not {microphones} for {outputs}")
    step, energies = max(PIECE_FRAMES, 4 * length), [np.zeros((outputs, count)) for count in (microphones, outputs)]
    history = np.zeros((length - 1, outputs * microphones), np.float32)
    first = length - 1 - filters.lookahead  # the first frame of a piece whose output lacks no history

    def checked(block: np.ndarray) -> np.ndarray:
        if block.shape[1] != history.shape[1]:
            raise AudioError(f"SIRI with these filters needs {outputs} images of {microphones} channels each")
        _require_finite(block)
        return block

    for piece in overlapping(chain([history], map(checked, blocks), [history]), step, length - 1):
        for source, image in enumerate(np.hsplit(piece, outputs)):
            for side, signal in enumerate((image[:step], filters.convolve(image)[first : first + step])):
                energies[side][source] += np.einsum("nc,nc->c", signal, signal, dtype=float)
    if not energies[0].any(1).all():
        raise AudioError("an image is silent throughout, so there is no interference to reduce")
    picks = [(energy, linear_sum_assignment(energy, maximize=True)) for energy in energies]
    wanted, heard = np.transpose([(energy[pick].sum(), energy[:, pick[1]].sum()) for energy, pick in picks])
    before, after = _db(wanted, heard - wanted)
    return float(after - before)
