"""The audible chain, which the audio callback and `Separator.process` share: clean, convolve, bound, mask, meter.

One thread renders. Another may change `controls` and offer filters to the convolver, and any may read the meters.
"""

import math
from typing import NamedTuple

import numpy as np

from rtsep.dsp.atomics import load_acquire
from rtsep.dsp.jit import kernel, realtime
from rtsep.dsp.pinning import unpinner
from rtsep.dsp.samples import clean, new_offsets
from rtsep.postfilter.mask import GENTLE, STRONG, Mask, apply_mask, new_mask
from rtsep.streaming.convolver import Convolver, convolve, new_convolver, room

MASK_LOOKAHEAD_S = 0.001  # out of the whole look-ahead; it gains the mask far more than it costs the filters
SUPPRESS_DELAY_S = 0.006  # on top, for the strong mask's narrower bands
GLIDE_S = 0.08  # of every change of the controls
HEADROOM, PEAK_HOLD_S = 2.0, 0.2  # no source's image peaks this far above the microphones
METER_S = 0.1
FLOOR_RISE_PER_S = 0.5  # about 2 dB
ABOVE_FLOOR, ABOVE_CROSSTALK = 4.0, 0.02  # power ratios to the noise floor and to the other output that count as active

SUPPRESS, PRESENT = 2, 3  # indices into `controls`, after each output's microphone


class Chain(NamedTuple):
    samplerate: int
    lookahead: int  # of the filters alone
    offsets: np.ndarray
    convolver: Convolver
    gentle: Mask
    strong: Mask
    controls: np.ndarray  # the microphone that each output stands for; the strong mask or not; see `apply_mask`
    glides: np.ndarray  # the first three controls, on their way there
    bound: np.ndarray  # the most that the filters may put out, and the gain that holds them to it
    meters: np.ndarray  # each output's power, then the noise floor under their sum
    microphones: np.ndarray  # (lookahead + block, 2): the clean input, which ends with the chunk at hand
    signals: np.ndarray  # (block, 4), scratch: see Mask.history
    spare: np.ndarray  # (block, 2), scratch


def new_chain(samplerate: int, length: int, lookahead: int = 2, suppress: bool = False) -> Chain:
    """For filters of up to `length` taps. `lookahead` is the whole delay in frames, without `suppress`."""
    convolver, masked = new_convolver(length), max(1, min(round(MASK_LOOKAHEAD_S * samplerate), lookahead // 2))
    block = convolver.heads.shape[3]
    return Chain(
        samplerate,
        lookahead - masked,
        new_offsets(2),
        convolver,
        new_mask(samplerate, masked, GENTLE),
        new_mask(samplerate, masked + int(SUPPRESS_DELAY_S * samplerate), STRONG),
        np.array([0, 1, suppress, 0], np.int64),
        np.array([0, 1, suppress], np.float64),
        np.array([0.0, 1.0]),
        np.array([0, 0, np.inf]),
        np.zeros((lookahead - masked + block, 2), np.float32),
        np.zeros((block, 4), np.float32),
        np.zeros((block, 2), np.float32),
    )


def _chosen_mask(chain: Chain) -> Mask:
    return chain.strong if chain.controls[SUPPRESS] else chain.gentle


def latency(chain: Chain) -> int:
    """Frames from input to output, once the controls have glided to where they are set."""
    return chain.lookahead + _chosen_mask(chain).shapes.shape[1] // 2


def metered(chain: Chain, k: int) -> tuple[float, bool]:
    """Output k's level in dB, and whether it stands above both the noise and the other output's crosstalk."""
    *powers, floor = chain.meters.tolist()
    active = powers[k] > max(ABOVE_FLOOR * floor, ABOVE_CROSSTALK * powers[1 - k], 1e-40)
    return 10 * math.log10(powers[k] + 1e-20), active


def estimated_gain_db(chain: Chain) -> float:
    """The gain in SDR that the mask's depths suggest. The line was fitted with benchmarks/estimate.py."""
    return 2.5 * float(_chosen_mask(chain).depths.mean()) + 4.0


@realtime
def _glide(value: float, target: int, step: float) -> float:
    return min(value + step, 1.0) if target else max(value - step, 0.0)


@realtime
def _bound(chain: Chain, x: np.ndarray, y: np.ndarray) -> None:
    """Keep y near x's recent peak. Filters for close microphones amplify a knock or wind on one of them many times."""
    keep, peak, gain = 1 - 1 / (PEAK_HOLD_S * chain.samplerate), chain.bound[0], chain.bound[1]
    for n in range(len(x)):
        peak = max(keep * peak, HEADROOM * max(abs(x[n, 0]), abs(x[n, 1])), 1e-60)
        gain, largest = min(gain + 2 * (1 - keep), 1.0), max(abs(y[n, 0]), abs(y[n, 1]))
        if gain * largest > peak:
            gain = peak / largest
        y[n, 0], y[n, 1] = gain * y[n, 0], gain * y[n, 1]
    chain.bound[0], chain.bound[1] = peak, gain


@realtime
def _filter(chain: Chain, x: np.ndarray) -> None:
    """Fill `signals` with the filters' outputs and with what each leaves of its microphone."""
    frames, microphones, step = len(x), chain.microphones, 1 / (GLIDE_S * chain.samplerate)
    fresh = microphones[chain.lookahead : chain.lookahead + frames]
    clean(chain.offsets, chain.samplerate, x, fresh)
    convolve(chain.convolver, fresh, chain.spare[:frames])
    _bound(chain, fresh, chain.spare)
    for k in range(2):
        second, target = chain.glides[k], load_acquire(chain.controls, k)
        for n in range(frames):
            second = _glide(second, target, step)
            heard = (1 - second) * microphones[n, 0] + second * microphones[n, 1]
            chain.signals[n, k], chain.signals[n, 2 + k] = chain.spare[n, k], heard - chain.spare[n, k]
        chain.glides[k] = second
    for n in range(chain.lookahead):
        microphones[n, 0], microphones[n, 1] = microphones[frames + n, 0], microphones[frames + n, 1]


@realtime
def _mask(chain: Chain, y: np.ndarray) -> None:
    """Only the mask that is heard runs, or both while one gives way to the other."""
    present, target = load_acquire(chain.controls, PRESENT), load_acquire(chain.controls, SUPPRESS)
    glide, step = chain.glides[SUPPRESS], 1 / (GLIDE_S * chain.samplerate)
    apply_mask(chain.strong if glide == target == 1 else chain.gentle, chain.signals, y, present)
    if glide != target:
        apply_mask(chain.strong, chain.signals, chain.spare[: len(y)], present)
        for n in range(len(y)):
            glide = _glide(glide, target, step)
            share = max(0.0, min(2 * glide - 0.5, 1.0))  # a mask that has just started first refills its history
            for k in range(2):
                y[n, k] += share * (chain.spare[n, k] - y[n, k])
        chain.glides[SUPPRESS] = glide


@realtime
def _meter(chain: Chain, y: np.ndarray) -> None:
    meters, seconds = chain.meters, len(y) / chain.samplerate
    for k in range(2):
        energy = 1e-70
        for n in range(len(y)):
            energy += np.float64(y[n, k]) ** 2
        meters[k] += seconds / METER_S * (energy / len(y) - meters[k])
    total = meters[0] + meters[1]
    meters[2] = max(min(meters[2] * (1 + FLOOR_RISE_PER_S * seconds), total), 1e-5 * total)


_unpin = unpinner(new_chain(8000, 64))


@kernel
def render_at(address: int, x: np.ndarray, y: np.ndarray) -> None:
    """Separate float32 (frames, 2) into y through the chain that is pinned at this address. It never allocates."""
    chain, done = _unpin(address), 0
    while done < len(x):
        frames = min(len(x) - done, room(chain.convolver))
        _filter(chain, x[done : done + frames])
        _mask(chain, y[done : done + frames])
        _meter(chain, y[done : done + frames])
        done += frames
