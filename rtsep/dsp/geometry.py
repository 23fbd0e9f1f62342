"""From delays to angles, where the user says how the microphones stand."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from rtsep.dsp.baselines import baselines_of
from rtsep.errors import OptionError
from rtsep.options import SPACINGS_M, check_range

SOUND_M_PER_S = 343.0
FLAT = 0.05  # microphones that are spread this little across their line, beside along it, are a row


class Geometry:
    """Angles are of distant sources, from the x axis toward the y axis. A row takes all for being on one side."""

    def __init__(self, positions: np.ndarray) -> None:
        self.positions = positions
        first, second = positions[baselines_of(len(positions)).T]
        self._solver = np.linalg.pinv((first - second) * (1000 / SOUND_M_PER_S), FLAT)
        _, lengths, ways = np.linalg.svd(np.vstack([first - second, [0, 0]]))
        self._ahead = ways[1] * np.sign(ways[1] @ [1, 1e-6]) * (lengths[1] <= FLAT * lengths[0])

    def angle_deg(self, delays_ms: Sequence[float]) -> float:
        """From the delay on each baseline."""
        way = self._solver @ delays_ms
        x, y = way + self._ahead * math.sqrt(max(1 - float(way @ way), 0))
        return math.degrees(math.atan2(y, x))


def geometry_of(microphones: int, spacing: float | None, positions: ArrayLike | None) -> Geometry | None:
    """With a `spacing`, they stand in a row across the x axis, and the first is at its left."""
    if spacing is not None and positions is not None:
        raise OptionError("give the spacing or the positions, not both")
    if spacing is not None:
        return Geometry(np.outer(range(microphones), [0, -check_range("the spacing in metres", spacing, *SPACINGS_M)]))
    if positions is None:
        return None
    try:
        places = np.array(positions, float).reshape(np.shape(positions)[0], 2)
    except (ValueError, TypeError, IndexError) as error:
        raise OptionError("the positions must be an x and a y in metres for each microphone") from error
    if len(places) != microphones:
        raise OptionError(f"there are {len(places)} positions for {microphones} microphones")
    check_range("the width of the positions in metres", float(np.ptp(places, axis=0).max()), *SPACINGS_M)
    return Geometry(places)
