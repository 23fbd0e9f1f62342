"""The audible chain, which the audio callback and `Separator.process` share: clean, align, convolve, post-filter.

One thread renders. Another may set the lag, the outputs' order, the post-filter's controls and its templates, and offer
filters to the convolver; any may read the meters. Templates change slowly, so one that is read while it is written does
no harm.
"""

import math
from typing import NamedTuple

import numpy as np
import rocket_fft

from rtsep.dsp.guidance import hop_of
from rtsep.dsp.jit import kernel, realtime
from rtsep.dsp.pinning import unpinner
from rtsep.dsp.samples import clean, new_offsets
from rtsep.postfilter import stream as postfilter
from rtsep.postfilter.stream import GLIDE_S, QUICK_DELAY_S, PostFilter, new_postfilter
from rtsep.streaming.convolver import Convolver, convolve, new_convolver, room
from rtsep.streaming.lag import Lag, delay, new_lag

FILTER_STEPS = 8  # of the tracker, in the length of the filters: 256 ms
HEADROOM, PEAK_HOLD_S = 2.0, 0.2  # no source's image peaks this far above the microphones
METER_S = 0.1
SWAP_S = 0.015


class Chain(NamedTuple):
    samplerate: int
    lookahead: int  # of the filters alone
    offsets: np.ndarray
    lag: Lag
    convolver: Convolver
    post: PostFilter
    glides: np.ndarray  # (output, microphone): its share, on the way to the post-filter's references
    order: np.ndarray  # the output that each place is to get
    routes: np.ndarray  # (place, output): its share, on the way to that order
    bound: np.ndarray  # the most that the filters may put out, and the gain that holds them to it
    meters: np.ndarray  # each output's power, before `order`
    microphones: np.ndarray  # (lookahead + block, microphone): the clean input, which ends with the chunk at hand
    filtered: np.ndarray  # (block, output), scratch


def new_chain(samplerate: int, lookahead: int = 2, microphones: int = 2, outputs: int = 2) -> Chain:
    """`lookahead` is the whole delay in frames, without `suppress` or `denoise`."""
    convolver = new_convolver(FILTER_STEPS * hop_of(samplerate), microphones, outputs)
    block, smoothing = convolver.heads.shape[3], max(1, min(round(QUICK_DELAY_S * samplerate), lookahead // 2))
    return Chain(
        samplerate,
        lookahead - smoothing,
        new_offsets(microphones),
        new_lag(samplerate),
        convolver,
        new_postfilter(samplerate, hop_of(samplerate), smoothing, microphones, outputs),
        np.eye(outputs, microphones),
        np.arange(outputs),
        np.eye(outputs),
        np.array([0.0, 1.0]),
        np.zeros(outputs),
        np.zeros((lookahead - smoothing + block, microphones), np.float32),
        np.zeros((block, outputs), np.float32),
    )


def latency(chain: Chain) -> int:
    """Frames from input to output, once the controls have glided to where they are set."""
    return chain.lookahead + postfilter.delay_of(chain.post)


def level_db(chain: Chain, k: int) -> float:
    return 10 * math.log10(chain.meters[k] + 1e-20)


@realtime
def _bound(chain: Chain, x: np.ndarray, y: np.ndarray) -> None:
    """Keep y near x's recent peak. Filters for close microphones amplify a knock or wind on one of them many times."""
    keep, peak, gain = 1 - 1 / (PEAK_HOLD_S * chain.samplerate), chain.bound[0], chain.bound[1]
    for n in range(len(x)):
        heard, largest, finite = 0.0, 0.0, True
        for m in range(x.shape[1]):
            heard = max(heard, abs(x[n, m]))
        for k in range(y.shape[1]):
            largest, finite = max(largest, abs(y[n, k])), finite & (abs(y[n, k]) < np.inf)
        peak, gain = max(keep * peak, HEADROOM * heard, 1e-60), min(gain + 2 * (1 - keep), 1.0)
        if finite and gain * largest > peak:
            gain = peak / largest
        if gain < 1 or not finite:
            for k in range(y.shape[1]):
                y[n, k] = gain * y[n, k] if finite else 0
    chain.bound[0], chain.bound[1] = peak, gain


@realtime
def _pick(x: np.ndarray, column: int, shares: np.ndarray, step: float, out: np.ndarray) -> None:
    """Fill `out` from a `column` of x. The columns' `shares` glide there by a `step` in each frame."""
    for n in range(len(out)):
        out[n] = 0
    for m in range(len(shares)):
        share, slope = shares[m], step if m == column else -step
        if share == 1 and m == column:
            for n in range(len(out)):
                out[n] += x[n, m]
        elif share or m == column:
            for n in range(len(out)):
                share = min(max(share + slope, 0.0), 1.0)
                out[n] += share * x[n, m]
            shares[m] = share


@realtime
def _filter(chain: Chain, x: np.ndarray) -> None:
    """Hand the post-filter the filters' outputs, what each leaves of its microphone, and the microphones."""
    frames, microphones, post, at = len(x), chain.microphones, chain.post, postfilter.vacancy(chain.post)
    fresh = microphones[chain.lookahead : chain.lookahead + frames]
    clean(chain.offsets, chain.samplerate, x, fresh)
    delay(chain.lag, fresh)
    convolve(chain.convolver, fresh, chain.filtered[:frames])
    _bound(chain, fresh, chain.filtered)
    for k in range(len(post.outputs)):
        output, rest = post.outputs[k, at:], post.rests[k, at : at + frames]
        _pick(microphones, post.references[k], chain.glides[k], 1 / (GLIDE_S * chain.samplerate), rest)
        for n in range(frames):
            output[n], rest[n] = chain.filtered[n, k], rest[n] - chain.filtered[n, k]
    for m in range(len(post.microphones)):
        for n in range(frames):
            post.microphones[m, at + n] = microphones[n, m]
    held, later = microphones.reshape(-1), microphones[frames:].reshape(-1)
    for i in range(chain.lookahead * microphones.shape[1]):
        held[i] = later[i]


@realtime
def _meter(chain: Chain, y: np.ndarray) -> None:
    for k in range(y.shape[1]):
        energy = 1e-70
        for n in range(len(y)):
            energy += np.float64(y[n, k]) ** 2
        chain.meters[k] += len(y) / chain.samplerate / METER_S * (energy / len(y) - chain.meters[k])


_unpin = unpinner(new_chain(8000))


@kernel
def prime_at(address: int) -> None:
    """Transform there and back at each size, since the FFT allocates its plans anew for every thread."""
    chain = _unpin(address)
    convolver, features = chain.convolver, chain.post.features
    for frame, spectrum in (convolver.recent[0], convolver.spectrum), (features.frame, features.spectrum):
        rocket_fft.r2c(frame, spectrum[: len(frame) // 2 + 1], convolver.axis, True, 1.0, 1)
        rocket_fft.c2r(spectrum[: len(frame) // 2 + 1], frame, convolver.axis, False, 1 / len(frame), 1)


@kernel
def render_at(address: int, x: np.ndarray, y: np.ndarray) -> None:
    """Separate float32 (frames, microphone) into y, through the chain that is pinned here. It never allocates."""
    chain, done = _unpin(address), 0
    while done < len(x):
        frames = min(len(x) - done, room(chain.convolver), postfilter.room(chain.post))
        _filter(chain, x[done : done + frames])
        sources = chain.filtered[:frames]
        postfilter.apply(chain.post, sources)
        _meter(chain, sources)
        for k in range(y.shape[1]):  # last of all, so that what the other stages know of a talker stays with them
            _pick(sources, chain.order[k], chain.routes[k], 1 / (SWAP_S * chain.samplerate), y[done : done + frames, k])
        done += frames
