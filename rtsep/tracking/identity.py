"""Whether two tracks are one talker or two.

Sway and a second talker can differ by the same delay. What tells them apart is the rig's size, how restless the tracks
are, and how the sound passed from one to the other: a head drifts, and a turn jumps. A small network weighs these cues.
`python -m tools.fit_identity` trains it.
"""

from functools import cache
from pathlib import Path

import numpy as np

from rtsep.tracking.tracks import ESTABLISHED, Pair, Track

WEIGHTS = Path(__file__).with_name("identity.npz")
FINEST_DELAY_MS, FINEST_LEVEL = 0.01, 0.05  # smaller differences are all alike
LEVEL_JUMP = 0.8  # nepers, and at most one for each millisecond of aperture


def _own_cues(track: Track, now_s: float, balance: float) -> list[float]:
    return [
        track.speech + 1,
        track.speech / track.steps + 0.1,
        max(track.coherence, 0) + 0.1,
        track.delay_unrest + FINEST_DELAY_MS / 4,
        track.level_unrest + FINEST_LEVEL / 4,
        abs(track.level - balance) + 0.5,
        min(abs(now_s - track.last_s), 15) + 0.3,
    ]


def cues(pair: Pair, now_s: float, aperture_ms: float, balance: float) -> list[float]:
    """All are positive, and the network hears their logarithms. Spans are cut to those that it was trained on.

    Where the segments of a file overlap, time steps back a little.
    """
    delay_ms, level = pair.apart()

    def beyond_chance(nepers: float) -> float:
        """Between spaced microphones in real rooms, one talker's level jumps by far more than in drawn ones."""
        return max(nepers - min(aperture_ms, LEVEL_JUMP), nepers / 4) + FINEST_LEVEL

    return [
        max(aperture_ms, delay_ms / 2 * min(pair.younger.speech / ESTABLISHED, 1)),  # a dry room understates it
        delay_ms + FINEST_DELAY_MS,
        beyond_chance(level),
        pair.leap_delay_ms + FINEST_DELAY_MS,
        beyond_chance(pair.leap_level),
        pair.younger.leap[0] + FINEST_DELAY_MS,
        beyond_chance(pair.younger.leap[1]),
        (pair.handover_delay_ms + delay_ms) / (pair.handovers + 1) + FINEST_DELAY_MS,
        beyond_chance((pair.handover_level + level) / (pair.handovers + 1)),
        min(max(pair.pause_s, -0.4), 15) + 0.5,
        min(pair.handovers, 2000) + 1,
        pair.elder_speech + 1,
        min(abs(now_s - pair.younger.born_s), 15) + 0.2,
        *_own_cues(pair.younger, now_s, balance),
        *_own_cues(pair.elder, now_s, balance),
    ]


@cache
def _layers() -> list[np.ndarray]:
    """(input + 1, output): the last row is the bias."""
    with np.load(WEIGHTS) as stored:
        return list(stored.values())


def odds_of_two(rows: list[list[float]]) -> np.ndarray:
    """The log-odds for each pair's cues."""
    values = np.log(rows)
    for layer in _layers():
        summed = values @ layer[:-1] + layer[-1]
        values = np.tanh(summed)
    return summed[:, 0]
