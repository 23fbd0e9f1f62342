"""What the network hears, for each output and band. Nothing depends on the sample rate or on a channel's gain."""

from typing import NamedTuple

import numpy as np
import rocket_fft

from rtsep.dsp.guidance import BINS
from rtsep.dsp.jit import realtime
from rtsep.dsp.vector_math import log

BANDS, FEATURES = 24, 18
KNEE_HZ = 600.0  # bands are even in hertz below this, and in pitch above
CENTRES_HZ = np.geomspace(KNEE_HZ + 60, KNEE_HZ + 7000, BANDS) - KNEE_HZ
USUAL_S = 2.0  # of sound, in the running means
PAUSE = 1.3  # nats over the floor, as a mean of all bands, under which those means stand still
FLOOR_FALL, FLOOR_RISE = 10.0, 0.5  # per second: a share of the distance, and nats
WIDEST = 9.0  # nats, of any ratio of powers
OUTPUT, REST, MICROPHONE = 0, 2, 4  # the first of two rows each, in the signals
RINGING = 1e-3  # how little the outputs count in the scale of a frame; only enough that no square overflows
HISS = np.float32(1e-11)  # in each bin of a frame at that scale, so that digital silence is heard as a quiet channel
POOLED = 10  # quantities per bin that are summed over the bands
OWN, LEAD, ODDS = 1, 5, 7  # three of them: the power of y, how far it leads r, and how far the bin is the talker's


class Features(NamedTuple):
    window: np.ndarray
    hop_s: float
    weights: np.ndarray  # (band, bin): triangles
    widths: np.ndarray  # (band,): their areas before they were scaled to 1
    spans: np.ndarray  # (band, 2): where they are not zero
    templates: np.ndarray  # (output, term, bin), from the tracker
    usual: np.ndarray  # (mean, output, band): the microphone's log power, its floor, and three means of other features
    hops: np.ndarray  # [those with any signal, those with more than the floor]
    values: np.ndarray  # (feature, output · band): the result
    powers: np.ndarray  # (output, band), of each output's microphone
    frame: np.ndarray  # scratch, as are the rest
    spectrum: np.ndarray
    parts: np.ndarray  # (signal, real or imaginary, bin)
    bins: np.ndarray  # (output, quantity, bin)
    sums: np.ndarray  # (output, quantity, band)
    axis: np.ndarray


def triangles(hz: np.ndarray) -> np.ndarray:
    """(band, frequency), which add up to 1. The outer bands go on for ever."""
    return np.array([np.interp(hz, CENTRES_HZ, row) for row in np.eye(BANDS)], np.float32)


def new_features(samplerate: int, window: np.ndarray, hop_s: float) -> Features:
    """For a window as long as the tracker's."""
    size = len(window)
    weights = triangles(np.arange(BINS) * samplerate / size)
    spans = np.array([np.flatnonzero(row)[[0, -1]] + [0, 1] for row in weights], np.uint64)
    templates = np.zeros((2, 4, BINS), np.float32)
    templates[:, :2] = 1
    return Features(
        window,
        hop_s,
        weights / weights.sum(1, keepdims=True),
        weights.sum(1),
        spans,
        templates,
        np.zeros((5, 2, BANDS), np.float32),
        np.zeros(2),
        np.zeros((FEATURES, 2 * BANDS), np.float32),
        np.zeros((2, BANDS)),
        np.zeros(size, np.float32),
        np.zeros(max(size // 2 + 1, BINS), np.complex64),
        np.zeros((4, 2, BINS), np.float32),
        np.zeros((2, POOLED, BINS), np.float32),
        np.zeros((2, POOLED, BANDS), np.float32),
        np.zeros(1, np.uint64),
    )


@realtime
def _transform(features: Features, signals: np.ndarray, end: int) -> np.float32:
    """The spectra of both outputs and both microphones, over their mean size, which is returned."""
    frame, window, spectrum, size = features.frame, features.window, features.spectrum, len(features.window)
    first, second, extent = signals[MICROPHONE, end - size :], signals[MICROPHONE + 1, end - size :], np.float32(0)
    for n in range(size):
        extent += window[n] * (abs(first[n]) + abs(second[n])) / np.float32(size)
    first, second = signals[OUTPUT, end - size :], signals[OUTPUT + 1, end - size :]
    for n in range(size):  # the filters ring on after the microphones have stopped
        extent += window[n] * (abs(first[n]) + abs(second[n])) * np.float32(RINGING / size)
    scale = np.float32(1) / max(extent, np.float32(1e-35))
    for signal in range(4):
        line = signals[signal + (MICROPHONE - 2) * (signal >= 2), end - size :]
        for n in range(size):
            frame[n] = scale * window[n] * line[n]
        rocket_fft.r2c(frame, spectrum[: size // 2 + 1], features.axis, True, 1 / size, 1)
        real, imaginary = features.parts[signal, 0], features.parts[signal, 1]
        for f in range(BINS):
            real[f], imaginary[f] = spectrum[f].real, spectrum[f].imag
    return extent


@realtime
def _compare(features: Features, references: np.ndarray) -> None:
    """Fill `bins`: the powers and products of y and r, and how well each bin matches each talker's template."""
    parts, bins, tiny = features.parts, features.bins, np.float32(1e-14)
    ar, ai, br, bi = parts[2, 0], parts[2, 1], parts[3, 0], parts[3, 1]
    for k in range(2):
        template, form = features.templates[k], bins[k, 8]
        for f in range(BINS):
            first, second = ar[f] * ar[f] + ai[f] * ai[f] + tiny, br[f] * br[f] + bi[f] * bi[f] + tiny
            along = template[2, f] * (ar[f] * br[f] + ai[f] * bi[f]) + template[3, f] * (ai[f] * br[f] - ar[f] * bi[f])
            apart = template[1, f] * first + template[0, f] * second
            form[f] = max((apart - along - along) / apart, np.float32(1e-3))
            bins[k, 7, f] = log(form[f] * apart)
    for f in range(BINS):
        odds = min(max(bins[1, 7, f] - bins[0, 7, f], np.float32(-3)), np.float32(3))
        bins[0, 7, f], bins[1, 7, f] = odds, -odds
    for k in range(2):
        yr, yi, xr, xi, out = (
            parts[k, 0],
            parts[k, 1],
            parts[2 + references[k], 0],
            parts[2 + references[k], 1],
            bins[k],
        )
        for f in range(BINS):
            out[0, f], out[1, f] = xr[f] * xr[f] + xi[f] * xi[f] + HISS, yr[f] * yr[f] + yi[f] * yi[f] + HISS
        for f in range(BINS):
            rr, ri = xr[f] - yr[f], xi[f] - yi[f]
            out[2, f], out[3, f], out[4, f] = rr * rr + ri * ri, yr[f] * rr + yi[f] * ri, yi[f] * rr - yr[f] * ri
        for f in range(BINS):
            out[5, f], out[6, f] = (out[1, f] - out[2, f]) / (out[1, f] + out[2, f] + tiny), out[0, f] * out[7, f]
            out[9, f] = out[5, f] * out[5, f]


@realtime
def _pool(features: Features) -> None:
    for k in range(2):
        b, sums = features.bins[k], features.sums[k]
        for band in range(BANDS):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = s8 = s9 = np.float32(0)
            for f in range(features.spans[band, 0], features.spans[band, 1]):
                w = features.weights[band, f]
                s0, s1, s2, s3 = s0 + w * b[0, f], s1 + w * b[1, f], s2 + w * b[2, f], s3 + w * b[3, f]
                s4, s5, s6 = s4 + w * b[4, f], s5 + w * b[5, f], s6 + w * b[6, f]
                s7, s8, s9 = s7 + w * b[7, f], s8 + w * b[8, f], s9 + w * b[9, f]
            sums[0, band], sums[1, band], sums[2, band], sums[3, band], sums[4, band] = s0, s1, s2, s3, s4
            sums[5, band], sums[6, band], sums[7, band], sums[8, band], sums[9, band] = s5, s6, s7, s8, s9


@realtime
def _bounded(nats: np.float32) -> np.float32:
    return min(max(nats, np.float32(-WIDEST)), np.float32(WIDEST))


@realtime
def describe(features: Features, signals: np.ndarray, end: int, references: np.ndarray, present: np.ndarray) -> None:
    """Fill `values` and `powers` from the signals (row, frames) up to `end`. Output k stands for references[k]."""
    extent = _transform(features, signals, end)
    _compare(features, references)
    _pool(features)
    sounding = features.sums[:, 0].sum() > 4 * BANDS * HISS  # digital silence leaves no trace
    rise = features.values[2].sum() * 3 / (2 * BANDS) + 3  # over the floor, a hop ago
    starting, hops = features.hops[0] < 8, features.hops
    news = 1.0 if starting else min(max(rise - PAUSE, 0.0), 1.0)
    hops[0], hops[1] = hops[0] + sounding, hops[1] + sounding * news
    rate = np.float32(max(features.hop_s / USUAL_S, 1 / max(hops[1], 1)) * sounding * news)
    pace, level, third = (
        np.float32(features.hop_s * sounding),
        np.float32(2 * np.log(extent + 1e-35)),
        np.float32(1 / 3),
    )
    for k in range(2):
        sums, values, means = features.sums[k], features.values[:, k * BANDS :], features.usual[:, k]
        usual, floor, lead, trust, contrast = means[0], means[1], means[2], means[3], means[4]
        overall = usual.sum() / np.float32(BANDS)
        for band in range(BANDS):
            heard = sums[0, band]
            own, rest = sums[1, band] / heard + np.float32(1e-4), sums[2, band] / heard + np.float32(1e-4)
            power, scale = log(heard) + level, np.float32(1) / (heard * np.sqrt(own * rest))
            if starting:
                usual[band] = floor[band] = overall = power
            usual[band] += rate * _bounded(power - usual[band])
            floor[band] += pace * min(np.float32(FLOOR_FALL) * _bounded(power - floor[band]), np.float32(FLOOR_RISE))
            lead[band] += rate * (sums[5, band] - lead[band])
            trust[band] += rate * (sums[5, band] * sums[7, band] - trust[band])
            contrast[band] += rate * (sums[9, band] - contrast[band])
            values[0, band] = third * _bounded(power - usual[band])
            values[1, band] = third * _bounded(usual[band] - overall)
            values[2, band] = third * _bounded(power - floor[band] - np.float32(3))
            values[3, band], values[4, band] = third * _bounded(log(own)), third * _bounded(log(rest))
            values[5, band] = scale * sums[3, band]
            values[6, band] = np.sqrt((scale * sums[3, band]) ** 2 + (scale * sums[4, band]) ** 2)
            values[7, band], values[8, band], values[9, band] = sums[5, band], sums[6, band] / heard, sums[7, band]
            values[10, band], values[11, band] = 2 * sums[8, band] - 1, 2 * lead[band]
            values[12, band] = 2 * trust[band]
            values[13, band] = present[1 - k] - present[k]
            values[16, band], values[17, band] = 3 * sums[9, band] - 2, 6 * contrast[band] - 4
            features.powers[k, band] = np.float64(sums[0, band]) * extent * extent * features.widths[band]
    for k in range(2):  # what the other output and its microphone are doing
        for band in range(BANDS):
            here, there = k * BANDS + band, (1 - k) * BANDS + band
            features.values[14, here], features.values[15, here] = features.values[3, there], features.values[0, there]
