"""Steps in the lag between two recorders, where one of them dropped or repeated some sound."""

from dataclasses import replace

import numpy as np

from rtsep.offline.clocks.clock import Clock, Slip
from rtsep.offline.clocks.correlation import HOP_S, Pair, median, times_s
from rtsep.offline.clocks.places import MOMENT, Matches

SHORTEST_SLIP_S = 0.0006  # someone who leans changes the lag by less, as long as their echoes stay the same
SWAY_S = SHORTEST_SLIP_S / 2
LEAST_SUPPORT = 0.2  # in the weight of matches: two or three of them
CONTEXT = 160  # frames on either side of a slip, which show how the room sounds


def support(matches: Matches, clock: Clock) -> float:
    """The weight of the matches that a clock explains, less what it takes to believe in its slips."""
    return matches.weight @ (abs(matches.unexplained_s(clock)) < SWAY_S) - LEAST_SUPPORT * len(clock.slips)


def with_slips(matches: Matches, drift: float) -> tuple[Clock, list[tuple[float, float]]]:
    """A clock, and the times between which each of its slips must lie. The one that most matches call for is first."""
    left_s = matches.unexplained_s(Clock(drift=drift))
    times = np.unique([matches.earlier_s, matches.later_s])
    begins, ends = np.searchsorted(times, [matches.earlier_s, matches.later_s])

    def across(weights: np.ndarray) -> np.ndarray:
        """For each time, the sum over the matches that lead from there or before to after it."""
        return np.cumsum(np.bincount(begins, weights, len(times)) - np.bincount(ends, weights, len(times)))

    steps, untried = [], np.ones(len(times), bool)
    while (calls := across(matches.weight * (abs(left_s) > SHORTEST_SLIP_S)) * untried).max() > LEAST_SUPPORT:
        untried[at := calls.argmax()] = False
        calling = (begins <= at) & (at < ends) & (abs(left_s) > SHORTEST_SLIP_S)
        shifts, weights = left_s[calling], matches.weight[calling]
        agreeing = abs(shifts - shifts[:, None]) < SWAY_S
        most = agreeing[(agreeing @ (weights / matches.span_s[calling] ** 2)).argmax()]  # long ones may span two slips
        shift_s = median(shifts[most], weights[most])
        mended, broken = abs(left_s - shift_s) < SWAY_S, abs(left_s) < SWAY_S
        gains = across(matches.weight * mended) - across(matches.weight * broken)
        earliest, latest = begins[calling][most].min(), ends[calling][most].max()
        at = earliest + gains[earliest:latest].argmax()
        if gains[at] > LEAST_SUPPORT:
            spanning = (begins <= at) & (at < ends)
            left_s = left_s - shift_s * spanning
            witnesses = matches.where(spanning & mended)
            slip = Slip(float(times[at : at + 2].mean()), shift_s)
            steps.append((slip, (witnesses.earlier_s.max(), witnesses.later_s.min())))
    steps.sort()
    return Clock(0.0, drift, tuple(slip for slip, _ in steps)), [span for _, span in steps]


def timed(pair: Pair, clock: Clock, slip: Slip, after_s: float, before_s: float) -> Slip:
    """One of the clock's slips, moved to the frame from which the later lag fits better than the earlier one."""
    others = tuple(each for each in clock.slips if each != slip)
    earlier, later = replace(clock, slips=others), replace(clock, slips=(*others, Slip(-np.inf, slip.shift_s)))
    at = round(slip.at_s / HOP_S)
    begin = max(round(after_s / HOP_S) - MOMENT, at - 4 * CONTEXT, 0)
    end = min(round(before_s / HOP_S) + MOMENT, at + 4 * CONTEXT)
    room = pair.cross(range(begin - CONTEXT, end + CONTEXT), clock)
    frames = range(begin, end)
    rest = room.sum(0) - room[CONTEXT:-CONTEXT]  # no frame may vouch for itself
    preference = np.vecdot(rest, pair.cross(frames, earlier) - pair.cross(frames, later)).real
    return Slip(float(times_s(frames)[np.cumsum(preference).argmax()] + HOP_S / 2), slip.shift_s)
