"""Where a talker may be whom the mixture lacks: the peak of GCC-PHAT (Knapp and Carter) on what fell to the room."""

import numpy as np
import rocket_fft

from rtsep.dsp.guidance import BINS
from rtsep.dsp.jit import kernel
from rtsep.dsp.vector_math import log, turns
from rtsep.tracking.mixture import FIRST_CANDIDATE, RADIANS_PER_MS, ROOM, plant
from rtsep.tracking.onsets import DIRECT, FRAME_S
from rtsep.tracking.tuning import Tuning

LAGS = 2048  # 16 µs apart, over one frame
LONGEST_DELAY_MS = 13.0  # microphones a metre apart, and 10 ms between their receivers
LEAST_WEIGHT = 3.0  # bins' worth of onsets
VOTES = 1000  # searches over which the polarity is decided
SAME_DELAY_MS, SAME_LEVEL = 0.04, 0.3  # as a candidate that is there already


def new_leftovers() -> np.ndarray:
    """(row, bin), over the last few frames: weights, and the weighted level, cosine and sine."""
    return np.zeros((4, BINS), np.float32)


@kernel
def gather_leftovers(leftovers: np.ndarray, components: np.ndarray, terms: np.ndarray, tuning: Tuning) -> None:
    room, weights, kept = components[ROOM], terms[DIRECT], np.float32(tuning.leftover / (1 + tuning.leftover))
    share = np.float32(room["share"])
    for f in range(BINS):
        # As if the room had half of the frame, so that a faint second talker counts too.
        owned, others = room["owned"][f] / share, (weights[f] - room["owned"][f]) / (np.float32(1.001) - share)
        weight = weights[f] * owned / (owned + abs(others) + np.float32(1e-20))
        scale = weight / np.sqrt(terms[0, f] * terms[1, f])
        leftovers[0, f] = kept * leftovers[0, f] + weight + np.float32(1e-20)
        leftovers[1, f] = kept * leftovers[1, f] + weight * np.float32(0.5) * log(terms[0, f] / terms[1, f])
        leftovers[2, f] = kept * leftovers[2, f] + scale * terms[2, f]
        leftovers[3, f] = kept * leftovers[3, f] + scale * terms[3, f]


@kernel
def propose(leftovers: np.ndarray, components: np.ndarray, tuning: Tuning, aperture_ms: float) -> None:
    """Put the leftovers' best place in for the weakest candidate."""
    if leftovers[0].sum() < LEAST_WEIGHT:
        return
    spectrum, correlation = np.zeros(LAGS // 2 + 1, np.complex64), np.empty(LAGS, np.float32)
    for f in range(BINS):
        spectrum[f] = complex(leftovers[2, f], -leftovers[3, f])
    rocket_fft.c2r(spectrum, correlation, np.zeros(1, np.uint64), False, 1.0, 1)
    lag_ms = 1000 * FRAME_S / LAGS
    peak, reach = 0, int(LONGEST_DELAY_MS / lag_ms)
    # Sound in a narrow band has several peaks. The one near a track is the likeliest.
    near = int((tuning.reach_ms + tuning.reach * aperture_ms) * 2 / lag_ms)
    # A broad peak is taller than the troughs beside it, unless a microphone is wired in reverse.
    room, highest, lowest = components[ROOM], correlation.max(), correlation.min()
    room["polarity"] += (highest + lowest) * (highest - lowest) / leftovers[0].sum() ** 2 - room["polarity"] / VOTES
    polarity = -1.0 if room["polarity"] < 0 else 1.0
    for lag in range(LAGS):
        correlation[lag] *= polarity
    plain = correlation.copy()
    for track in components[1:FIRST_CANDIDATE]:
        if track["alive"]:
            for away in range(-near, near + 1):
                lag = (round(track["delay_ms"] / lag_ms) + away) % LAGS
                correlation[lag] = plain[lag] * (1 + tuning.familiar)
    for lag in range(-reach, reach + 1):
        if correlation[lag] > correlation[peak]:
            peak = lag
    delay_ms, phasors = peak * lag_ms, np.empty((2, BINS), np.float32)
    turns(RADIANS_PER_MS * delay_ms, phasors, polarity)
    level = weight = np.float32(1e-20)
    for f in range(BINS):
        match = max(leftovers[2, f] * phasors[0, f] + leftovers[3, f] * phasors[1, f], np.float32(0))
        level, weight = level + match * leftovers[1, f] / leftovers[0, f], weight + match
    level /= weight
    weakest = FIRST_CANDIDATE
    for index in range(FIRST_CANDIDATE, len(components)):
        other = components[index]
        near = abs(other["delay_ms"] - delay_ms) < SAME_DELAY_MS and abs(other["level"] - level) < SAME_LEVEL
        if other["alive"] and near:
            return
        if other["evidence"] + other["alive"] < components[weakest]["evidence"] + components[weakest]["alive"]:
            weakest = index
    plant(components, weakest, delay_ms, np.float64(level), tuning)
