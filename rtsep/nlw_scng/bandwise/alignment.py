"""The order of the outputs across frequency, which the recurrence leaves open in every bin.

Two cues settle it. A talker leads in all bins at about the same times, and a talker's direction changes smoothly with
frequency. Bins follow their neighbours, so whole runs of bins are tried the other way round as well.
"""

import numpy as np

from rtsep.dsp.direction import GROUP_HZ, SPEECH_HZ, audibility, bearings, locate_pooled, pool
from rtsep.dsp.jit import kernel
from rtsep.nlw_scng.bandwise.frames import spread
from rtsep.nlw_scng.bandwise.recurrence import power_terms

# A bin's evidence, weighted beside the activity of its neighbours:
NEARBY_HZ = 500.0  # reach of those neighbours
OVERALL_WEIGHT = 0.5  # the activity of all bins
SMOOTH_HZ = 400.0  # reach over which a direction is expected to be smooth
DIRECTION_WEIGHT = 0.3  # that local direction
DELAY_WEIGHT = 0.3  # one delay for all bins, which a wrong run cannot bend its own way
INERTIA = 0.1  # the present order, so that bins with no evidence do not flicker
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
    return rows / np.sqrt(np.einsum("...i,...i", rows, rows) + 1e-20)[..., None]


def expected_contrasts(points: np.ndarray, group_hz: float, bin_hz: float) -> tuple[np.ndarray, np.ndarray]:
    """Source 1's bearing minus source 2's, (group, 3), from pooled bearings that are weighted to sum to 1.

    First as one delay and balance per source predict it, and then as the groups nearby do.
    """
    directions, paths = locate_pooled(points, group_hz, bin_hz)
    rest = (points[..., 0] + 1j * points[..., 1]) * paths.conj()  # what the delay leaves unexplained
    columns = np.concatenate([rest.real, rest.imag, points[..., 2]], axis=1, dtype=np.float32)
    real, imaginary, level = np.split(spread(columns, round(SMOOTH_HZ / group_hz)), 3, axis=1)

    def contrast(cross: np.ndarray, level: np.ndarray) -> np.ndarray:
        both = np.stack(np.broadcast_arrays(cross.real, cross.imag, level), axis=2, dtype=np.float32)
        return both[:, 0] - both[:, 1]

    overall = contrast(paths * np.sqrt(1 - np.minimum(directions.balance**2, 1)), directions.balance)
    return overall, contrast(paths * (real + 1j * imaginary + np.hypot(real, imaginary)) / 2, level)


def opposed_run(activity: np.ndarray, direction: np.ndarray, mass: np.ndarray, group_hz: float) -> tuple[int, int]:
    """The run of groups that most opposes all the others, in activity and by direction; empty if none does."""
    lowest = min(100 / group_hz, len(activity))
    edges = np.unique(np.append(np.geomspace(lowest, len(activity), RUN_EDGES).round().astype(int), 0))

    def below(values: np.ndarray) -> np.ndarray:
        return np.concatenate([values[:1] * 0, np.add.reduceat(values, edges[:-1]).cumsum(0)])

    sums, agreeing, total = below(activity), below(direction), below(mass)
    gram = (sums @ sums.T).astype(float)  # all runs' dot products follow from those of the running sums
    inside = gram.diagonal() + gram.diagonal()[:, None] - 2 * gram
    shared = gram[-1] - gram[-1, :, None]
    outside = gram[-1, -1] - 2 * shared + inside
    support = (shared - inside) / np.sqrt(abs(inside * outside) + 1e-6 * gram[-1, -1] ** 2 + 1e-30)
    support += (
        RUN_DIRECTION_WEIGHT
        * (agreeing - agreeing[:, None])
        / (abs(total - total[:, None]) + RUN_DOUBT * mass.mean() + 1e-30)
    )
    begin, end = np.unravel_index(np.triu(support, 1).argmin(), support.shape)
    return (edges[begin], edges[end]) if support[begin, end] < RUN_OPPOSITION else (0, 0)


def align(
    matrices: np.ndarray, frames: np.ndarray, count: int, covariance: np.ndarray, bin_hz: float, rounds: int = 2
) -> None:
    """Swap the rows of the bins that are in the wrong order. Only the first `count` frames hold sound. In place."""
    bins, group = len(frames), max(1, round(GROUP_HZ / bin_hz))
    group_hz = group * bin_hz
    speech = round(SPEECH_HZ / group_hz)
    power = covariance[:, 0] + covariance[:, 1]
    lead, weights = leads(matrices, frames, count, LEAD_FLOOR * power), audibility(power)
    points = bearings(matrices)
    difference, sign = points[:, 0] - points[:, 1], np.ones(bins, np.float32)
    contrast = unit(difference)
    middle, mass = pool(points[:, 0] + points[:, 1], weights, group), np.add.reduceat(weights, range(0, bins, group))
    for _ in range(rounds):
        activity, apart, seen = (pool(values, weights * sign, group) for values in (lead, difference, contrast))
        overall, nearby = expected_contrasts(np.stack([middle + apart, middle - apart], axis=1) / 2, group_hz, bin_hz)
        begin, end = opposed_run(activity[:speech], (seen * unit(overall)).sum(1)[:speech], mass[:speech], group_hz)
        activity[begin:end] *= -1
        nearby[begin:end] *= -1
        templates = unit(spread(activity, round(NEARBY_HZ / group_hz)))
        templates += OVERALL_WEIGHT * unit(activity[: speech // 2].sum(0))
        expected = DIRECTION_WEIGHT * unit(nearby) + DELAY_WEIGHT * unit(overall)
        score = agreement(lead, templates, group) + agreement(contrast, expected, group)
        sign = np.where(score + INERTIA < 0, np.float32(-1), np.float32(1))
    if sign @ weights < 0:  # the outputs keep their talkers
        sign = -sign
    turned = np.flatnonzero(sign < 0)
    matrices[..., turned] = matrices[::-1, :, turned]
