"""Short frames, and how far each of their bins is direct sound.

As in the precedence effect, a bin tells a direction when it rises above both the noise and its own recent past. A frame
is (row, bin): three rows that all microphones share, and then five for each baseline. Those are the four terms of x xᴴ,
scaled to unit power in each bin, and how far the bin is diffuse.
"""

from typing import NamedTuple

import numpy as np
import rocket_fft

from rtsep.dsp.baselines import baselines_of
from rtsep.dsp.guidance import BIN_HZ, BINS
from rtsep.dsp.jit import kernel
from rtsep.dsp.windows import hann
from rtsep.tracking.tuning import Tuning

FRAME_S = 1 / BIN_HZ
HOP_S = FRAME_S / 2
DIRECT, LOUD, SHARES, SHARED_ROWS = range(4)  # two weights from 0 to 1, and each bin's power over their mean
DIFFUSE, BASELINE_ROWS = 4, 5
LOWEST_BIN = 4  # 125 Hz
FLOOR_FRAMES = 64  # the noise floor is the least smoothed power in one to two times this many frames
SMOOTHING = 0.25  # per frame
LOUD_FALL, LOUD_RISE = 0.993, 1.1  # per frame, of each bin's loud sounds: they fall by 2 dB a second
LEAK = 0.025  # one channel counts as at least this much of the other, so that sound on one alone has a place too
IMBALANCE = 1e-6  # is added to both powers, for digital silence
BELIEVED = 1.2  # nepers between the channels' gains: one may only seem quiet, while its talker listens


class Onsets(NamedTuple):
    sound: np.ndarray  # (microphone, frames): half a step, and then the last one
    baselines: np.ndarray
    window: np.ndarray
    recent: np.ndarray  # (bin,). All powers are float64, so that any level fits
    smooth: np.ndarray
    loud: np.ndarray
    least: np.ndarray  # (2, bin): in the last FLOOR_FRAMES frames that are complete, and in those since
    frames: np.ndarray  # [frames so far]


def new_onsets(hop: int, microphones: int) -> Onsets:
    sound, least = np.zeros((microphones, 3 * hop // 2), np.float32), np.full((2, BINS), np.inf)
    recent, smooth, loud = np.zeros((3, BINS))
    return Onsets(sound, baselines_of(microphones), hann(hop), recent, smooth, loud, least, np.zeros(1, np.int64))


@kernel
def seen_from(frame: np.ndarray, baseline: int) -> np.ndarray:
    return frame[SHARED_ROWS + BASELINE_ROWS * baseline :]


@kernel
def _compare(spectrum: np.ndarray, other: np.ndarray, balance: float, rows: np.ndarray, powers: np.ndarray) -> None:
    """Fill a baseline's `rows`, and add to the `powers`."""
    ratio = np.exp(min(max(balance, -BELIEVED), BELIEVED))
    for f in range(BINS):
        a, b = np.complex128(spectrum[f]), np.complex128(other[f])
        first, second = (a.real**2 + a.imag**2) / ratio, (b.real**2 + b.imag**2) * ratio
        rows[DIFFUSE, f] = LOWEST_BIN <= f < BINS - 1 and min(first, second) > LEAK**2 * max(first, second)
        a, b = LEAK * ratio * b if first < LEAK**2 * second else a, LEAK / ratio * a if second < LEAK**2 * first else b
        first, second, cross = a.real**2 + a.imag**2, b.real**2 + b.imag**2, a * b.conjugate()
        power = first / ratio + second * ratio
        powers[f] += power
        scale = 1 / (power + 1e-200)
        rows[0, f], rows[1, f] = scale * first + IMBALANCE, scale * second + IMBALANCE
        rows[2, f], rows[3, f] = scale * cross.real, scale * cross.imag


@kernel
def _weigh(onsets: Onsets, tuning: Tuning, powers: np.ndarray, frame: np.ndarray) -> None:
    least, mean = onsets.least, powers[LOWEST_BIN:].mean() + 1e-200
    onsets.frames[0] += 1
    rate, renewed = max(SMOOTHING, 1 / onsets.frames[0]), onsets.frames[0] % FLOOR_FRAMES == 0
    for f in range(LOWEST_BIN, BINS - 1):
        around = (powers[f - 1] + 2 * powers[f] + powers[f + 1]) / 4
        onsets.smooth[f] += rate * (around - onsets.smooth[f]) + 1e-200
        least[1, f] = min(least[1, f], onsets.smooth[f] if rate == SMOOTHING else np.inf)
        masking = tuning.echo * onsets.recent[f] + tuning.noise * min(least[0, f], least[1, f])
        masking += tuning.faint * onsets.loud[f]
        frame[DIRECT, f] = (powers[f] / (powers[f] + masking + 1e-200)) ** 3 * f / (f + tuning.knee_bins)
        frame[LOUD, f], frame[SHARES, f] = powers[f] / (powers[f] + onsets.loud[f] + 1e-200), powers[f] / mean
        onsets.recent[f] += tuning.echo_rate * (around - onsets.recent[f]) + 1e-200
        highest = LOUD_RISE * onsets.loud[f] + tuning.noise * min(least[0, f], least[1, f])
        onsets.loud[f] = min(max(LOUD_FALL * onsets.loud[f], onsets.smooth[f]), highest)
        if renewed:
            least[0, f], least[1, f] = least[1, f], np.inf
    for b in range(len(onsets.baselines)):
        diffuse = seen_from(frame, b)[DIFFUSE]
        for f in range(BINS):
            diffuse[f] *= (np.float32(1) - np.sqrt(frame[DIRECT, f])) ** 2


@kernel
def take_onsets(onsets: Onsets, tuning: Tuning, block: np.ndarray, balances: np.ndarray) -> np.ndarray:
    """The two frames that end in a step's (hop, microphone) samples.

    Each baseline's first microphone is usually `balances` nepers louder.
    """
    size, half, sound = len(block), len(block) // 2, onsets.sound
    for m in range(len(sound)):
        for n in range(half):
            sound[m, n] = sound[m, size + n]
        for n in range(size):
            sound[m, half + n] = block[n, m]
    frames, axis = np.zeros((2, SHARED_ROWS + BASELINE_ROWS * len(balances), BINS), np.float32), np.zeros(1, np.uint64)
    spectra, windowed = np.zeros((len(sound), max(half + 1, BINS)), np.complex64), np.empty(size, np.float32)
    for t in range(2):
        for m in range(len(sound)):
            samples = sound[m, t * half :]
            for n in range(size):
                windowed[n] = onsets.window[n] * samples[n]
            rocket_fft.r2c(windowed, spectra[m, : half + 1], axis, True, 1.0, 1)
        powers = np.zeros(BINS)
        for b, (first, second) in enumerate(onsets.baselines):
            _compare(spectra[first], spectra[second], balances[b], seen_from(frames[t], b), powers)
        _weigh(onsets, tuning, powers, frames[t])
    return frames
