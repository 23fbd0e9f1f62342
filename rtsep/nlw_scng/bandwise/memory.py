"""The frames that the live learner learns from.

When the memory is full, the oldest frame of the commonest kind leaves. So a monologue or a noisy pause replaces only
frames like itself, and the talker who has fallen silent is not forgotten.
"""

from enum import IntEnum

import numpy as np

from rtsep.dsp.jit import kernel
from rtsep.nlw_scng.bandwise.recurrence import floored

LANES = 16  # room grows by this many frames, so that the loops over frames have no scalar remainder


class Kind(IntEnum):
    FIRST = 0  # source 1 alone
    SECOND = 1
    BOTH = 2
    NEITHER = 3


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
    def __init__(self, bins: int, capacity: int) -> None:
        self._storage = np.empty(bins * 4 * capacity, np.float32)
        self.total = np.zeros((bins, 4))
        self.count = self._width = 0
        self._kinds, self._ages = np.zeros(capacity, np.int64), np.zeros(capacity, np.int64)

    @property
    def frames(self) -> np.ndarray:
        """(bin, term, frame). The first `count` are in use, and the rest are zero."""
        return self._storage[: self.total.size * self._width].reshape(*self.total.shape, self._width)

    def add(self, frame: np.ndarray, kind: Kind) -> None:
        """`frame` is (bin, term)."""
        if self.count < len(self._kinds):
            slot, self.count = self.count, self.count + 1
            if slot == self._width:
                self._width = min(slot + LANES, len(self._kinds))
                _widen(self._storage, frame.size, slot, self._width)
        else:
            slot = int(np.argmax(self._ages * (self._kinds == np.bincount(self._kinds).argmax())))
        _store(self.frames, self.total, slot, frame)
        self._kinds[slot], self._ages[slot] = kind, 0
        self._ages += 1

    def swap(self) -> None:
        """Follow a swap of the outputs."""
        self._kinds[self._kinds <= Kind.SECOND] ^= 1

    def covariance(self) -> np.ndarray:
        return floored((self.total / self.count).astype(np.float32))
