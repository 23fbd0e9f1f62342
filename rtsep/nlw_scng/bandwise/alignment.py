"""The order of the outputs across frequency, which the recurrence leaves open in every bin.

Two cues settle it. A talker leads in all bins at about the same times, and a talker's direction changes smoothly with
frequency. Bins follow their neighbours, so whole runs of bins are tried the other way round as well.
"""

from functools import cache

import numpy as np

from rtsep.dsp.direction import GROUP_HZ, SPEECH_HZ, audibility, bearings, locate_pooled, pool
from rtsep.dsp.jit import kernel
from rtsep.dsp.spectrogram import spread
from rtsep.nlw_scng.bandwise.recurrence import power_terms

# A bin's evidence, weighted beside the activity of its neighbours:
NEARBY_HZ = 500.0  # reach of those neighbours
OVERALL_WEIGHT = 1.1  # the activity of all bins
SMOOTH_HZ = 400.0  # reach over which a direction is expected to be smooth
DIRECTION_WEIGHT = 0.3  # that local direction
DELAY_WEIGHT = 0.3  # one delay for all bins, which a wrong run cannot bend its own way
INERTIA = 0.25  # the present order, so that bins with no evidence do not flicker
SETTLED = 0.04  # no further round follows one that turns less than half this share of the bins
LEAD_FLOOR = 1e-5  # of a bin's mean power; quiet frames tell the order too, so it is low
# A run's evidence, weighted beside the correlation of its activity with that of all other bins:
RUN_EDGES = 32  # a run starts and ends on one of this many frequencies, spaced evenly in pitch
RUN_DIRECTION_WEIGHT = 1.5
RUN_DOUBT = 4  # groups; the direction of a run this short counts half
RUN_OPPOSITION = -0.2  # evidence under which a run is turned round


@kernel
def leads(matrices: np.ndarray, frames: np.ndarray, count: int, floors: np.ndarray) -> np.ndarray:
    """How far source 1 leads source 2 at the microphones, (bin, frame), with zero mean and unit norm over frames."""
    lead = np.zeros((frames.shape[0], frames.shape[2]), np.float32)
    for f in range(len(frames)):
        x0, x1, x2, x3, row = frames[f, 0], frames[f, 1], frames[f, 2], frames[f, 3], lead[f]
        p, q = power_terms(matrices, 0, f, 1.0), power_terms(matrices, 1, f, 1.0)
        # Rows of unit length weigh the outputs as their images do.
        p, q = power_terms(matrices, 0, f, 1 / float(p[0] + p[1])), power_terms(matrices, 1, f, 1 / float(q[0] + q[1]))
        total = squares = np.float32(0)
        floor = floors[f]
        for t in range(len(row)):
            first = abs(p[0] * x0[t] + p[1] * x1[t] + p[2] * x2[t] + p[3] * x3[t])
            second = abs(q[0] * x0[t] + q[1] * x1[t] + q[2] * x2[t] + q[3] * x3[t])
            value = (first - second) / (first + second + floor)
            row[t] = value
            total += value
            squares += value * value
        mean = total / np.float32(count)
        scale = np.float32(1 / np.sqrt(abs(squares - mean * total) + 1e-6))
        for t in range(count):
            row[t] = (row[t] - mean) * scale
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
    return _unit(np.ascontiguousarray(rows, np.float32).reshape(-1, rows.shape[-1])).reshape(rows.shape)


@kernel
def _unit(rows: np.ndarray) -> np.ndarray:
    out = np.empty_like(rows)
    for r in range(len(rows)):
        squares = np.float32(1e-20)
        for i in range(rows.shape[1]):
            squares += rows[r, i] * rows[r, i]
        scale = np.float32(1) / np.sqrt(squares)
        for i in range(rows.shape[1]):
            out[r, i] = scale * rows[r, i]
    return out


def expected_contrasts(points: np.ndarray, group_hz: float, bin_hz: float) -> tuple[np.ndarray, np.ndarray]:
    """The unit vector from source 2's bearing to source 1's, (group, 3), from pooled bearings that sum to 1.

    First as one delay and balance per source predict it, and then as the groups nearby do.
    """
    (delays_ms, _, balance), polarity = locate_pooled(points, group_hz, bin_hz)
    angles = np.outer(np.arange(len(points)) + 0.5, 2e-3 * np.pi * group_hz * delays_ms).astype(np.float32)
    paths = polarity * (np.cos(angles) + 1j * np.sin(angles))
    rest = (points[..., 0] + 1j * points[..., 1]) * paths.conj()  # what the delay leaves unexplained
    smooth = spread(np.hstack([rest.real, rest.imag, points[..., 2]]), round(SMOOTH_HZ / group_hz))
    rest = smooth[:, :2] + 1j * smooth[:, 2:4]

    def contrast(cross: np.ndarray, level: np.ndarray) -> np.ndarray:
        out = np.empty((len(cross), 3), np.float32)
        out[:, :2] = (cross[:, :1] - cross[:, 1:]).view(np.float32)
        out[:, 2] = level[..., 0] - level[..., 1]
        return unit(out)

    overall = contrast(paths * np.sqrt(1 - np.minimum(balance**2, 1)), balance)
    return overall, contrast(paths * (rest + abs(rest)) / 2, smooth[:, 4:])


@cache
def run_edges(groups: int, group_hz: float) -> np.ndarray:
    return np.unique([0, *np.geomspace(min(100 / group_hz, groups), groups, RUN_EDGES).round().astype(int)])


def opposed_run(activity: np.ndarray, direction: np.ndarray, mass: np.ndarray, group_hz: float) -> tuple[int, int]:
    """The run of groups that most opposes all the others, in activity and by direction; empty if none does."""
    edges = run_edges(len(activity), group_hz)
    below = (np.arange(len(activity)) < edges[:, None]).astype(np.float32)
    sums, agreeing, total = below @ activity, below @ direction, below @ mass
    gram = (sums @ sums.T).astype(float)  # all runs' dot products follow from those of the running sums
    inside = gram.diagonal() + gram.diagonal()[:, None] - 2 * gram
    shared, masses = gram[-1] - gram[-1, :, None], total - total[:, None]
    outside = gram[-1, -1] - 2 * shared + inside
    support = (shared - inside) / np.sqrt(abs(inside * outside) + 1e-6 * gram[-1, -1] ** 2 + 1e-30)
    support += RUN_DIRECTION_WEIGHT * (agreeing - agreeing[:, None]) / (abs(masses) + RUN_DOUBT / len(mass))
    support *= masses > 0
    begin, end = divmod(int(support.argmin()), len(edges))
    return (edges[begin], edges[end]) if support[begin, end] < RUN_OPPOSITION else (0, 0)


def gather(matrices: np.ndarray, output: int) -> None:
    """Give a lone source's `output` every bin where the other is clearly stronger. Activity cannot order one source.

    With outputs of unit power, the stronger image belongs to the shorter row.
    """
    lengths = (matrices.real**2 + matrices.imag**2).sum(1)
    turned = np.flatnonzero(lengths[output] > 2 * lengths[1 - output])
    matrices[..., turned] = matrices[::-1, :, turned]


def align(
    matrices: np.ndarray, frames: np.ndarray, count: int, covariance: np.ndarray, bin_hz: float, rounds: int = 2
) -> None:
    """Swap the rows of those bins of `frames` that are in the wrong order, in place. `count` frames hold sound."""
    bins, group = len(frames), max(1, round(GROUP_HZ / bin_hz))
    group_hz = group * bin_hz
    speech = slice(round(SPEECH_HZ / group_hz))
    power = covariance[:bins, 0] + covariance[:bins, 1]
    lead, weights = leads(matrices, frames, count, LEAD_FLOOR * power), audibility(power)
    weights /= weights[: speech.stop * group].sum()
    points = bearings(matrices)[:bins]
    difference, sign = points[:, 0] - points[:, 1], np.ones(bins, np.float32)
    contrast, middle = unit(difference), pool(points[:, 0] + points[:, 1], weights, group)
    mass = pool(sign[:, None].copy(), weights, group)[speech, 0]
    for _ in range(rounds):
        activity, apart, seen = (pool(values, weights * sign, group) for values in (lead, difference, contrast))
        overall, nearby = expected_contrasts(np.stack([middle + apart, middle - apart], axis=1) / 2, group_hz, bin_hz)
        begin, end = opposed_run(activity[speech], agreement(seen, overall, 1)[speech], mass, group_hz)
        activity[begin:end] *= -1
        nearby[begin:end] *= -1
        templates = unit(spread(activity, round(NEARBY_HZ / group_hz)))
        templates += OVERALL_WEIGHT * unit(activity[: speech.stop // 2].sum(0, keepdims=True))
        expected = DIRECTION_WEIGHT * nearby + DELAY_WEIGHT * overall
        score = agreement(lead, templates, group) + agreement(contrast, expected, group) + INERTIA
        sign, before = np.copysign(np.float32(1), score), sign
        if abs(sign - before) @ weights < SETTLED:
            break
    turned = np.flatnonzero(sign * (sign @ weights) < 0)  # the outputs keep their talkers
    matrices[..., turned] = matrices[::-1, :, turned]
