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
from rtsep.dsp.vector_math import log
from rtsep.dsp.windows import sine
from rtsep.postfilter.features import BANDS, FEATURES, LEAD, ODDS, OWN, Features, describe, lanes_of, new_features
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
    for k in range(len(features.bins)):
        bins, lead, odds, relief = features.bins[k], cues[0, k * BINS :], cues[1, k * BINS :], cues[2, k * BINS :]
        relief[:BINS] = 1e-12
        for band in range(BANDS):
            for f in range(features.spans[band, 0], features.spans[band, 1]):
                relief[f] += shapes[band, f] * features.sums[k, OWN, band]
        for f in range(BINS):
            lead[f], odds[f] = bins[LEAD, f], bins[ODDS, f] / 2
            relief[f] = log(bins[OWN, f] / relief[f] + np.float32(0.02)) / 2


@kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    """Several times as fast as an assignment to a slice."""
    values, slots = source.reshape(-1), target.reshape(-1)
    for i in range(len(slots)):
        slots[i] = values[i]


@kernel
def _describe_all(
    features: Features,
    outputs: np.ndarray,
    microphones: np.ndarray,
    templates: np.ndarray,
    references: np.ndarray,
    present: np.ndarray,
    out: Description,
) -> None:
    size = len(features.window)
    for t in range(len(out.values)):
        _copy(templates[min(t // 2, len(templates) - 1)], features.templates)
        describe(features, outputs, microphones, size + t * (size // 2), references, present)
        _take_cues(features, out.shapes, out.cues[t])
        _copy(features.values, out.values[t])
        _copy(features.powers, out.heard[t])


@kernel
def run(network: Network, values: np.ndarray, results: np.ndarray, backward: bool) -> None:
    for count in range(len(values)):
        t = len(values) - 1 - count if backward else count
        advance(network, values[t])
        for row in range(results.shape[1]):
            for lane in range(results.shape[2]):
                results[t, row, lane] += network.results[row, lane]


@kernel
def in_bins(results: np.ndarray, cues: np.ndarray, heard: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """The rows of the results that make gains, from the bands to the bins."""
    odds, spread = (
        np.empty((len(results), SPEECH, cues.shape[2]), np.float32),
        np.empty((results.shape[1], BINS), np.float32),
    )
    for t in range(len(results)):
        keep_unshared(results[t], CAREFUL, heard[t])
        for k in range(heard.shape[1]):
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
    gains = np.empty((len(odds), 2, len(present), BINS), np.float32)
    for t in range(len(odds)):
        share_out(odds[t], CAREFUL, muting, present, gains[t])
        for k in range(len(present)):
            if not present[k] or present.sum() == 1:
                gains[t, :, k] = present[k]
        if floor < 1:
            remove_noise(odds[t], floor, gains[t])
    return gains


def description_of(x: np.ndarray, sources: np.ndarray, guidance: Guidance, samplerate: int) -> Description:
    """From the microphones and the filters' `sources`."""
    stft, count = stft_of(samplerate), sources.shape[1]
    frames, features = stft.steps(len(x)), new_features(samplerate, stft.window, STEP_S / 2, x.shape[1], count)
    outputs, microphones = (np.zeros((each.shape[1], (frames + 1) * stft.hop), np.float32) for each in (sources, x))
    for padded, each in (outputs, sources), (microphones, x):
        padded[:, stft.hop :][:, : len(x)] = each.T
    shapes = (FEATURES, lanes_of(count)), (CUES, count * BINS), (count, BANDS)
    values, cues, heard = (np.empty((frames, *shape), np.float32) for shape in shapes)
    out = Description(values, cues, heard, features.weights * features.widths[:, None])
    references, present = (each[0].astype(int) for each in (guidance.references, guidance.present))
    _describe_all(features, outputs, microphones, np.ascontiguousarray(guidance.templates), references, present, out)
    return out


def judge(x: np.ndarray, sources: np.ndarray, guidance: Guidance, samplerate: int) -> Verdict:
    values, cues, heard, shapes = description_of(x, sources, guidance, samplerate)
    results = np.zeros((len(values), len(trained("clip")[0].decode), values.shape[2]), np.float32)
    for backward, weights in enumerate(trained("clip")):
        run(new_network(weights, sources.shape[1]), values, results, bool(backward))
    results[:, CAREFUL : CAREFUL + 2] *= CONFIDENCE
    spoken = heard * (0.5 + 0.5 * np.tanh(results[:, SPEECH, : heard[0].size] / 2)).reshape(heard.shape)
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


def filtered_sources(
    sources: np.ndarray,
    rests: np.ndarray,
    verdict: Verdict,
    present: np.ndarray,
    samplerate: int,
    suppress: bool,
    floor: float,
) -> np.ndarray:
    """The filters' (frames, output). `suppress` throws away more crosstalk, and only `floor` of the noise stays."""
    stft, filtered = stft_of(samplerate), np.empty_like(sources)
    gains = gains_of(verdict.odds, MUTING * suppress, floor, present)
    for k in range(len(present)):  # one at a time, since their spectra are large
        spectra = stft.analyse(np.c_[sources[:, k], rests[:, k]])
        spectra *= _in_every_bin(gains[:, :, k], stft)
        filtered[:, k] = stft.synthesise(spectra.sum(0, keepdims=True), len(sources))[:, 0]
    return filtered
