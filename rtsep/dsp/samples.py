"""The door that all audio comes through: shape, type, bad samples and DC."""

import numpy as np
from numpy.typing import ArrayLike

from rtsep.dsp.jit import kernel
from rtsep.errors import AudioError
from rtsep.options import MOST_CHANNELS

DC_DECAY_PER_S = 6.0  # a corner at 1 Hz: higher ones turn the phase of low voices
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
    """The state of `clean`: each channel's DC, not known until its first sample, and its recent magnitude."""
    return np.tile([np.nan, 0.0], (channels, 1))


@kernel
def clean(offsets: np.ndarray, samplerate: int, x: np.ndarray, out: np.ndarray) -> None:
    """Remove DC from (frames, channels), starting from the first sample's value. NaN and infinity become silence."""
    decay = DC_DECAY_PER_S / samplerate
    for channel in range(x.shape[1]):
        offset, magnitude = offsets[channel, 0], offsets[channel, 1]
        for n in range(len(x)):
            sample, centred = x[n, channel], 0.0
            if abs(sample) < LARGEST:
                if np.isnan(offset):
                    offset = sample
                centred = sample - offset
                pull = min(abs(centred), OUTLIER * magnitude + SMALLEST)
                offset += decay * np.copysign(pull, centred)
                magnitude = (1 - MAGNITUDE_RATE) * magnitude + MAGNITUDE_RATE * (pull + SMALLEST)
            out[n, channel] = centred if abs(centred) > SMALLEST else 0.0
        offsets[channel, 0], offsets[channel, 1] = 0.0 if abs(offset) < SMALLEST**2 else offset, magnitude


def cleaned(x: np.ndarray, samplerate: int, offsets: np.ndarray | None = None) -> np.ndarray:
    """A cleaned copy of what `as_frames` returned. Pass the same `offsets` with each block of a stream."""
    out = np.empty_like(x)
    clean(new_offsets(x.shape[1]) if offsets is None else offsets, samplerate, x, out)
    return out
