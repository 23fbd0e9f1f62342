"""The result of separating a recording."""

from dataclasses import dataclass

import numpy as np

from rtsep.filters import Filters

Span = tuple[float, float]

PAUSE_S = 0.4  # a shorter pause does not end a source's activity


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
