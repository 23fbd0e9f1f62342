"""Which microphone each output stands for."""

import numpy as np

from rtsep.dsp.guidance import Guidance
from rtsep.tracking.rig import Rig

# Nepers by which another microphone must hear a talker better:
AT_FIRST, LATER = 0.15, 1.6  # a change in the middle of their talk is heard, so it must be worth more


def choose_references(references: np.ndarray, guidance: Guidance, before: np.ndarray, rig: Rig) -> np.ndarray:
    """`references` itself, if none changes. Talkers were present `before`."""
    if len(rig.balances) == 1 and guidance.present.sum() < 2:  # at a pair, a lone talker keeps their own side
        return references
    levels, balances = guidance.places[:, 1::2], rig.balances
    # Between two talkers who are far apart in level, the middle is a surer measure of the channels' gain than the room.
    if levels.shape == (2, 1) and abs(levels[0, 0] - levels[1, 0]) > 2 * LATER:
        balances = [levels.mean()]
    chosen = rig.stand_ins[references].tolist()
    for k, louder in enumerate(((levels - balances) @ rig.toward_microphones.T).tolist()):
        best = louder.index(max(louder))
        if guidance.present[k] and (louder[best] - louder[chosen[k]]) / 2 > (LATER if before[k] else AT_FIRST):
            # Echoes can make the farther microphone the louder one.
            nearness = rig.toward_microphones @ rig.sides(guidance.places[k].reshape(-1, 2))
            chosen[k] = int(rig.stand_ins[best]) if nearness[best] > nearness[chosen[k]] else chosen[k]
    return references if chosen == references.tolist() else np.array(chosen)
