"""The compiled ends of the tracker's step: through the mixture and the search, and out as guidance."""

import numpy as np

from rtsep.dsp.guidance import BAND, BANDS, BINS
from rtsep.dsp.jit import kernel
from rtsep.dsp.vector_math import turns
from rtsep.tracking.mixture import FIRST_CANDIDATE, RADIANS_PER_MS, aperture_ms, explain
from rtsep.tracking.search import gather_leftovers, propose
from rtsep.tracking.tuning import Tuning

FAINTEST = 0.5  # evidence under which what a track owns is only its share of the noise


@kernel
def observe(
    frames: np.ndarray,
    components: np.ndarray,
    leftovers: np.ndarray,
    tuning: Tuning,
    owned: np.ndarray,
    aperture: float,
) -> float:
    """Take a step's frames of onsets. `owned` (component, bin) gets their weights. Returns the room's aperture."""
    owned[:] = 0
    for component in components:
        component["speech"] = 0
    for frame in frames:
        explain(components, frame, tuning, aperture)
        gather_leftovers(leftovers, components, frame, tuning)
        for index in range(FIRST_CANDIDATE):
            if components[index]["alive"]:
                for f in range(BINS):
                    owned[index, f] += components[index]["owned"][f]
    propose(leftovers, components, tuning, aperture)
    return aperture_ms(components)


@kernel
def describe(components: np.ndarray, owned: np.ndarray, outputs: np.ndarray, holders: np.ndarray) -> tuple:
    """The guidance's arrays. `outputs` has each component's, and `holders` each output's component, or the room."""
    places, onsets = np.zeros((len(holders), 2)), np.zeros((len(holders), BANDS), np.float32)
    templates, phasors = np.empty((len(holders), 4, BINS), np.float32), np.empty((2, BINS), np.float32)
    for index in range(FIRST_CANDIDATE):
        if outputs[index] >= 0 and components[index]["evidence"] > FAINTEST:
            for f in range(BINS):
                onsets[outputs[index], f // BAND] += owned[index, f]
    for k in range(len(holders)):
        holder = components[holders[k]]
        places[k, 0], places[k, 1] = holder["delay_ms"], holder["level"]
        turns(RADIANS_PER_MS * holder["delay_ms"], phasors, holder["polarity"] if holders[k] else 1.0)
        template, ratio = holder["template"], np.float32(np.exp(holder["level"]))
        for f in range(BINS):
            templates[k, 0, f], templates[k, 1, f] = template[0, f] * ratio, template[1, f] / ratio
            templates[k, 2, f] = template[2, f] * phasors[0, f] - template[3, f] * phasors[1, f]
            templates[k, 3, f] = template[2, f] * phasors[1, f] + template[3, f] * phasors[0, f]
    return places, onsets, templates
