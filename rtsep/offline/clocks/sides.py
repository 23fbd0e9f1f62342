"""The sound that is strongest at either microphone, and how it reaches the other one."""

from typing import NamedTuple

import numpy as np

from rtsep.offline.clocks.clock import Clock
from rtsep.offline.clocks.correlation import ACOUSTIC_S, Pair, direct_path, phases
from rtsep.offline.clocks.places import MINUTE, MOMENT

BY_A_WALL_S, BY_A_CALL_S = 0.06, 1.5  # the longest that an echo takes to the other microphone
PLAINLY = 2.0  # times the other microphone's level, from which sound is surely one side's
ONE_WAY = 0.4  # one side's coherence over the other's, under which only one side is heard by both, as in a call
LOPSIDED = 30.0  # times the other's power: such a microphone faces its talker, and hears the others off a wall


class Sides(NamedTuple):
    lags_s: list[float]  # of each side whose sound has a clear path to both microphones
    by_sound: bool  # whether each is heard later at the other one, and by no more than an echo explains


def compare_sides(pair: Pair, frames: range, clock: Clock) -> Sides:
    """From moments all over the frames, since one side may talk for minutes."""
    starts = np.linspace(frames.start, frames.stop - MOMENT, min(len(frames), MINUTE) // MOMENT + 1, dtype=int)
    spectra = np.stack([pair.spectra(range(start, start + MOMENT), clock) for start in starts], 1)
    sizes = abs(spectra)  # (side, moment, frame, bin)
    levels = sizes / (np.linalg.norm(sizes, axis=(1, 2), keepdims=True) + np.float32(1e-30))  # whatever the gains
    cross, (leads, plain) = phases(*spectra), (np.maximum(levels - lead * levels[::-1], 0) for lead in (1, PLAINLY))
    crosses, chance = (cross * plain).sum(2), np.square(plain).sum((1, 2, 3))
    coherent, most = (np.square(abs(each)).sum((1, 2)) - chance for each in (crosses, plain.sum(2)))
    weaker, stronger = np.sort(coherent / (most + 1e-30))
    found = _lags_s(crosses, clock)

    def by_sound(side: int) -> bool:
        own, other = (np.sum(plain[side] * np.square(sizes[m], dtype=float)) for m in (side, 1 - side))
        longest_s = BY_A_WALL_S if len(found) == 2 or own > LOPSIDED * other else ACOUSTIC_S
        longest_s = BY_A_CALL_S if len(found) == 1 and weaker < ONE_WAY**2 * stronger else longest_s
        return 0 < (1 - 2 * side) * found[side] < longest_s

    return Sides([*_lags_s((cross * leads).sum(2), clock).values()], bool(found) and all(map(by_sound, found)))


def _lags_s(crosses: np.ndarray, clock: Clock) -> dict[int, float]:
    delays_s = (direct_path(cross.sum(0), BY_A_WALL_S) for cross in crosses)
    return {side: clock.offset_s + delay_s for side, delay_s in enumerate(delays_s) if delay_s is not None}
