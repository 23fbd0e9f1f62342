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
from rtsep.postfilter.features import MICROPHONE, OUTPUT, REST
from rtsep.postfilter.stream import GLIDE_S, QUICK_DELAY_S, REFERENCES, PostFilter, new_postfilter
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
    glides: np.ndarray  # each output's microphone, on its way to where the controls have it
    swapped: np.ndarray  # whether the outputs are to be exchanged, and how far they are
    bound: np.ndarray  # the most that the filters may put out, and the gain that holds them to it
    meters: np.ndarray  # each output's power, before any exchange
    microphones: np.ndarray  # (lookahead + block, 2): the clean input, which ends with the chunk at hand
    filtered: np.ndarray  # (block, 2), scratch


def new_chain(samplerate: int, lookahead: int = 2) -> Chain:
    """`lookahead` is the whole delay in frames, without `suppress` or `denoise`."""
    convolver = new_convolver(FILTER_STEPS * hop_of(samplerate))
    block, smoothing = convolver.heads.shape[3], max(1, min(round(QUICK_DELAY_S * samplerate), lookahead // 2))
    return Chain(
        samplerate,
        lookahead - smoothing,
        new_offsets(2),
        new_lag(samplerate),
        convolver,
        new_postfilter(samplerate, hop_of(samplerate), smoothing),
        np.array([0.0, 1.0]),
        np.zeros(2),
        np.array([0.0, 1.0]),
        np.zeros(2),
        np.zeros((lookahead - smoothing + block, 2), np.float32),
        np.zeros((block, 2), np.float32),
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
        peak = max(keep * peak, HEADROOM * max(abs(x[n, 0]), abs(x[n, 1])), 1e-60)
        gain, largest = min(gain + 2 * (1 - keep), 1.0), max(abs(y[n, 0]), abs(y[n, 1]))
        if not largest < np.inf:
            y[n, 0] = y[n, 1] = 0
        elif gain * largest > peak:
            gain = peak / largest
        y[n, 0], y[n, 1] = gain * y[n, 0], gain * y[n, 1]
    chain.bound[0], chain.bound[1] = peak, gain


@realtime
def _filter(chain: Chain, x: np.ndarray) -> None:
    """Hand the post-filter the filters' outputs, what each leaves of its microphone, and the microphones."""
    frames, microphones, step = len(x), chain.microphones, 1 / (GLIDE_S * chain.samplerate)
    fresh = microphones[chain.lookahead : chain.lookahead + frames]
    signals = chain.post.signals[:, postfilter.vacancy(chain.post) :]
    clean(chain.offsets, chain.samplerate, x, fresh)
    delay(chain.lag, fresh)
    convolve(chain.convolver, fresh, chain.filtered[:frames])
    _bound(chain, fresh, chain.filtered)
    for k in range(2):
        second, target = chain.glides[k], chain.post.controls[REFERENCES + k]
        for n in range(frames):
            second = min(second + step, 1.0) if target else max(second - step, 0.0)
            heard = (1 - second) * microphones[n, 0] + second * microphones[n, 1]
            signals[OUTPUT + k, n], signals[REST + k, n] = chain.filtered[n, k], heard - chain.filtered[n, k]
            signals[MICROPHONE + k, n] = microphones[n, k]
        chain.glides[k] = second
    for n in range(chain.lookahead):
        microphones[n, 0], microphones[n, 1] = microphones[frames + n, 0], microphones[frames + n, 1]


@realtime
def _exchange(chain: Chain, y: np.ndarray) -> None:
    """Last of all, so that what the other stages know of a talker stays with them."""
    share, step = chain.swapped[1], (2 * chain.swapped[0] - 1) / (SWAP_S * chain.samplerate)
    for n in range(len(y) if share or step > 0 else 0):
        share = min(max(share + step, 0.0), 1.0)
        y[n, 0], y[n, 1] = (1 - share) * y[n, 0] + share * y[n, 1], (1 - share) * y[n, 1] + share * y[n, 0]
    chain.swapped[1] = share


@realtime
def _meter(chain: Chain, y: np.ndarray) -> None:
    for k in range(2):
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
    """Separate float32 (frames, 2) into y through the chain that is pinned at this address. It never allocates."""
    chain, done = _unpin(address), 0
    while done < len(x):
        frames = min(len(x) - done, room(chain.convolver), postfilter.room(chain.post))
        _filter(chain, x[done : done + frames])
        postfilter.apply(chain.post, y[done : done + frames])
        _meter(chain, y[done : done + frames])
        _exchange(chain, y[done : done + frames])
        done += frames
