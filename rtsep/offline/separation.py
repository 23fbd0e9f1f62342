"""The result of separating a recording."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rtsep.filters import Filters
from rtsep.streaming.events import Event

Span = tuple[float, float]

PAUSE_S = 0.4  # a shorter pause does not end a source's activity


@dataclass(frozen=True, eq=False)
class Separation:
    sources: np.ndarray  # float32 (frames, source), each at its level at one microphone
    images: np.ndarray  # float32 (source, frames, microphone)
    filters: Filters  # the fixed part of the separation, an output per source; of a long recording, its last part's
    samplerate: int
    activity: list[list[Span]]  # when each source sounds, from and to, in seconds
    delays_ms: list[float | None]  # how much sooner each reaches microphone 1 than its partner; None if empty
    warnings: list[str]
    angles_deg: list[float | None] = field(default_factory=list)  # given the spacing or positions
    channels: tuple[int, ...] = ()  # from `separate`: those of the recording that served as microphones, from 0
    events: list[Event] = field(default_factory=list)  # from `separate`: the starts and stops of every talker's turns
    kept: int | None = None  # from `separate`, with `keep`: which of the talkers this is, from 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "angles_deg", self.angles_deg or [None] * len(self.activity))

    def only(self, outputs: list[int]) -> Separation:
        if outputs == list(range(len(self.activity))):
            return self
        names = "activity", "delays_ms", "angles_deg"
        lists: dict[str, Any] = {name: [getattr(self, name)[k] for k in outputs] for name in names}
        sources, images, filters = self.sources[:, outputs], self.images[outputs], self.filters.ordered(outputs)
        return replace(self, sources=sources, images=images, filters=filters, **lists)

    def widened(self, outputs: int) -> Separation:
        """With silent outputs added, for talkers who come later."""
        if not (more := outputs - len(self.activity)):
            return self
        sources, images = np.pad(self.sources, ((0, 0), (0, more))), np.pad(self.images, ((0, more), (0, 0), (0, 0)))
        places = {name: getattr(self, name) + [None] * more for name in ("delays_ms", "angles_deg")}
        return replace(self, sources=sources, images=images, activity=self.activity + [[]] * more, **places)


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
    last, outputs = pieces[-1], range(pieces[-1].sources.shape[1])
    if len(pieces) == 1:
        return last
    pieces = [piece.widened(len(outputs)) for piece in pieces]
    starts = (np.cumsum([0] + [len(piece.sources) for piece in pieces]) / last.samplerate).tolist()
    spans = [[(at + a, at + b) for at, piece in zip(starts, pieces) for a, b in piece.activity[k]] for k in outputs]
    placed = [next((piece for piece in pieces[::-1] if piece.delays_ms[k] is not None), last) for k in outputs]
    return Separation(
        np.concatenate([piece.sources for piece in pieces]),
        np.concatenate([piece.images for piece in pieces], axis=1),
        last.filters,
        last.samplerate,
        [bridged(each, PAUSE_S) for each in spans],
        [piece.delays_ms[k] for k, piece in enumerate(placed)],
        list(dict.fromkeys(warning for piece in pieces for warning in piece.warnings)),
        [piece.angles_deg[k] for k, piece in enumerate(placed)],
    )
