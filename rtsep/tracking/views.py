"""A component of the mixture as one baseline sees it: a complex angular central Gaussian around a place that moves.

A place is a delay and a level difference. The template is the covariance in each bin that is left once the place is
taken out. So a talker's early echoes belong to the talker, and are not taken for someone else.
"""

import numpy as np

from rtsep.dsp.guidance import BINS
from rtsep.dsp.jit import kernel
from rtsep.dsp.vector_math import turns
from rtsep.tracking.onsets import FRAME_S, HOP_S, LOWEST_BIN
from rtsep.tracking.tuning import Tuning

RADIANS_PER_MS = 2e-3 * np.pi / FRAME_S  # in bin 1
ROOM_FRAMES, ROOM_PRIOR_FRAMES = 200.0, 8.0
ROOM_COHERENCE, TRACK_COHERENCE = 0.85, 0.97  # at most, so that in a dry room the talker still explains more
COHERENCE_BINS = 400.0  # of full weight, over which a track's coherence is taken
UNHEARD = np.float32(0.1)  # frames that a track is taken to have had in any bin
VAGUEST = 0.1, 0.3  # standard deviations of a delay and a level, beyond which a Kalman step would overshoot

VIEW = np.dtype(
    [
        ("delay_ms", np.float64),  # how much sooner it reaches the baseline's first microphone
        ("level", np.float64),  # nepers by which it is louder there
        ("polarity", np.float64),  # −1 if a microphone is wired in reverse. The room's is a running vote
        ("delay_variance", np.float64),
        ("level_variance", np.float64),
        ("coherence", np.float64),  # how well the place explains the phases of a track's bins lately, up to 1
        ("sums", np.float32, (4, BINS)),  # that the template is made from
        ("template", np.float32, (4, BINS)),  # terms, with a determinant of 1
        ("aligned", np.float32, (4, BINS)),  # the last frame without the place, over its form under the template
    ]
)


@kernel
def _shape(view: np.void, prior_frames: float, prior_coherence: float, most_coherence: float) -> None:
    """Make the template from the sums."""
    sums, template, most = view["sums"], view["template"], np.float32(most_coherence)
    power = np.float32(prior_frames / np.sqrt(1 - prior_coherence**2))
    cross = np.float32(power * prior_coherence)
    for f in range(BINS):
        first, second, real, imaginary = sums[0, f] + power, sums[1, f] + power, sums[2, f] + cross, sums[3, f]
        scale = np.float32(1) / np.sqrt(first * second - most * most * (real * real + imaginary * imaginary))
        template[0, f], template[1, f] = scale * first, scale * second
        template[2, f], template[3, f] = scale * most * real, scale * most * imaginary


@kernel
def start(view: np.void, room: np.void, delay_ms: float, level: float, tuning: Tuning) -> None:
    view["delay_ms"], view["level"], view["polarity"] = delay_ms, level, -1 if room["polarity"] < 0 else 1
    view["delay_variance"], view["level_variance"] = (VAGUEST[0] / 3) ** 2, VAGUEST[1] ** 2
    view["sums"][:], view["coherence"] = 0, tuning.coherence / 2
    _shape(view, 1.0, tuning.coherence, 1.0)


@kernel
def compare(view: np.void, polarity: float, terms: np.ndarray, phasors: np.ndarray, density: np.ndarray) -> None:
    """Fill in `aligned`, and multiply `density` by that of the frame, relative to all directions alike."""
    turns(-RADIANS_PER_MS * view["delay_ms"], phasors, polarity)
    template, aligned, ratio = view["template"], view["aligned"], np.float32(np.exp(view["level"]))
    for f in range(BINS):
        first, second = terms[0, f] / ratio, terms[1, f] * ratio
        real = terms[2, f] * phasors[0, f] - terms[3, f] * phasors[1, f]
        imaginary = terms[2, f] * phasors[1, f] + terms[3, f] * phasors[0, f]
        along = template[2, f] * real + template[3, f] * imaginary
        scale = np.float32(1) / (template[1, f] * first + template[0, f] * second - along - along + np.float32(1e-6))
        aligned[0, f], aligned[1, f] = scale * first, scale * second
        aligned[2, f], aligned[3, f] = scale * real, scale * imaginary
        density[f] *= scale * scale


@kernel
def cohere(view: np.void, owned: np.ndarray) -> None:
    aligned, along, total = view["aligned"], np.float32(0), owned.sum()
    for f in range(BINS):
        along += owned[f] * aligned[2, f] / np.sqrt(aligned[0, f] * aligned[1, f])
    view["coherence"] += (along - total * view["coherence"]) / (total + COHERENCE_BINS)


@kernel
def follow(view: np.void, owned: np.ndarray, tuning: Tuning, trust: float, aperture_ms: float) -> None:
    """A Kalman step of the place, from the likelihood's slope and Fisher's information in the bins that it owns."""
    delay_sway, level_sway = HOP_S * (tuning.sway_ms + tuning.sway * aperture_ms) ** 2, HOP_S * tuning.level_sway**2
    view["delay_variance"] = min(view["delay_variance"] + delay_sway, VAGUEST[0] ** 2)
    view["level_variance"] = min(view["level_variance"] + level_sway, VAGUEST[1] ** 2)
    if trust <= 0:
        return
    template, aligned = view["template"], view["aligned"]
    delay_slope = delay_information = level_slope = level_information = np.float32(0)
    for f in range(BINS):
        radians = np.float32(f) * np.float32(RADIANS_PER_MS)
        delay_slope += owned[f] * radians * (template[2, f] * aligned[3, f] - template[3, f] * aligned[2, f])
        delay_information += owned[f] * radians**2 * (template[2, f] ** 2 + template[3, f] ** 2)
        level_slope += owned[f] * (template[1, f] * aligned[0, f] - template[0, f] * aligned[1, f])
        level_information += owned[f] * template[0, f] * template[1, f]
    weight = trust * tuning.independence
    farthest = tuning.boldest * np.sqrt(view["delay_variance"]), tuning.boldest * np.sqrt(view["level_variance"])
    view["delay_variance"] = 1 / (1 / view["delay_variance"] + weight * 4 / 3 * delay_information)
    view["level_variance"] = 1 / (1 / view["level_variance"] + weight * 4 / 3 * level_information)
    view["delay_ms"] += min(max(view["delay_variance"] * weight * 4 * delay_slope, -farthest[0]), farthest[0])
    view["level"] += min(max(view["level_variance"] * weight * 2 * level_slope, -farthest[1]), farthest[1])


@kernel
def _remember(view: np.void, weights: np.ndarray, trust: float, frames: float) -> None:
    """Tyler's fixed-point step, with a memory of so many `frames` of full weight in each bin."""
    sums, aligned = view["sums"], view["aligned"]
    for term in range(4):
        for f in range(BINS):
            step = np.float32(2) * aligned[term, f] - np.float32(1 / frames) * sums[term, f]
            sums[term, f] += np.float32(trust) * weights[f] * step


@kernel
def learn_track(view: np.void, owned: np.ndarray, tuning: Tuning, trust: float) -> None:
    _remember(view, owned, trust, tuning.memory_frames)
    _shape(view, tuning.prior_frames, tuning.coherence, TRACK_COHERENCE)


@kernel
def overlap(view: np.void, other: np.void) -> float:
    """How far two have sounded in the same bins, from 0 to 1. One talker's vowels and hisses have little in common."""
    ours, theirs, shared = view["sums"], other["sums"], np.float32(0)
    our_total, their_total = ours[:2].sum() + BINS * UNHEARD, theirs[:2].sum() + BINS * UNHEARD
    for f in range(BINS):
        shared += min(
            (ours[0, f] + ours[1, f] + UNHEARD) / our_total, (theirs[0, f] + theirs[1, f] + UNHEARD) / their_total
        )
    return float(shared)


@kernel
def _carried(view: np.void, delay_ms: float, level: float) -> np.ndarray:
    """Its sums, as they are seen from another place."""
    sums, carried, ratio = view["sums"], np.empty((4, BINS), np.float32), np.exp(view["level"] - level)
    phasors = np.empty((2, BINS), np.float32)
    turns(RADIANS_PER_MS * (view["delay_ms"] - delay_ms), phasors, 1.0)
    for f in range(BINS):
        carried[0, f], carried[1, f] = sums[0, f] * ratio, sums[1, f] / ratio
        carried[2, f] = sums[2, f] * phasors[0, f] - sums[3, f] * phasors[1, f]
        carried[3, f] = sums[2, f] * phasors[1, f] + sums[3, f] * phasors[0, f]
    return carried


@kernel
def absorb(view: np.void, other: np.void, tuning: Tuning) -> None:
    """Add what another track has learned of the same talker. Each level counts by the bins that it knows."""
    ours, theirs = np.sqrt(view["sums"][0] + UNHEARD).sum(), np.sqrt(other["sums"][0] + UNHEARD).sum()
    delay_ms, level = view["delay_ms"], (ours * view["level"] + theirs * other["level"]) / (ours + theirs)
    view["sums"][:] = _carried(view, delay_ms, level) + _carried(other, delay_ms, level)
    view["level"] = level
    _shape(view, tuning.prior_frames, tuning.coherence, TRACK_COHERENCE)


@kernel
def learn_room(room: np.void, diffuse: np.ndarray, age_s: float) -> None:
    tilt = np.float32(0)
    for f in range(BINS):
        first, second = room["aligned"][0, f], room["aligned"][1, f]
        tilt += diffuse[f] * (first - second) / (first + second)
    room["level"] += tilt / BINS * max(1 / ROOM_FRAMES, HOP_S / age_s)
    _remember(room, diffuse, 1.0, ROOM_FRAMES)
    _shape(room, ROOM_PRIOR_FRAMES, 0.0, ROOM_COHERENCE)


@kernel
def aperture_ms(room: np.void) -> float:
    """The longest delay that the baseline can give, from the frequency up to which the room's echoes are coherent.

    A diffuse field's coherence is a sinc, which falls to a half at 0.3 cycles across the baseline.
    """
    template, excess, most, edge = room["template"], 0.0, 0.0, LOWEST_BIN - 1
    for f in range(LOWEST_BIN - 1, BINS):
        excess += np.sqrt((template[2, f] ** 2 + template[3, f] ** 2) / (template[0, f] * template[1, f]))
        excess -= ROOM_COHERENCE / 2
        if excess > most:
            most, edge = excess, f
    return 0.3 * 1000 * FRAME_S / edge
