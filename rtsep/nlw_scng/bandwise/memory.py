"""The frames of one length that the live learner learns from, each with the tracker's labels.

When the memory is full, the oldest frame of the commonest kind leaves. So a monologue replaces only frames like itself,
and the talker who has fallen silent is not forgotten.
"""

import math

import numpy as np
from scipy import fft

from rtsep.dsp.guidance import Guidance
from rtsep.dsp.jit import kernel
from rtsep.dsp.windows import tukey
from rtsep.nlw_scng.bandwise.labels import Labels, label, step_weights

OVERLAP = 4
HIGHEST_HZ = 20000.0  # nothing above is learned
LANES = 16  # room grows by this many frames, so that the loops over frames have no scalar remainder
FEWEST_ONSETS = 0.5  # bins per step, on average; a frame with fewer is a pause, and teaches nothing
ALONE = 0.85  # a talker's share of the onsets from which a frame is of their kind, and not of both
KNOCK = 4.0  # no frame counts for more than this many ordinary ones in the bins where it stands out


@kernel
def _levelled(spectra: np.ndarray, usual: np.ndarray, count: int) -> np.ndarray:
    """A frame (bin, row) of unit mean power, or less if it stands out from the `usual` powers of `count` frames."""
    powers, pair = np.zeros(len(usual)), len(spectra) == 2
    for spectrum in spectra:
        for f in range(len(usual)):
            powers[f] += np.float64(spectrum[f].real) ** 2 + np.float64(spectrum[f].imag) ** 2
    excess = (powers * count / (usual + 1e-4 * count + 1e-30)).sum()
    scale, frame = (
        np.sqrt(len(usual) / max(powers.sum() + 1e-60, excess / KNOCK)),
        np.empty((len(usual), 2 * len(spectra)), np.float32),
    )
    for f in range(len(frame)):
        if pair:
            a, b = scale * spectra[0, f], scale * spectra[1, f]
            cross = a * b.conjugate()
            frame[f, 0], frame[f, 1] = a.real**2 + a.imag**2 + 1e-15, b.real**2 + b.imag**2 + 1e-15
            frame[f, 2], frame[f, 3] = cross.real, cross.imag
        else:
            for m in range(len(spectra)):
                frame[f, 2 * m], frame[f, 2 * m + 1] = scale * spectra[m, f].real, scale * spectra[m, f].imag
    return frame


@kernel
def _store(frames: np.ndarray, usual: np.ndarray, slot: int, frame: np.ndarray) -> None:
    pair = frame.shape[1] == 4
    for f in range(len(frames)):
        for i in range(frame.shape[1]):
            old, new = np.float64(frames[f, i, slot]), np.float64(frame[f, i])
            usual[f] += (new - old) * (i < 2) if pair else new * new - old * old
            frames[f, i, slot] = frame[f, i]


@kernel
def _widen(storage: np.ndarray, rows: int, old: int, new: int) -> None:
    """Pad packed rows with zeros, in place: fresh memory would cost more in page faults than the learning does."""
    for row in range(rows - 1, -1, -1):
        kept, wider = storage[row * old :], storage[row * new :]
        for t in range(old, new):
            wider[t] = 0
        for t in range(old - 1, -1, -1):
            wider[np.uint64(t)] = kept[np.uint64(t)]


class Memory:
    def __init__(
        self, samplerate: int, hop: int, microphones: int, guidance: Guidance, steps: int, capacity: int
    ) -> None:
        """For frames that are so many `steps` of `hop` samples long, with labels of the shape of `guidance`."""
        self.steps, self.size = steps, steps * hop
        self.bin_hz, self.frame_s = samplerate / self.size, self.size / OVERLAP / samplerate
        self.bins = min(self.size // 2, round(HIGHEST_HZ / self.bin_hz))
        self.count = self._width = 0
        self._shape = self.bins, 2 * microphones
        self._storage, self._usual = np.empty(math.prod(self._shape) * capacity, np.float32), np.zeros(self.bins)
        self._onsets, self._places = (
            np.zeros((capacity, *a.shape), a.dtype) for a in (guidance.onsets, guidance.places)
        )
        self._kinds, self._ages = np.zeros(capacity, np.int64), np.zeros(capacity, np.int64)
        self._weights = step_weights(steps)

    @property
    def frames(self) -> np.ndarray:
        """(bin, row, frame): a pair's terms, or as `array` takes them. All but the first `count` are zero."""
        return self._storage[: math.prod(self._shape) * self._width].reshape(*self._shape, self._width)

    @property
    def labels(self) -> Labels:
        return Labels(self._onsets[: self._width], self._places[: self._width])

    def hear(self, sound: np.ndarray, onsets: np.ndarray, places: np.ndarray) -> bool:
        """Keep the frame that (microphone, samples) and the guidance of their steps end with, if anyone speaks."""
        onsets, places = label(onsets[-self.steps :], places[-self.steps :], self._weights)
        if worthwhile := onsets.sum() > FEWEST_ONSETS * self.steps:
            spectra = fft.rfft(sound[:, -self.size :] * tukey(self.size))
            self.add(_levelled(spectra, self._usual, self.count), onsets, places)
        return worthwhile

    def add(self, frame: np.ndarray, onsets: np.ndarray, places: np.ndarray) -> None:
        """`frame` is (bin, row)."""
        if self.count < len(self._kinds):
            slot, self.count = self.count, self.count + 1
            if slot == self._width:
                self._width = min(slot + LANES, len(self._kinds))
                _widen(self._storage, frame.size, slot, self._width)
        else:
            slot = int(np.argmax(self._ages * (self._kinds == np.bincount(self._kinds).argmax())))
        _store(self.frames, self._usual, slot, frame)
        spoken = onsets.sum(1)
        self._kinds[slot] = spoken.argmax() if spoken.max() > ALONE * spoken.sum() else len(spoken)
        self._onsets[slot], self._places[slot], self._ages[slot] = onsets, places, 0
        self._ages += 1
