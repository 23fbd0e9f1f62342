"""Carries sound from one clock to another: a ring, read through a resampler whose ratio holds the delay steady.

The ring's fill jumps by whole blocks, so the delay is measured against time instead: the sender notes when its frame 0
would have been sent. The delay aimed at is the least that would lately have been enough, so it suits any block sizes
and any jitter. No resampling library can be called without the interpreter lock and without allocating.
"""

from typing import NamedTuple

import numpy as np

from rtsep.dsp.atomics import load_acquire, store_release
from rtsep.dsp.jit import kernel
from rtsep.streaming.ring import READ, WRITTEN, Ring, new_ring, push

TAPS = 32  # of the windowed sinc, at the lower of the two rates
PHASES = 128  # interpolating between so many leaves errors below the window's
KAISER_BETA = 8.0  # images 80 dB down
BANDWIDTH = 0.9  # of the lower Nyquist frequency
CAPACITY_S = 4.0  # twice what the longest blocks at the lowest rate need

MOST_TRIM = 0.002  # ten times what crystals differ by, and still only 3.5 cents
SMOOTHING_S = 0.5  # of the measured delay, against the scheduler's jitter
STIFFNESS_PER_S = 0.4  # a step of 200 ppm moves the delay by under half a millisecond
JITTER_MARGIN = 1.5  # over the worst jitter so far, since worse is to come
HEADROOM_S = 0.002  # on top of that
FORGETTING_S = 120.0  # of the delay that one late block asked for
MOST_JITTER_S = 0.1  # a longer wait is a dropout, and no reason for more delay
SKIP_S = 0.05  # more surplus than this is dropped at once, since trimming it away would take half a minute

ORIGIN_NS, BLOCK = range(2)  # `sender`
POSITION, DELAY, ENOUGH, DRIFT, FLOWING = range(5)  # `servo`; in the sender's frames, but for the last two
PULLS, BREAKS = range(2)  # `counts`


class Bridge(NamedTuple):
    ring: Ring
    rates: np.ndarray  # float64: the sender's and the receiver's, nominal
    sincs: np.ndarray  # float32 (PHASES + 1, tap)
    sender: np.ndarray  # int64, written by the sender
    servo: np.ndarray  # float64, the receiver's own
    counts: np.ndarray  # int64, written by the receiver

    @property
    def delay_s(self) -> float:
        return float(self.servo[DELAY] / self.rates[0])


def new_bridge(sender_rate: int, receiver_rate: int, channels: int = 2) -> Bridge:
    narrowing = min(1, receiver_rate / sender_rate)
    half = round(TAPS / 2 / narrowing)
    distance = np.arange(1 - half, half + 1) - np.linspace(0, 1, PHASES + 1)[:, None]
    sincs = np.sinc(BANDWIDTH * narrowing * distance) * np.i0(KAISER_BETA * np.sqrt(1 - (distance / half) ** 2))
    return Bridge(
        new_ring(round(CAPACITY_S * sender_rate), channels),
        np.array([sender_rate, receiver_rate], float),
        (sincs / sincs.sum(1, keepdims=True)).astype(np.float32),
        np.zeros(2, np.int64),
        np.zeros(5),
        np.zeros(2, np.int64),
    )


@kernel
def send(bridge: Bridge, block: np.ndarray, time_ns: int, device_block: int) -> None:
    """`block` may be one part of what the device delivered, which is `device_block` frames."""
    push(bridge.ring, block)
    store_release(bridge.sender, BLOCK, device_block)
    store_release(bridge.sender, ORIGIN_NS, time_ns - int(bridge.ring.cursors[WRITTEN] * 1e9 / bridge.rates[0]))


@kernel
def receive(bridge: Bridge, out: np.ndarray, time_ns: int) -> None:
    """Fill (frames, the first channels), with silence while the sender is behind."""
    servo, rate, half = bridge.servo, bridge.rates[0], bridge.sincs.shape[1] // 2
    written = load_acquire(bridge.ring.cursors, WRITTEN)
    present = (time_ns - load_acquire(bridge.sender, ORIGIN_NS)) * 1e-9 * rate
    seconds = len(out) / bridge.rates[1]
    reach = seconds * rate * (1 + MOST_TRIM) + half + 1  # how far past the position this call may read
    store_release(bridge.counts, PULLS, bridge.counts[PULLS] + 1)

    enough = load_acquire(bridge.sender, BLOCK) + reach
    if servo[FLOWING]:
        servo[DELAY] += (present - servo[POSITION] - servo[DELAY]) * seconds / (seconds + SMOOTHING_S)
        to_spare = written - servo[POSITION] - reach
        enough += min(JITTER_MARGIN * max(servo[DELAY] - to_spare - enough, 0), MOST_JITTER_S * rate)
    servo[ENOUGH] = max(enough, servo[ENOUGH] * (1 - seconds / FORGETTING_S))
    target = servo[ENOUGH] + HEADROOM_S * rate

    if servo[FLOWING] and (servo[POSITION] + reach > written or servo[DELAY] > target + SKIP_S * rate):
        servo[FLOWING] = False
        store_release(bridge.counts, BREAKS, bridge.counts[BREAKS] + 1)
    if not servo[FLOWING]:
        start = present - target
        if start < max(servo[POSITION], half) or start + reach > written:
            out[:] = 0
            return
        servo[POSITION], servo[DELAY], servo[FLOWING] = start, target, True

    surplus_s = (servo[DELAY] - target) / rate
    trim = servo[DRIFT] + STIFFNESS_PER_S * surplus_s
    if abs(trim) < MOST_TRIM:
        servo[DRIFT] += STIFFNESS_PER_S**2 / 4 * surplus_s * seconds  # critically damped
    step = rate / bridge.rates[1] * (1 + min(max(trim, -MOST_TRIM), MOST_TRIM))
    _resample(bridge.ring.frames, bridge.sincs, servo[POSITION], step, out)
    servo[POSITION] += step * len(out)
    store_release(bridge.ring.cursors, READ, int(servo[POSITION]) - half)


@kernel
def _resample(frames: np.ndarray, sincs: np.ndarray, position: float, step: float, out: np.ndarray) -> None:
    capacity, taps = len(frames), sincs.shape[1]
    for n in range(len(out)):
        whole = int(position + n * step)
        fine = (position + n * step - whole) * PHASES
        phase, blend = int(fine), np.float32(fine - int(fine))
        for first in range(0, out.shape[1], 2):
            slot, second = (whole + 1 - taps // 2) % capacity, min(first + 1, out.shape[1] - 1)
            left = right = np.float32(0)
            for tap in range(taps):
                weight = sincs[phase, tap] + blend * (sincs[phase + 1, tap] - sincs[phase, tap])
                left += weight * frames[slot, first]
                right += weight * frames[slot, second]
                slot = slot + 1 if slot + 1 < capacity else 0
            out[n, first], out[n, second] = left, right
