"""Drawn scenes, put through the real linear stage, as features and products."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

import rtsep
from benchmarks.simulator.scene import Scene
from benchmarks.simulator.variety import as_recorded, draw_any
from rtsep.dsp.samples import cleaned
from rtsep.dsp.stft import stft
from rtsep.dsp.windows import hann
from rtsep.methods import DEFAULT_METHOD
from rtsep.offline.adapters import choose_method
from rtsep.offline.follower import Follower, Plan
from rtsep.postfilter import clip
from rtsep.postfilter.features import BANDS, FEATURES, triangles
from rtsep.postfilter.stream import HOP_S, PRESENT, REFERENCES

RATE, SECONDS = 16000, 16
HOP = round(HOP_S * RATE)
SNR_DB = (0, 45)
OTHER_SOURCES = 0.14  # of the scenes have music, a crowd or a noise in a talker's place


class Example(NamedTuple):
    features: np.ndarray  # float16 (hop, output, band, feature)
    products: np.ndarray  # (product, hop, output, band): yy, yr, rr, ys, rs and ss, where s is what is wanted
    both: np.ndarray  # (hop,): whether both outputs have a talker


class Heard(NamedTuple):
    """What the post-filter was given, hop by hop."""

    features: np.ndarray  # (hop, feature, output · band)
    signals: np.ndarray  # (frames, 4): y and r
    references: np.ndarray  # (hop, output)
    present: np.ndarray  # (hop, output)
    late: int  # frames by which the signals trail the scene
    window: np.ndarray  # in which the gains act
    lead: int  # frames by which the first window begins before the signals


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
    return Heard(features, signals.reshape(-1, 4), references, present, separator.chain.lookahead, hann(4 * HOP), HOP)


def through_clip(scene: Scene) -> Heard:
    plan = Plan(choose_method(DEFAULT_METHOD, RATE, 2, {})[0], True, 2, None, False, False, 1)
    x, frames = cleaned(scene.mixture, RATE), clip.stft_of(RATE)
    scale, hops = float(abs(x).max()), len(x) // frames.hop
    linear = Follower(plan, RATE).linear(x / scale, scale, 0)
    assert linear.guidance
    features = clip.features_of(x / scale, linear.sources, linear.references, linear.guidance, RATE)[0][:hops]
    signals = np.hstack([scale * linear.sources, x[:, linear.references] - scale * linear.sources])
    references, present = (np.tile(each, (hops, 1)) for each in (linear.references, linear.guidance.present[0]))
    return Heard(features, signals, references, present, 0, frames.window, frames.hop)


def products_of(y: np.ndarray, r: np.ndarray, s: np.ndarray, heard: Heard) -> np.ndarray:
    """Of (frames, output)."""
    hop, size = len(y) // len(heard.features), len(heard.window)
    y, r, s = (
        stft(np.pad(each, ((heard.lead, size - hop - heard.lead), (0, 0))), heard.window, hop) for each in (y, r, s)
    )
    bands = triangles(np.arange(size // 2 + 1) * RATE / size)
    pairs = (y, y), (y, r), (r, r), (y, s), (r, s), (s, s)
    return np.array([(bands @ (a.real * b.real + a.imag * b.imag)).transpose(2, 0, 1) for a, b in pairs])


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
    spoken = products[5].sum(2).mean(0)
    products /= (spoken + 0.1 * (products[0] + products[2]).sum(2).mean(0) + 1e-20)[:, None]
    features = heard.features.reshape(-1, FEATURES, 2, BANDS).transpose(0, 2, 3, 1)
    return Example(np.ascontiguousarray(features, np.float16), products, heard.present.all(1))


def draw_scene(voices: list[Path], noises: list[Path], seed: int, index: int) -> Scene:
    scene = draw_any([seed, index], SECONDS, voices, noises, SNR_DB, other_sources=OTHER_SOURCES, lone=0.1)
    return as_recorded(np.random.default_rng([seed, index, 2]), scene)


STAGES = {"stream": through_stream, "clip": through_clip}
