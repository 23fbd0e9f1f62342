"""Separation of recordings of any length, by any method.

`segments` cuts the stream and joins the results. `follower` takes each segment through the tracker (`hindsight`), one
of the methods (`stays`, `adapters`) and the post-filter. `clocks` lines up separate recorders; `pieces` and `findings`
serve the commands.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rtsep.dsp.samples import as_frames
from rtsep.errors import AudioError, OptionError
from rtsep.filters import Filters
from rtsep.methods import DEFAULT_METHOD, METHODS
from rtsep.offline.adapters import choose_method, fixed, or_saved
from rtsep.offline.follower import Follower, Plan
from rtsep.offline.segments import seamless
from rtsep.offline.separation import Separation, join
from rtsep.options import MOST_CHANNELS, check_denoise, check_samplerate, check_whole

__all__ = ["Separation", "separate", "separate_blocks"]


def separate(
    x: ArrayLike,
    samplerate: int,
    method: str = DEFAULT_METHOD,
    *,
    sources: int = 2,
    suppress: bool = False,
    denoise: bool | float = False,
    filters: Filters | None = None,
    frozen: bool = False,
    **options: Any,
) -> Separation:
    """Separate a recording of (frames, microphones). Source 1 is the one most to the first microphone's side.

    Only "t-abcd" takes more than two microphones or `sources`. `suppress` throws away more crosstalk, and `denoise`
    noise from all around, by at most so many decibels; both change the sources, and not their images. Saved `filters`
    set the order of the sources, and stay unless better ones are learned; `frozen`, they are applied as they are.
    A method's own `options` are listed in `rtsep.methods`.
    """
    options |= {"sources": sources, "suppress": suppress, "denoise": denoise, "filters": filters, "frozen": frozen}
    return join(list(separate_blocks([x], samplerate, method, **options)))


def separate_blocks(
    blocks: Iterable[ArrayLike],
    samplerate: int,
    method: str = DEFAULT_METHOD,
    *,
    sources: int = 2,
    suppress: bool = False,
    denoise: bool | float = False,
    filters: Filters | None = None,
    frozen: bool = False,
    **options: Any,
) -> Iterator[Separation]:
    """`separate` in bounded memory: blocks of any lengths in, consecutive pieces of up to 48 s out.

    Times count from the start of each piece. A recording that is faulty from end to end is refused at its end.
    """
    samplerate, sources = check_samplerate(samplerate), check_whole("sources", sources, 2, MOST_CHANNELS)
    run, microphones = choose_method(method, samplerate, sources, options)
    if filters is not None:
        if not isinstance(filters, Filters):
            raise OptionError(f"filters must be rtsep.Filters, not {type(filters).__name__}: see Filters.load")
        if filters.samplerate != samplerate:
            raise OptionError(f"the filters are for {filters.samplerate} Hz, and the audio is at {samplerate} Hz")
        outputs, inputs, _ = filters.taps.shape
        if frozen:
            run, sources = fixed(filters), outputs
        elif outputs != sources or microphones not in (None, inputs):
            raise OptionError(f"the filters make {outputs} sources of {inputs} microphones: freeze them, or omit them")
        elif filters.demixing and (learned := len(filters.demixing.present)) != sources:
            raise OptionError(f"the filters were learned for {learned} sources: freeze them, or omit them")
        elif not METHODS[method].guided:
            run = or_saved(run, filters)
        microphones = inputs
    elif frozen:
        raise OptionError("there is nothing to freeze: give saved filters as well")
    floor = 10 ** (-check_denoise(denoise) / 20)
    if (suppress or floor < 1) and sources != 2:
        raise OptionError(f"the post-filter needs two sources, not {sources}")
    plan = Plan(run, METHODS[method].guided and not frozen, sources, filters, frozen, bool(suppress), floor)
    return seamless(_checked(blocks, microphones), Follower(plan, samplerate))


def _checked(blocks: Iterable[ArrayLike], microphones: int | None) -> Iterator[np.ndarray]:
    for block in blocks:
        if len(shape := np.shape(block)) == 1 or shape[1:] == (1,):
            raise AudioError(f"the audio is mono, of shape {shape}: separation needs two microphones, (frames, 2)")
        x = as_frames(block, microphones)
        yield x.copy()  # it is held while more are read, and the caller may fill the same buffer again
        microphones = x.shape[1]
