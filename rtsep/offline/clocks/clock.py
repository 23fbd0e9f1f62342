"""One recorder's time against another's."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Slip(NamedTuple):
    """A recorder dropped or repeated some sound."""

    at_s: float  # on the first recorder's clock
    shift_s: float  # how much later the other has everything from then on


@dataclass(frozen=True)
class Clock:
    """What the first recorder has at time t, the other has at offset_s + (1 + drift) · t, plus the slips until then."""

    offset_s: float = 0.0
    drift: float = 0.0
    slips: tuple[Slip, ...] = ()

    def lag_s(self, times_s: ArrayLike) -> np.ndarray:
        times = np.asarray(times_s)
        return self.offset_s + self.drift * times + sum(shift * (times >= at) for at, shift in self.slips)
