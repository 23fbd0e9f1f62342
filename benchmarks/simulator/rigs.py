"""The microphones that people own, and where talkers sit around them. Places are metres from the table's middle."""

from dataclasses import dataclass

import numpy as np

PAIR_SPACINGS_M = {
    "laptop": (0.04, 0.12),
    "table": (0.13, 0.35),
    "xy": (0.005, 0.03),
    "wide": (0.45, 1.1),
    "head": (0.18, 0.26),
}
RINGS = {"ring4": (4, 0.035), "ring6": (6, 0.045), "ring8": (8, 0.1)}  # microphones, and the radius in metres
ROWS = {"row3": (3, (0.05, 0.4)), "row4": (4, (0.03, 0.15))}  # microphones, and the spacing in metres
RIGS = (*PAIR_SPACINGS_M, "podcast", *RINGS, *ROWS)
WIDEST_DEG = 80.0
FARTHEST_M = 1.9  # half of the narrowest room
MOUTH_M = (0.2, 0.45)  # above the table


@dataclass(frozen=True, eq=False)
class Rig:
    places: np.ndarray  # (microphone, 3)
    axes: np.ndarray  # (microphone, 3): of length 0 for an omnidirectional one, and 0.5 for a cardioid
    baffled: bool = False  # the pattern is the shadow of a head or a case, which low sounds go round

    @classmethod
    def row(cls, spacing: float, microphones: int = 2) -> Rig:
        """Omnidirectional, with microphone 1 at the left."""
        places = np.outer((microphones - 1) / 2 - np.arange(microphones), spacing * heading(90))
        return cls(places, np.zeros_like(places))


def heading(degrees: np.ndarray | float) -> np.ndarray:
    """A level unit vector. 0 is straight ahead, and 90 is to the left."""
    radians = np.radians(degrees)
    return np.stack([np.cos(radians), np.sin(radians), np.zeros_like(radians)], -1)


def draw_angles(rng: np.random.Generator, rig: str, seats: int) -> np.ndarray:
    """Distinct directions in degrees: before a row from left to right, and otherwise all around."""
    if rig not in (*PAIR_SPACINGS_M, *ROWS):
        return rng.uniform(0, 360) + (np.arange(seats) + rng.uniform(-0.25, 0.25, seats)) * 360 / seats
    reach, least_gap = np.sin(np.radians(WIDEST_DEG)), 1.1 / seats
    slack = np.sort(rng.uniform(0, 2 * reach - (seats - 1) * least_gap, seats))
    return np.degrees(np.arcsin(reach - slack - least_gap * np.arange(seats)))


def draw_rig(
    rng: np.random.Generator, rig: str, angles_deg: np.ndarray, talkers: int, distance: float = 1.0
) -> tuple[Rig, np.ndarray]:
    """One of RIGS, and a mouth's place for each angle. A podcast has a cardioid before each of the first `talkers`."""
    distances = rng.uniform(*{"podcast": (0.6, 1.0), "wide": (0.85, 1.5)}.get(rig, (0.5, 1.4)), (len(angles_deg), 1))
    seats = heading(angles_deg) * np.minimum(distance * distances, FARTHEST_M)
    seats[:, 2] = rng.uniform(*MOUTH_M, len(seats))
    if rig == "podcast":
        outward = heading(angles_deg[:talkers])
        return Rig(seats[:talkers] - outward * rng.uniform(0.12, 0.35, (talkers, 1)), outward / 2), seats
    if rig in RINGS:
        count, radius = RINGS[rig]
        return Rig(radius * heading(np.arange(count) * 360 / count), np.zeros((count, 3))), seats
    if rig in ROWS:
        return Rig.row(rng.uniform(*ROWS[rig][1]), ROWS[rig][0]), seats
    pair = Rig.row(rng.uniform(*PAIR_SPACINGS_M[rig]))
    if rig == "xy":
        return Rig(pair.places, heading(rng.uniform(45, 60) * np.array([1, -1])) / 2), seats
    if rig == "head":
        return Rig(pair.places, heading(np.array([80, -80])) * rng.uniform(0.3, 0.48), baffled=True), seats
    return pair, seats
