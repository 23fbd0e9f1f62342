"""What the network hears, for each output and band. Nothing depends on the sample rate or on a channel's gain."""

from typing import NamedTuple

import numpy as np
import rocket_fft

from rtsep.dsp.baselines import baselines_of
from rtsep.dsp.guidance import BINS
from rtsep.dsp.jit import realtime
from rtsep.dsp.vector_math import LANES, log

BANDS, FEATURES = 24, 20
KNEE_HZ = 600.0  # bands are even in hertz below this, and in pitch above
CENTRES_HZ = np.geomspace(KNEE_HZ + 60, KNEE_HZ + 7000, BANDS) - KNEE_HZ
USUAL_S = 2.0  # of sound, in the running means
PAUSE = 1.3  # nats over the floor, as a mean of all bands, under which those means stand still
FLOOR_FALL, FLOOR_RISE = 10.0, 0.5  # per second: a share of the distance, and nats
WIDEST = 9.0  # nats, of any ratio of powers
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
    baselines: np.ndarray
    templates: np.ndarray  # (output, baseline · term, bin), from the tracker
    usual: np.ndarray  # (mean, output, band): the microphone's log power, its floor, and three means of other features
    hops: np.ndarray  # [those with any signal, those with more than the floor]
    values: np.ndarray  # (feature, output · band), padded to a multiple of LANES: the result
    powers: np.ndarray  # (output, band), of each output's microphone
    frame: np.ndarray  # scratch, as are the rest
    spectrum: np.ndarray
    parts: np.ndarray  # (output and then microphone, real or imaginary, bin)
    bins: np.ndarray  # (output, quantity, bin)
    sums: np.ndarray  # (output, quantity, band)
    axis: np.ndarray


def triangles(hz: np.ndarray) -> np.ndarray:
    """(band, frequency), which add up to 1. The outer bands go on for ever."""
    return np.array([np.interp(hz, CENTRES_HZ, row) for row in np.eye(BANDS)], np.float32)


def lanes_of(outputs: int) -> int:
    return -(-outputs * BANDS // LANES) * LANES


def new_features(samplerate: int, window: np.ndarray, hop_s: float, microphones: int, outputs: int) -> Features:
    """For a window as long as the tracker's."""
    size = len(window)
    weights = triangles(np.arange(BINS) * samplerate / size)
    spans = np.array([np.flatnonzero(row)[[0, -1]] + [0, 1] for row in weights], np.uint64)
    baselines = baselines_of(microphones)
    templates = np.tile(np.array([[1], [1], [0], [0]], np.float32), (outputs, len(baselines), BINS))
    return Features(
        window,
        hop_s,
        weights / weights.sum(1, keepdims=True),
        weights.sum(1),
        spans,
        baselines,
        templates,
        np.zeros((5, outputs, BANDS), np.float32),
        np.zeros(2),
        np.zeros((FEATURES, lanes_of(outputs)), np.float32),
        np.zeros((outputs, BANDS)),
        np.zeros(size, np.float32),
        np.zeros(max(size // 2 + 1, BINS), np.complex64),
        np.zeros((outputs + microphones, 2, BINS), np.float32),
        np.zeros((outputs, POOLED, BINS), np.float32),
        np.zeros((outputs, POOLED, BANDS), np.float32),
        np.zeros(1, np.uint64),
    )


@realtime
def _transform(features: Features, outputs: np.ndarray, microphones: np.ndarray, end: int) -> np.float32:
    """The spectra of the outputs and the microphones, over their mean size, which is returned."""
    frame, window, spectrum, size = features.frame, features.window, features.spectrum, len(features.window)
    extent = np.float32(0)
    for signals, weight in (microphones, 2 / len(microphones)), (outputs, RINGING):  # filters ring on after a sound
        for signal in range(len(signals)):
            line, share = signals[signal, end - size :], np.float32(weight / size)
            for n in range(size):
                extent += window[n] * abs(line[n]) * share
    scale = np.float32(1) / max(extent, np.float32(1e-35))
    for signal in range(len(features.parts)):
        line = (outputs[signal] if signal < len(outputs) else microphones[signal - len(outputs)])[end - size :]
        for n in range(size):
            frame[n] = scale * window[n] * line[n]
        rocket_fft.r2c(frame, spectrum[: size // 2 + 1], features.axis, True, 1 / size, 1)
        real, imaginary = features.parts[signal, 0], features.parts[signal, 1]
        for f in range(BINS):
            real[f], imaginary[f] = spectrum[f].real, spectrum[f].imag
    return extent


@realtime
def _match(features: Features) -> None:
    """How well each bin matches each talker's template, and how much better than anyone else's."""
    bins, microphones, tiny = features.bins, features.parts[len(features.bins) :], np.float32(1e-14)
    for k in range(len(bins)):
        form, misfit, share = bins[k, 8], bins[k, 9], np.float32(1 / len(features.baselines))
        form[:], misfit[:] = 0, 0
        for b in range(len(features.baselines)):
            template, a, c = features.templates[k, 4 * b :], features.baselines[b, 0], features.baselines[b, 1]
            ar, ai, br, bi = microphones[a, 0], microphones[a, 1], microphones[c, 0], microphones[c, 1]
            for f in range(BINS):
                first, second = ar[f] * ar[f] + ai[f] * ai[f] + tiny, br[f] * br[f] + bi[f] * bi[f] + tiny
                real, imaginary = ar[f] * br[f] + ai[f] * bi[f], ai[f] * br[f] - ar[f] * bi[f]
                along = template[2, f] * real + template[3, f] * imaginary
                apart = template[1, f] * first + template[0, f] * second
                left = max((apart - along - along) / apart, np.float32(1e-3))
                form[f], misfit[f] = form[f] + share * left, misfit[f] + log(left * apart)
    for k in range(len(bins)):
        odds, misfit = bins[k, ODDS], bins[k, 9]
        odds[:] = 3
        for rival in range(len(bins)):
            theirs = bins[rival, 9]
            for f in range(BINS if rival != k else 0):
                odds[f] = max(min(odds[f], theirs[f] - misfit[f]), np.float32(-3))


@realtime
def _compare(features: Features, references: np.ndarray) -> None:
    """Fill the rest of `bins`: the powers and products of y and r."""
    parts, bins, tiny = features.parts, features.bins, np.float32(1e-14)
    for k in range(len(bins)):
        microphone, out = parts[len(bins) + references[k]], bins[k]
        yr, yi, xr, xi = parts[k, 0], parts[k, 1], microphone[0], microphone[1]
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
    for k in range(len(features.bins)):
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
def _describe_rivals(values: np.ndarray, present: np.ndarray, microphones: int) -> None:
    """Who else is there, the most that their outputs and microphones are doing, and whether the filters can cope."""
    talkers = present.sum()
    spare = 1 if microphones > max(talkers, 2) else -1 if talkers > microphones else 0
    for k in range(len(present)):
        own, rivals = values[:, k * BANDS : (k + 1) * BANDS], talkers > present[k]
        own[13], own[14], own[15], own[18], own[19] = (
            rivals - present[k],
            -WIDEST,
            -WIDEST,
            spare,
            max(talkers - 2, 0) / 2,
        )
        for j in range(len(present)):
            for band in range(BANDS if j != k and present[j] >= rivals else 0):
                own[14, band] = max(own[14, band], values[3, j * BANDS + band])
                own[15, band] = max(own[15, band], values[0, j * BANDS + band])


@realtime
def describe(
    features: Features,
    outputs: np.ndarray,
    microphones: np.ndarray,
    end: int,
    references: np.ndarray,
    present: np.ndarray,
) -> None:
    """Fill `values` and `powers` from the signals (row, frames) up to `end`. Output k stands for references[k]."""
    extent, count = _transform(features, outputs, microphones, end), len(outputs)
    _match(features)
    _compare(features, references)
    _pool(features)
    sounding = features.sums[:, 0].sum() > 2 * count * BANDS * HISS  # digital silence leaves no trace
    rise = features.values[2].sum() * 3 / (count * BANDS) + 3  # over the floor, a hop ago
    starting, hops = features.hops[0] < 8, features.hops
    news = 1.0 if starting else min(max(rise - PAUSE, 0.0), 1.0)
    hops[0], hops[1] = hops[0] + sounding, hops[1] + sounding * news
    rate = np.float32(max(features.hop_s / USUAL_S, 1 / max(hops[1], 1)) * sounding * news)
    pace, level, third = (
        np.float32(features.hop_s * sounding),
        np.float32(2 * np.log(extent + 1e-35)),
        np.float32(1 / 3),
    )
    for k in range(count):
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
            values[16, band], values[17, band] = 3 * sums[9, band] - 2, 6 * contrast[band] - 4
            features.powers[k, band] = np.float64(sums[0, band]) * extent * extent * features.widths[band]
    _describe_rivals(features.values, present, len(microphones))
