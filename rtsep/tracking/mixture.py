"""An online mixture of complex angular central Gaussians (Ito, Araki and Nakatani, 2016), with places that move.

A component's density is the product of those of its `views`, one for each baseline. Component 0 is the room, learned
from echoes and noise. Tracks follow. Candidates come last: they have a place alone, take no part in the mixture, and
gather evidence that it lacks them.
"""

import numpy as np

from rtsep.dsp.guidance import BINS
from rtsep.dsp.jit import kernel
from rtsep.dsp.vector_math import log
from rtsep.tracking.onsets import DIFFUSE, DIRECT, HOP_S, LOUD, seen_from
from rtsep.tracking.tuning import Tuning
from rtsep.tracking.views import COHERENCE_BINS, VIEW, cohere, compare, follow, learn_room, learn_track, start
from rtsep.tracking.voices import TRAITS

ROOM, CANDIDATES = 0, 3
ROUNDS = 4  # of expectation and maximisation for a frame's shares
RIGHT_WAY_ROUND = 1.0  # votes for the usual polarity, before any sound

COMPONENT = np.dtype(
    [
        ("alive", np.int64),
        ("share", np.float64),  # of the last frame's weight
        ("gain", np.float64),  # in that frame's log-likelihood, over the mixture without it
        ("evidence", np.float64),  # the recent gains, beyond chance
        ("speech", np.float64),  # the sum of a track's gains beyond chance, as far as it spoke alone
        ("loudness", np.float64),  # of its bins, beside the loud sounds of the last while, up to 1
        ("age_s", np.float64),
        ("voice", np.float32, (TRAITS,)),
        ("density", np.float32, (BINS,)),  # of the last frame
        ("owned", np.float32, (BINS,)),  # the weight of each of its bins that falls to this component
        ("used", np.float32, (BINS,)),  # how much evidence each bin has given a candidate lately
    ]
)


def new_mixture(tracks: int, baselines: int) -> tuple[np.ndarray, np.ndarray]:
    """The components, and their views (component, baseline)."""
    components = np.zeros(1 + tracks + CANDIDATES, COMPONENT)
    views = np.zeros((len(components), baselines), VIEW)
    components["alive"][ROOM] = True
    views["template"][ROOM, :, :2] = 1
    views["polarity"][ROOM] = RIGHT_WAY_ROUND
    return components, views


@kernel
def plant(components: np.ndarray, views: np.ndarray, index: int, places: np.ndarray, tuning: Tuning) -> None:
    """Start a track or a candidate at (baseline, delay or level)."""
    component = components[index]
    component["alive"], component["loudness"] = True, 0.5
    component["evidence"] = component["age_s"] = component["gain"] = 0
    component["used"][:] = component["voice"][:] = 0
    for b in range(len(places)):
        start(views[index, b], views[ROOM, b], places[b, 0], places[b, 1], tuning)


@kernel
def _share_out(components: np.ndarray, weights: np.ndarray, mixed: np.ndarray) -> None:
    """Divide the frame among these components. `mixed` becomes the density of their mixture."""
    total = weights.sum()
    for round_ in range(ROUNDS + 1):
        mixed[:] = 1e-30
        for component in components:
            if component["alive"]:
                component["share"] = component["share"] if round_ else 1
                for f in range(BINS):
                    mixed[f] += np.float32(component["share"]) * component["density"][f]
        shares = 0.0
        for component in components:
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
        for component in components:
            component["share"] /= shares
    for f in range(BINS):
        mixed[f] /= np.float32(shares)


@kernel
def _credit_track(track: np.void, views: np.ndarray, frame: np.ndarray, mixed: np.ndarray) -> None:
    weights, owned, share = frame[DIRECT], track["owned"], np.float32(track["share"])
    gain = loud = total = np.float32(0)
    for f in range(BINS):
        others = max(np.float32(1) - share * track["density"][f] / mixed[f], np.float32(1e-4))
        gain -= weights[f] * log(others / (np.float32(1) - share))
        loud, total = loud + owned[f] * frame[LOUD, f], total + owned[f]
    track["gain"] = gain
    track["loudness"] += (loud - total * track["loudness"]) / (total + COHERENCE_BINS)
    for view in views:
        cohere(view, owned)


@kernel
def _credit_candidate(
    candidate: np.void, views: np.ndarray, onsets: np.ndarray, mixed: np.ndarray, tuning: Tuning
) -> None:
    """A bin counts less each time, since one harmonic in a notch of the room says the same thing over and over."""
    odds, owned, used = candidate["density"], candidate["owned"], candidate["used"]
    weights, incoherent = np.empty(BINS, np.float32), odds.copy()
    for view in views:  # a knock or a breath on one microphone has a level too, but no delay
        for f in range(BINS):
            incoherent[f] /= (view["aligned"][0, f] + view["aligned"][1, f]) ** 2
    for f in range(BINS):
        rival = max(mixed[f], np.float32(tuning.knocks) * incoherent[f])
        odds[f] = min(odds[f] / rival, np.float32(tuning.most_odds))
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
def explain(
    components: np.ndarray, views: np.ndarray, frame: np.ndarray, tuning: Tuning, apertures_ms: np.ndarray
) -> None:
    """Share out a frame of onsets, and let every component learn from its part."""
    weights, room, first_candidate = frame[DIRECT], components[ROOM], len(components) - CANDIDATES
    mixed, phasors = np.empty(BINS, np.float32), np.empty((2, BINS), np.float32)
    for index, component in enumerate(components):
        if component["alive"]:
            component["density"][:] = 1
            for b, view in enumerate(views[index]):
                polarity = 1.0 if index == ROOM else view["polarity"]
                compare(view, polarity, seen_from(frame, b), phasors, component["density"])
    _share_out(components[:first_candidate], weights, mixed)
    for index in range(1, len(components)):
        component = components[index]
        if not component["alive"]:
            continue
        if index < first_candidate:
            _credit_track(component, views[index], frame, mixed)
        else:
            _credit_candidate(component, views[index], weights, mixed, tuning)
        component["age_s"] += HOP_S
        news = min(component["gain"], tuning.most) - tuning.chance
        trust = min(news / tuning.sure, 1)
        for b, view in enumerate(views[index]):
            follow(view, component["owned"], tuning, trust, apertures_ms[b])
        if index >= first_candidate:
            component["evidence"] = (1 - tuning.fading) * component["evidence"] + max(news, 0)
            continue
        component["evidence"] = 0.9 * component["evidence"] + max(news, 0)
        if trust > 0:
            alone = component["share"] / (1 - room["share"])
            component["speech"] += news * alone**2
            for view in views[index]:
                learn_track(view, component["owned"], tuning, trust * alone)
    room["age_s"] += HOP_S
    for b, view in enumerate(views[ROOM]):
        learn_room(view, seen_from(frame, b)[DIFFUSE], room["age_s"])
