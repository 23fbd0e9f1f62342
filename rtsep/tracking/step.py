"""The compiled ends of the tracker's step: through the mixture and the search, and out as guidance."""

import numpy as np

from rtsep.dsp.guidance import BAND, BANDS, BINS
from rtsep.dsp.jit import kernel
from rtsep.dsp.vector_math import turns
from rtsep.tracking.mixture import ROOM, explain
from rtsep.tracking.onsets import SHARES
from rtsep.tracking.search import gather_leftovers, propose
from rtsep.tracking.tuning import Tuning
from rtsep.tracking.views import RADIANS_PER_MS, aperture_ms
from rtsep.tracking.voices import REMEMBERED, TRAITS, traits_of

FAINTEST = 0.5  # evidence under which what a track owns is only its share of the noise


@kernel
def observe(
    frames: np.ndarray,
    components: np.ndarray,
    views: np.ndarray,
    leftovers: np.ndarray,
    tuning: Tuning,
    owned: np.ndarray,
    apertures_ms: np.ndarray,
    hissing: bool,
) -> None:
    """Take a step's frames of onsets. `owned` (component, bin) gets their weights, and the apertures are renewed.

    While the room is `hissing`, they can only shrink: the microphones' own noise makes any baseline seem long.
    """
    owned[:] = 0
    for component in components:
        component["speech"] = 0
    for frame in frames:
        explain(components, views, frame, tuning, apertures_ms)
        gather_leftovers(leftovers, components[ROOM], frame, tuning)
        for index in range(len(owned)):
            if components[index]["alive"]:
                for f in range(BINS):
                    owned[index, f] += components[index]["owned"][f]
    propose(leftovers, components, views, tuning, apertures_ms)
    for b, room in enumerate(views[ROOM]):
        apertures_ms[b] = min(aperture_ms(room), apertures_ms[b] if hissing else np.inf)


@kernel
def hear_voices(frames: np.ndarray, components: np.ndarray, most: float, layers: tuple[np.ndarray, ...]) -> None:
    """Add the step's traits to those of the tracks, as far as each spoke alone. A frame gives at `most` so much."""
    traits = traits_of(frames[-1, SHARES], layers)
    for component in components:
        weight, kept = component["speech"] / (len(frames) * most), 1 - component["speech"] / REMEMBERED
        for i in range(TRAITS):
            component["voice"][i] = kept * component["voice"][i] + weight * traits[i]


@kernel
def describe(
    components: np.ndarray, views: np.ndarray, owned: np.ndarray, outputs: np.ndarray, holders: np.ndarray
) -> tuple:
    """The guidance's arrays. `outputs` has each component's, and `holders` each output's component, or the room."""
    places, onsets = np.zeros((len(holders), 2 * views.shape[1])), np.zeros((len(holders), BANDS), np.float32)
    templates, phasors = np.empty((len(holders), 4 * views.shape[1], BINS), np.float32), np.empty((2, BINS), np.float32)
    for index in range(len(owned)):
        if outputs[index] >= 0 and components[index]["evidence"] > FAINTEST:
            for f in range(BINS):
                onsets[outputs[index], f // BAND] += owned[index, f]
    for k in range(len(holders)):
        for b, view in enumerate(views[holders[k]]):
            places[k, 2 * b], places[k, 2 * b + 1] = view["delay_ms"], view["level"]
            turns(RADIANS_PER_MS * view["delay_ms"], phasors, view["polarity"] if holders[k] else 1.0)
            template, ratio, placed = view["template"], np.float32(np.exp(view["level"])), templates[k, 4 * b :]
            for f in range(BINS):
                placed[0, f], placed[1, f] = template[0, f] * ratio, template[1, f] / ratio
                placed[2, f] = template[2, f] * phasors[0, f] - template[3, f] * phasors[1, f]
                placed[3, f] = template[2, f] * phasors[1, f] + template[3, f] * phasors[0, f]
    return places, onsets, templates
