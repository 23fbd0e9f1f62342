"""The tracker, with a whole segment at hand.

It runs forward to learn who is who, and then back again, knowing them. So even a talker's first word is theirs, and so
is the first word from a new seat. The forward run goes on into the next segment, which keeps each talker on one output.
"""

from copy import deepcopy
from itertools import chain

import numpy as np

from rtsep.dsp.demixing import Demixing
from rtsep.dsp.guidance import Guidance, hop_of, typical
from rtsep.dsp.jit import kernel
from rtsep.dsp.orders import best_order
from rtsep.offline.separation import block_powers
from rtsep.options import MOST_TALKERS
from rtsep.tracking.doubts import Doubt
from rtsep.tracking.tracker import Tracker
from rtsep.tracking.tracks import Track

SECOND_THOUGHTS = 90  # steps, about 3 s, after which a track's output is taken for its past
FEWEST_STEPS = 20  # of speech that make a second talker; less is left with the first, as it may be an echo
SHORTEST_STAY = 100  # steps, about 3 s: no less is worth filters of its own
MOVED = 1.2  # reaches between a talker's places before and after a moment


def _record_of(
    heard: list[tuple[Track, int, list[tuple[float, float]]]], outputs: list[dict[Track, int]]
) -> np.ndarray:
    """A row for each step in which a track spoke: the step, the output that it had later, and its place."""

    def later(track: Track, step: int) -> int:
        ahead = range(min(step + SECOND_THOUGHTS, len(outputs) - 1), step - 1, -1)
        return next(outputs[then][track] for then in ahead if track in outputs[then])

    return np.array([(step, later(track, step), *chain(*place)) for track, step, place in heard], ndmin=2)


@kernel
def _likeliest_output(record: np.ndarray, step: int, place: np.ndarray, reaches: np.ndarray) -> int:
    """That of the speech which was nearest, in place and in time."""
    votes = np.zeros(MOST_TALKERS)
    for row in record:
        away = 0.0
        for axis in range(len(place)):
            away += ((row[2 + axis] - place[axis]) / reaches[axis]) ** 2
        votes[int(row[1])] += 1 / ((1 + away) ** 2 * (1 + ((row[0] - step) / SECOND_THOUGHTS) ** 2) ** 0.5)
    return int(votes.argmax())


def _are_talkers(spoken: np.ndarray) -> np.ndarray:
    """From the steps in which each output spoke."""
    return (spoken > 0) & (spoken >= min(FEWEST_STEPS, spoken.max() / 4))


class Hindsight:
    def __init__(self, samplerate: int, microphones: int, outputs: int, known: Demixing | None) -> None:
        self.tracker, self._order = Tracker(samplerate, microphones, outputs), np.arange(outputs)
        self._present = np.array(known.present if known else [False] * outputs)  # in the tracker's order
        self._told: set[Doubt] = set()
        if known:
            self.tracker.expect(known)

    def guide(self, x: np.ndarray, scale: float, start_s: float) -> Guidance:
        """For every step of clean (frames, microphone) times `scale`, the last one padded."""
        forward, onsets, heard, outputs = self.tracker, [], [], []
        forward.time_s = start_s
        padded = np.pad(x * np.float32(scale), ((0, -len(x) % forward.hop), (0, 0)))
        for block in padded.reshape(-1, forward.hop, x.shape[1]):
            onsets.append(forward.listen(block))
            forward.follow(onsets[-1])
            outputs.append({track: track.output for track in forward.roster.tracks})
            speaking = (track for track in outputs[-1] if track.last_s == forward.time_s)
            heard += [(track, len(onsets) - 1, track.coordinates) for track in speaking]
        record = _record_of(heard, outputs)
        backward, steps = deepcopy(forward), []
        backward.roster.closed = True
        for step in reversed(range(len(onsets))):
            backward.follow(onsets[step][::-1].copy())
            for track in backward.roster.tracks:
                if heard and (track.last_s == backward.time_s or step == len(onsets) - 1):
                    reaches = backward.rig.reaches([place.level for place in track.places])
                    track.output = _likeliest_output(record, step, np.ravel(track.coordinates), np.ravel(reaches))
            steps.append(backward.guidance())
        guidance = Guidance(*map(np.array, zip(*reversed(steps))))
        del padded, onsets, steps
        spoken = np.bincount(record[:, 1:2].astype(int).ravel(), minlength=len(self._order))
        if not self._present.any() and spoken.any():  # nothing has been written yet, so the sides can still decide
            self._order = self._by_sides(guidance, _are_talkers(spoken))
        self._present |= _are_talkers(spoken)
        guidance.present[:] = self._present
        return guidance.ordered(self._order)

    def _by_sides(self, guidance: Guidance, present: np.ndarray) -> np.ndarray:
        leanings = np.array([self.tracker.rig.leanings(place.reshape(-1, 2)) for place in typical(guidance).places])
        return best_order((leanings * present[:, None]).T)

    def doubts(self) -> list[str]:
        """Those that have come up since the last call."""
        doubts, order = self.tracker.roster.doubts.values(), self._order.tolist()
        fresh, self._told = [doubt for doubt in doubts if doubt not in self._told], set(doubts)
        return [doubt._replace(output=order.index(doubt.output)).sentence(len(order)) for doubt in fresh]


def in_order_of(sources: np.ndarray, guidance: Guidance, samplerate: int) -> Guidance:
    """For two sources (frames, source) that were separated without it."""
    powers = block_powers(sources.T, hop_of(samplerate))
    lead = (powers[0] - powers[1]) / (powers.sum(0) + 1e-30)
    agreement = (lead - lead.mean()) @ (guidance.onsets[: len(lead)].sum(2) @ [1, -1])
    ordered = guidance.ordered(np.array([0, 1] if agreement >= 0 else [1, 0]))
    return ordered._replace(present=np.ones_like(guidance.present))


def find_moves(guidance: Guidance, begin: int, end: int) -> list[int]:
    """The steps between these at which a talker's place changes for good, by splitting in two again and again."""
    if end - begin < 2 * SHORTEST_STAY:
        return []
    part = guidance.at(slice(begin, end))
    usual, weights = typical(part), part.onsets.sum(2, dtype=float)[..., None] + 1e-6
    places = (part.places - usual.places) / usual.reaches
    before, summed = weights.cumsum(0)[:-1], (weights * places).cumsum(0)[:-1]
    after = weights.sum(0) - before
    apart = np.square(summed / before + summed / after)  # the weighted places add up to nothing
    apart = (apart[..., ::2] + apart[..., 1::2]).max(2) * usual.present
    # A split is worth as much as it takes from the talker's variance.
    worth = (apart * (before * after / weights.sum(0) ** 2)[..., 0])[SHORTEST_STAY : end - begin - SHORTEST_STAY + 1]
    step, talker = np.unravel_index(worth.argmax(), worth.shape)
    if apart[SHORTEST_STAY + step, talker] < MOVED**2 or worth[step, talker] < MOVED**2 / 20:
        return []
    move = begin + SHORTEST_STAY + int(step)
    return [*find_moves(guidance, begin, move), move, *find_moves(guidance, move, end)]
