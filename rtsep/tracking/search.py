"""Where a talker may be whom the mixture lacks: the peak of GCC-PHAT (Knapp and Carter) on what fell to the room."""

import numpy as np
import rocket_fft

from rtsep.dsp.guidance import BINS
from rtsep.dsp.jit import kernel
from rtsep.dsp.vector_math import log, turns
from rtsep.tracking.mixture import CANDIDATES, ROOM, plant
from rtsep.tracking.onsets import DIRECT, FRAME_S, seen_from
from rtsep.tracking.tuning import Tuning
from rtsep.tracking.views import RADIANS_PER_MS

LAGS = 2048  # 16 µs apart, over one frame
LONGEST_DELAY_MS = 13.0  # microphones a metre apart, and 10 ms between their receivers
LEAST_WEIGHT = 3.0  # bins' worth of onsets
VOTES = 1000  # searches over which the polarity is decided
SAME_DELAY_MS, SAME_LEVEL = 0.04, 0.3  # as a candidate that is there already


def new_leftovers(baselines: int) -> np.ndarray:
    """(baseline, row, bin), over the last few frames: weights, and the weighted level, cosine and sine."""
    return np.zeros((baselines, 4, BINS), np.float32)


@kernel
def gather_leftovers(leftovers: np.ndarray, room: np.void, frame: np.ndarray, tuning: Tuning) -> None:
    weights, kept, share = frame[DIRECT], np.float32(tuning.leftover / (1 + tuning.leftover)), np.float32(room["share"])
    for b in range(len(leftovers)):
        sums, terms = leftovers[b], seen_from(frame, b)
        for f in range(BINS):
            # As if the room had half of the frame, so that a faint second talker counts too.
            owned, others = room["owned"][f] / share, (weights[f] - room["owned"][f]) / (np.float32(1.001) - share)
            weight = weights[f] * owned / (owned + abs(others) + np.float32(1e-20))
            scale = weight / np.sqrt(terms[0, f] * terms[1, f])
            sums[0, f] = kept * sums[0, f] + weight + np.float32(1e-20)
            sums[1, f] = kept * sums[1, f] + weight * np.float32(0.5) * log(terms[0, f] / terms[1, f])
            sums[2, f] = kept * sums[2, f] + scale * terms[2, f]
            sums[3, f] = kept * sums[3, f] + scale * terms[3, f]


@kernel
def _best_place(
    sums: np.ndarray, counts: np.ndarray, room: np.void, known_ms: np.ndarray, tuning: Tuning, aperture_ms: float
) -> tuple[float, float]:
    """On one baseline. The bins that disagree with it lose their `counts`, so that the next finds the same talker."""
    spectrum, correlation = np.zeros(LAGS // 2 + 1, np.complex64), np.empty(LAGS, np.float32)
    for f in range(BINS):
        spectrum[f] = complex(counts[f] * sums[2, f], -counts[f] * sums[3, f])
    rocket_fft.c2r(spectrum, correlation, np.zeros(1, np.uint64), False, 1.0, 1)
    lag_ms = 1000 * FRAME_S / LAGS
    peak, reach = 0, int(LONGEST_DELAY_MS / lag_ms)
    # A broad peak is taller than the troughs beside it, unless a microphone is wired in reverse.
    highest, lowest = correlation.max(), correlation.min()
    room["polarity"] += (highest + lowest) * (highest - lowest) / sums[0].sum() ** 2 - room["polarity"] / VOTES
    polarity = -1.0 if room["polarity"] < 0 else 1.0
    for lag in range(LAGS):
        correlation[lag] *= polarity
    # Sound in a narrow band has several peaks. The one near a track is the likeliest.
    plain, near = correlation.copy(), int((tuning.reach_ms + tuning.reach * aperture_ms) * 2 / lag_ms)
    for delay_ms in known_ms:
        for away in range(-near, near + 1):
            lag = (round(delay_ms / lag_ms) + away) % LAGS
            correlation[lag] = plain[lag] * (1 + tuning.familiar)
    for lag in range(-reach, reach + 1):
        if correlation[lag] > correlation[peak]:
            peak = lag
    phasors = np.empty((2, BINS), np.float32)
    turns(RADIANS_PER_MS * peak * lag_ms, phasors, polarity)
    level = weight = np.float32(1e-20)
    for f in range(BINS):
        match = counts[f] * max(sums[2, f] * phasors[0, f] + sums[3, f] * phasors[1, f], np.float32(0))
        level, weight = level + match * sums[1, f] / sums[0, f], weight + match
        counts[f] = (counts[f] + match / sums[0, f]) / np.float32(2)
    return peak * lag_ms, np.float64(level / weight)


@kernel
def propose(
    leftovers: np.ndarray, components: np.ndarray, views: np.ndarray, tuning: Tuning, apertures_ms: np.ndarray
) -> None:
    """Put the leftovers' best place in for the weakest candidate."""
    if leftovers[0, 0].sum() < LEAST_WEIGHT:
        return
    weakest = first_candidate = len(components) - CANDIDATES
    places, counts, known_ms = np.empty((len(leftovers), 2)), np.ones(BINS, np.float32), np.empty(first_candidate)
    for b in range(len(places)):
        known = 0
        for index in range(1, first_candidate):
            known_ms[known] = views[index, b]["delay_ms"]
            known += components[index]["alive"]
        places[b, 0], places[b, 1] = _best_place(
            leftovers[b], counts, views[ROOM, b], known_ms[:known], tuning, apertures_ms[b]
        )
    for index in range(first_candidate, len(components)):
        other, near = components[index], True
        for b, view in enumerate(views[index]):
            near &= (
                abs(view["delay_ms"] - places[b, 0]) < SAME_DELAY_MS and abs(view["level"] - places[b, 1]) < SAME_LEVEL
            )
        if other["alive"] and near:
            return
        if other["evidence"] + other["alive"] < components[weakest]["evidence"] + components[weakest]["alive"]:
            weakest = index
    plant(components, views, weakest, places, tuning)
