"""The post-filter on a whole clip. One network runs forward and one backward, and their log-odds add up."""

from typing import NamedTuple

import numpy as np

from rtsep.dsp.guidance import STEP_S, Guidance, hop_of
from rtsep.dsp.jit import kernel
from rtsep.dsp.stft import Stft
from rtsep.dsp.vector_math import LANES
from rtsep.dsp.windows import sine
from rtsep.postfilter.features import BANDS, FEATURES, MICROPHONE, Features, describe, new_features, triangles
from rtsep.postfilter.gains import CAREFUL, MUTING, QUICK, SPEECH, remove_noise, share_out
from rtsep.postfilter.network import RESULTS, Network, advance, new_network, trained


class Verdict(NamedTuple):
    """For each frame of `stft_of`."""

    results: np.ndarray  # (frame, result, output · band)
    heard: np.ndarray  # (output, frame): the power at each output's microphone
    spoken: np.ndarray  # the part of it that is the talker's own


def stft_of(samplerate: int) -> Stft:
    """Two frames to each of the tracker's steps, and the same ones."""
    return Stft(samplerate, sine(hop_of(samplerate)), hop_of(samplerate) // 2)


@kernel
def _describe_all(
    features: Features,
    signals: np.ndarray,
    templates: np.ndarray,
    references: np.ndarray,
    present: np.ndarray,
    frames: int,
) -> tuple[np.ndarray, np.ndarray]:
    values, powers = np.empty((frames, FEATURES, LANES), np.float32), np.empty((frames, 2, BANDS), np.float32)
    size, target, flat = len(features.window), features.templates.reshape(-1), templates.reshape(len(templates), -1)
    for t in range(frames):
        source = flat[min(t // 2, len(flat) - 1)]
        for i in range(len(target)):
            target[i] = source[i]
        describe(features, signals, size + t * (size // 2), references, present)
        for i in range(features.values.size):
            values[t, i // LANES, i % LANES] = features.values[i // LANES, i % LANES]
        for i in range(LANES):
            powers[t, i // BANDS, i % BANDS] = features.powers[i // BANDS, i % BANDS]
    return values, powers


@kernel
def run(network: Network, values: np.ndarray, results: np.ndarray, backward: bool) -> None:
    for count in range(len(values)):
        t = len(values) - 1 - count if backward else count
        advance(network, values[t])
        for row in range(RESULTS):
            for lane in range(LANES):
                results[t, row, lane] += network.results[row, lane]


@kernel
def gains_of(results: np.ndarray, bids: int, muting: float, floor: float, present: np.ndarray) -> np.ndarray:
    gains = np.empty((len(results), 2, 2, BANDS), np.float32)
    for t in range(len(results)):
        share_out(results[t], bids, muting, gains[t])
        if not (present[0] and present[1]):
            for k in range(2):
                gains[t, :, k] = present[k]
        if floor < 1:
            remove_noise(results[t], floor, gains[t])
    return gains


def features_of(
    x: np.ndarray, sources: np.ndarray, references: np.ndarray, guidance: Guidance, samplerate: int
) -> tuple[np.ndarray, np.ndarray]:
    """(frame, feature, output · band) and the microphones' powers, from them and the filters' `sources`."""
    stft = stft_of(samplerate)
    frames = stft.steps(len(x))
    signals = np.zeros((MICROPHONE + 2, (frames + 1) * stft.hop), np.float32)
    signals[:2, stft.hop :][:, : len(x)], signals[MICROPHONE:, stft.hop :][:, : len(x)] = sources.T, x.T
    features, present = new_features(samplerate, stft.window, STEP_S / 2), guidance.present[0].astype(np.int64)
    return _describe_all(features, signals, np.ascontiguousarray(guidance.templates), references, present, frames)


def judge(x: np.ndarray, sources: np.ndarray, references: np.ndarray, guidance: Guidance, samplerate: int) -> Verdict:
    values, heard = features_of(x, sources, references, guidance, samplerate)
    results = np.zeros((len(values), RESULTS, LANES), np.float32)
    for backward, weights in enumerate(trained("clip")):
        run(new_network(weights), values, results, bool(backward))
    spoken = heard * (0.5 + 0.5 * np.tanh(results[:, SPEECH] / 2)).reshape(heard.shape)
    return Verdict(results, heard.sum(2).T, spoken.sum(2).T)


def _per_bin(gains: np.ndarray, stft: Stft) -> np.ndarray:
    """(frame, ..., band) to (..., bin, frame)."""
    return triangles(np.arange(stft.bins) * stft.bin_hz).T @ np.ascontiguousarray(np.moveaxis(gains, 0, -1))


def shared_images(images: np.ndarray, verdict: Verdict, samplerate: int) -> np.ndarray:
    """Two images (source, frames, microphone), with what was in the wrong one moved over. Their sum stays."""
    stft, first = stft_of(samplerate), np.empty_like(images[0])
    keep, take = _per_bin(gains_of(verdict.results, QUICK, 0.0, 1.0, np.ones(2, bool))[:, :, 0], stft)
    for m in range(images.shape[2]):
        own, rest = stft.analyse(images[..., m].T)
        first[:, m] = stft.synthesise((keep * own + take * rest)[None], len(first))[:, 0]
    return np.array([first, images.sum(0) - first])


def strict_sources(
    sources: np.ndarray,
    rests: np.ndarray,
    verdict: Verdict,
    present: np.ndarray,
    samplerate: int,
    suppress: bool,
    floor: float,
) -> np.ndarray:
    """The filters' (frames, output), with more of the crosstalk thrown away, or all but `floor` of the noise."""
    stft = stft_of(samplerate)
    keep, take = _per_bin(gains_of(verdict.results, CAREFUL, MUTING * suppress, floor, present), stft)
    return stft.synthesise(keep * stft.analyse(sources) + take * stft.analyse(rests), len(sources))
