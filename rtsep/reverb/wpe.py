"""Weighted prediction error: in each bin, subtract what earlier frames of all channels predict.

The prediction is fitted by least squares, with each frame weighted by the inverse of the power left in it. Three things
differ from the usual form. That power is smoothed over time and floored, so that a few very quiet frames cannot decide
the fit. Each band's filter is as long as cross-validation finds useful, which suits the room and the data. And bins
that mostly hold sustained sound are spared, since a held note predicts itself just as an echo does.

Complex signals are held as (bin, part, channel, time), with the real and the imaginary part apart, which lets one
symmetric product of real matrices give their covariance.
"""

from types import SimpleNamespace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from rtsep.reverb.units import hann_stft

FRAME_UNITS, HOP_UNITS = 7, 2  # 56 ms and 16 ms: as good as the usual 32 and 8, at a third of the cost
PIECE_UNITS, HISTORY_UNITS = 2500, 232  # 20 s, and the longest delay and filter
GROUP = 4  # channels that predict one another at most; more add cost and little else
BAND_BINS, BAND_SHARE = 10, 0.03  # a band is this many bins or this share of its frequency wide, whichever is more
BATCH_BINS = 5  # are fitted in one call, and fit in the cache
POOLED_BANDS = 2  # on either side, in choosing it
LONGEST_MS = 1000.0
TAP_COST = 0.7  # in frames, for cross-validation. Below 1, since the first weights understate what taps gain
LEAST_GAIN = 0.04  # of the error. A band that gains less holds only hiss, and is left alone
POWER_FLOOR = 0.003  # of the bin's mean power
LOADING = 3e-4  # of the covariance's diagonal, against rounding in float32 and channels that are copies
HELD_MS = 400.0  # no syllable lasts so long
PARTIAL_BINS = 9  # the widest peak that counts as a note's partial
HELD_SHARES = (0.2, 0.4)  # of a bin's energy. Speech in a hall stays under the first; from the second on, it is spared
LOUD_FRAMES, CLICK = 16, 100.0  # a frame with this many times the power of the 16th loudest holds a click


def apply(x: np.ndarray, samplerate: int, settings: SimpleNamespace) -> np.ndarray:
    stft = hann_stft(samplerate, FRAME_UNITS, HOP_UNITS)
    groups = np.array_split(x, -(-x.shape[1] // GROUP), axis=1)
    return np.hstack([stft.synthesise(residual(stft.analyse(g).mT, stft.hop_ms, settings).mT, len(x)) for g in groups])


def residual(spectra: np.ndarray, hop_ms: float, settings: SimpleNamespace) -> np.ndarray:
    """(channel, time, bin) less its prediction, in place."""
    delay, usable = round(settings.delay_ms / hop_ms), free_of_clicks(spectra)
    edges = band_edges(spectra.shape[2])
    bands, strengths = np.split(spectra, edges, axis=2), np.split(unsustained(spectra, usable, hop_ms), edges)
    if settings.length_ms is None:
        longest = min(round(LONGEST_MS / hop_ms), spectra.shape[1] // (2 * len(spectra)))
        lengths = best_lengths([parts(band[..., :1], usable) for band in bands], delay, longest)
    else:
        lengths = [max(1, round(settings.length_ms / hop_ms))] * len(bands)
    for band, band_strengths, taps in zip(bands, strengths, lengths):
        batches = -(-band.shape[2] // BATCH_BINS)
        for batch, strength in zip(np.array_split(band, batches, axis=2), np.array_split(band_strengths, batches)):
            if not (taps and strength.any()):
                continue
            late = predict(parts(batch, usable), delay, taps, settings.iterations).transpose(1, 2, 3, 0)
            batch.real -= strength * late[0]
            batch.imag -= strength * late[1]
    return spectra


def unsustained(spectra: np.ndarray, usable: np.ndarray, hop_ms: float) -> np.ndarray:
    """For each bin, from 0 to 1. It is one figure for all frames, so that the whole stays a linear filter."""
    power = (spectra.real**2 + spectra.imag**2).sum(0) * usable[:, None]
    power = ndimage.uniform_filter(power, 3)  # over vibrato and beats
    held = ndimage.grey_opening(power, (round(HELD_MS / hop_ms), 1))
    held -= ndimage.grey_opening(held, (1, PARTIAL_BINS))  # a hall's long echoes are held too, but have no pitch
    return np.interp(held.sum(0) / (power.sum(0) + 1e-30), HELD_SHARES, (1, 0)).astype(np.float32)


def band_edges(bins: int) -> list[int]:
    """A band's bins share one length, which is tried on the first of them."""
    edges = [0]
    while (edge := edges[-1] + max(BAND_BINS, round(BAND_SHARE * edges[-1]))) < bins:
        edges.append(edge)
    return edges[1:]


def free_of_clicks(spectra: np.ndarray) -> np.ndarray:
    """Which frames to use. A click far above the rest would decide the fit, and be given echoes that it never had."""
    power = sum(np.einsum("ctf,ctf->t", part, part, dtype=float) for part in (spectra.real, spectra.imag))
    clicks = power > CLICK * np.sort(power)[-LOUD_FRAMES]
    return np.convolve(clicks, np.ones(2 * (FRAME_UNITS // HOP_UNITS) + 1), "same") == 0


def parts(spectra: np.ndarray, usable: np.ndarray) -> np.ndarray:
    return np.multiply(np.array([spectra.real, spectra.imag]).transpose(3, 0, 1, 2), usable, order="C")


def best_lengths(probes: list[np.ndarray], delay: int, longest: int) -> list[int]:
    """The taps for each band that minimise generalised cross-validation's error. One factorisation tries them all."""
    channels, times = probes[0].shape[2:]
    errors = []
    for probe in probes:
        covariance = weighted_covariance(stacked(probe, delay, longest) * emphasis(probe, probe), channels)[0]
        present = np.linalg.cholesky(covariance)[-channels:]
        left = np.cumsum((abs(present) ** 2).sum(0).reshape(-1, channels).sum(1)[::-1])[::-1]
        errors.append(np.log(left / left[0]))
    penalty = -2 * np.log(1 - TAP_COST * channels * np.arange(longest + 1) / times)
    nearby = (errors[max(band - POOLED_BANDS, 0) : band + POOLED_BANDS + 1] for band in range(len(errors)))
    scores = np.array([np.mean(each, axis=0) for each in nearby]) + penalty
    return np.where(scores.min(1) < -LEAST_GAIN, scores.argmin(1), 0).tolist()


def predict(z: np.ndarray, delay: int, taps: int, iterations: int) -> np.ndarray:
    bins, _, channels, _ = z.shape
    rows, late = stacked(z, delay, taps), np.zeros_like(z)
    weighted = np.empty_like(rows)
    for _ in range(iterations):
        covariance = weighted_covariance(np.multiply(rows, emphasis(z - late, z), out=weighted), channels)
        solved = np.linalg.solve(covariance[:, :-channels, :-channels], covariance[:, :-channels, -channels:])
        g = solved.mT.reshape(bins, channels, taps, channels)  # the prediction is gᴴ times the history
        real = np.array([[g.real, g.imag], [-g.imag, g.real]], np.float32).transpose(2, 0, 3, 4, 1, 5)
        late = (real.reshape(bins, 2 * channels, -1) @ rows[:, : -2 * channels]).reshape(z.shape)
    return late


def stacked(z: np.ndarray, delay: int, taps: int) -> np.ndarray:
    """z delayed by `delay` frames and each of the next `taps` − 1, then z itself: (bin, lag · part · channel, time)."""
    bins, times = len(z), z.shape[3]
    padded = np.pad(z.reshape(bins, -1, times), ((0, 0), (0, 0), (delay + taps - 1, 0)))
    shifted = sliding_window_view(padded, times, axis=2).transpose(0, 2, 1, 3)
    return np.concatenate([shifted[:, taps - 1 :: -1], shifted[:, -1:]], axis=1).reshape(bins, -1, times)


def emphasis(left: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The square root of each frame's weight, as (bin, 1, time). Digital silence follows no room, and gets none."""
    power, given = (np.einsum("bpct,bpct->bt", signal, signal) for signal in (left, z))
    smoothed = power + POWER_FLOOR * given.mean(1, keepdims=True)
    smoothed[:, 1:] += power[:, :-1] / 2
    smoothed[:, :-1] += power[:, 1:] / 2
    return ((given > 0) / np.sqrt(smoothed + np.float32(1e-36)))[:, None]


def weighted_covariance(rows: np.ndarray, channels: int) -> np.ndarray:
    """Complex (bin, lag · channel, lag · channel) from weighted rows."""
    bins, size = len(rows), rows.shape[1] // 2
    real = (rows @ rows.mT).reshape(bins, -1, 2, channels, size // channels, 2, channels)
    covariance = np.empty((bins, size // channels, channels, size // channels, channels), complex)
    covariance.real = real[:, :, 0, :, :, 0] + real[:, :, 1, :, :, 1]
    covariance.imag = real[:, :, 1, :, :, 0] - real[:, :, 0, :, :, 1]
    diagonal = covariance.reshape(bins, -1)[:, :: size + 1]
    diagonal += LOADING * diagonal.real + 1e-9
    return covariance.reshape(bins, size, size)
