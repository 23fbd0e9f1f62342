"""Makes the earlier channel wait for the later one, as when wireless receivers add different delays."""

from typing import NamedTuple

import numpy as np

from rtsep.dsp.jit import kernel

LONGEST_S = 0.014
FADE_S = 0.01
SLACK_MS = 1.0  # a smaller change is not worth learning again
TRACKABLE_MS = 5.0  # beyond this, the channels share too little of the tracker's short frames
WANTED, HEARD, LEFT, FADING, NEWEST = range(5)  # indices into `counters`


class Lag(NamedTuple):
    """Lags are the frames by which channel 1 is delayed, or if negative channel 2."""

    ring: np.ndarray  # (frames, 2), a power of two long
    fade: int  # frames
    counters: np.ndarray  # the lag that another thread wants; the one heard; the one before; frames of it still to fade


def new_lag(samplerate: int) -> Lag:
    ring = np.zeros((1 << round(LONGEST_S * samplerate).bit_length(), 2), np.float32)
    return Lag(ring, round(FADE_S * samplerate), np.zeros(5, np.int64))


def needed_ms(delays_ms: list[float], references: np.ndarray, lookahead_ms: float) -> float:
    """The change that centres the talkers' delays, if the tracker or the causal filters cannot do without it."""
    if not delays_ms or abs(middle_ms := sum(delays_ms) / len(delays_ms)) < SLACK_MS:
        return 0.0
    # To cancel the other talker at its own microphone, an output must already have them from the other one.
    late = len(delays_ms) > 1 and max((1 - 2 * references) * delays_ms[::-1]) > lookahead_ms
    return middle_ms if late or max(map(abs, delays_ms)) > TRACKABLE_MS else 0.0


@kernel
def delay(lag: Lag, x: np.ndarray) -> None:
    """The first two channels of (frames, microphone), in place."""
    ring, counters, wrap = lag.ring, lag.counters, len(lag.ring) - 1
    wanted, heard, left, fading, newest = (
        counters[WANTED],
        counters[HEARD],
        counters[LEFT],
        counters[FADING],
        counters[NEWEST],
    )
    for n in range(len(x)):
        if wanted != heard and not fading:
            left, heard, fading = heard, wanted, lag.fade
        newest = (newest + 1) & wrap
        ring[newest, 0], ring[newest, 1] = x[n, 0], x[n, 1]
        for m, sign in ((0, 1), (1, -1)):
            x[n, m] = ring[(newest - max(sign * heard, 0)) & wrap, m]
            if fading:
                x[n, m] += fading / lag.fade * (ring[(newest - max(sign * left, 0)) & wrap, m] - x[n, m])
        fading = max(fading - 1, 0)
    counters[HEARD], counters[LEFT], counters[FADING], counters[NEWEST] = heard, left, fading, newest
