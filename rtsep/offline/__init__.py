"""Separation of recordings of any length, by any method.

`segments` cuts the stream and joins the results. `follower` takes each segment through the tracker (`hindsight`), one
of the methods (`stays`, `adapters`) and the post-filter (`finish`), by a `plan` and in a `pipeline`. `clocks` lines up
separate recorders, `channels` picks the microphones, and `bleed` is for editors.
`pieces` and `findings` serve the commands.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rtsep.dsp.geometry import geometry_of
from rtsep.dsp.samples import as_frames
from rtsep.errors import AudioError, OptionError
from rtsep.filters import Filters
from rtsep.methods import DEFAULT_METHOD, FILE_METHODS, METHODS, check_shape, settle
from rtsep.offline.adapters import choose_method, fixed, or_saved
from rtsep.offline.channels import find_spare_channels
from rtsep.offline.findings import Findings
from rtsep.offline.follower import Follower
from rtsep.offline.plan import Plan
from rtsep.offline.segments import seamless
from rtsep.offline.separation import Separation, join
from rtsep.options import KEEPS, check_choice, check_denoise, check_samplerate, most_outputs
from rtsep.streaming.events import events_of

__all__ = ["Separation", "separate", "separate_blocks"]


def separate(
    x: ArrayLike,
    samplerate: int,
    method: str = DEFAULT_METHOD,
    *,
    sources: int | None = None,
    suppress: bool = False,
    denoise: bool | float = False,
    filters: Filters | None = None,
    frozen: bool = False,
    spacing: float | None = None,
    positions: ArrayLike | None = None,
    keep: str | None = None,
    **options: Any,
) -> Separation:
    """Separate a recording of (frames, microphones). Source 1 is the one most to the first microphone's side.

    Without `sources`, two microphones give two, and more give as many as there are talkers. Of more than two channels,
    those that are no microphones are left out. `suppress` throws away more crosstalk, and `denoise` noise from all
    around, by at most so many decibels. Saved `filters` set the order of the sources, and stay unless better ones are
    learned; `frozen`, they are applied as they are. `spacing` or `positions` give angles, as for a `Separator`.
    `keep` leaves one source, by a rule. A method's own `options` are listed in `rtsep.methods`.
    """
    options |= {"sources": sources, "suppress": suppress, "denoise": denoise, "filters": filters, "frozen": frozen}
    options |= {"spacing": spacing, "positions": positions}
    if keep is not None:
        check_choice("voice to keep", keep, KEEPS)
    (x,) = _checked([x], None, copied=False)
    spare = find_spare_channels([x], check_samplerate(samplerate)) if screened(method, x.shape[1], filters) else {}
    channels = tuple(m for m in range(x.shape[1]) if m not in spare)
    pieces = list(separate_blocks([x.take(channels, 1) if spare else x], samplerate, method, **options))
    result = join(pieces)
    findings = Findings(result.samplerate, len(result.activity))
    for piece in pieces:
        findings.add(piece)
    events, kept = events_of(chain(*findings.turns)), None if keep is None else findings.kept(keep)
    result = replace(result, warnings=[*spare.values(), *result.warnings], channels=channels, events=events, kept=kept)
    return result if kept is None else result.only([kept])


def outputs_for(method: str, microphones: int, sources: int | None) -> tuple[int, bool]:
    """The most outputs that there can be, and whether they are counted, which may leave fewer."""
    outputs = int(most_outputs(microphones if METHODS[method].guided else 2, sources))
    return outputs, sources is None and outputs > 2


def screened(method: str, channels: int, filters: Filters | None) -> bool:
    """Whether to look for channels that are no microphones."""
    fitting = isinstance(filters, Filters) and filters.taps.shape[1] == channels
    return channels > 2 and method == DEFAULT_METHOD and not fitting


def separate_blocks(
    blocks: Iterable[ArrayLike],
    samplerate: int,
    method: str = DEFAULT_METHOD,
    *,
    sources: int | None = None,
    suppress: bool = False,
    denoise: bool | float = False,
    filters: Filters | None = None,
    frozen: bool = False,
    spacing: float | None = None,
    positions: ArrayLike | None = None,
    **options: Any,
) -> Iterator[Separation]:
    """`separate` in bounded memory: blocks of any lengths in, consecutive pieces of up to 48 s out.

    Times count from the start of each piece. Where the talkers are counted, a piece has those found so far. All
    channels are used. A recording that is faulty from end to end is refused at its end.
    """
    samplerate, entry = check_samplerate(samplerate), METHODS[check_choice("method", method, FILE_METHODS)]
    settle(method, options)
    microphones = 2 if entry.pair_only else None
    if filters is not None:
        sources, microphones = _shape_of(filters, samplerate, None if frozen else sources, frozen)
    elif frozen:
        raise OptionError("there is nothing to freeze: give saved filters as well")
    if not frozen:
        check_shape(method, microphones or 2, 2 if sources is None else sources)
    guided, floor = entry.guided and not frozen, 10 ** (-check_denoise(denoise) / 20)
    if (suppress or floor < 1) and not guided and sources not in (None, 2):
        raise OptionError(f"the post-filter needs two sources, not {sources}, or the default method")

    def pieces(stream: Iterator[np.ndarray]) -> Iterator[Separation]:
        first = next(stream, np.zeros((0, microphones or 2), np.float32))
        channels = first.shape[1] if frozen else check_shape(method, first.shape[1], 2)[0]
        outputs, counted = outputs_for(method, channels, sources)
        run = choose_method(method, samplerate, outputs, options)
        if filters and not guided:
            run = fixed(filters) if frozen else or_saved(run, filters)
        geometry = geometry_of(channels, spacing, positions)
        plan = Plan(run, guided, channels, outputs, counted, filters, frozen, bool(suppress), floor, geometry)
        yield from seamless(chain([first], stream), Follower(plan, samplerate))

    return pieces(_checked(blocks, microphones))


def _shape_of(filters: Filters, samplerate: int, sources: int | None, frozen: bool) -> tuple[int, int]:
    """Their sources and microphones, if they suit the job."""
    if not isinstance(filters, Filters):
        raise OptionError(f"filters must be rtsep.Filters, not {type(filters).__name__}: see Filters.load")
    if filters.samplerate != samplerate:
        raise OptionError(f"the filters are for {filters.samplerate} Hz, and the audio is at {samplerate} Hz")
    outputs, inputs, _ = filters.taps.shape
    if sources not in (None, outputs):
        raise OptionError(f"the filters make {outputs} sources of {inputs} microphones: freeze them, or omit them")
    if not frozen and filters.demixing and (learned := len(filters.demixing.present)) != outputs:
        raise OptionError(f"the filters were learned for {learned} sources: freeze them, or omit them")
    return outputs, inputs


def _checked(blocks: Iterable[ArrayLike], microphones: int | None, copied: bool = True) -> Iterator[np.ndarray]:
    for block in blocks:
        if len(shape := np.shape(block)) == 1 or shape[1:] == (1,):
            raise AudioError(f"the audio is mono, of shape {shape}: separation needs two microphones, (frames, 2)")
        x = as_frames(block, microphones)
        yield x.copy() if copied else x  # it is held while more are read, and the caller may fill the same buffer again
        microphones = x.shape[1]
