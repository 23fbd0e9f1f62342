"""The frames of one length that the live learner learns from, each with the tracker's labels.

When the memory is full, the oldest frame of the commonest kind leaves. So a monologue replaces only frames like itself,
and the talker who has fallen silent is not forgotten.
"""

import numpy as np
from scipy import fft

from rtsep.dsp.guidance import BANDS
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
def _levelled_terms(spectra: np.ndarray, usual: np.ndarray, count: int) -> np.ndarray:
    """A frame (bin, term) of unit mean power, or less if it stands out from the sum of `count` frames in `usual`."""
    frame, power, excess = np.empty((len(usual), 4), np.float32), 1e-60, 0.0
    for f in range(len(frame)):
        a, b = np.complex128(spectra[0, f]), np.complex128(spectra[1, f])
        both = a.real**2 + a.imag**2 + b.real**2 + b.imag**2
        power += both
        excess += both * count / (usual[f, 0] + usual[f, 1] + 1e-4 * count + 1e-30)
    scale = len(frame) / max(power, excess / KNOCK)
    for f in range(len(frame)):
        a, b = np.complex128(spectra[0, f]), np.complex128(spectra[1, f])
        cross = a * b.conjugate()
        frame[f, 0], frame[f, 1] = scale * (a.real**2 + a.imag**2) + 1e-15, scale * (b.real**2 + b.imag**2) + 1e-15
        frame[f, 2], frame[f, 3] = scale * cross.real, scale * cross.imag
    return frame


@kernel
def _store(frames: np.ndarray, total: np.ndarray, slot: int, frame: np.ndarray) -> None:
    for f in range(len(frames)):
        for i in range(4):
            total[f, i] += np.float64(frame[f, i]) - frames[f, i, slot]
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
    def __init__(self, samplerate: int, hop: int, steps: int, capacity: int) -> None:
        """For frames that are so many `steps` of `hop` samples long."""
        self.steps, self.size = steps, steps * hop
        self.bin_hz, self.frame_s = samplerate / self.size, self.size / OVERLAP / samplerate
        self.bins = min(self.size // 2, round(HIGHEST_HZ / self.bin_hz))
        self.count = self._width = 0
        self._storage, self._total = np.empty(self.bins * 4 * capacity, np.float32), np.zeros((self.bins, 4))
        self._onsets, self._places = np.zeros((capacity, 2, BANDS), np.float32), np.zeros((capacity, 2, 2))
        self._kinds, self._ages = np.zeros(capacity, np.int64), np.zeros(capacity, np.int64)
        self._weights = step_weights(steps)

    @property
    def frames(self) -> np.ndarray:
        """(bin, term, frame). The first `count` are in use, and the rest are zero."""
        return self._storage[: self._total.size * self._width].reshape(*self._total.shape, self._width)

    @property
    def labels(self) -> Labels:
        return Labels(self._onsets[: self._width], self._places[: self._width])

    def hear(self, sound: np.ndarray, onsets: np.ndarray, places: np.ndarray) -> bool:
        """Keep the frame that (microphone, samples) and the guidance of their steps end with, if anyone speaks."""
        onsets, places = label(onsets[-self.steps :], places[-self.steps :], self._weights)
        if worthwhile := onsets.sum() > FEWEST_ONSETS * self.steps:
            spectra = fft.rfft(sound[:, -self.size :] * tukey(self.size))
            self.add(_levelled_terms(spectra, self._total, self.count), onsets, places)
        return worthwhile

    def add(self, frame: np.ndarray, onsets: np.ndarray, places: np.ndarray) -> None:
        """`frame` is (bin, term)."""
        if self.count < len(self._kinds):
            slot, self.count = self.count, self.count + 1
            if slot == self._width:
                self._width = min(slot + LANES, len(self._kinds))
                _widen(self._storage, frame.size, slot, self._width)
        else:
            slot = int(np.argmax(self._ages * (self._kinds == np.bincount(self._kinds).argmax())))
        _store(self.frames, self._total, slot, frame)
        spoken = onsets.sum(1)
        self._kinds[slot] = spoken.argmax() if spoken.max() > ALONE * spoken.sum() else len(spoken)
        self._onsets[slot], self._places[slot], self._ages[slot] = onsets, places, 0
        self._ages += 1
