"""The interface of a live learner."""

from typing import Protocol

import numpy as np

from rtsep.dsp.demixing import Demixing


class Learner(Protocol):
    hop: int  # frames per step

    def step(self, block: np.ndarray) -> Demixing | None:
        """Learn from the next (hop, 2) frames, which are finite and free of DC. None means that nothing is new."""
