"""Where a mouth is and where it points, moment by moment."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from benchmarks.simulator.rigs import heading

STEP_S = 0.016
WANDER_M = np.array([0.012, 0.012, 0.006])  # RMS along each axis, at a liveliness of 1
TURN_DEG = 14.0  # likewise
SWAY_S, FIDGET_S, FIDGET = 0.7, 0.15, 0.08  # slow sway, and the size of quick nods beside it
PACE_S, PACING_DEG_PER_M = 0.9, 300.0  # someone who stands turns more, too
NECK_M = 0.06  # the mouth lies this far before the axis that the head turns on


@dataclass(frozen=True, eq=False)
class Motion:
    """Both are (step, 3), STEP_S apart."""

    places: np.ndarray
    facings: np.ndarray


def meander(rng: np.random.Generator, steps: int, seconds: float) -> np.ndarray:
    """(step, 4) of unit RMS, which changes over about so many `seconds`."""
    sigma = seconds / STEP_S
    noise = rng.standard_normal((steps + round(8 * sigma), 4))
    return gaussian_filter1d(noise, sigma, axis=0)[round(4 * sigma) :][:steps] * np.sqrt(2 * np.sqrt(np.pi) * sigma)


def moving(
    rng: np.random.Generator, seconds: float, route: list[tuple[float, np.ndarray]], liveliness: float, pacing: float
) -> Motion:
    """Someone who faces the table, and walks straight between the (time, place) points of a `route`.

    One point is a seat. `liveliness` is 0 for a loudspeaker, under 1 for a reader, and 2 to 3 in a lively talk.
    Someone who stands also strays by `pacing` metres RMS.
    """
    times = np.arange(round(seconds / STEP_S) + 16) * STEP_S
    moments, stops = zip(*route)
    body = np.transpose([np.interp(times, moments, axis) for axis in np.transpose(stops)])
    strayed = pacing * meander(rng, len(times), PACE_S)
    body += strayed[:, :3] * [1, 1, 0.3]
    wander = liveliness * (meander(rng, len(times), SWAY_S) + FIDGET * meander(rng, len(times), FIDGET_S))
    inward_deg = np.degrees(np.arctan2(-body[:, 1], -body[:, 0]))
    facings = heading(inward_deg + TURN_DEG * wander[:, 3] + PACING_DEG_PER_M * strayed[:, 3])
    return Motion(body + WANDER_M * wander[:, :3] + NECK_M * (facings - heading(inward_deg)), facings)
