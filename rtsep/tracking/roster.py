"""Which track goes to which output.

A new track is a newcomer, someone who moved in silence, or only an echo, so the choice is never final. The eldest track
on an output keeps it, unless it proves to be a talker on another. So nobody is exchanged. Every other one joins the
tracks that it is most likely one talker with, and takes an empty output once it is likely to be none of them.
"""

import math
from collections.abc import Callable

from rtsep.tracking.doubts import Doubt
from rtsep.tracking.identity import cues, odds_of_two
from rtsep.tracking.tracks import DOUBTFUL, ESTABLISHED, Pair, Track

HOLDING = 100.0  # nats of speech on an output, about a second, over which one of its tracks takes over from another
CONVICTION = 0.3  # per step with speech, by which the odds follow the network
MIDDLE = 0.1  # a side that is less plain than this is neither
YOUNG_S, SELDOM = 5.0, 3  # once every track is older than this, only every so many steps are worth a thought
MOST_DOUBTS = 8
# In log-odds:
OPENING, INERTIA = 0.2, 0.7  # what an empty output costs, and any change of output
JOINING = 1.5  # how surely the eldest on an output must be another output's talker, to go there


def _cost(odds: dict[Track, float]) -> float:
    """Of joining the tracks on an output, from the log-odds of being another talker than each."""
    weights = [math.sqrt(track.speech) for track in odds]
    return sum(weight * two for weight, two in zip(weights, odds.values())) / sum(weights) if odds else OPENING


class Roster:
    def __init__(self, outputs: int) -> None:
        self.outputs, self.closed = outputs, False  # if it is closed, no track changes its output
        self.tracks: list[Track] = []  # the eldest first
        self._calls = 0
        self.doubts: dict[Track, Doubt] = {}  # the latest

    def admit(self, track: Track) -> None:
        track.elders = {elder: Pair(track, elder) for elder in self.tracks}
        self.tracks.append(track)

    def drop(self, track: Track) -> None:
        self.tracks.remove(track)
        track.elders = {}
        for other in self.tracks:
            other.elders.pop(track, None)

    def holders(self) -> list[Track | None]:
        """For each output, the track that has spoken most on it lately."""
        holders: list[Track | None] = [None] * self.outputs
        for track in sorted(self.tracks, key=lambda track: track.recent):
            holders[track.output] = track
        return holders

    def pairs(self) -> list[Pair]:
        return [pair for track in self.tracks for pair in track.elders.values()]

    def hear(self, track: Track, now_s: float, speech: float) -> None:
        for pair in self.pairs():
            if track in (pair.younger, pair.elder):
                pair.speak(track, now_s, speech)
        for each in self.tracks:
            each.fade(speech)
            each.recent *= math.exp(-speech / HOLDING * (each.output == track.output))
        track.speak(now_s, speech)

    def arrange(self, side: Callable[[float, float], float]) -> None:
        """Put the talkers in order from microphone 1's side. A lone one goes to their own side, if they have one."""
        sides = [side(holder.delay_ms, holder.level) for holder in self.holders() if holder]
        if len(sides) == self.outputs:
            for track in self.tracks:
                track.output = sorted(sides, reverse=True).index(sides[track.output])
        elif len(sides) == 1 and abs(sides[0]) > MIDDLE:
            for track in self.tracks:
                track.output = 0 if sides[0] > 0 else self.outputs - 1

    def reconsider(self, now_s: float, aperture_ms: float, balance: float) -> None:
        pairs, self._calls = self.pairs(), self._calls + 1
        if self.closed or not pairs or (self._calls % SELDOM and now_s > self.tracks[-1].born_s + YOUNG_S):
            return
        for pair, two in zip(pairs, odds_of_two([cues(pair, now_s, aperture_ms, balance) for pair in pairs]).tolist()):
            pair.two += CONVICTION * (two - pair.two)
        for track in reversed(self.tracks[1:]):
            others = {pair.other(track): pair.conflict for pair in pairs if track in (pair.younger, pair.elder)}
            costs = [_cost({t: two for t, two in others.items() if t.output == k}) for k in range(self.outputs)]
            costs[track.output] -= INERTIA
            best = costs.index(min(costs))
            if any(elder.output == track.output for elder in track.elders) or costs[best] < -JOINING:
                track.output = best
        for pair in pairs:
            self._note_doubt(pair)

    def _note_doubt(self, pair: Pair) -> None:
        younger, elder = pair.younger, pair.elder
        if younger.output == elder.output and pair.two > DOUBTFUL and younger.established and elder.established:
            if (third := pair.elder_speech > ESTABLISHED) or younger not in self.doubts:
                self.doubts[younger] = Doubt(younger.born_s, younger.output, third)
        elif younger in self.doubts and self.doubts[younger].output != younger.output:
            del self.doubts[younger]
        if len(self.doubts) > MOST_DOUBTS:
            del self.doubts[next(iter(self.doubts))]
