"""The audible path, which the audio callback and `Separator.process` share: clean, convolve."""

from typing import NamedTuple

import numpy as np

from rtsep.dsp.convolver import Convolver, convolve, new_convolver, room
from rtsep.dsp.handle import unpinner
from rtsep.dsp.jit import kernel
from rtsep.dsp.samples import clean, new_offsets


class Path(NamedTuple):
    samplerate: int
    offsets: np.ndarray
    clean: np.ndarray  # (block, 2), scratch
    convolver: Convolver


def new_path(samplerate: int, length: int) -> Path:
    convolver = new_convolver(length)
    return Path(samplerate, new_offsets(2), np.zeros((convolver.heads.shape[3], 2), np.float32), convolver)


@kernel
def render(path: Path, x: np.ndarray, y: np.ndarray) -> None:
    """Separate float32 (frames, 2) into y, without allocating."""
    done = 0
    while done < len(x):
        frames = min(len(x) - done, room(path.convolver))
        clean(path.offsets, path.samplerate, x[done : done + frames], path.clean)
        convolve(path.convolver, path.clean[:frames], y[done : done + frames])
        done += frames


_unpin = unpinner(new_path(8000, 64))


@kernel
def render_at(address: int, x: np.ndarray, y: np.ndarray) -> None:
    """`render` for a pinned path."""
    render(_unpin(address), x, y)
