"""What reaches the ears: a cross-faded blend of signals, then a limiter that adds no delay."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rtsep.dsp.jit import kernel
from rtsep.streaming.blend import blend

# The columns of the frames that the callback hands on. The sources follow the microphones.
GAP, VOICE, MICROPHONES = range(3)  # GAP counts the frames that a full ring lost just before

CEILING = 0.5  # −6 dB of full scale
MOST_GAIN = 4.0  # over the microphones' recent peak: whatever the filters do, a quiet room stays quiet
RELEASE_S = 0.25  # slow against the period of a low voice, so that limiting does not distort
LOUDEST, QUIETEST = 8.0, 1e-9  # of an envelope: one huge sample is soon forgotten, and no number becomes denormal


class Mixer(NamedTuple):
    first_source: int  # its column
    targets: np.ndarray  # (ear, column): gains; any thread may set them
    gains: np.ndarray  # on their way there
    shares: np.ndarray  # of the sources in the kept voice, which the separator sets
    voice_gains: np.ndarray  # on their way there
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
        """To "both", which is all the sources, to "raw" microphones, to a source by its number, "kept" or "muted"."""
        ears = np.zeros((2, self.width))
        if choice.isdecimal():
            ears[:, self.first_source + int(choice) - 1] = 1
        elif choice == "kept":
            ears[:, VOICE] = 1
        elif choice != "muted":
            spread = ears[:, self.microphones if choice == "raw" else self.sources]
            spread[:] = np.linspace([1, 0], [0, 1], spread.shape[1]).T
            spread /= spread.sum(1, keepdims=True) if choice == "raw" else 1  # microphones hear the same sound
        self.targets[:] = ears


def new_mixer(microphones: int, shares: np.ndarray) -> Mixer:
    targets, gains = np.zeros((2, 2, MICROPHONES + microphones + len(shares)))
    mixer = Mixer(MICROPHONES + microphones, targets, gains, shares, shares.copy(), np.full(2, QUIETEST))
    mixer.listen("both")
    return mixer


def unbroken(frames: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """The stretches in a tap's frames, each with the number of frames that were lost before it."""
    return ((int(part[0, GAP]), part) for part in np.split(frames, np.flatnonzero(frames[:, GAP])) if len(part))


@kernel
def mix(mixer: Mixer, samplerate: int, frames: np.ndarray, ears: np.ndarray) -> None:
    """From finite microphones and sources in (frames, column), fill its VOICE column, and `ears` (frames, 2)."""
    blend(frames[:, mixer.first_source :], mixer.shares, mixer.voice_gains, samplerate, frames[:, VOICE])
    for ear in range(2):
        blend(frames, mixer.targets[ear], mixer.gains[ear], samplerate, ears[:, ear])
    decay = 1 - 1 / (RELEASE_S * samplerate)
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
