"""The result of separating a recording, and what is read from its images."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from rtsep.dsp.direction import GROUP_HZ, SPEECH_HZ, audibility, locate_pooled
from rtsep.filters import Filters
from rtsep.nlw_scng.bandwise.frames import analyse

Span = tuple[float, float]

BLOCK_S = 0.05
FEWEST_BLOCKS = 3  # in which a source has a third of the power; with fewer, its sound is a click or crosstalk
PAUSE_S = 0.4  # a shorter pause does not end its activity
OVER_NOISE = 4.0  # in power, over the quietest tenth of the blocks
RANGE = 1e-3  # under a recording's loud blocks, in power, what is left is echo
CROSSTALK = 0.01  # of the other sources' power


@dataclass(frozen=True, eq=False)
class Separation:
    sources: np.ndarray  # float32 (frames, source), each at its level at one microphone
    images: np.ndarray  # float32 (source, frames, microphone)
    filters: Filters  # the fixed part of the separation, an output per source; of a long recording, its last part's
    samplerate: int
    activity: list[list[Span]]  # when each source sounds, from and to, in seconds
    delays_ms: list[float | None]  # how much sooner each reaches microphone 1 than 2; None for an empty output
    warnings: list[str]


def unseparated(
    x: np.ndarray, samplerate: int, sources: int, filters: Filters | None, warnings: list[str]
) -> Separation:
    """Each output is its own microphone. Any `filters` that were learned earlier are handed on."""
    routing = np.eye(sources, x.shape[1], dtype=np.float32)
    filters = filters or Filters(routing[..., None], samplerate, 0)
    activity: list[list[Span]] = [[] for _ in range(sources)]
    return Separation(x @ routing.T, x * routing[:, None], filters, samplerate, activity, [None] * sources, warnings)


def block_powers(signals: np.ndarray, block: int) -> np.ndarray:
    """Of (source, frames, ...), in every whole `block` of frames: (source, block)."""
    blocks = signals[:, : signals.shape[1] // block * block].reshape(len(signals), signals.shape[1] // block, -1)
    return np.einsum("kbn,kbn->kb", blocks, blocks) / block


def loudness(powers: np.ndarray, block_s: float, seconds: float = 0.3) -> np.ndarray:
    """The power that (..., block) reaches for so many `seconds` in all."""
    return np.sort(powers)[..., -min(round(seconds / block_s), powers.shape[-1])]


def bridged(spans: list[Span], gap_s: float) -> list[Span]:
    joined = spans[:1]
    for begin, end in spans[1:]:
        if begin - joined[-1][1] < gap_s:
            begin = joined.pop()[0]
        joined.append((begin, end))
    return joined


def find_activity(images: np.ndarray, samplerate: int) -> list[list[Span]]:
    block = round(BLOCK_S * samplerate)
    powers = block_powers(images, block)
    total, loud = powers.sum(0), loudness(powers, BLOCK_S)
    noise = OVER_NOISE * np.quantile(total[total > 0], 0.1) if total.any() else 0
    if np.count_nonzero(loud) > 1 or loud.max() > noise:  # else there is nothing but steady noise
        noise = np.minimum(noise, loud[:, None] / 10)  # a source that never pauses is no noise
    active = powers > np.maximum(np.maximum(noise, RANGE * loud.max()), CROSSTALK * (total - powers))
    leading = 2 * powers > total - powers
    edges = (np.flatnonzero(np.diff(each, prepend=False, append=False)) * block / samplerate for each in active)
    spans = (bridged([(a, b) for a, b in each.reshape(-1, 2).tolist()], PAUSE_S) for each in edges)
    return [
        [span for span in each if own[slice(*(round(s / BLOCK_S) for s in span))].sum() >= FEWEST_BLOCKS]
        for each, own in zip(spans, active & leading)
    ]


def find_delay(image: np.ndarray, samplerate: int) -> float | None:
    """In milliseconds, from a source's image at the first two microphones."""
    size = 2 * fft.next_fast_len(round(samplerate / GROUP_HZ / 2), real=True)
    bin_hz = samplerate / size
    frames = analyse(image[:, :2], size, size, round(min(SPEECH_HZ, samplerate / 2) / bin_hz))
    power = frames[:, 0] + frames[:, 1]
    if not power.any():
        return None
    weights = audibility(power.mean(1))[:, None] / (power + 0.1 * power.mean(1, keepdims=True) + 1e-30)
    first, second, real, imaginary = np.einsum("fit,ft->if", frames, weights) / power.shape[1]
    points = np.stack([2 * real, 2 * imaginary, first - second], axis=1)
    return float(locate_pooled(np.stack([points, points], axis=1), bin_hz, bin_hz)[0].delays_ms[0])


def join(pieces: list[Separation]) -> Separation:
    """Consecutive pieces as one. A source's delay is its latest."""
    last, outputs = pieces[-1], range(pieces[0].sources.shape[1])
    if len(pieces) == 1:
        return last
    starts = (np.cumsum([0] + [len(piece.sources) for piece in pieces]) / last.samplerate).tolist()
    spans = [[(at + a, at + b) for at, piece in zip(starts, pieces) for a, b in piece.activity[k]] for k in outputs]
    return Separation(
        np.concatenate([piece.sources for piece in pieces]),
        np.concatenate([piece.images for piece in pieces], axis=1),
        last.filters,
        last.samplerate,
        [bridged(each, PAUSE_S) for each in spans],
        [next((p.delays_ms[k] for p in reversed(pieces) if p.delays_ms[k] is not None), None) for k in outputs],
        list(dict.fromkeys(warning for piece in pieces for warning in piece.warnings)),
    )
