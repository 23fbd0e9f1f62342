"""What reaches the ears: a cross-faded blend of signals, then a limiter that adds no delay."""

from typing import NamedTuple

import numpy as np

from rtsep.dsp.jit import kernel

# The columns of the frames that the callback hands on. The sources follow the microphones.
GAP, VOICE, MICROPHONES = range(3)  # GAP counts the frames that a full ring lost just before
LEFT, RIGHT, KEPT = range(3)

FADE_S = 0.02  # long enough not to click, short enough to compare by ear
CEILING = 0.5  # −6 dB of full scale
MOST_GAIN = 4.0  # over the microphones' recent peak: whatever the filters do, a quiet room stays quiet
RELEASE_S = 0.25  # slow against the period of a low voice, so that limiting does not distort
LOUDEST, QUIETEST = 8.0, 1e-9  # of an envelope: one huge sample is soon forgotten, and no number becomes denormal


class Mixer(NamedTuple):
    first_source: int  # its column
    targets: np.ndarray  # (LEFT RIGHT KEPT, column): gains; any thread may set them
    gains: np.ndarray  # on their way there
    envelopes: np.ndarray  # the recent peak at the microphones, and at the ears before limiting

    @property
    def width(self) -> int:
        return self.gains.shape[1]

    @property
    def microphones(self) -> slice:
        return slice(MICROPHONES, self.first_source)

    @property
    def sources(self) -> slice:
        return slice(self.first_source, self.width)

    def listen(self, choice: str) -> None:
        """To "both", which is all the sources, to "raw" microphones, to one source by its number, or "muted"."""
        ears = np.zeros((2, self.width))
        if choice.isdecimal():
            ears[:, self.first_source + int(choice) - 1] = 1
        elif choice != "muted":
            spread = ears[:, self.microphones if choice == "raw" else self.sources]
            spread[:] = np.linspace([1, 0], [0, 1], spread.shape[1]).T
            spread /= spread.sum(1, keepdims=True) if choice == "raw" else 1  # microphones hear the same sound
        self.targets[:KEPT] = ears

    def keep(self, source: int) -> None:
        self.targets[KEPT] = np.arange(self.width) == self.first_source + source


def new_mixer(microphones: int, sources: int) -> Mixer:
    targets, gains = np.zeros((2, 3, MICROPHONES + microphones + sources))
    mixer = Mixer(MICROPHONES + microphones, targets, gains, np.full(2, QUIETEST))
    mixer.listen("both")
    mixer.keep(0)
    return mixer


@kernel
def _blend(mixer: Mixer, row: int, fade: float, frames: np.ndarray, out: np.ndarray, out_column: int) -> None:
    for n in range(len(frames)):
        out[n, out_column] = 0
    for column in range(MICROPHONES, frames.shape[1]):
        gain, target = mixer.gains[row, column], mixer.targets[row, column]
        if gain or target:
            for n in range(len(frames)):
                gain = min(max(target, gain - fade), gain + fade)
                out[n, out_column] += gain * frames[n, column]
            mixer.gains[row, column] = gain


@kernel
def mix(mixer: Mixer, samplerate: int, frames: np.ndarray, ears: np.ndarray) -> None:
    """From finite microphones and sources in (frames, column), fill its VOICE column, and `ears` (frames, 2)."""
    fade, decay = 1 / (FADE_S * samplerate), 1 - 1 / (RELEASE_S * samplerate)
    for row in range(3):
        _blend(mixer, row, fade, frames, frames if row == KEPT else ears, VOICE if row == KEPT else row)
    heard, played = mixer.envelopes[0], mixer.envelopes[1]
    for n in range(len(frames)):
        heard = max(heard * decay, QUIETEST)
        for column in range(MICROPHONES, mixer.first_source):
            heard = min(max(heard, abs(frames[n, column])), LOUDEST)
        played = min(max(abs(ears[n, 0]), abs(ears[n, 1]), played * decay, QUIETEST), LOUDEST)
        ceiling = min(CEILING, MOST_GAIN * heard)
        gain = min(1.0, ceiling / played)
        for ear in range(2):
            ears[n, ear] = min(max(gain * ears[n, ear], -ceiling), ceiling)
    mixer.envelopes[0], mixer.envelopes[1] = heard, played
