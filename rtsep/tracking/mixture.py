"""An online mixture of complex angular central Gaussians (Ito, Araki and Nakatani, 2016), with places that move.

Each component has a place, which is a delay and a level difference, and a template: the covariance in each bin that is
left once the place is taken out. So a talker's early echoes belong to the talker, and are not taken for someone else.
Component 0 is the room, learned from echoes and noise. Tracks follow. Candidates come last: they have a place alone,
take no part in the mixture, and gather evidence that it lacks them.
"""

import numpy as np

from rtsep.dsp.guidance import BINS
from rtsep.dsp.jit import kernel
from rtsep.dsp.vector_math import log, turns
from rtsep.tracking.onsets import DIFFUSE, DIRECT, FRAME_S, HOP_S, LOUD, LOWEST_BIN
from rtsep.tracking.tuning import Tuning

ROOM, TRACKS, CANDIDATES = 0, 5, 3
FIRST_CANDIDATE = 1 + TRACKS
RADIANS_PER_MS = 2e-3 * np.pi / FRAME_S  # in bin 1
ROUNDS = 4  # of expectation and maximisation for a frame's shares
ROOM_FRAMES, ROOM_PRIOR_FRAMES = 200.0, 8.0
ROOM_COHERENCE, TRACK_COHERENCE = 0.85, 0.97  # at most, so that in a dry room the talker still explains more
COHERENCE_BINS = 400.0  # of full weight, over which a track's coherence is taken
RIGHT_WAY_ROUND = 1.0  # votes for the usual polarity, before any sound
VAGUEST = 0.1, 0.3  # standard deviations of a delay and a level, beyond which a Kalman step would overshoot

COMPONENT = np.dtype(
    [
        ("alive", np.int64),
        ("delay_ms", np.float64),  # how much sooner it reaches microphone 1
        ("level", np.float64),  # nepers by which it is louder there
        ("polarity", np.float64),  # −1 if a microphone is wired in reverse. The room's is a running vote
        ("delay_variance", np.float64),
        ("level_variance", np.float64),
        ("share", np.float64),  # of the last frame's weight
        ("gain", np.float64),  # in that frame's log-likelihood, over the mixture without it
        ("evidence", np.float64),  # the recent gains, beyond chance
        ("speech", np.float64),  # the sum of a track's gains beyond chance, as far as it spoke alone
        ("coherence", np.float64),  # how well the place explains the phases of a track's bins lately, up to 1
        ("loudness", np.float64),  # of those bins, beside the loud sounds of the last while, up to 1
        ("age_s", np.float64),
        ("sums", np.float32, (4, BINS)),  # that the template is made from
        ("template", np.float32, (4, BINS)),  # terms, with a determinant of 1
        ("aligned", np.float32, (4, BINS)),  # the last frame without the place, over its form under the template
        ("density", np.float32, (BINS,)),  # of that frame, relative to all directions alike
        ("owned", np.float32, (BINS,)),  # the weight of each of its bins that falls to this component
    ]
)


def new_components() -> np.ndarray:
    components = np.zeros(FIRST_CANDIDATE + CANDIDATES, COMPONENT)
    components["alive"][ROOM] = True
    components["template"][ROOM, :2] = 1
    components["polarity"][ROOM] = RIGHT_WAY_ROUND
    return components


@kernel
def _shape(component: np.void, prior_frames: float, prior_coherence: float, most_coherence: float) -> None:
    """Make the template from the sums."""
    sums, template, most = component["sums"], component["template"], np.float32(most_coherence)
    power = np.float32(prior_frames / np.sqrt(1 - prior_coherence**2))
    cross = np.float32(power * prior_coherence)
    for f in range(BINS):
        first, second, real, imaginary = sums[0, f] + power, sums[1, f] + power, sums[2, f] + cross, sums[3, f]
        scale = np.float32(1) / np.sqrt(first * second - most * most * (real * real + imaginary * imaginary))
        template[0, f], template[1, f] = scale * first, scale * second
        template[2, f], template[3, f] = scale * most * real, scale * most * imaginary


@kernel
def plant(components: np.ndarray, index: int, delay_ms: float, level: float, tuning: Tuning) -> None:
    """Start a track or a candidate."""
    component = components[index]
    component["alive"], component["delay_ms"], component["level"] = True, delay_ms, level
    component["delay_variance"], component["level_variance"] = (VAGUEST[0] / 3) ** 2, VAGUEST[1] ** 2
    component["polarity"] = -1 if components[ROOM]["polarity"] < 0 else 1
    component["evidence"] = component["age_s"] = component["gain"] = 0
    component["sums"][:], component["coherence"], component["loudness"] = 0, tuning.coherence / 2, 0.5
    _shape(component, 1.0, tuning.coherence, 1.0)


@kernel
def _compare(component: np.void, polarity: float, terms: np.ndarray, phasors: np.ndarray) -> None:
    """Fill in `aligned` and `density`."""
    turns(-RADIANS_PER_MS * component["delay_ms"], phasors, polarity)
    template, aligned, ratio = component["template"], component["aligned"], np.float32(np.exp(component["level"]))
    for f in range(BINS):
        first, second = terms[0, f] / ratio, terms[1, f] * ratio
        real = terms[2, f] * phasors[0, f] - terms[3, f] * phasors[1, f]
        imaginary = terms[2, f] * phasors[1, f] + terms[3, f] * phasors[0, f]
        along = template[2, f] * real + template[3, f] * imaginary
        scale = np.float32(1) / (template[1, f] * first + template[0, f] * second - along - along + np.float32(1e-6))
        aligned[0, f], aligned[1, f] = scale * first, scale * second
        aligned[2, f], aligned[3, f] = scale * real, scale * imaginary
        component["density"][f] = scale * scale


@kernel
def _follow(component: np.void, tuning: Tuning, trust: float) -> None:
    """A Kalman step of the place, from the likelihood's slope and Fisher's information in the bins that it owns."""
    template, aligned, owned = component["template"], component["aligned"], component["owned"]
    delay_slope = delay_information = level_slope = level_information = np.float32(0)
    for f in range(BINS):
        radians = np.float32(f) * np.float32(RADIANS_PER_MS)
        delay_slope += owned[f] * radians * (template[2, f] * aligned[3, f] - template[3, f] * aligned[2, f])
        delay_information += owned[f] * radians**2 * (template[2, f] ** 2 + template[3, f] ** 2)
        level_slope += owned[f] * (template[1, f] * aligned[0, f] - template[0, f] * aligned[1, f])
        level_information += owned[f] * template[0, f] * template[1, f]
    weight = trust * tuning.independence
    farthest = (
        tuning.boldest * np.sqrt(component["delay_variance"]),
        tuning.boldest * np.sqrt(component["level_variance"]),
    )
    component["delay_variance"] = 1 / (1 / component["delay_variance"] + weight * 4 / 3 * delay_information)
    component["level_variance"] = 1 / (1 / component["level_variance"] + weight * 4 / 3 * level_information)
    component["delay_ms"] += min(max(component["delay_variance"] * weight * 4 * delay_slope, -farthest[0]), farthest[0])
    component["level"] += min(max(component["level_variance"] * weight * 2 * level_slope, -farthest[1]), farthest[1])


@kernel
def _remember(component: np.void, weights: np.ndarray, trust: float, frames: float) -> None:
    """Tyler's fixed-point step, with a memory of so many `frames` of full weight in each bin."""
    sums, aligned = component["sums"], component["aligned"]
    for term in range(4):
        for f in range(BINS):
            step = np.float32(2) * aligned[term, f] - np.float32(1 / frames) * sums[term, f]
            sums[term, f] += np.float32(trust) * weights[f] * step


@kernel
def _share_out(components: np.ndarray, weights: np.ndarray, mixed: np.ndarray) -> None:
    """Divide the frame among the room and the tracks. `mixed` becomes the density of their mixture."""
    total = weights.sum()
    for round_ in range(ROUNDS + 1):
        mixed[:] = 1e-30
        for component in components[:FIRST_CANDIDATE]:
            if component["alive"]:
                component["share"] = component["share"] if round_ else 1
                for f in range(BINS):
                    mixed[f] += np.float32(component["share"]) * component["density"][f]
        shares = 0.0
        for component in components[:FIRST_CANDIDATE]:
            if component["alive"]:
                owned = np.float32(0)
                for f in range(BINS):
                    component["owned"][f] = (
                        weights[f] * np.float32(component["share"]) * component["density"][f] / mixed[f]
                    )
                    owned += component["owned"][f]
                if round_ < ROUNDS:
                    component["share"] = (owned + 0.3) / (total + 1)
                shares += component["share"]
        for component in components[:FIRST_CANDIDATE]:
            component["share"] /= shares
    for f in range(BINS):
        mixed[f] /= np.float32(shares)


@kernel
def _credit_track(track: np.void, frame: np.ndarray, mixed: np.ndarray) -> None:
    weights, share, gain = frame[DIRECT], np.float32(track["share"]), np.float32(0)
    for f in range(BINS):
        others = max(np.float32(1) - share * track["density"][f] / mixed[f], np.float32(1e-4))
        gain -= weights[f] * log(others / (np.float32(1) - share))
    track["gain"] = gain
    aligned, owned, along, loud = track["aligned"], track["owned"], np.float32(0), np.float32(0)
    for f in range(BINS):
        along += owned[f] * aligned[2, f] / np.sqrt(aligned[0, f] * aligned[1, f])
        loud += owned[f] * frame[LOUD, f]
    total = owned.sum()
    track["coherence"] += (along - total * track["coherence"]) / (total + COHERENCE_BINS)
    track["loudness"] += (loud - total * track["loudness"]) / (total + COHERENCE_BINS)


@kernel
def _credit_candidate(candidate: np.void, onsets: np.ndarray, mixed: np.ndarray, tuning: Tuning) -> None:
    """A bin counts less each time, since one harmonic in a notch of the room says the same thing over and over."""
    odds, owned, used = candidate["density"], candidate["owned"], candidate["sums"][0]
    weights = np.empty(BINS, np.float32)
    for f in range(BINS):
        # A knock or a breath on one microphone has a level too, but no delay.
        incoherent = odds[f] / (candidate["aligned"][0, f] + candidate["aligned"][1, f]) ** 2
        odds[f] = min(odds[f] / max(mixed[f], np.float32(tuning.knocks) * incoherent), np.float32(tuning.most_odds))
        weights[f] = onsets[f] / (np.float32(1) + np.float32(tuning.habit) * used[f])
    share, gain = np.float32(0.3), np.float32(0)
    for _ in range(2):
        for f in range(BINS):
            owned[f] = weights[f] * share * odds[f] / (np.float32(1) + share * (odds[f] - np.float32(1)))
        share = owned.sum() / (weights.sum() + np.float32(1e-3))
    for f in range(BINS):
        gain += weights[f] * log(np.float32(1) + share * (odds[f] - np.float32(1)))
        used[f] += owned[f] - np.float32(tuning.fading) * used[f]
    candidate["gain"] = gain


@kernel
def explain(components: np.ndarray, frame: np.ndarray, tuning: Tuning, aperture_ms: float) -> None:
    """Share out a frame of onsets, and let every component learn from its part."""
    weights, room = frame[DIRECT], components[ROOM]
    mixed, phasors = np.empty(BINS, np.float32), np.empty((2, BINS), np.float32)
    for index, component in enumerate(components):
        if component["alive"]:
            _compare(component, 1.0 if index == ROOM else component["polarity"], frame, phasors)
    _share_out(components, weights, mixed)
    delay_sway, level_sway = HOP_S * (tuning.sway_ms + tuning.sway * aperture_ms) ** 2, HOP_S * tuning.level_sway**2
    for index in range(1, len(components)):
        component = components[index]
        if not component["alive"]:
            continue
        if index < FIRST_CANDIDATE:
            _credit_track(component, frame, mixed)
        else:
            _credit_candidate(component, weights, mixed, tuning)
        component["age_s"] += HOP_S
        component["delay_variance"] = min(component["delay_variance"] + delay_sway, VAGUEST[0] ** 2)
        component["level_variance"] = min(component["level_variance"] + level_sway, VAGUEST[1] ** 2)
        news = min(component["gain"], tuning.most) - tuning.chance
        trust = min(news / tuning.sure, 1)
        if trust > 0:
            _follow(component, tuning, trust)
        if index >= FIRST_CANDIDATE:
            component["evidence"] = (1 - tuning.fading) * component["evidence"] + max(news, 0)
            continue
        component["evidence"] = 0.9 * component["evidence"] + max(news, 0)
        if trust > 0:
            alone = component["share"] / (1 - room["share"])
            component["speech"] += max(news, 0) * alone**2
            _remember(component, component["owned"], trust * alone, tuning.memory_frames)
            _shape(component, tuning.prior_frames, tuning.coherence, TRACK_COHERENCE)
    tilt = np.float32(0)
    for f in range(BINS):
        first, second = room["aligned"][0, f], room["aligned"][1, f]
        tilt += frame[DIFFUSE, f] * (first - second) / (first + second)
    room["age_s"] += HOP_S
    room["level"] += tilt / BINS * max(1 / ROOM_FRAMES, HOP_S / room["age_s"])
    _remember(room, frame[DIFFUSE], 1.0, ROOM_FRAMES)
    _shape(room, ROOM_PRIOR_FRAMES, 0.0, ROOM_COHERENCE)


@kernel
def aperture_ms(components: np.ndarray) -> float:
    """The longest delay that the rig can give, from the frequency up to which the room's echoes are coherent.

    A diffuse field's coherence is a sinc, which falls to a half at 0.3 cycles across the rig.
    """
    template, excess, most, edge = components[ROOM]["template"], 0.0, 0.0, LOWEST_BIN - 1
    for f in range(LOWEST_BIN - 1, BINS):
        excess += np.sqrt((template[2, f] ** 2 + template[3, f] ** 2) / (template[0, f] * template[1, f]))
        excess -= ROOM_COHERENCE / 2
        if excess > most:
            most, edge = excess, f
    return 0.3 * 1000 * FRAME_S / edge
