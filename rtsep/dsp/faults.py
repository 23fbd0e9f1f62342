"""Watches live input for what makes separation impossible, so that the user can be told."""

from collections import deque

import numpy as np
from scipy import fft

from rtsep.dsp.jit import kernel
from rtsep.status import Fault

DEAD = 1e-6  # power ratio under which a microphone is not connected
COPY = 1e-5  # share of the power by which two real microphones differ, if only through their own hiss
PATIENCE_S = {"silent": 1.0, "dead channel": 0.25, "identical channels": 0.25}

DRIFT_FRAME_S, DRIFT_WINDOW_S, DRIFT_TOP_HZ = 0.128, 2.0, 4000
DRIFT_WINDOWS = 8  # swaying talkers shift the delay too, but turn back sooner than this
LEAST_DRIFT = 8e-6  # slower drift costs next to nothing


@kernel
def _products(block: np.ndarray) -> tuple[float, float, float]:
    first = second = cross = 0.0
    for n in range(len(block)):
        a, b = np.float64(block[n, 0]), np.float64(block[n, 1])
        first, second, cross = first + a * a, second + b * b, cross + a * b
    return first, second, cross


class DriftWatch:
    """Two clocks make the delay of every source creep the same way, window after window."""

    def __init__(self, samplerate: int, hop: int) -> None:
        self.drifting = False
        self._hops = max(1, round(DRIFT_FRAME_S * samplerate / hop))
        self._frame = np.zeros((self._hops, hop, 2), np.float32)
        self._frame_s = self._hops * hop / samplerate
        self._frames = round(DRIFT_WINDOW_S / self._frame_s)
        self._sums = np.zeros((2, round(DRIFT_TOP_HZ * self._frame_s)), np.complex128)  # this window's and the last's
        self._rates: deque[float] = deque(maxlen=DRIFT_WINDOWS)
        self._count = 0

    def observe(self, block: np.ndarray) -> None:
        frames, hop = divmod(self._count, self._hops)
        self._frame[hop], self._count = block, (self._count + 1) % (self._hops * self._frames)
        if hop == self._hops - 1 and frames % 2:  # every other frame is enough
            first, second = fft.rfft(self._frame.reshape(-1, 2).T)[:, : self._sums.shape[1]].astype(np.complex128)
            cross = first * second.conj()
            self._sums[0] += cross / (abs(cross) + 1e-300)
        if not self._count:
            self._compare()

    def _compare(self) -> None:
        size = fft.next_fast_len(16 * self._sums.shape[1])
        peak = abs(fft.fft(self._sums[0] * self._sums[1].conj(), size)).argmax()
        self._rates.append(((peak + size // 2) % size - size // 2) / size / self._frames)
        self._sums[1], self._sums[0] = self._sums[0], 0
        rates, typical = np.array(self._rates), float(np.median(self._rates))
        agreeing = int(np.sum(abs(rates - typical) < 0.4 * abs(typical)))
        self.drifting = abs(typical) > LEAST_DRIFT and agreeing >= DRIFT_WINDOWS - (4 if self.drifting else 1)


class FaultWatch:
    def __init__(self, samplerate: int, hop: int) -> None:
        self.fault: Fault | None = None
        self._drift, self._hop_s = DriftWatch(samplerate, hop), hop / samplerate
        self._suspect: Fault | None = None
        self._suspect_s = 0.0

    def usable(self, block: np.ndarray) -> bool:
        """Look at the next clean (hop, 2) frames, and say whether they are fit to learn from."""
        first, second, cross = _products(block)
        suspect: Fault | None = None
        if not first + second:
            suspect = "silent"
        elif min(first, second) < DEAD * max(first, second):
            suspect = "dead channel"
        elif cross * cross > (1 - COPY) * first * second:
            suspect = "identical channels"
        self._suspect_s = self._hop_s + self._suspect_s * (suspect == self._suspect)
        self._suspect = suspect
        if suspect is None:
            self._drift.observe(block)
            self.fault = "clock drift" if self._drift.drifting else None
        elif self._suspect_s >= PATIENCE_S[suspect]:
            self.fault = suspect
        return suspect in (None, "silent")
