"""What reaches the ears: a cross-faded choice of signals, then a limiter that adds no delay."""

from typing import NamedTuple

import numpy as np

from rtsep.dsp.atomics import load_acquire
from rtsep.dsp.jit import kernel

# The columns of the frames that the callback hands on. GAP counts the frames that a full ring lost just before.
MICROPHONES, SOURCES, VOICE, GAP, WIDTH = 0, 2, 4, 5, 6

LISTENING = {"both": (2, 3), "1": (2, 2), "2": (3, 3), "raw": (0, 1), "muted": (-1, -1)}  # the column in each ear
LEFT, RIGHT, KEPT = range(3)

FADE_S = 0.02  # long enough not to click, short enough to compare by ear
CEILING = 0.5  # −6 dB of full scale
MOST_GAIN = 4.0  # over the microphones' recent peak: whatever the filters do, a quiet room stays quiet
RELEASE_S = 0.25  # slow against the period of a low voice, so that limiting does not distort
LOUDEST, QUIETEST = 8.0, 1e-9  # of an envelope: one huge sample is soon forgotten, and no number becomes denormal


class Mixer(NamedTuple):
    choices: np.ndarray  # int64: the column for LEFT, RIGHT and KEPT; any thread may set them
    gains: np.ndarray  # (LEFT RIGHT KEPT, column), on their way to the choices
    envelopes: np.ndarray  # the recent peak at the microphones, and at the ears before limiting


def new_mixer() -> Mixer:
    return Mixer(np.array([*LISTENING["both"], SOURCES], np.int64), np.zeros((3, VOICE)), np.full(2, QUIETEST))


@kernel
def _choose(mixer: Mixer, row: int, fade: float, frames: np.ndarray, out: np.ndarray, out_column: int) -> None:
    choice = load_acquire(mixer.choices, row)
    for n in range(len(frames)):
        out[n, out_column] = 0
    for column in range(VOICE):
        gain, slope = mixer.gains[row, column], fade if column == choice else -fade
        if gain > 0 or slope > 0:
            for n in range(len(frames)):
                gain = min(max(gain + slope, 0.0), 1.0)
                out[n, out_column] += gain * frames[n, column]
            mixer.gains[row, column] = gain


@kernel
def mix(mixer: Mixer, samplerate: int, frames: np.ndarray, ears: np.ndarray) -> None:
    """From finite microphones and sources in (frames, WIDTH), fill its VOICE column, and `ears` (frames, 2)."""
    fade, decay = 1 / (FADE_S * samplerate), 1 - 1 / (RELEASE_S * samplerate)
    for row in range(3):
        _choose(mixer, row, fade, frames, frames if row == KEPT else ears, VOICE if row == KEPT else row)
    heard, played = mixer.envelopes[0], mixer.envelopes[1]
    for n in range(len(frames)):
        heard = min(max(abs(frames[n, 0]), abs(frames[n, 1]), heard * decay, QUIETEST), LOUDEST)
        played = min(max(abs(ears[n, 0]), abs(ears[n, 1]), played * decay, QUIETEST), LOUDEST)
        ceiling = min(CEILING, MOST_GAIN * heard)
        gain = min(1.0, ceiling / played)
        for ear in range(2):
            ears[n, ear] = min(max(gain * ears[n, ear], -ceiling), ceiling)
    mixer.envelopes[0], mixer.envelopes[1] = heard, played
