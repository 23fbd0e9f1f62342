"""Removal of late reverberation, from any number of channels and any length."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rtsep.dsp.blocks import overlapping
from rtsep.dsp.samples import as_frames, cleaned, new_offsets
from rtsep.errors import AudioError
from rtsep.methods import DEREVERB_METHODS, METHODS, load, settle
from rtsep.options import check_choice, check_samplerate
from rtsep.reverb import wpe
from rtsep.reverb.units import unit

SHORTEST_S = 0.5
BLOCK_FRAMES = 2**18
FADE_UNITS = 16  # from one piece to the next, which begins this long before the first one's last whole frame ends
EDGE_UNITS = wpe.FRAME_UNITS  # the longer frame: so much at the end of a piece lacks its future


def dereverb(x: ArrayLike, samplerate: int, method: str = "wpe", **options: Any) -> np.ndarray:
    """(frames, channels) or (frames,) with less reverberation: float32 of the same shape, lined up with it.

    `wpe` is weighted prediction error, a linear filter. `subtraction` is a spectral gain, which is faster and removes
    less. Their options are listed in `rtsep.methods`.
    """
    audio = np.asarray(x)
    frames = as_frames(audio[:, None] if audio.ndim == 1 else audio)
    blocks = np.split(frames, range(BLOCK_FRAMES, len(frames), BLOCK_FRAMES))
    out, done = np.empty_like(frames), 0
    for piece in dereverb_blocks(blocks, samplerate, method, **options):
        out[done : done + len(piece)] = piece
        done += len(piece)
    return out.reshape(audio.shape)


def dereverb_blocks(
    blocks: Iterable[ArrayLike], samplerate: int, method: str = "wpe", **options: Any
) -> Iterator[np.ndarray]:
    """`dereverb` of a stream of (frames, channels), in bounded memory. The result is the same however it is cut."""
    settings = settle(check_choice("method", method, DEREVERB_METHODS), options)
    samplerate = check_samplerate(samplerate)
    return _pieces(_cleaned(blocks, samplerate), samplerate, load(METHODS[method].dereverb), settings)


def _cleaned(blocks: Iterable[ArrayLike], samplerate: int) -> Iterator[np.ndarray]:
    offsets, frames = None, 0
    for block in blocks:
        x = as_frames(block, None if offsets is None else len(offsets))
        offsets = new_offsets(x.shape[1]) if offsets is None else offsets
        frames += len(x)
        yield cleaned(x, samplerate, offsets)
    if frames < SHORTEST_S * samplerate:
        raise AudioError(f"{frames / samplerate:.2f} s of audio is too short: give at least {SHORTEST_S} s")


def _pieces(blocks: Iterable[np.ndarray], samplerate: int, method: Any, settings: Any) -> Iterator[np.ndarray]:
    """Each piece is treated on its own, and heard from where it has enough history. The last is never a short one."""
    units = method.PIECE_UNITS, method.HISTORY_UNITS, FADE_UNITS, EDGE_UNITS
    step, history, fade, edge = (count * unit(samplerate) for count in units)
    ramp, tail = np.linspace(0, 1, fade, dtype=np.float32)[:, None], None
    overlap = history + fade + edge + step // 2
    for piece in overlapping(blocks, step, overlap):
        last = len(piece) < step + overlap
        x = piece if last else piece[: -(step // 2)]
        peak = abs(x).max() or np.float32(1)  # keeps powers within float32
        y = method.apply(x / peak, samplerate, settings) * peak
        if tail is not None:
            y[history : history + fade] = tail + ramp * (y[history : history + fade] - tail)
        yield y[0 if tail is None else history : None if last else step + history]
        if last:
            return
        tail = y[step + history : step + history + fade]
