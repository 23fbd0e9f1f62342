"""How far apart two recorders started, how their clocks drift and where they slip, from the sound that both heard.

`search` finds the rough offset. `places` goes through the whole recording for moments at which someone speaks from the
same place. A steady change of the lag between those is drift, and a sudden one is what `slips` looks for.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from rtsep.offline.clocks.clock import Clock, Slip
from rtsep.offline.clocks.correlation import ACOUSTIC_S, HOP_S, RATE, Pair, Signal, direct_path, median
from rtsep.offline.clocks.places import MINUTE, MOST_DRIFT, Matches, steadying_pace, survey
from rtsep.offline.clocks.search import SEARCHED_S, search
from rtsep.offline.clocks.sides import BY_A_WALL_S, compare_sides
from rtsep.offline.clocks.slips import SHORTEST_SLIP_S, support, timed, with_slips

__all__ = ["RATE", "Clock", "find_clock"]

NEAR = 4  # matches with fewer others between them seldom span a slip, and hardly ever two
FEWEST_MATCHES = 3
DOUBT = 10e-6  # of a drift that was read from near matches alone
LEAST_CREEP_S = 50e-6  # over a long match; less drift costs nothing
NEARLY_ALL, MOST_UNEXPLAINED = 0.8, 0.25  # drift explains nearly everyone's shifts, and sway only one talker's
SEATED_SHARE, SEATED_S = 0.3, 30  # matches this far apart, in the talk or in seconds, are no walker's
CENTRED_S = 0.006  # on two clocks, so small an offset is left alone; on one, any that sound can explain


def find_clock(first: Signal, other: Signal, reach_s: float) -> Clock | None:
    """The other's clock, if the two hold the same sound within `reach_s`."""
    pair = Pair(first, other)
    faint = None
    for guess, around_s in _guesses(pair, reach_s):
        rough = _checked(pair, guess, around_s)
        (times_s, lags_s), matches = survey(pair, rough or guess)
        if len(matches.weight) >= FEWEST_MATCHES:
            return _fitted(pair, times_s, lags_s, matches)
        if rough and not faint:  # common sound, but no room to go by: a dry call, or only an opening jingle
            steady = Clock(float(rough.lag_s(around_s)))
            faint = _centred(pair, steady, pair.shared(steady))
    return faint


def _guesses(pair: Pair, reach_s: float) -> Iterator[tuple[Clock, float]]:
    """Each with the time at which to try it. The search is slow, and seldom needed."""
    yield Clock(), 0.0
    if found := search(pair.first[: SEARCHED_S * RATE], pair.other[: SEARCHED_S * RATE], reach_s):
        yield Clock(found.lag_s), found.time_s


def _fitted(pair: Pair, times_s: np.ndarray, lags_s: np.ndarray, matches: Matches) -> Clock:
    clock, spans = _drift_and_slips(matches)
    in_a_room = np.isin(times_s, matches.later_s)
    times_s, lags_s = times_s[in_a_room], lags_s[in_a_room]
    offsets_s = lags_s - clock.lag_s(times_s)
    clock = replace(clock, offset_s=float(np.quantile(offsets_s, 0.5, method="lower")))
    clock = replace(clock, slips=tuple(sorted(timed(pair, clock, s, *span) for s, span in zip(clock.slips, spans))))
    heard = range(round(matches.earlier_s.min() / HOP_S), round(matches.later_s.max() / HOP_S))
    return _centred(pair, clock, heard)


def _minute(pair: Pair, clock: Clock, around_s: float) -> range:
    shared = pair.shared(clock)
    start = max(min(round(around_s / HOP_S) - shared.start - MINUTE // 2, len(shared) - MINUTE), 0)
    return shared[start : start + MINUTE]


def _checked(pair: Pair, guess: Clock, around_s: float) -> Clock | None:
    """A rough clock, if the two have the same sound within a tenth of a second of the guess."""
    if not (frames := _minute(pair, guess, around_s)):
        return None
    pace = steadying_pace(pair.cross(frames, guess))
    for clock in (Clock(guess.offset_s - pace * around_s, pace), guess):
        if (delay_s := direct_path(pair.cross(frames, clock).sum(0))) is not None:
            found = replace(clock, offset_s=clock.offset_s + delay_s)
            if direct_path(pair.cross(frames, found).sum(0)) is not None:  # a delay of over half a frame wraps round
                return found
    return None


def _drift_and_slips(matches: Matches) -> tuple[Clock, list[tuple[float, float]]]:
    """A clock with no offset yet, and the times between which each of its slips lies.

    A slip can pass for a steady pace, and a walker's pace for slips, so both accounts of the matches are tried.
    """
    near = matches.where(matches.between < NEAR)
    pace = median(near.shift_s / near.span_s, near.weight)  # Theil and Sen's estimator
    rough = max((with_slips(near, each)[0] for each in (0.0, pace)), key=partial(support, near))
    explained = matches.where(abs(matches.unexplained_s(rough)) < SHORTEST_SLIP_S + DOUBT * matches.span_s)
    drift = _plain_drift(explained, rough.slips)
    return with_slips(near, drift) if rough.slips else (Clock(drift=drift), [])


def _plain_drift(matches: Matches, slips: tuple[Slip, ...]) -> float:
    """Zero unless people cannot have caused it."""
    unbroken = matches.where(matches.unexplained_s(Clock(slips=slips)) == matches.shift_s)
    if len(unbroken.weight) < FEWEST_MATCHES:
        return 0.0
    shifts_s, spans_s = unbroken.shift_s, unbroken.span_s
    drift = median(shifts_s / spans_s, unbroken.weight * spans_s)  # long matches are the most exact
    before, after = (np.quantile(abs(shifts_s - each * spans_s), NEARLY_ALL) for each in (0, drift))
    # Someone who walks slowly matches themselves too, but ever more faintly as they go.
    long_s = np.quantile(matches.span_s, NEARLY_ALL, weights=matches.weight, method="inverted_cdf")
    seated = long_s > min(SEATED_SHARE * (matches.later_s.max() - matches.earlier_s.min()), SEATED_S)
    plain = seated and abs(drift) * long_s > LEAST_CREEP_S and after < MOST_UNEXPLAINED * before
    return drift if plain and abs(drift) < MOST_DRIFT else 0.0


def _centred(pair: Pair, clock: Clock, heard: range) -> Clock:
    """The true zero is unknown, so it goes between the talkers who are strongest at either microphone.

    A late recorder is late for both. An echo delays only what came from one side, and is left alone.
    """
    lags_s, by_sound = compare_sides(pair, heard, clock)
    middle_s = float(np.mean(lags_s or [clock.offset_s]))
    if abs(middle_s) < CENTRED_S if clock.drift else by_sound or abs(middle_s) < ACOUSTIC_S:
        return replace(clock, offset_s=0.0) if abs(middle_s) < BY_A_WALL_S else Clock()
    return replace(clock, offset_s=middle_s)
