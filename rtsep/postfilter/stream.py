"""The post-filter on a stream. Gains become short linear-phase filters, which glide from one hop to the next."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from rtsep.dsp.jit import realtime
from rtsep.dsp.vector_math import sigmoid
from rtsep.dsp.windows import leaning
from rtsep.postfilter.features import BANDS, Features, describe, new_features, triangles
from rtsep.postfilter.gains import CAREFUL, ERROR, MUTING, QUICK, SPEECH, keep_unshared, remove_noise, share_out
from rtsep.postfilter.network import Network, advance, forget, new_network, trained

HOP_S = 0.004
QUICK_DELAY_S = 0.001  # out of the whole look-ahead; it gains the post-filter far more than it costs the filters
CAREFUL_DELAY_S = 0.006  # on top, for the narrower bands of `suppress` and `denoise`
GLIDE_S = 0.08  # from one of those delays to the other
SHUT = 0.003  # the gain of an empty output: −50 dB, not the digital silence that other programs take for a fault
NEWCOMER = 30.0  # how many times more than the talker explains an empty output's microphone must hear, to open it
REACHING = 0.07  # the share of a talker's power that is taken to reach that microphone, where no template says
BELIEF_S = 0.1, 2.0  # over which the beliefs are averaged, for who speaks and for how well it goes

SUPPRESS, DENOISE_MB = 0, 1  # indices into `controls`; the second is in hundredths of a decibel
# Rows of `beliefs`, which are powers:
HEARD, SPOKEN, WRONG = 0, 1, 2


class Smoother(NamedTuple):
    """Filters of one length."""

    shapes: np.ndarray  # (band, tap), which add up to a pure delay
    filters: np.ndarray  # (at the start of the hop or change over it, y or r, output, tap)


class PostFilter(NamedTuple):
    outputs: np.ndarray  # (output, frames) of the filters. They end with the hop that is filling
    rests: np.ndarray  # what each leaves of its microphone
    microphones: np.ndarray
    fill: np.ndarray  # [frames in that hop]
    hop: int
    controls: np.ndarray  # for another thread to set
    references: np.ndarray  # the microphone that each output stands for, likewise
    present: np.ndarray  # whether it has a talker, likewise
    stale: np.ndarray  # [whether to forget all that was heard], likewise
    glide: np.ndarray  # [from 0 for the quick filters to 1 for the careful ones]
    beliefs: np.ndarray  # (span, row, output), for any thread to read
    features: Features
    network: Network
    denoiser: Network  # the same, trained on noisier scenes. It runs only for `denoise`
    quick: Smoother
    careful: Smoother
    gains: np.ndarray  # (y or r, output, band), scratch
    spare: np.ndarray  # (hop, output), scratch


def band_shapes(samplerate: int, delay: int) -> np.ndarray:
    """Each band as a filter that delays by `delay` frames."""
    lags, size = np.arange(1 - delay, delay + 1), 2 * fft.next_fast_len(samplerate // 16, real=True)
    shapes = fft.irfft(triangles(fft.rfftfreq(size, 1 / samplerate)))[:, lags]
    return np.ascontiguousarray(shapes * np.cos(np.pi / 2 * lags / (delay + 1)) ** 0.6, np.float32)


def _new_smoother(samplerate: int, delay: int, outputs: int) -> Smoother:
    filters = np.zeros((2, 2, outputs, 2 * delay), np.float32)
    filters[0, 0, :, delay - 1] = 1
    return Smoother(band_shapes(samplerate, delay), filters)


def new_postfilter(samplerate: int, size: int, delay: int, microphones: int, outputs: int) -> PostFilter:
    """For the tracker's frames of `size`. It delays by `delay` frames, or more when it is careful."""
    hop = round(HOP_S * samplerate)
    return PostFilter(
        np.zeros((outputs, size + hop), np.float32),
        np.zeros((outputs, size + hop), np.float32),
        np.zeros((microphones, size + hop), np.float32),
        np.zeros(1, np.int64),
        hop,
        np.zeros(2, np.int64),
        np.arange(outputs),
        np.zeros(outputs, np.int64),
        np.zeros(1, np.bool_),
        np.zeros(1),
        np.zeros((len(BELIEF_S), 3, outputs)),
        new_features(samplerate, leaning(size), HOP_S, microphones, outputs),
        new_network(trained("stream")[0], outputs),
        new_network(trained("noise")[0], outputs),
        _new_smoother(samplerate, delay, outputs),
        _new_smoother(samplerate, delay + int(CAREFUL_DELAY_S * samplerate), outputs),
        np.zeros((2, outputs, BANDS), np.float32),
        np.zeros((hop, outputs), np.float32),
    )


def delay_of(post: PostFilter) -> int:
    """In frames, once it has glided to where the controls are set."""
    return (post.careful if post.controls.any() else post.quick).shapes.shape[1] // 2


@realtime
def _smooth(post: PostFilter, smoother: Smoother, y: np.ndarray) -> None:
    """Fill y with the hop's next frames."""
    taps, fill = smoother.shapes.shape[1], post.fill[0]
    oldest = len(post.features.window) + fill + 1 - taps
    for k in range(len(post.outputs)):
        own, rest = post.outputs[k, oldest:], post.rests[k, oldest:]
        keep, take = smoother.filters[0, 0, k], smoother.filters[0, 1, k]
        more_keep, more_take = smoother.filters[1, 0, k], smoother.filters[1, 1, k]
        for n in range(len(y)):
            start = change = np.float32(0)
            for t in range(taps):
                at = np.uint64(n + t)  # unsigned indices cannot wrap round, which lets the loop vectorise
                start += keep[t] * own[at] + take[t] * rest[at]
                change += more_keep[t] * own[at] + more_take[t] * rest[at]
            y[n, k] = start + change * np.float32((fill + n + 1) / post.hop)


@realtime
def _choose_gains(post: PostFilter, careful: bool) -> None:
    gains, controls, results = post.gains, post.controls, post.network.results
    talkers = post.present.sum()
    if talkers > 1:
        bids = CAREFUL if careful else QUICK
        keep_unshared(results, bids, post.features.powers)
        share_out(results, bids, MUTING * careful * controls[SUPPRESS], post.present, gains)
    for k in range(len(post.present)):
        if talkers and not post.present[k]:
            gains[:, k] = _newcomer(post, k)
        elif talkers < 2:  # the microphone, whole
            gains[:, k] = 1
    if careful and controls[DENOISE_MB]:
        advance(post.denoiser, post.features.values)
        remove_noise(post.denoiser.results, 10 ** (-controls[DENOISE_MB] / 2000), gains)


@realtime
def _newcomer(post: PostFilter, empty: int) -> float:
    """The gain of an empty output. On a track of their own, a newcomer is heard before the tracker knows them."""
    powers, explained = post.features.powers, 1e-200
    for k in range(len(powers)):
        template = post.features.templates[k]
        reaching = template[empty].sum() / template[k].sum() if len(post.microphones) == 2 else REACHING
        explained += post.present[k] * reaching * powers[k].sum()
    return min(max(powers[empty].sum() / (NEWCOMER * explained) - 1, SHUT), 1.0)


@realtime
def _design(post: PostFilter, smoother: Smoother, careful: bool) -> None:
    _choose_gains(post, careful)
    for part in range(2):
        for k in range(len(post.outputs)):
            start, change = smoother.filters[0, part, k], smoother.filters[1, part, k]
            for t in range(len(start)):
                start[t] += change[t]
                change[t] = -start[t]
            for band in range(BANDS):
                gain, shape = post.gains[part, k, band], smoother.shapes[band]
                for t in range(len(change)):
                    change[t] += gain * shape[t]


@realtime
def _believe(post: PostFilter) -> None:
    results = post.network.results
    for k in range(len(post.outputs)):
        heard = spoken = wrong = 1e-200
        for band in range(BANDS):
            power = post.features.powers[k, band]
            heard += power
            spoken += power * sigmoid(results[SPEECH, k * BANDS + band])
            wrong += power * sigmoid(results[ERROR, k * BANDS + band])
        for span in range(len(BELIEF_S)):
            for row, power in ((HEARD, heard), (SPOKEN, spoken), (WRONG, wrong)):
                post.beliefs[span, row, k] += HOP_S / BELIEF_S[span] * (power - post.beliefs[span, row, k])


@realtime
def _forget(post: PostFilter) -> None:
    post.stale[0] = False
    post.features.hops[:] = 0
    post.beliefs[:] = 0
    forget(post.network)
    forget(post.denoiser)


@realtime
def room(post: PostFilter) -> int:
    """The most frames that the next call of `apply` may take."""
    return post.hop - post.fill[0]


@realtime
def vacancy(post: PostFilter) -> int:
    """Where in the signals those frames go, before that call."""
    return len(post.features.window) + post.fill[0]


@realtime
def apply(post: PostFilter, y: np.ndarray) -> None:
    """Fill y (frames, output). Only the filters that are heard run, or both while one gives way to the other."""
    glide, target = post.glide[0], post.controls[SUPPRESS] + post.controls[DENOISE_MB] > 0
    _smooth(post, post.careful if glide == 1 else post.quick, y)
    if glide != target:
        _smooth(post, post.quick if glide == 1 else post.careful, post.spare[: len(y)])
        for n in range(len(y)):
            now = min(max(glide + (2 * target - 1) * (n + 1) * HOP_S / GLIDE_S / post.hop, 0.0), 1.0)
            share = 1 - now if glide == 1 else now
            for k in range(len(post.outputs)):
                y[n, k] += share * (post.spare[n, k] - y[n, k])
            post.glide[0] = now
    post.fill[0] += len(y)
    if post.fill[0] < post.hop:
        return
    post.fill[0], size = 0, len(post.features.window)
    for signals in post.outputs, post.rests, post.microphones:
        for row in range(len(signals)):
            line, later = signals[row], signals[row, post.hop :]
            for n in range(size):
                line[n] = later[n]
    if post.stale[0]:
        _forget(post)
    describe(post.features, post.outputs, post.microphones, size, post.references, post.present)
    advance(post.network, post.features.values)
    _believe(post)
    if not (target and post.glide[0] == 1):
        _design(post, post.quick, False)
    if target or post.glide[0]:
        _design(post, post.careful, True)
