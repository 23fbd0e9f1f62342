"""Moments at which someone speaks from one and the same place, known by the echoes that follow their voice.

Between two such moments only the clocks can have changed the lag. Another talker, or one who walked, has other echoes.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import fft

from rtsep.offline.clocks.clock import Clock
from rtsep.offline.clocks.correlation import (
    ACOUSTIC_S,
    HOP,
    HOP_S,
    HZ,
    LAG_S,
    LAGS,
    RATE,
    Pair,
    correlation,
    direct_path,
    excerpt,
    median,
    peaks,
    times_s,
    turned,
)

MOST_DRIFT = 600e-6  # quartz is within 100 ppm
LONGEST_SLIP_S = 1.0
MOMENT, MINUTE, GLIMPSE = 12, 480, 4  # in frames: 1.5 s, 61 s and 0.5 s
# Nearer to the direct path, the microphones' own responses would make all places alike.
ECHO_LAGS = np.arange(round(0.0015 / LAG_S), round(0.06 / LAG_S), 2)
FAINTEST_ROOM = 0.2  # the echoes' norm beside the direct path's height; what is fainter is no room to go by
LEAST_LIKENESS = 0.25  # different places reach 0.2
STEADINESS = 1 / (1 + (HZ / 2000) ** 2)  # higher sounds change with every turn of the head
RECENT, LANDMARKS, LANDMARK_EVERY = 80, 80, 40  # the moments that are remembered: two minutes, and one a minute


class Moment(NamedTuple):
    time_s: float
    lag_s: float  # of the strongest source's direct path
    cross: np.ndarray  # with that lag taken out
    echoes: np.ndarray  # of at most unit norm


class Matches(NamedTuple):
    """Pairs of moments with the same echoes."""

    earlier_s: np.ndarray
    later_s: np.ndarray
    shift_s: np.ndarray  # by how much the lag grew between them
    weight: np.ndarray
    between: np.ndarray  # how many other matches of the later moment lie between them

    @property
    def span_s(self) -> np.ndarray:
        return self.later_s - self.earlier_s

    def unexplained_s(self, clock: Clock) -> np.ndarray:
        return self.shift_s - (clock.lag_s(self.later_s) - clock.lag_s(self.earlier_s))

    def where(self, chosen: np.ndarray) -> Matches:
        return Matches(*(field[chosen] for field in self))


def survey(pair: Pair, rough: Clock) -> tuple[np.ndarray, Matches]:
    """The time and the lag of every moment with a clear source, as (2, moment), and the matches among them."""
    recent: deque[Moment] = deque(maxlen=RECENT)
    landmarks: deque[Moment] = deque(maxlen=LANDMARKS)
    seen, matches = [], [np.zeros((len(Matches._fields), 0))]
    for count, moment in enumerate(_moments(pair, rough)):
        if recent:
            matches.append(_matches(moment, [*reversed(recent), *reversed(landmarks)]))
        if len(recent) == RECENT and count % LANDMARK_EVERY == 0:
            landmarks.append(recent[0])
        recent.append(moment)
        seen.append((moment.time_s, moment.lag_s))
    return np.reshape(seen, (-1, 2)).T, Matches(*np.hstack(matches))


def _moments(pair: Pair, rough: Clock) -> Iterator[Moment]:
    shared = pair.shared(rough)
    time_s = shared.start * HOP_S
    lag_s = latest_s = float(rough.lag_s(time_s))
    for minute in (shared[at : at + MINUTE] for at in range(0, len(shared), MINUTE)):
        pace = rough.drift + steadying_pace(pair.cross(minute, Clock(lag_s - rough.drift * time_s, rough.drift)))
        for frames in (minute[at : at + MOMENT] for at in range(0, len(minute) - MOMENT + 1, MOMENT)):
            now_s = float(times_s(frames).mean())
            time_s, lag_s = now_s, lag_s + pace * (now_s - time_s)
            moment = _moment(pair, frames, lag_s, pace) or _moment(pair, frames, _lost_lag_s(pair, frames, lag_s), pace)
            if moment:
                if abs(moment.lag_s - latest_s) < ACOUSTIC_S:  # one moment alone may be chance, and lead astray
                    lag_s = moment.lag_s
                latest_s = moment.lag_s
                yield moment


def _moment(pair: Pair, frames: range, lag_s: float, pace: float) -> Moment | None:
    time_s = float(times_s(frames).mean())
    cross = pair.cross(frames, Clock(lag_s - pace * time_s, pace)).sum(0)
    if (delay_s := direct_path(cross)) is None:
        return None
    cross *= turned(-delay_s)
    curve = correlation(cross * STEADINESS)
    echoes = curve[LAGS // 2 + ECHO_LAGS] - curve[LAGS // 2 - ECHO_LAGS]  # the direct path's own ripple is symmetric
    echoes /= max(np.linalg.norm(echoes), FAINTEST_ROOM * abs(curve[LAGS // 2]))
    return Moment(time_s, lag_s + delay_s, cross, echoes)


def _lost_lag_s(pair: Pair, frames: range, lag_s: float) -> float:
    """The best lag within a slip's reach, which is further than the frames overlap."""
    start, length, reach = frames.start * HOP, len(frames) * HOP, round(LONGEST_SLIP_S * RATE)
    begin, size = start + round(lag_s * RATE) - reach, fft.next_fast_len(length + 2 * reach, real=True)
    first, other = excerpt(pair.first, start, length), excerpt(pair.other, begin, length + 2 * reach)
    cross = np.exp(1j * (np.angle(fft.rfft(other, size)) - np.angle(fft.rfft(first, size))))
    return (begin - start + int(abs(fft.irfft(cross, size)[: 2 * reach]).argmax())) / RATE


def _matches(moment: Moment, memory: list[Moment]) -> np.ndarray:
    """The fields of `Matches`, from a memory that begins with the latest."""
    likeness = np.array([earlier.echoes for earlier in memory]) @ moment.echoes
    rows = []
    for between, k in enumerate(np.flatnonzero(likeness > LEAST_LIKENESS)):
        earlier = memory[k]
        product = moment.cross * earlier.cross.conj()  # the slope of its phase is what the two peaks left
        rest_s = product.imag @ HZ / (2 * np.pi * abs(product.real @ HZ**2))
        rows.append((earlier.time_s, moment.time_s, moment.lag_s - earlier.lag_s + rest_s, likeness[k] ** 2, between))
    return np.reshape(rows, (-1, len(Matches._fields))).T


def steadying_pace(cross: np.ndarray) -> float:
    """How fast the lag mostly grows, whether by drift or by a walk: the median of the slopes between glimpses."""
    count = len(cross) // GLIMPSE
    if count < 4:
        return 0.0
    glimpses = cross[: count * GLIMPSE].reshape(count, GLIMPSE, -1).sum(1) * np.sqrt(STEADINESS)
    glimpses /= np.linalg.norm(glimpses, axis=1, keepdims=True) + 1e-20
    slopes, weights = [], []
    for apart in (each for each in (1, 3, 9) if 2 * each < count):
        seconds = apart * GLIMPSE * HOP_S
        shifts, likeness = peaks(correlation(glimpses[apart:] * glimpses[:-apart].conj()), MOST_DRIFT * seconds)
        slopes.append(shifts / seconds)
        weights.append(np.maximum(likeness, 1e-3) ** 4 * seconds**0.5)  # glimpses of the same talker count
    return median(np.concatenate(slopes), np.concatenate(weights))
