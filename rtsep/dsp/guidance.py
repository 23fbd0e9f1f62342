"""The tracker's message to the learner and the post-filter: who is there, where, and who speaks in which bands."""

from typing import NamedTuple

import numpy as np
from scipy import fft

STEP_S = 0.032
BIN_HZ = 1 / STEP_S  # of the templates, to within the rounding of an FFT's size
BINS, BAND = 240, 8  # up to 7.5 kHz, in bands of 250 Hz
BANDS = BINS // BAND


def hop_of(samplerate: int) -> int:
    """Frames per step: even, and with only small prime factors."""
    return 2 * fft.next_fast_len(round(STEP_S / 2 * samplerate), real=True)


class Guidance(NamedTuple):
    """For one step of 32 ms. For a whole clip, every field has a leading axis of steps."""

    present: np.ndarray  # (output,): whether it has a talker
    places: np.ndarray  # (output, baseline · 2): by how many milliseconds and nepers its first microphone leads
    reaches: np.ndarray  # (baseline · 2,): how far those may change before it is another place
    onsets: np.ndarray  # float32 (output, band): how many bins of direct sound came from them
    templates: np.ndarray  # float32 (output, baseline · term, bin): their covariance, with a determinant of 1
    references: np.ndarray  # (output,): the microphone that it stands for

    def at(self, index: int | slice | np.ndarray) -> Guidance:
        return Guidance(*(field[index] for field in self))

    def moved_from(self, places: np.ndarray) -> float:
        """Of one step: how many reaches the talker who has gone farthest is from these `places`."""
        away = ((self.places - places) / self.reaches)[self.present]
        return np.hypot(away[:, ::2], away[:, 1::2]).max(initial=0)

    def ordered(self, order: np.ndarray) -> Guidance:
        """Of a clip. Output k of the result is output order[k] of this one."""
        return Guidance(*(field if field is self.reaches else field[:, order] for field in self))


def joined(parts: list[Guidance]) -> Guidance:
    """Clips, end to end."""
    return Guidance(*map(np.concatenate, zip(*parts)))


def typical(clip: Guidance) -> Guidance:
    """One step that stands for a clip: each talker's mean place while they speak, and a template from there."""
    weights = clip.onsets.sum(2, dtype=float) + 1e-6
    places = np.einsum("tk,tka->ka", weights / weights.sum(0), clip.places)
    reaches = np.median(clip.reaches, 0)
    nearness = weights / (1 + np.square((clip.places - places) / reaches).sum(2) * 25)
    templates = clip.templates[nearness.argmax(0), np.arange(len(places))]
    return Guidance(clip.present[0], places, reaches, clip.onsets.mean(0), templates, clip.references[0])
