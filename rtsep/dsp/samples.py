"""The door that all audio comes through: shape, type, bad samples and DC."""

import numpy as np
from numpy.typing import ArrayLike

from rtsep.dsp.jit import kernel
from rtsep.errors import AudioError
from rtsep.options import MOST_CHANNELS

DC_S = 8.0  # over which the DC is averaged: much faster would take infrasound too, and turn the phase of low voices
STILL_S = 0.02  # a channel that holds one value for this long is digitally silent; a clipped peak is shorter
OUTLIER = 100.0  # times the recent magnitude: no sample pulls harder on the DC, so a huge one leaves no trace
MAGNITUDE_RATE = 0.01  # per sample
LARGEST = 1e30  # beyond this a sample counts as damaged, which leaves filters room below float32's limit
SMALLEST = 1e-30  # flushed to zero, since denormal numbers are slow


def as_frames(audio: ArrayLike, channels: int | None = None) -> np.ndarray:
    """Contiguous float32 of shape (frames, channels). Integers are scaled to ±1, as soundfile does."""
    samples = np.asarray(audio)
    if samples.ndim != 2 or not (samples.shape[1] == channels if channels else 0 < samples.shape[1] <= MOST_CHANNELS):
        wanted = f"(frames, {channels})" if channels else f"(frames, channels) with 1 to {MOST_CHANNELS} channels"
        raise AudioError(f"audio must have the shape {wanted}, not {samples.shape}")
    if samples.dtype.kind in "iu":
        full_scale = 2.0 ** (8 * samples.itemsize - 1)
        samples = samples / full_scale - (samples.dtype.kind == "u")
    elif samples.dtype.kind != "f":
        raise AudioError(f"audio must hold floats or integers, not {samples.dtype}")
    samples = np.ascontiguousarray(samples, np.float32)
    flags = samples.flags  # to numba, a read-only or unaligned array is another type, for which it would compile again
    return samples if flags.writeable and flags.aligned else samples.copy()


def new_offsets(channels: int) -> np.ndarray:
    """The state of `clean` in each channel: DC, recent magnitude, the last sample, its repeats, and all samples."""
    return np.zeros((channels, 5))


@kernel
def _pull(centred: float, magnitude: float) -> tuple[float, float]:
    """How hard a sample pulls on the DC, and the recent magnitude after it."""
    pull = min(abs(centred), OUTLIER * magnitude + SMALLEST)
    return np.copysign(pull, centred), (1 - MAGNITUDE_RATE) * magnitude + MAGNITUDE_RATE * (pull + SMALLEST)


@kernel
def high_passed(x: np.ndarray, decay: float) -> np.ndarray:
    """(frames, channels) less a DC that starts at the first sample, and follows it by `decay` per sample."""
    out = np.zeros_like(x)
    for channel in range(x.shape[1]):
        started, offset, magnitude = False, 0.0, 0.0
        for n, sample in enumerate(x[:, channel]):
            if abs(sample) < LARGEST:
                started, offset = True, offset if started else sample
                out[n, channel] = sample - offset
                pull, magnitude = _pull(sample - offset, magnitude)
                offset += decay * pull
    return out


@kernel
def clean(offsets: np.ndarray, samplerate: int, x: np.ndarray, out: np.ndarray) -> None:
    """Remove the running mean from (frames, channels). Digital silence stays, and NaN and infinity become silence."""
    for channel in range(x.shape[1]):
        state = offsets[channel]
        offset, magnitude, last, repeats, count = state[0], state[1], state[2], state[3], state[4]
        for n in range(len(x)):
            sample, centred = np.float64(x[n, channel]), 0.0
            if abs(sample) < LARGEST:
                repeats, last = (repeats + 1) * (sample == last), sample
                if not count or repeats > STILL_S * samplerate:
                    offset, count = sample, count * (sample == 0)  # a value that stuck says nothing of what follows
                centred, count = sample - offset, min(count + 1, DC_S * samplerate)
                pull, magnitude = _pull(centred * (not repeats), magnitude)  # clipping is lopsided
                offset += pull * (1 / count)
            out[n, channel] = centred if abs(centred) > SMALLEST else 0.0
        state[0], state[1], state[2], state[3], state[4] = offset, magnitude, last, repeats, count


def cleaned(x: np.ndarray, samplerate: int, offsets: np.ndarray | None = None) -> np.ndarray:
    """A cleaned copy of what `as_frames` returned. Pass the same `offsets` with each block of a stream."""
    out = np.empty_like(x)
    clean(new_offsets(x.shape[1]) if offsets is None else offsets, samplerate, x, out)
    return out
