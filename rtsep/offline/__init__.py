"""Separation of recordings."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from rtsep.dsp.demixing import inverse
from rtsep.dsp.direction import in_order, locate
from rtsep.dsp.samples import as_frames, cleaned
from rtsep.errors import AudioError
from rtsep.filters import Filters
from rtsep.nlw_scng.whole_file.learning import learn
from rtsep.offline.faults import find_fault
from rtsep.options import DEFAULT_METHOD, FILE_METHODS, check_choice, check_samplerate


@dataclass(frozen=True, eq=False)
class Separation:
    sources: np.ndarray  # float32 (frames, source), each at its level at one microphone
    images: np.ndarray  # float32 (source, frames, microphone)
    filters: Filters
    samplerate: int
    activity: list[list[tuple[float, float]]]  # when each source sounds, from and to, in seconds
    delays_ms: list[float | None]  # how much sooner each source reaches microphone 1; None for an empty output
    warnings: list[str]


def separate(x: ArrayLike, samplerate: int, method: str = DEFAULT_METHOD, **options: Any) -> Separation:
    check_choice("method", method, FILE_METHODS)
    samplerate = check_samplerate(samplerate)
    if np.ndim(x) == 1 or np.shape(x)[1:] == (1,):
        raise AudioError(f"the audio is mono, of shape {np.shape(x)}: separation needs two microphones, (frames, 2)")
    x = cleaned(as_frames(x, 2), samplerate)
    if fault := find_fault(x, samplerate):
        raise fault.error()
    demixing = learn(x, samplerate)
    demixing = demixing if in_order(locate(demixing, samplerate)) else demixing.swapped()
    taps = fft.fftshift(fft.irfft(np.einsum("mkf,kif->kmif", inverse(demixing.matrices), demixing.matrices)), -1)
    size = taps.shape[-1]
    taps = (taps * np.hanning(size)).astype(np.float32)
    images = Filters(taps.reshape(4, 2, size), samplerate, size // 2).convolve(x).reshape(-1, 2, 2).transpose(1, 0, 2)
    filters = Filters(taps[(0, 1), (0, 1)], samplerate, size // 2, demixing)
    sources, activity = images[(0, 1), :, (0, 1)].T, []
    step = samplerate // 4
    for power in np.add.reduceat(sources**2, np.arange(0, len(x), step)).T:
        edges = np.flatnonzero(np.diff(power > 0.03 * power.mean(), prepend=False, append=False)) * step
        activity.append([(a, b) for a, b in (np.minimum(edges, len(x)) / samplerate).reshape(-1, 2).tolist()])
    delays = locate(demixing, samplerate).delays_ms.tolist()
    return Separation(sources, images, filters, samplerate, activity, delays, [])


def separate_blocks(
    blocks: Iterable[ArrayLike], samplerate: int, method: str = DEFAULT_METHOD, **options: Any
) -> Iterator[Separation]:
    yield separate(np.concatenate([np.asarray(b) for b in blocks] or [np.zeros((0, 2))]), samplerate, method, **options)
