"""Tracks with a microphone for each talker, each freed of the others' voices and otherwise left as it was."""

from collections.abc import Iterable, Iterator
from itertools import chain, tee

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from rtsep.dsp.guidance import BINS
from rtsep.dsp.samples import LARGEST, as_frames, cleaned, new_offsets
from rtsep.dsp.spectrogram import power
from rtsep.errors import AudioError
from rtsep.offline import separate_blocks
from rtsep.offline.room_tone import RoomTone
from rtsep.offline.segments import topped_up
from rtsep.options import MOST_TALKERS, check_range, check_samplerate
from rtsep.postfilter.clip import stft_of
from rtsep.postfilter.features import triangles

HELD_FRAMES = 15  # a quarter of a second
REMARK, FEWEST_BANDS = 6.0, 3  # times what usually bleeds in at most, in so many bands


def debleed(x: ArrayLike, samplerate: int, amount: float | None = None) -> np.ndarray:
    """(frames, microphones), each without the others' talkers, who are turned down by at most `amount` decibels."""
    x = as_frames(x)
    return np.where(abs(x) < LARGEST, x, 0) - np.concatenate(list(bleed_of([x], samplerate, amount)))


def bleed_of(blocks: Iterable[np.ndarray], samplerate: int, amount: float | None) -> Iterator[np.ndarray]:
    """What to take off float32 (frames, microphones), in pieces."""
    samplerate, stream = check_samplerate(samplerate), iter(blocks)
    share = 1 if amount is None else 1 - 10 ** (-check_range("the amount in decibels", amount, 0, 100) / 20)
    first = next(stream, np.zeros((0, 2), np.float32))
    if not 2 <= (count := first.shape[1]) <= MOST_TALKERS:
        raise AudioError(f"debleeding takes 2 to {MOST_TALKERS} microphones, one for each talker, not {count}")
    ahead, behind = tee(chain([first], stream))
    held, offsets, tones = first[:0], new_offsets(count), [RoomTone(samplerate, m) for m in range(count)]
    for piece in separate_blocks(ahead, samplerate, sources=count):
        held = topped_up(held, behind, frames := len(piece.sources))
        heard, held = cleaned(held[:frames], samplerate, offsets), held[frames:]
        for m, tone in enumerate(tones):
            kept = piece.images[m, :, m]
            if not piece.activity[m]:
                kept = kept + (heard[:, m] - kept) * _remarks(heard, m, samplerate)
            piece.sources[:, m] = kept + tone.missing(heard[:, m], kept)
        yield np.float32(share) * (heard - piece.sources)
        del piece, kept  # their images would stay while the next are made


def _remarks(x: np.ndarray, m: int, samplerate: int) -> np.ndarray:
    """From 0 to 1: where microphone m has sound of its own, though too little for the tracker to know its talker."""
    stft = stft_of(samplerate)
    spectra = stft.analyse(x / (abs(x).max() + np.float32(1e-30)))[:, :BINS]
    powers = uniform_filter1d(triangles(np.arange(spectra.shape[1]) * stft.bin_hz) @ power(spectra), 3)
    others = maximum_filter1d(np.delete(powers, m, 0).sum(0), HELD_FRAMES)  # their echoes come late
    ratios = powers[m] / (others + np.quantile(others, 0.2, axis=1, keepdims=True) + 1e-20)
    own = (ratios > REMARK * np.quantile(ratios, 0.9, axis=1, keepdims=True)).sum(0) >= FEWEST_BANDS
    opening = uniform_filter1d(maximum_filter1d(own, HELD_FRAMES).astype(float), 3)
    return np.interp(np.arange(len(x)) / stft.hop, np.arange(len(opening)), opening).astype(np.float32)
