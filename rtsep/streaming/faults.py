"""Watches live input for what makes separation impossible, so that the user can be told."""

from collections import deque

import numpy as np
from scipy import fft

from rtsep.dsp.faults import Fault, classify
from rtsep.dsp.jit import kernel

CLIPPED = 0.1  # share of samples at which clipping has bent the directions too far to learn from
FLAT = 5e-4  # of a clipped sample: how far the next may differ, as the DC that is taken off changes
PATIENCE_S = {"silent": 1.0, "dead channel": 0.25, "identical channels": 0.25}

DRIFT_FRAME_S, DRIFT_TOP_HZ = 0.128, 3000  # every other frame is looked at
DRIFT_LAG, DRIFT_WINDOW = 4, 8  # of those frames: each is compared with one 1 s earlier, and 2 s give one estimate
DRIFT_ESTIMATES = 9  # swaying talkers shift the delay too, but turn back sooner than this
LEAST_DRIFT, WORST_DRIFT = 8e-6, 40e-6  # slower drift costs next to nothing; faster leaves nothing to gain


@kernel
def _flat_tops(block: np.ndarray) -> float:
    """The share of samples that are large and do not change."""
    samples, flat, large = block.reshape(-1), 0, np.float32(0)
    for i in range(len(samples)):
        large += abs(samples[i]) / np.float32(len(samples))
    now = samples[block.shape[1] :]
    for i in range(len(now)):
        flat += (abs(now[i]) > 0.5 * large) & (abs(now[i] - samples[i]) < np.float32(FLAT) * abs(now[i]))
    return flat / len(samples)


@kernel
def _products(block: np.ndarray) -> np.ndarray:
    """(microphone, microphone)."""
    products = np.empty((block.shape[1], block.shape[1]))
    for i in range(len(products)):
        for j in range(i + 1):
            total = 0.0
            for n in range(len(block)):
                total += np.float64(block[n, i]) * block[n, j]
            products[i, j] = products[j, i] = total
    return products


class DriftWatch:
    """Two clocks make the delay of every source creep the same way, second after second."""

    def __init__(self, samplerate: int, hop: int) -> None:
        self.rate = 0.0  # of the drift, once it is certain
        self._hops, self._count = max(1, round(DRIFT_FRAME_S * samplerate / hop)), 0
        self._frame = np.zeros((self._hops, hop, 2), np.float32)
        self._turns = np.zeros(round(DRIFT_TOP_HZ * self._hops * hop / samplerate), np.complex128)
        self._phases: deque[np.ndarray] = deque(maxlen=DRIFT_LAG + 1)
        self._rates: deque[float] = deque(maxlen=DRIFT_ESTIMATES)

    def observe(self, block: np.ndarray) -> None:
        hop, self._count = self._count % (2 * self._hops), (self._count + 1) % (2 * self._hops * DRIFT_WINDOW)
        if hop < self._hops:
            self._frame[hop] = block[:, :2]
        elif hop == self._hops:
            first, second = fft.rfft(self._frame.reshape(-1, 2).T)[:, : len(self._turns)].astype(np.complex128)
            cross = first * second.conj()
            self._phases.append(cross / (abs(cross) + 1e-300))
            self._turns += self._phases[-1] * self._phases[0].conj()
        if not self._count:
            self._estimate()

    def _estimate(self) -> None:
        size = fft.next_fast_len(64 * len(self._turns), real=True)
        peak = int(fft.irfft(self._turns.astype(np.complex64), size).argmax())
        self._rates.append(((peak + size // 2) % size - size // 2) / size / (2 * DRIFT_LAG))
        self._turns[:] = 0
        typical = sorted(self._rates)[len(self._rates) // 2]
        agreeing = sum(abs(rate - typical) < 0.4 * abs(typical) for rate in self._rates)
        turned = sum(-1.2 < rate / (typical or 1) < 0 for rate in self._rates)  # wilder ones are changes of talker
        steady = agreeing >= 4 if self.rate else agreeing >= 6 and not turned and len(self._rates) == DRIFT_ESTIMATES
        self.rate = abs(typical) if steady and abs(typical) > LEAST_DRIFT else 0.0


class FaultWatch:
    def __init__(self, samplerate: int, hop: int) -> None:
        self.fault: Fault | None = None
        self._drift, self._hop_s = DriftWatch(samplerate, hop), hop / samplerate
        self._suspect: Fault | None = None
        self._suspect_s = 0.0

    @property
    def hopeless(self) -> bool:
        """Whether the microphones are better left as they are."""
        return self.fault in ("dead channel", "identical channels") or self._drift.rate > WORST_DRIFT

    def usable(self, block: np.ndarray, apart: bool) -> bool:
        """Look at the next clean (hop, microphone) frames, and say whether they are fit to learn from.

        If the talkers are `apart`, each on a channel of their own, a silent channel is only a listener's.
        """
        suspect = classify(_products(block).tolist())
        self._suspect_s = self._hop_s + self._suspect_s * (suspect == self._suspect)
        self._suspect = suspect
        if apart and suspect == "dead channel":
            self.fault = None
        elif suspect is None:
            self._drift.observe(block)
            self.fault = "clock drift" if self._drift.rate else None
        elif self._suspect_s >= PATIENCE_S[suspect]:
            self.fault = suspect
        click = suspect == "dead channel" and self._suspect_s == self._hop_s  # one huge sample makes it seem so
        return suspect != "identical channels" and not click and _flat_tops(block) < CLIPPED
