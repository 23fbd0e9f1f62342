"""Which microphone each output stands for."""

import numpy as np

from rtsep.dsp.guidance import Guidance

# Nepers by which the other microphone must hear a talker better:
AT_FIRST, LATER = 0.15, 1.6  # a change in the middle of their talk is heard, so it must be worth more


def choose_references(references: np.ndarray, guidance: Guidance, before: np.ndarray, balance: float) -> np.ndarray:
    """`references` itself, if none changes. Talkers were present `before`, and `balance` is the channels' own gain."""
    if not guidance.present.all():
        return references
    first, second = guidance.places[:, 1].tolist()
    # Between two talkers who are far apart in level, the middle is a surer measure of that gain than the room.
    balance = (first + second) / 2 if abs(first - second) > 2 * LATER else balance
    wrong = [
        (level - balance) * (2 * microphone - 1) > (LATER if known else AT_FIRST)
        for level, microphone, known in zip((first, second), references.tolist(), before.tolist())
    ]
    return references ^ wrong if any(wrong) else references
