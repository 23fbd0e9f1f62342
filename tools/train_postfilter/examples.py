"""Drawn scenes, put through the real linear stage, as features and products."""

from typing import Any, NamedTuple

import numpy as np
from scipy import fft

import rtsep
from benchmarks.simulator.scene import Scene
from benchmarks.simulator.variety import RATE
from rtsep.dsp.guidance import BINS
from rtsep.dsp.samples import cleaned
from rtsep.dsp.stft import stft
from rtsep.dsp.windows import hann
from rtsep.methods import DEFAULT_METHOD
from rtsep.offline.adapters import choose_method
from rtsep.offline.follower import Follower, Plan
from rtsep.postfilter import clip
from rtsep.postfilter.features import BANDS, FEATURES, triangles
from rtsep.postfilter.stream import HOP_S, PRESENT, REFERENCES

HOP = round(HOP_S * RATE)
SAMPLED_BINS = np.r_[:6, 7:64:2, 66:BINS:4]  # stand for all of a clip's
STEPS_PER_UNIT = 40  # of a feature or a cue, which is stored in a byte


class Example(NamedTuple):
    """Of arrays. A batch is one too, of tensors with a last axis of scenes."""

    features: Any  # (feature, hop, band, output)
    cues: Any  # (cue, hop, bin, output); none for a stream
    products: Any  # (product, hop, band or bin, output): yy, yr, rr, ys, rs and ss, where s is what is wanted
    both: Any  # (hop,): whether both outputs have a talker


class Heard(NamedTuple):
    """What the post-filter was given, hop by hop."""

    features: np.ndarray  # (hop, feature, output · band)
    cues: np.ndarray  # (hop, cue, output · bin)
    signals: np.ndarray  # (frames, 4): y and r
    references: np.ndarray  # (hop, output)
    present: np.ndarray  # (hop, output)
    late: int  # frames by which the signals trail the scene
    window: np.ndarray  # in which the gains act
    lead: int  # frames by which the first window begins before the signals
    pooling: np.ndarray  # (band or sampled bin, bin of the window)


def through_stream(scene: Scene) -> Heard | None:
    separator, hops = rtsep.Separator(RATE), len(scene.mixture) // HOP
    post = separator.chain.post
    features, signals = np.empty((hops, FEATURES, 2 * BANDS), np.float16), np.empty((hops, HOP, 4), np.float32)
    controls, latest = np.empty((hops, len(post.controls)), int), post.signals[:4, -2 * HOP : -HOP].T
    for hop, block in enumerate(scene.mixture[: hops * HOP].reshape(hops, HOP, 2)):
        controls[hop] = post.controls
        separator.process(block)
        features[hop], signals[hop] = post.features.values, latest
    if separator.status.offset_ms:
        return None
    references, present = controls[:, REFERENCES:][:, :2], controls[:, PRESENT:][:, :2] > 0
    cues, late, bands = (
        np.empty((hops, 0, 2 * BINS)),
        separator.chain.lookahead,
        triangles(fft.rfftfreq(4 * HOP, 1 / RATE)),
    )
    return Heard(features, cues, signals.reshape(-1, 4), references, present, late, hann(4 * HOP), HOP, bands)


def through_clip(scene: Scene) -> Heard:
    plan = Plan(choose_method(DEFAULT_METHOD, RATE, 2, {})[0], True, 2, None, False, False, 1)
    x, frames = cleaned(scene.mixture, RATE), clip.stft_of(RATE)
    scale, hops = float(abs(x).max()), len(x) // frames.hop
    linear = Follower(plan, RATE).linear(x / scale, scale, 0)
    assert linear.guidance
    features, cues, *_ = clip.description_of(x / scale, linear.sources, linear.references, linear.guidance, RATE)
    signals = np.hstack([scale * linear.sources, x[:, linear.references] - scale * linear.sources])
    references, present = (np.tile(each, (hops, 1)) for each in (linear.references, linear.guidance.present[0]))
    sampled = (np.eye(frames.bins)[SAMPLED_BINS] * np.gradient(SAMPLED_BINS)[:, None]).astype(np.float32)
    return Heard(features[:hops], cues[:hops], signals, references, present, 0, frames.window, frames.hop, sampled)


def products_of(y: np.ndarray, r: np.ndarray, s: np.ndarray, heard: Heard) -> np.ndarray:
    """Of (frames, output)."""
    hop, size = len(y) // len(heard.features), len(heard.window)
    y, r, s = (
        stft(np.pad(each, ((heard.lead, size - hop - heard.lead), (0, 0))), heard.window, hop) for each in (y, r, s)
    )
    pairs = (y, y), (y, r), (r, r), (y, s), (r, s), (s, s)
    return np.array([(heard.pooling @ (a.real * b.real + a.imag * b.imag)).T for a, b in pairs])


def _stored(values: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """(hop, row, output · frequency) as bytes (row, hop, kept frequency, output)."""
    values = np.stack([each[..., kept] for each in np.split(values.swapaxes(0, 1), 2, axis=2)], -1)
    return np.ascontiguousarray((STEPS_PER_UNIT * values.astype(np.float32)).round().clip(-127, 127), np.int8)


def example_of(scene: Scene, heard: Heard) -> Example:
    """An output wants its own talker once there are two, and until then all the speech that it is given."""
    frames, (y, r) = len(heard.signals), np.split(heard.signals, 2, axis=1)
    images = np.pad(scene.images, ((0, 2 - len(scene.images)), (heard.late, 0), (0, 0)))[:, :frames]
    references, present = (each.repeat(frames // len(each), 0) for each in (heard.references, heard.present))
    talkers = np.take_along_axis(images, references[None], 2)  # (talker, frames, output)
    both = present.all(1, keepdims=True)
    match = np.einsum("nk,tnk->tk", (y - r) * both, talkers)
    own = talkers[[0, 1] if match.trace() > match[::-1].trace() else [1, 0], :, [0, 1]].T
    wanted = np.where(both, own, talkers.sum(0) * (present | ~present.any(1, keepdims=True)))
    products = products_of(y, r, wanted.astype(np.float32), heard)
    spoken, given = (each.sum(1).mean(0) for each in (products[5], products[0] + products[2]))
    products /= spoken + 0.1 * given + 1e-20
    features, cues = _stored(heard.features, np.arange(BANDS)), _stored(heard.cues, SAMPLED_BINS)
    return Example(features, cues, np.ascontiguousarray(products), heard.present.all(1))


STAGES = {"stream": through_stream, "clip": through_clip}
