"""A whole clip with any number of microphones and talkers: the recurrence, and then each talker's crosstalk."""

from itertools import permutations

import numpy as np

from rtsep.dsp.demixing import Demixing
from rtsep.dsp.direction import SPEECH_HZ
from rtsep.dsp.guidance import Guidance
from rtsep.dsp.spectrogram import restraint
from rtsep.dsp.stft import stft
from rtsep.dsp.windows import tukey
from rtsep.nlw_scng.bandwise import array
from rtsep.nlw_scng.bandwise.labels import frame_onsets
from rtsep.nlw_scng.whole_file.crosstalk import quiet_weights
from rtsep.nlw_scng.whole_file.short_stft import ShortStft
from rtsep.nlw_scng.whole_file.sway import COURSE_HZ, FLOOR, Crosstalk, genuine

FRAME_STEPS = 8, 16  # of the tracker. The longer is taken if it leaves enough frames
ENOUGH_FRAMES = 30  # for each microphone
STEPS = 8  # of the recurrence
SCARCE_FRAMES = 16  # of a talker, under which what is known of them already counts too
ROUNDS = 2  # of fitting the crosstalk


def learn(x: np.ndarray, short: ShortStft, guidance: Guidance, known: Demixing | None) -> Demixing:
    """Rows that give each talker as their own microphone hears them. All in the `guidance` are present."""
    longest = 4 * len(guidance.onsets) / (ENOUGH_FRAMES * x.shape[1])
    steps = max((each for each in FRAME_STEPS if each <= longest), default=FRAME_STEPS[0])
    size = steps * short.hop
    bin_hz = short.samplerate / size
    bins, padded = min(size // 2, round(short.top_hz / bin_hz)), np.pad(x.T, ((0, 0), (size // 2, size // 2))).T
    frames = array.as_frames(stft(padded, tukey(size, 0.5), size // 4, bins))
    onsets = frame_onsets(guidance, np.arange(frames.shape[2]) * steps // 4, steps) / np.float32(steps)
    weights = restraint(np.einsum("fmt,fmt->ft", frames, frames))
    for k in np.flatnonzero((onsets.sum(2) > 1).sum(0) < SCARCE_FRAMES).tolist():
        if known and known.present[k]:
            recalled = array.recalled(known, k, bins, (2 * known.matrices.shape[2] - 2) / size, SCARCE_FRAMES)
            alone = np.zeros((SCARCE_FRAMES, *onsets.shape[1:]), np.float32)
            alone[:, k] = 1
            frames, onsets = np.dstack([frames, recalled * frames.std()]), np.vstack([onsets, alone])
            weights = np.pad(weights, (0, SCARCE_FRAMES), constant_values=1)
    references = guidance.references[0]
    found = array.learn(frames, weights / weights.sum(), onsets, references, bin_hz, STEPS)
    return array.as_demixing(*found, size, references)


def without_crosstalk(sources: np.ndarray, short: ShortStft) -> np.ndarray:
    """(frames, source), less what each still holds of every other, which may sway."""
    short = ShortStft(short.samplerate, min(SPEECH_HZ, short.top_hz))
    spectra, low = short.analyse(sources), slice(round(COURSE_HZ / short.bin_hz))
    pairs, rest = list(permutations(range(len(spectra)), 2)), spectra.copy()
    fits = [Crosstalk(spectra[k], genuine(spectra[j], spectra[k]), low) for k, j in pairs]
    taken = np.zeros((len(pairs), *spectra.shape[1:]), np.complex64)
    for _ in range(ROUNDS):
        for (k, j), fit, part in zip(pairs, fits, taken):
            part += rest[k]
            rest[k] = fit.remove(part, genuine(rest[j], rest[k]), quiet_weights(rest[k], FLOOR))
            part -= rest[k]
    return sources - short.synthesise(spectra - rest, len(sources))
