"""An FIR filter bank that adds no delay and changes its filters without a click.

The first `block` taps are applied directly. The others are applied a block ahead of time, in partitions of that size by
overlap-save, and that work is spread over the block so that no one call pays for all of it. Microphones and outputs
are taken two by two, and an odd one gets a silent partner.

There are two banks of filters. One writer fills the spare bank and raises OFFERED; one reader fades over to it and
raises TAKEN, which frees the other bank. Neither ever waits.
"""

from typing import NamedTuple

import numpy as np
import rocket_fft
from scipy import fft

from rtsep.dsp.atomics import load_acquire, store_release
from rtsep.dsp.jit import kernel, realtime

FADE_BLOCKS = 2  # 10 to 16 ms
OFFERED, TAKEN, FILL, NEWEST, SUMMED, CHANGE = range(6)  # indices into `counters`


class Convolver(NamedTuple):
    heads: np.ndarray  # (bank, output, microphone, block), the latest tap first
    tails: np.ndarray  # (bank, partition, output, microphone, real or imaginary, bin)
    recent: np.ndarray  # (microphone, 2 · block): the last block and the one that is filling
    history: np.ndarray  # (partition, microphone, real or imaginary, bin), a ring of input spectra
    sums: np.ndarray  # (bank, output, real or imaginary, bin): the tails' share of the next block, so far
    ahead: np.ndarray  # (bank, output, 2 · block): the second half is the tails' share of this block
    spectrum: np.ndarray  # complex (bin,), scratch
    axis: np.ndarray  # [0], as rocket-fft wants it
    # OFFERED, TAKEN: filters so far; bank TAKEN % 2 is heard. FILL: frames in this block. NEWEST: its place in the
    # history. SUMMED: partitions in `sums`. CHANGE: 0 at rest, 1 while the new bank's tail builds up, then fading.
    counters: np.ndarray


def new_convolver(length: int, microphones: int = 2, outputs: int = 2) -> Convolver:
    """Silent until filters of up to `length` taps are offered or installed."""
    block = 2 ** round(np.log2(2 * np.sqrt(length)))  # head and tail then cost about the same
    partitions = max(1, -(-length // block) - 1)
    bins, microphones, outputs = block + 1, microphones + microphones % 2, outputs + outputs % 2
    shapes = [
        (2, outputs, microphones, block),
        (2, partitions, outputs, microphones, 2, bins),
        (microphones, 2 * block),
        (partitions, microphones, 2, bins),
        (2, outputs, 2, bins),
        (2, outputs, 2 * block),
    ]
    heads, tails, recent, history, sums, ahead = (np.zeros(shape, np.float32) for shape in shapes)
    scratch, axis, counters = np.zeros(bins, np.complex64), np.zeros(1, np.uint64), np.zeros(6, np.int64)
    return Convolver(heads, tails, recent, history, sums, ahead, scratch, axis, counters)


def install(convolver: Convolver, taps: np.ndarray, bank: int) -> None:
    """Write taps (output, microphone, tap) into a bank that is not being read."""
    block, partitions = convolver.heads.shape[3], convolver.tails.shape[1]
    padded = np.zeros((*convolver.heads.shape[1:3], partitions + 1, block), np.float32)
    padded.reshape(*padded.shape[:2], -1)[tuple(map(slice, taps.shape))] = taps
    convolver.heads[bank] = padded[:, :, 0, ::-1]
    spectra = fft.rfft(padded[:, :, 1:], 2 * block).transpose(2, 0, 1, 3)
    convolver.tails[bank, :, :, :, 0], convolver.tails[bank, :, :, :, 1] = spectra.real, spectra.imag


@kernel
def spare_bank(counters: np.ndarray) -> int:
    """The bank that the writer may fill, or −1 while the last offer has not been taken."""
    taken = load_acquire(counters, TAKEN)  # so no write to the bank comes before the reader's last read of it
    return (taken + 1) % 2 if taken == counters[OFFERED] else -1


@kernel
def offer(counters: np.ndarray) -> None:
    """Hand over the spare bank."""
    store_release(counters, OFFERED, counters[OFFERED] + 1)  # so the reader sees the whole bank


@kernel
def room(convolver: Convolver) -> int:
    """The most frames that the next call of `convolve` may take."""
    return convolver.heads.shape[3] - convolver.counters[FILL]


@kernel
def convolve(convolver: Convolver, x: np.ndarray, y: np.ndarray) -> None:
    """Filter (frames, microphone) into y (frames, output), for at most `room` frames."""
    counters, block = convolver.counters, convolver.heads.shape[3]
    fill, bank, change = counters[FILL], counters[TAKEN] % 2, counters[CHANGE]
    for m in range(x.shape[1]):
        for n in range(len(x)):
            convolver.recent[m, block + fill + n] = x[n, m]
    _mix_in(convolver, bank, y, 1.0, 0.0)
    if change > 1:
        step = 1 / (FADE_BLOCKS * block)
        _mix_in(convolver, 1 - bank, y, ((change - 2) * block + fill + 1) * step, step)
    counters[FILL] = fill + len(x)
    _sum_partitions(convolver, (convolver.history.shape[0] - 1) * counters[FILL] // block)
    if counters[FILL] == block:
        _finish_block(convolver)


@realtime
def _mix_in(convolver: Convolver, bank: int, y: np.ndarray, share: float, step: float) -> None:
    """Move y toward this bank's output by `share`, which grows by `step` with each frame."""
    heads, block, fill = convolver.heads[bank], convolver.heads.shape[3], convolver.counters[FILL]
    ahead = convolver.ahead[bank]
    for n in range(len(y)):
        oldest = np.uint64(fill + n + 1)  # unsigned indices cannot wrap round, which lets the loop vectorise
        for k in range(0, y.shape[1], 2):
            first, second = ahead[k, block + fill + n], ahead[k + 1, block + fill + n]
            for m in range(0, heads.shape[1], 2):
                h00, h01, h10, h11 = heads[k, m], heads[k, m + 1], heads[k + 1, m], heads[k + 1, m + 1]
                left, right = convolver.recent[m], convolver.recent[m + 1]
                for t in range(block):
                    a, b = left[oldest + np.uint64(t)], right[oldest + np.uint64(t)]
                    first += h00[t] * a + h01[t] * b
                    second += h10[t] * a + h11[t] * b
            y[n, k] = y[n, k] + share * (first - y[n, k]) if step else first
            if k + 1 < y.shape[1]:
                y[n, k + 1] = y[n, k + 1] + share * (second - y[n, k + 1]) if step else second
        share += step


@realtime
def _sum_partitions(convolver: Convolver, due: int) -> None:
    """Add partitions to the next block's sums, the oldest input first, until `due` of them are in."""
    counters, partitions = convolver.counters, convolver.history.shape[0]
    for done in range(counters[SUMMED], due):
        partition = partitions - 1 - done
        past = convolver.history[(counters[NEWEST] - partition) % partitions]
        for turn in range(2 if counters[CHANGE] else 1):
            bank = (counters[TAKEN] + turn) % 2
            for k in range(convolver.sums.shape[1]):
                h = convolver.tails[bank, partition, k]
                real, imaginary = convolver.sums[bank, k, 0], convolver.sums[bank, k, 1]
                for m in range(0, len(past), 2):
                    x0r, x0i, x1r, x1i = past[m, 0], past[m, 1], past[m + 1, 0], past[m + 1, 1]
                    h0r, h0i, h1r, h1i = h[m, 0], h[m, 1], h[m + 1, 0], h[m + 1, 1]
                    for f in range(len(real)):
                        first = h0r[f] * x0r[f] - h0i[f] * x0i[f] + h1r[f] * x1r[f] - h1i[f] * x1i[f]
                        second = h0r[f] * x0i[f] + h0i[f] * x0r[f] + h1r[f] * x1i[f] + h1i[f] * x1r[f]
                        real[f], imaginary[f] = real[f] + first, imaginary[f] + second
    counters[SUMMED] = due


@realtime
def _finish_block(convolver: Convolver) -> None:
    counters, spectrum, block = convolver.counters, convolver.spectrum, convolver.heads.shape[3]
    for m in range(len(convolver.recent)):
        recent, newest = convolver.recent[m], convolver.history[counters[NEWEST], m]
        rocket_fft.r2c(recent, spectrum, convolver.axis, True, 1.0, 1)
        for f in range(block + 1):
            newest[0, f], newest[1, f] = spectrum[f].real, spectrum[f].imag
        for n in range(block):
            recent[n] = recent[block + n]
    _sum_partitions(convolver, convolver.history.shape[0])
    for turn in range(2 if counters[CHANGE] else 1):
        bank = (counters[TAKEN] + turn) % 2
        for k in range(convolver.sums.shape[1]):
            sums = convolver.sums[bank, k]
            for f in range(block + 1):
                spectrum[f] = complex(sums[0, f], sums[1, f])
                sums[0, f] = sums[1, f] = 0
            rocket_fft.c2r(spectrum, convolver.ahead[bank, k], convolver.axis, False, 0.5 / block, 1)
    counters[FILL] = counters[SUMMED] = 0
    counters[NEWEST] = (counters[NEWEST] + 1) % convolver.history.shape[0]
    if counters[CHANGE] > FADE_BLOCKS:
        counters[CHANGE] = 0
        store_release(counters, TAKEN, counters[TAKEN] + 1)
    elif counters[CHANGE] or load_acquire(counters, OFFERED) > counters[TAKEN]:
        counters[CHANGE] += 1
