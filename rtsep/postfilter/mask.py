"""The stage after the filters: where one output holds only the other's leak, mute it and hand that sound back.

This is the mask of the T-ABCD paper's section 4.3, which the paper leaves unspecified. In each band it tracks the
*depth*: how far an output leads when its source sounds alone. A lead near that depth means that the other output is
idle. So the mask calibrates itself, and stays out of the way of filters that separate well. What it takes from the idle
output goes to the other one, so a talker who speaks alone comes out exactly as the microphone heard them.

Gains become short linear-phase filters, which glide from one hop to the next. Leads are natural logarithms of power
ratios. The constants were fitted by least squares on still, swaying and turn-taking talkers, then adjusted.
"""

from typing import NamedTuple

import numpy as np
import rocket_fft
from scipy import fft

from rtsep.dsp.jit import kernel, realtime

HOP_S = 0.002
SMOOTHING = (0.7, 0.1, 0.015)  # per hop: powers over about 3, 20 and 130 ms
# The log-odds that the trailing output is idle in a band rise by these amounts per unit of:
PER_LEAD = (0.5, 0.15, 0.95)  # the band's lead, at each smoothing
PER_CONSENSUS = 0.55  # the mean lead of all bands
PER_DEPTH = -1.95
PER_UNREST = 2.6  # how much that output's level varies: talkers pause, but music and babble do not
CONSENSUS_LIMIT = 3.0  # no band's lead counts for more in that mean
DEPTH_RISE, DEPTH_FALL = 0.02, 0.002  # per hop: a share of the excess, and a fixed step
DEPTH_START, DEPTH_POOLING = 3.0, 0.45  # each band's depth is drawn this far toward the mean of all
SHALLOWEST = 4.3  # a lower mean depth shows only that neither source has sounded alone
TREND_RATE, UNREST_RATE, UNREST_LIMIT = 0.004, 0.0007, 5.0  # unrest is the distance from a 0.5 s trend, over 3 s
RANGE = 1e5  # of the powers that are compared; it also ends the trace of a huge sample
NEWCOMER = 1.0  # the mean lead at which an empty output starts to open
SHUT = 0.003  # the gain of an empty output: −50 dB, not the digital silence that other programs take for a fault
BOTH = 0b11
CLIP_DELAY_S = 0.006  # half the length of a clip's mask filters, whose cost grows with it
REHEARSAL_S = 5  # of a clip, run first to learn the depths


class Style(NamedTuple):
    window_s: float
    bands: int
    lowest_hz: float
    highest_hz: float
    bias: float  # log-odds added in every band
    muting: float  # more of them for muting alone, which trades the muted talker's softest sounds for less leak
    tilt: float  # log-odds added in the highest band and taken in the lowest: high bands suffer most from sway


GENTLE = Style(0.008, 8, 300, 4000, -0.6, -0.5, 0.8)
STRONG = Style(0.032, 24, 0, 8000, 0.0, 1.0, 0.5)


class Mask(NamedTuple):
    history: np.ndarray  # (4, frames): both outputs, then what each leaves of its microphone; ends with this hop
    window: np.ndarray
    weights: np.ndarray  # (band, bin), triangles that sum to 1
    shapes: np.ndarray  # (band, tap): the same as filters, which sum to a pure delay
    odds: np.ndarray  # (band,): the style's part of the log-odds
    muting: float
    powers: np.ndarray  # (smoothing, output, band)
    leads: np.ndarray  # (2, band): of output 1, over 20 ms and as log-odds
    trends: np.ndarray  # (output, band), of the logarithm of the power
    unrest: np.ndarray  # (output,)
    depths: np.ndarray  # (output, band)
    filters: np.ndarray  # (start of the hop or change over it, row, tap): what each history row loses or hands over
    fill: np.ndarray  # [frames in this hop]
    frame: np.ndarray  # scratch, as are the rest
    spectrum: np.ndarray
    power: np.ndarray
    axis: np.ndarray


def new_mask(samplerate: int, delay: int, style: Style) -> Mask:
    """A mask that delays by `delay` frames."""
    size, hop = fft.next_fast_len(round(style.window_s * samplerate), real=True), round(HOP_S * samplerate)
    fall = size // 8  # the window leans toward the present
    window = np.concatenate([np.hanning(2 * (size - fall))[: size - fall], np.hanning(2 * fall)[fall:]])
    knee_hz = 500  # bands are even in hertz below this, and in pitch above
    highest = min(style.highest_hz, samplerate / 2)
    centres = np.geomspace(style.lowest_hz + knee_hz, highest + knee_hz, style.bands) - knee_hz

    def triangles(points: int) -> np.ndarray:
        return np.array([np.interp(fft.rfftfreq(points, 1 / samplerate), centres, row) for row in np.eye(style.bands)])

    lags = np.arange(1 - delay, delay + 1)
    shapes = fft.irfft(triangles(16 * delay + 4 * size))[:, lags] * np.cos(np.pi / 2 * lags / (delay + 1)) ** 0.6
    return Mask(
        np.zeros((4, max(size, 2 * delay) + hop), np.float32),
        window.astype(np.float32),
        triangles(size).astype(np.float32),
        np.ascontiguousarray(shapes, np.float32),
        style.bias + np.linspace(-style.tilt, style.tilt, style.bands),
        style.muting,
        np.zeros((len(SMOOTHING), 2, style.bands)),
        np.zeros((2, style.bands)),
        np.zeros((2, style.bands)),
        np.ones(2),
        np.full((2, style.bands), DEPTH_START),
        np.zeros((2, 4, 2 * delay), np.float32),
        np.zeros(1, np.int64),
        np.zeros(size, np.float32),
        np.zeros(size // 2 + 1, np.complex64),
        np.zeros(size // 2 + 1),
        np.zeros(1, np.uint64),
    )


@kernel
def apply_mask(mask: Mask, signals: np.ndarray, y: np.ndarray, present: int) -> None:
    """From (frames, 4), laid out like the history, into y (frames, 2).

    Bit k of `present` says that output k is known to hold a source. With none, the mask only delays.
    """
    history, filters, taps = mask.history, mask.filters, mask.filters.shape[2]
    past = max(len(mask.window), taps)
    hop, done = history.shape[1] - past, 0
    own0, own1, rest0, rest1 = history[0], history[1], history[2], history[3]
    start, change = filters[0], filters[1]
    while done < len(y):
        fill = mask.fill[0]
        frames = min(len(y) - done, hop - fill)
        for n in range(frames):
            for row in range(4):
                history[row, past + fill + n] = signals[done + n, row]
        for n in range(frames):
            now, glide = past + fill + n, np.float32((fill + n + 1) / hop)
            first, second, oldest = own0[now - taps // 2], own1[now - taps // 2], np.uint64(now + 1 - taps)
            for t in range(taps):
                at = oldest + np.uint64(t)
                mute0, mute1 = start[0, t] + glide * change[0, t], start[1, t] + glide * change[1, t]
                hand0, hand1 = start[2, t] + glide * change[2, t], start[3, t] + glide * change[3, t]
                first += hand0 * rest0[at] - mute0 * own0[at]
                second += hand1 * rest1[at] - mute1 * own1[at]
            y[done + n, 0], y[done + n, 1] = first, second
        done += frames
        mask.fill[0] = (fill + frames) % hop
        if fill + frames == hop:
            for row in range(4):
                line, later = history[row], history[row, hop:]
                for n in range(past):
                    line[n] = later[n]
            _measure(mask, past)
            _design(mask, present)


@realtime
def _measure(mask: Mask, end: int) -> None:
    """Bring the band powers and the leads up to date."""
    frame, window, spectrum, power, powers = mask.frame, mask.window, mask.spectrum, mask.power, mask.powers
    for k in range(2):
        line = mask.history[k, end - len(window) :]
        for n in range(len(window)):
            frame[n] = window[n] * line[n]
        rocket_fft.r2c(frame, spectrum, mask.axis, True, 1.0, 1)
        for f in range(len(power)):
            power[f] = np.float64(spectrum[f].real) ** 2 + np.float64(spectrum[f].imag) ** 2
        for band in range(len(mask.weights)):
            total, weights = 1e-70, mask.weights[band]
            for f in range(len(power)):
                total += weights[f] * power[f]
            for i in range(len(SMOOTHING)):
                powers[i, k, band] += SMOOTHING[i] * (total - powers[i, k, band])
    for band in range(len(mask.weights)):
        present, blended = powers[0, 0, band] + powers[0, 1, band], 0.0
        for i in range(len(SMOOTHING)):
            first, second = min(powers[i, 0, band], RANGE * present), min(powers[i, 1, band], RANGE * present)
            powers[i, 0, band], powers[i, 1, band] = first, second
            lead = np.log(np.float32((RANGE * first + second) / (first + RANGE * second)))
            blended += PER_LEAD[i] * lead
            if i == 1:
                mask.leads[0, band] = lead
        mask.leads[1, band] = blended


@realtime
def _design(mask: Mask, present: int) -> None:
    """Set the filters gliding toward each output's idle share in each band."""
    bands, consensus, mean_depth = len(mask.weights), 0.0, 0.0
    for band in range(bands):
        consensus += max(-CONSENSUS_LIMIT, min(mask.leads[0, band], CONSENSUS_LIMIT)) / bands
        mean_depth += (mask.depths[0, band] + mask.depths[1, band]) / (2 * bands)
    for k in range(2):
        unrest = 0.0
        for band in range(bands):
            level = np.log(mask.powers[1, k, band])
            away = max(-UNREST_LIMIT, min(level - mask.trends[k, band], UNREST_LIMIT))
            mask.trends[k, band] = level - (1 - TREND_RATE) * away
            unrest += abs(away) / bands
        mask.unrest[k] += UNREST_RATE * min(abs(2 * consensus), 1.0) * (unrest - mask.unrest[k])  # not in pauses
    for row in range(4):
        start, change = mask.filters[0, row], mask.filters[1, row]
        for t in range(len(start)):
            start[t] += change[t]
            change[t] = -start[t]
    opening = 1.0
    if 0 < present < BOTH:  # the empty output stays shut, unless a newcomer clearly leads there
        empty = 2 - present
        opening = max(SHUT, min((consensus if empty == 0 else -consensus) - NEWCOMER, 1.0))
        centre = mask.filters.shape[2] // 2 - 1
        mask.filters[1, empty, centre] += 1 - opening
        mask.filters[1, 3 - empty, centre] += 1 - opening
    for band in range(bands if present else 0):
        leader = 0 if mask.leads[0, band] > 0 else 1
        sign, lead, depth = 1 - 2 * leader, abs(mask.leads[0, band]), mask.depths[leader, band]
        depth += DEPTH_RISE * (lead - depth) if lead > depth else -DEPTH_FALL
        mask.depths[leader, band] = depth
        odds = mask.odds[band] + sign * (mask.leads[1, band] + PER_CONSENSUS * consensus)
        depth += DEPTH_POOLING * (max(mean_depth, SHALLOWEST) - depth)
        odds += PER_DEPTH * depth + PER_UNREST * mask.unrest[1 - leader]
        most = opening * min(lead, 1.0)  # so there is no jump as the lead changes hands
        for row, extra in ((1 - leader, mask.muting), (2 + leader, 0.0)):
            share = np.float32(most / (1 + np.exp(-odds - extra)))
            change, shape = mask.filters[1, row], mask.shapes[band]
            for t in range(len(change)):
                change[t] += share * shape[t]


def suppressed(x: np.ndarray, sources: np.ndarray, samplerate: int) -> np.ndarray:
    """The strong mask on a whole clip: clean microphones and their two sources, all (frames, 2) and lined up."""
    nearest = [np.argmin([np.linalg.norm((heard - y).astype(float)) for heard in x.T]) for y in sources.T]
    delay = round(CLIP_DELAY_S * samplerate)
    signals = np.pad(np.concatenate([sources, x[:, nearest] - sources], axis=1, dtype=np.float32), ((0, delay), (0, 0)))
    mask, y = new_mask(samplerate, delay, STRONG), np.empty((len(signals), 2), np.float32)
    apply_mask(mask, signals, y[: REHEARSAL_S * samplerate], BOTH)
    mask.history[:] = 0
    apply_mask(mask, signals, y, BOTH)
    return y[delay:]
