"""Finds dropouts by the clock, for a host interface that reports none.

A call that is merely late is made up for by the next ones. Sound that was lost never is: from then on, even the most
punctual call is late by as much.
"""

import numpy as np

from rtsep.dsp.jit import kernel

WINDOW_S, WINDOW_CALLS = 0.5, 32  # at least so long, and so many: one of them is punctual
LOST_S = 0.005  # half of WASAPI's period; over a window, drift is far less

RATE, PLAYED_S, BEGUN_S, CALLS, LATE_S, LATE_BEFORE_S = range(6)


def new_pace(samplerate: int) -> np.ndarray:
    """With a rate of 0, it finds nothing."""
    return np.array([samplerate, 0, 0, 0, np.inf, np.inf])


@kernel
def fell_behind(pace: np.ndarray, frames: int, time_ns: int) -> bool:
    """Take note of one call. Is true at the end of a window that shows sound to have been lost."""
    if not pace[RATE]:
        return False
    pace[PLAYED_S] += frames / pace[RATE]
    pace[LATE_S] = min(pace[LATE_S], time_ns * 1e-9 - pace[PLAYED_S])
    pace[CALLS] += 1
    if pace[CALLS] < WINDOW_CALLS or pace[PLAYED_S] < pace[BEGUN_S] + WINDOW_S:
        return False
    lost = pace[LATE_S] > pace[LATE_BEFORE_S] + LOST_S
    pace[BEGUN_S], pace[CALLS], pace[LATE_BEFORE_S], pace[LATE_S] = pace[PLAYED_S], 0, pace[LATE_S], np.inf
    return lost
