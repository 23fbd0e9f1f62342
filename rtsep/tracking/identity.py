"""Whether two tracks are one talker or two, or no talker at all.

Sway and a second talker can differ by the same delay. What tells them apart is the rig's size, how restless the tracks
are, and how the sound passed from one to the other: a head drifts, and a turn jumps. A small network weighs these cues.
`python -m tools.fit_identity` trains it.
"""

from functools import cache
from pathlib import Path

import numpy as np

from rtsep.tracking.tracks import ESTABLISHED, Pair, Place, Span, Track

WEIGHTS = Path(__file__).with_name("identity.npz")
FINEST_DELAY_MS, FINEST_LEVEL = 0.01, 0.05  # smaller differences are all alike
LONGEST_S = 2.5  # and longer pauses: a listener may be silent for an hour, and is still in their seat


def _own_cues(track: Track, place: Place, now_s: float, balance: float) -> list[float]:
    return [
        track.speech + 1,
        track.speech / track.steps + 0.1,
        max(place.coherence, 0) + 0.1,
        track.loudness + 0.1,
        place.delay_unrest + FINEST_DELAY_MS / 4,
        place.level_unrest + FINEST_LEVEL / 4,
        abs(place.level - balance) + 0.5,
        min(abs(now_s - track.last_s), LONGEST_S) + 0.3,
    ]


def cues(pair: Pair, span: Span, now_s: float, aperture_ms: float, balance: float) -> list[float]:
    """On one baseline. All are positive, and the network hears their logarithms. Times are cut to those it has heard.

    Where the segments of a file overlap, time steps back a little.
    """
    delay_ms, level = span.apart()
    return [
        max(aperture_ms, delay_ms / 2 * min(pair.younger.speech / ESTABLISHED, 1)),  # a dry room understates it
        delay_ms + FINEST_DELAY_MS,
        level + FINEST_LEVEL,
        span.leap_delay_ms + FINEST_DELAY_MS,
        span.leap_level + FINEST_LEVEL,
        span.gap[0] + FINEST_DELAY_MS,
        span.gap[1] + FINEST_LEVEL,
        (span.handover_delay_ms + delay_ms) / (pair.handovers + 1) + FINEST_DELAY_MS,
        (span.handover_level + level) / (pair.handovers + 1) + FINEST_LEVEL,
        min(max(pair.pause_s, -0.4), LONGEST_S) + 0.5,
        min(pair.handovers, 2000) + 1,
        pair.together / (pair.handovers + 10) + 0.02,
        pair.elder_speech + 1,
        min(abs(now_s - pair.younger.born_s), 3 * LONGEST_S) + 0.2,
        *_own_cues(pair.younger, span.younger, now_s, balance),
        *_own_cues(pair.elder, span.elder, now_s, balance),
    ]


@cache
def _layers() -> list[np.ndarray]:
    """(input + 1, output): the last row is the bias."""
    with np.load(WEIGHTS) as stored:
        return list(stored.values())


def judge(rows: list[list[float]]) -> np.ndarray:
    """For each pair's cues, the log-odds of two talkers, and that the younger track is noise, and the elder."""
    values = np.log(rows)
    for layer in _layers():
        summed = values @ layer[:-1] + layer[-1]
        values = np.tanh(summed)
    return summed
