"""Drawn scenes, put through the real linear stage, as features and the sounds that the gains act on."""

from typing import Any, NamedTuple

import numpy as np
from scipy import fft
from scipy.optimize import linear_sum_assignment

import rtsep
from benchmarks.simulator.scene import Scene
from benchmarks.simulator.variety import RATE
from rtsep.dsp.guidance import BINS
from rtsep.dsp.stft import stft
from rtsep.dsp.windows import hann
from rtsep.methods import DEFAULT_METHOD
from rtsep.offline.adapters import choose_method
from rtsep.offline.follower import Follower, Segment
from rtsep.offline.plan import Plan
from rtsep.postfilter import clip
from rtsep.postfilter.features import BANDS, triangles
from rtsep.postfilter.stream import HOP_S

HOP = round(HOP_S * RATE)
SAMPLED_BINS = np.r_[:6, 7:64:2, 66:BINS:4]  # stand for all of a clip's
UNKNOWN = 0.1  # where a talker who has no output yet makes this share of the speech, nothing is learned
STEPS_PER_UNIT = 40  # of a feature or a cue, which is stored in a byte


class Example(NamedTuple):
    """Of arrays. A batch is one too, of tensors with a last axis of scenes."""

    features: Any  # (feature, hop, band, output)
    cues: Any  # (cue, hop, bin, output); none for a stream
    sounds: Any  # (coordinate, hop, band or bin, output): see `coordinates_of`
    present: Any  # (hop, output)


class Heard(NamedTuple):
    """What the post-filter was given, hop by hop."""

    features: np.ndarray  # (hop, feature, output · band)
    cues: np.ndarray  # (hop, cue, output · bin)
    signals: np.ndarray  # (frames, 2 · output): y and r
    references: np.ndarray  # (hop, output)
    present: np.ndarray  # (hop, output)
    late: int  # frames by which the signals trail the scene
    window: np.ndarray  # in which the gains act
    lead: int  # frames by which the first window begins before the signals
    pooling: np.ndarray  # (band or sampled bin, bin of the window)


def through_stream(scene: Scene) -> Heard | None:
    (talkers, frames, microphones), outputs = scene.images.shape, max(len(scene.images), 2)
    if talkers > microphones:
        return None
    separator, hops = rtsep.Separator(RATE, microphones=microphones, sources=outputs), frames // HOP
    post = separator.chain.post
    features, signals = (
        np.empty((hops, *post.features.values.shape), np.float16),
        np.empty((hops, 2, outputs, HOP), np.float32),
    )
    references, present, latest = np.empty((hops, outputs), int), np.empty((hops, outputs), bool), slice(-2 * HOP, -HOP)
    for hop, block in enumerate(scene.mixture[: hops * HOP].reshape(hops, HOP, -1)):
        references[hop], present[hop] = post.references, post.present
        separator.process(block)
        features[hop], signals[hop, 0], signals[hop, 1] = (
            post.features.values,
            post.outputs[:, latest],
            post.rests[:, latest],
        )
    if separator.status.offset_ms:
        return None
    cues, bands = np.empty((hops, 0, outputs * BINS)), triangles(fft.rfftfreq(4 * HOP, 1 / RATE))
    signals = signals.transpose(0, 3, 1, 2).reshape(hops * HOP, -1)
    return Heard(features, cues, signals, references, present, separator.chain.lookahead, hann(4 * HOP), HOP, bands)


def through_clip(scene: Scene) -> Heard:
    outputs, x, frames = max(len(scene.images), 2), scene.mixture, clip.stft_of(RATE)
    plan = Plan(
        choose_method(DEFAULT_METHOD, RATE, outputs, {}), True, x.shape[1], outputs, False, None, False, False, 0
    )
    follower = Follower(plan, RATE)
    segment = follower.learn(follower.track(Segment(x, 0)))
    x, scale, linear, hops = segment.x, segment.scale, segment.linear, len(x) // frames.hop
    judged, guidance = linear.judged
    sources = linear.sources[:, judged]
    features, cues, *_ = clip.description_of(x, sources, guidance, RATE)
    signals = scale * np.hstack([sources, x[:, linear.references[judged]] - sources])
    references, present = (np.tile(each[0], (hops, 1)) for each in (guidance.references, guidance.present))
    sampled = (np.eye(frames.bins)[SAMPLED_BINS] * np.gradient(SAMPLED_BINS)[:, None]).astype(np.float32)
    return Heard(features[:hops], cues[:hops], signals, references, present, 0, frames.window, frames.hop, sampled)


def coordinates_of(y: np.ndarray, r: np.ndarray, s: np.ndarray, heard: Heard) -> np.ndarray:
    """Signals (frames, output) as vectors in each hop and band: y = (y₁, 0, 0), r = (r₁, r₂, 0) and s = (s₁, s₂, s₃).

    Their dot products are those of the spectra, so the error of any gains follows with no waveform.
    """
    hop, size = len(y) // len(heard.features), len(heard.window)
    padding = (heard.lead, size - hop - heard.lead), (0, 0)
    y, r, s = (stft(np.pad(each, padding), heard.window, hop) for each in (y, r, s))
    pairs = (y, y), (y, r), (r, r), (y, s), (r, s), (s, s)
    yy, yr, rr, ys, rs, ss = ((heard.pooling @ (a.real * b.real + a.imag * b.imag)).T for a, b in pairs)
    y1 = np.sqrt(yy + 1e-20)
    r1, s1 = yr / y1, ys / y1
    r2 = np.sqrt(np.maximum(rr - r1**2, 1e-6 * rr + 1e-20))
    s2 = (rs - r1 * s1) / r2
    scale = 1 / np.sqrt(ss.sum(1).mean(0) + 0.1 * (yy + rr).sum(1).mean(0) + 1e-12)
    return np.ascontiguousarray(scale * np.array([y1, r1, r2, s1, s2, np.sqrt(abs(ss - s1**2 - s2**2))]), np.float16)


def _stored(values: np.ndarray, outputs: int, frequencies: int, kept: np.ndarray) -> np.ndarray:
    """(hop, row, output · frequency) as bytes (row, hop, kept frequency, output)."""
    values = values[..., : outputs * frequencies].reshape(*values.shape[:2], outputs, frequencies)[..., kept]
    steps = (STEPS_PER_UNIT * values.astype(np.float32)).round().clip(-127, 127).astype(np.int8)
    return np.ascontiguousarray(steps.transpose(1, 0, 3, 2))


def example_of(scene: Scene, heard: Heard) -> Example:
    """An output wants its own talker once there are several, and until then all the speech that it is given."""
    frames, (y, r), outputs = len(heard.signals), np.split(heard.signals, 2, axis=1), heard.present.shape[1]
    images = np.pad(scene.images, ((0, max(outputs - len(scene.images), 0)), (heard.late, 0), (0, 0)))[:, :frames]
    references, present = (each.repeat(frames // len(each), 0) for each in (heard.references, heard.present))
    talkers = np.take_along_axis(images, references[None], 2)  # (talker, frames, output)
    several = present.sum(1, keepdims=True) > 1
    match = np.einsum("nk,tnk->kt", (y - r) * several * present, talkers)
    own = talkers[whose := linear_sum_assignment(match, maximize=True)[1], :, range(outputs)].T
    wanted = np.where(several, own, talkers.sum(0)) * (present | ~present.any(1, keepdims=True))
    sounds = coordinates_of(y, r, wanted.astype(np.float32), heard)
    spoken = np.square(images).reshape(len(images), len(heard.present), -1).sum(2)
    unknown = spoken.sum(0) - (spoken[whose] * heard.present.T).sum(0) > UNKNOWN * spoken.sum(0)
    sounds[:, unknown & (heard.present.sum(1) > 1)] = 0
    features, cues = (
        _stored(heard.features, outputs, BANDS, np.arange(BANDS)),
        _stored(heard.cues, outputs, BINS, SAMPLED_BINS),
    )
    return Example(features, cues, sounds, heard.present)


STAGES = {"stream": through_stream, "clip": through_clip}
