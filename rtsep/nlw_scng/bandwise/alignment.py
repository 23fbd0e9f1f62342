"""Permutation alignment: the order of the outputs across frequency, which the recurrence leaves open in every bin.

Every bin is held to the same reference, which the tracker gives: who leads when, and from where. So a wrong run of bins
cannot keep itself in place. The bins nearby add the finer detail that sources without a clear direction need.
"""

import numpy as np

from rtsep.dsp.direction import SPEECH_HZ, audibility, bearings, pool
from rtsep.dsp.guidance import BAND, BANDS, BIN_HZ
from rtsep.dsp.jit import kernel
from rtsep.dsp.spectrogram import spread
from rtsep.nlw_scng.bandwise.recurrence import power_terms

# A bin's evidence, weighted beside the activity of its neighbours:
NEARBY_HZ = 500.0  # reach of those neighbours
OVERALL_WEIGHT = 1.0  # the activity of all bins
TRACKER_WEIGHT = 0.5  # who the tracker says leads, in the bin's band and in all
DIRECTION_WEIGHTS = 0.3, 1.3  # where it says they are: if the bins around fit that by chance, and if perfectly
RUN_HZ = 150.0  # reach over which the tracker's own verdict is pooled
LEAD_FLOOR = 1e-5  # of a bin's mean power; quiet frames tell the order too, so it is low


@kernel
def standardised(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(row, frame) with zero mean and unit norm under the frames' weights, whose roots are multiplied in. In place."""
    shares, roots = weights / weights.sum(), np.sqrt(weights)
    for index in range(len(rows)):
        row = rows[index]  # unlike the rows of a for loop, it is known to be contiguous
        mean, squares = np.float32(0), np.float32(1e-6)
        for t in range(len(row)):
            mean += shares[t] * row[t]
        for t in range(len(row)):
            row[t] = (row[t] - mean) * roots[t]
            squares += row[t] * row[t]
        scale = np.float32(1) / np.sqrt(squares)
        for t in range(len(row)):
            row[t] *= scale
    return rows


@kernel
def leads(matrices: np.ndarray, frames: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """How far source 1 leads source 2 at the microphones, (bin, frame), from −1 to 1."""
    lead = np.empty((frames.shape[0], frames.shape[2]), np.float32)
    for f in range(len(frames)):
        x0, x1, x2, x3, row = frames[f, 0], frames[f, 1], frames[f, 2], frames[f, 3], lead[f]
        p, q = power_terms(matrices, 0, f, 1.0), power_terms(matrices, 1, f, 1.0)
        # Rows of unit length weigh the outputs as their images do.
        p, q = power_terms(matrices, 0, f, 1 / float(p[0] + p[1])), power_terms(matrices, 1, f, 1 / float(q[0] + q[1]))
        floor = floors[f]
        for t in range(len(row)):
            first = abs(p[0] * x0[t] + p[1] * x1[t] + p[2] * x2[t] + p[3] * x3[t])
            second = abs(q[0] * x0[t] + q[1] * x1[t] + q[2] * x2[t] + q[3] * x3[t])
            row[t] = (first - second) / (first + second + floor)
    return lead


@kernel
def agreement(values: np.ndarray, templates: np.ndarray, group: int) -> np.ndarray:
    """The dot product of each bin's row with its group's template."""
    scores = np.empty(len(values), np.float32)
    for f in range(len(values)):
        row, template, total = values[f], templates[f // group], np.float32(0)
        for i in range(len(row)):
            total += row[i] * template[i]
        scores[f] = total
    return scores


def unit(rows: np.ndarray) -> np.ndarray:
    """Scaled to unit length along the last axis."""
    return rows / np.sqrt(np.vecdot(rows, rows) + np.float32(1e-20))[..., None]


def tracked_leads(onsets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(band, frame) from the onsets (frame, output, band)."""
    first, second = onsets.transpose(1, 2, 0)
    apart, both = (spread(np.ascontiguousarray(each), 1) for each in (first - second, first + second))
    overall = apart.sum(0, keepdims=True) / (both.sum(0) + 1)
    return unit(standardised(apart / (both + 0.5), weights) + standardised(overall, weights))


def align(
    matrices: np.ndarray,
    frames: np.ndarray,
    weights: np.ndarray,
    power: np.ndarray,
    bin_hz: float,
    onsets: np.ndarray,
    talkers: np.ndarray,
    run_weight: float,
) -> None:
    """Swap the rows of those bins of `frames` that are in the wrong order, in place.

    `weights` and `onsets` belong to the frames, and the mean `power` and the `talkers`' covariances to the bins.
    The tracker's verdict on the run around a bin has `run_weight`, so that one with little evidence does not flicker.
    """
    bins, group = len(frames), max(1, round(BIN_HZ / bin_hz))
    lead, audible = standardised(leads(matrices, frames, LEAD_FLOOR * power), weights), audibility(power[:bins])
    points, apart = bearings(matrices)[:bins], talkers[0, :bins] - talkers[1, :bins]
    expected = unit(np.stack([apart[:, 2], apart[:, 3], apart[:, 0]], axis=1))
    direction = agreement(unit(points[:, 0] - points[:, 1]), expected, 1)
    fit = spread(pool(direction[:, None] ** 2, np.full(bins, 1 / group, np.float32), group), round(RUN_HZ / BIN_HZ))
    direction *= np.interp(fit[:, 0], (0.5, 1), DIRECTION_WEIGHTS).repeat(group)[:bins]
    bands = np.minimum(np.arange(0, bins, group) * (bin_hz / BIN_HZ / BAND), BANDS - 1).astype(int)
    tracked = TRACKER_WEIGHT * tracked_leads(onsets, weights)[bands]
    # The tracker alone judges whole runs, since the neighbours of a wrong run would vouch for it.
    runs = spread(pool((agreement(lead, tracked, group) + direction)[:, None], audible, group), round(RUN_HZ / BIN_HZ))
    sign = np.copysign(np.float32(1), runs[:, 0]).repeat(group)[:bins]
    activity = pool(lead, audible * sign, group)
    templates = tracked + unit(spread(activity, round(NEARBY_HZ / (group * bin_hz))))
    templates += OVERALL_WEIGHT * unit(activity[: round(SPEECH_HZ / 2 / (group * bin_hz))].sum(0))
    turned = np.flatnonzero(agreement(lead, templates, group) + direction + run_weight * sign < 0)
    matrices[..., turned] = matrices[::-1, :, turned]
