"""A jump of the offset between the channels, as when a wireless receiver locks again.

It looks like a voice from a new place while everyone else has fallen silent. But the room has not changed: the new
track's template, whose fine structure comes from the echoes, is that of a track that is known.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d

from rtsep.tracking.tracks import Pair

LEAST_MS = 0.4  # a smaller jump is followed as a move
SMOOTH_BINS = 31  # what changes more slowly across frequency belongs to the microphones, and is the same for everyone
ALIKE = 0.4  # correlation of two templates' fine structure, from which they are of one place
SPEECH = 60.0, 400.0  # nats that the new track must have given for that to show, and after which it is no longer new


def _fine_structure(template: np.ndarray) -> np.ndarray:
    first, second, _, imaginary = template
    rows = np.array([np.log(first / second) / 2, imaginary / np.sqrt(first * second)])
    rows -= uniform_filter1d(rows, SMOOTH_BINS)
    return rows.ravel() / (np.linalg.norm(rows) + 1e-9)


def likeness(templates: np.ndarray, pair: Pair) -> float:
    return float(_fine_structure(templates[pair.younger.index]) @ _fine_structure(templates[pair.elder.index]))


def find_jump(templates: np.ndarray, pairs: list[Pair]) -> Pair | None:
    """Among the `pairs` of the youngest track, the one whose two tracks are the same talker before and after a jump."""
    younger = pairs[0].younger
    if not SPEECH[0] < younger.speech < SPEECH[1]:
        return None
    known = [pair for pair in pairs if pair.elder.established]
    quiet_and_far = (pair.elder_speech <= younger.speech / 4 and pair.spans[0].apart()[0] >= LEAST_MS for pair in known)
    if not (known and all(quiet_and_far)):
        return None
    best = max(known, key=lambda pair: likeness(templates, pair))
    return best if likeness(templates, best) > ALIKE else None
