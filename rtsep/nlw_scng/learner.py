"""The interface of a live learner."""

from typing import Protocol

import numpy as np

from rtsep.dsp.demixing import Demixing
from rtsep.dsp.guidance import Guidance


class Learner(Protocol):
    """It is made from the sample rate, the hop, the microphones, the guidance, and any matrices to go on from."""

    def step(self, block: np.ndarray, guidance: Guidance) -> Demixing | None:
        """Learn from the tracker's next (hop, microphone) frames, which are finite and free of DC.

        The matrices' outputs are in the tracker's order. None means that nothing is new.
        """
