"""The post-filter on a whole clip. One network runs forward and one backward, and their log-odds add up.

With no delay to keep, every bin can have gains of its own. So each band's log-odds come with slopes along three cues of
a bin: how far y leads r, how well it matches the talker's template, and how far y stands out from its band.
"""

from typing import NamedTuple

import numpy as np

from rtsep.dsp.guidance import BINS, STEP_S, Guidance, hop_of
from rtsep.dsp.jit import kernel
from rtsep.dsp.spectrogram import power
from rtsep.dsp.stft import Stft
from rtsep.dsp.vector_math import LANES, log
from rtsep.dsp.windows import sine
from rtsep.postfilter.features import BANDS, FEATURES, LEAD, MICROPHONE, ODDS, OWN, Features, describe, new_features
from rtsep.postfilter.gains import CAREFUL, CLEAN, MUTING, SLOPES, SPEECH, keep_unshared, remove_noise, share_out
from rtsep.postfilter.network import Network, advance, new_network, trained

CUES = 3
CONFIDENCE = 0.8  # in the bids, which are too bold in rooms unlike the drawn ones
RUMBLE_BINS, FAINT_RUMBLE = 2, 0.04  # under any voice, and the share of all the power up to which they are faint
SLOPED = CAREFUL, CLEAN, CLEAN + 1  # the rows that have slopes; a bid for r counts only against one for y


class Description(NamedTuple):
    """For each frame of `stft_of`."""

    values: np.ndarray  # (frame, feature, output · band)
    cues: np.ndarray  # (frame, cue, output · bin)
    heard: np.ndarray  # (frame, output, band): the power at each output's microphone
    shapes: np.ndarray  # (band, bin): triangles, which add up to 1


class Verdict(NamedTuple):
    odds: np.ndarray  # (frame, result, output · bin): the bids, and the clean gains
    heard: np.ndarray  # (output, frame): the power at each output's microphone
    spoken: np.ndarray  # the part of it that is the talker's own


def stft_of(samplerate: int) -> Stft:
    """Two frames to each of the tracker's steps, and the same ones."""
    return Stft(samplerate, sine(hop_of(samplerate)), hop_of(samplerate) // 2)


@kernel
def _take_cues(features: Features, shapes: np.ndarray, cues: np.ndarray) -> None:
    for k in range(2):
        bins, lead, odds, relief = features.bins[k], cues[0, k * BINS :], cues[1, k * BINS :], cues[2, k * BINS :]
        relief[:BINS] = 1e-12
        for band in range(BANDS):
            for f in range(features.spans[band, 0], features.spans[band, 1]):
                relief[f] += shapes[band, f] * features.sums[k, OWN, band]
        for f in range(BINS):
            lead[f], odds[f] = bins[LEAD, f], bins[ODDS, f] / 2
            relief[f] = log(bins[OWN, f] / relief[f] + np.float32(0.02)) / 2


@kernel
def _describe_all(
    features: Features,
    signals: np.ndarray,
    templates: np.ndarray,
    references: np.ndarray,
    present: np.ndarray,
    out: Description,
) -> None:
    size, target, flat = len(features.window), features.templates.reshape(-1), templates.reshape(len(templates), -1)
    for t in range(len(out.values)):
        source = flat[min(t // 2, len(flat) - 1)]
        for i in range(len(target)):
            target[i] = source[i]
        describe(features, signals, size + t * (size // 2), references, present)
        _take_cues(features, out.shapes, out.cues[t])
        for i in range(features.values.size):
            out.values[t, i // LANES, i % LANES] = features.values[i // LANES, i % LANES]
        for i in range(LANES):
            out.heard[t, i // BANDS, i % BANDS] = features.powers[i // BANDS, i % BANDS]


@kernel
def run(network: Network, values: np.ndarray, results: np.ndarray, backward: bool) -> None:
    for count in range(len(values)):
        t = len(values) - 1 - count if backward else count
        advance(network, values[t])
        for row in range(results.shape[1]):
            for lane in range(LANES):
                results[t, row, lane] += network.results[row, lane]


@kernel
def in_bins(results: np.ndarray, cues: np.ndarray, heard: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """The rows of the results that make gains, from the bands to the bins."""
    odds, spread = (
        np.empty((len(results), SPEECH, 2 * BINS), np.float32),
        np.empty((results.shape[1], BINS), np.float32),
    )
    for t in range(len(results)):
        keep_unshared(results[t], CAREFUL, heard[t])
        for k in range(2):
            np.dot(results[t, :, k * BANDS : (k + 1) * BANDS].copy(), shapes, spread)
            for row in range(SPEECH):
                line = odds[t, row, k * BINS :]
                for f in range(BINS):
                    line[f] = spread[row, f]
            for index in range(len(SLOPED) * CUES):
                line, cue = odds[t, SLOPED[index // CUES], k * BINS :], cues[t, index % CUES, k * BINS :]
                for f in range(BINS):
                    line[f] += spread[SLOPES + index, f] * cue[f]
    return odds


@kernel
def gains_of(odds: np.ndarray, muting: float, floor: float, present: np.ndarray) -> np.ndarray:
    """(frame, y or r, output, bin)."""
    gains = np.empty((len(odds), 2, 2, BINS), np.float32)
    for t in range(len(odds)):
        share_out(odds[t], CAREFUL, muting, gains[t])
        if not (present[0] and present[1]):
            for k in range(2):
                gains[t, :, k] = present[k]
        if floor < 1:
            remove_noise(odds[t], floor, gains[t])
    return gains


def description_of(
    x: np.ndarray, sources: np.ndarray, references: np.ndarray, guidance: Guidance, samplerate: int
) -> Description:
    """From the microphones and the filters' `sources`."""
    stft = stft_of(samplerate)
    frames, features = stft.steps(len(x)), new_features(samplerate, stft.window, STEP_S / 2)
    signals = np.zeros((MICROPHONE + 2, (frames + 1) * stft.hop), np.float32)
    signals[:2, stft.hop :][:, : len(x)], signals[MICROPHONE:, stft.hop :][:, : len(x)] = sources.T, x.T
    values, cues, heard = (
        np.empty((frames, *n), np.float32) for n in ((FEATURES, LANES), (CUES, 2 * BINS), (2, BANDS))
    )
    out, present = Description(values, cues, heard, features.weights * features.widths[:, None]), guidance.present[0]
    _describe_all(features, signals, np.ascontiguousarray(guidance.templates), references, present.astype(int), out)
    return out


def judge(x: np.ndarray, sources: np.ndarray, references: np.ndarray, guidance: Guidance, samplerate: int) -> Verdict:
    values, cues, heard, shapes = description_of(x, sources, references, guidance, samplerate)
    results = np.zeros((len(values), SLOPES + len(SLOPED) * CUES, LANES), np.float32)
    for backward, weights in enumerate(trained("clip")):
        run(new_network(weights), values, results, bool(backward))
    results[:, CAREFUL : CAREFUL + 2] *= CONFIDENCE
    spoken = heard * (0.5 + 0.5 * np.tanh(results[:, SPEECH] / 2)).reshape(heard.shape)
    return Verdict(in_bins(results, cues, heard, shapes), heard.sum(2).T, spoken.sum(2).T)


def _in_every_bin(gains: np.ndarray, stft: Stft) -> np.ndarray:
    """(frame, ..., bin) to (..., bin, frame). Above the bins that were judged, the mean of the highest ones goes on."""
    gains, every = np.moveaxis(gains, 0, -1), np.empty((*gains.shape[1:-1], stft.bins, len(gains)), np.float32)
    every[..., :BINS, :], every[..., BINS:, :] = (
        gains[..., : stft.bins, :],
        gains[..., -BINS // 8 :, :].mean(-2, keepdims=True),
    )
    return every


def shared_images(images: np.ndarray, verdict: Verdict, samplerate: int) -> np.ndarray:
    """Two images (source, frames, microphone), with what was in the wrong one moved over. Their sum stays."""
    stft, first = stft_of(samplerate), np.empty_like(images[0])
    keep, take = _in_every_bin(gains_of(verdict.odds, 0.0, 1.0, np.ones(2, bool))[:, :, 0], stft)
    for m in range(images.shape[2]):
        own, rest = stft.analyse(images[..., m].T)
        moved = (keep - 1) * own + take * rest
        # Gains that vary would make a strong rumble flutter, so that is left to the filters.
        heard = power(own + rest).sum(1)
        moved[:RUMBLE_BINS] *= 1 / (1 + (heard[:RUMBLE_BINS].sum() / (FAINT_RUMBLE * heard.sum() + 1e-30)) ** 4)
        first[:, m] = stft.synthesise((own + moved)[None], len(first))[:, 0]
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
    keep, take = _in_every_bin(gains_of(verdict.odds, MUTING * suppress, floor, present), stft)
    return stft.synthesise(keep * stft.analyse(sources) + take * stft.analyse(rests), len(sources))
