"""What is to be done with a recording, and what the linear stage hands on of a segment."""

from typing import NamedTuple

import numpy as np

from rtsep.dsp.geometry import Geometry
from rtsep.dsp.guidance import Guidance
from rtsep.filters import Filters
from rtsep.offline.adapters import ClipMethod


class Plan(NamedTuple):
    method: ClipMethod
    guided: bool  # whether the tracker counts and orders the talkers, and the post-filter follows
    microphones: int
    sources: int
    counted: bool  # whether there are to be no more outputs than talkers
    filters: Filters | None
    frozen: bool
    suppress: bool
    floor: float  # the share of the noise's amplitude that stays
    geometry: Geometry | None = None


class Linear(NamedTuple):
    images: np.ndarray  # (source, frames, microphone). Beyond a pair, each is at its own microphone alone
    references: np.ndarray  # the microphone that each source stands for
    guidance: Guidance | None
    filters: Filters

    @property
    def sources(self) -> np.ndarray:
        return self.images[np.arange(len(self.images)), :, self.references % self.images.shape[2]].T

    @property
    def judged(self) -> tuple[np.ndarray, Guidance]:
        """The outputs that the post-filter hears, and their guidance: the talkers, or a lone one and the room."""
        assert self.guidance
        present = self.guidance.present[0]
        count = max(present.sum(), 2) if present.any() else len(present)
        outputs = np.sort(np.argsort(~present, kind="stable")[:count])
        return outputs, self.guidance.ordered(outputs)
