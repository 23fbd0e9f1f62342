"""Which track goes to which output.

A new track is a newcomer, someone who moved in silence, or only an echo, so the choice is never final. The first track
to be established on an output owns it, and stays unless it proves to be a talker on another. So nobody is exchanged.
Every other one joins the tracks that it is most likely one talker with, and takes an empty output once it is likely to
be none of them, and no noise.
"""

import math
from collections.abc import Callable

from rtsep.tracking.doubts import Doubt
from rtsep.tracking.identity import cues, judge
from rtsep.tracking.tracks import DOUBTFUL, ESTABLISHED, Pair, Track

HOLDING = 100.0  # nats of speech on an output, about a second, over which one of its tracks takes over from another
CONVICTION = 0.3  # per step with speech, by which the odds follow the network
MIDDLE = 0.1  # a side that is less plain than this is neither
YOUNG_S, SELDOM = 5.0, 3  # once every track is older than this, only every so many steps are worth a thought
MOST_DOUBTS = 8
# In log-odds:
OPENING, INERTIA = 0.2, 0.7  # what an empty output costs, and any change of output: twice, once established
THIRD = 3.0  # from which the user hears of a third talker; one talker's echoes can come close
JOINING = 1.5  # how surely the owner of an output must be another output's talker, to go there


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

    def admit(self, track: Track, distances: dict[Track, float]) -> None:
        """`distances` are those of the other tracks, in reaches."""
        for elder, distance in distances.items():
            nearest, gap = min(distances, key=distances.__getitem__), track.offset_from(elder)
            by_nearest = gap if elder is nearest else map(max, track.offset_from(nearest), nearest.pair(elder).gap)
            track.elders[elder] = Pair(track, elder, distance, tuple(map(min, gap, by_nearest)))
        self.tracks.append(track)

    def drop(self, track: Track) -> None:
        self.tracks.remove(track)
        track.elders = {}
        for other in self.tracks:
            other.elders.pop(track, None)

    def holders(self) -> list[Track | None]:
        """For each output, the track that has spoken most on it lately. Noise comes last."""
        holders: list[Track | None] = [None] * self.outputs
        for track in sorted(self.tracks, key=lambda track: (not track.stray, track.recent)):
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
        verdicts = judge([cues(pair, now_s, aperture_ms, balance) for pair in pairs])
        for pair, (two, *noises) in zip(pairs, verdicts.tolist()):
            pair.two += CONVICTION * (two - pair.two)
            for track, noise in zip((pair.younger, pair.elder), noises):
                track.noise += CONVICTION * (noise - track.noise) / (len(self.tracks) - 1)
        ranked = sorted(self.tracks, key=lambda track: (track.stray, track.since_s))
        for rank, track in enumerate(ranked[1:], 1):
            self._place(track, ranked[:rank], list({each.output: each for each in reversed(ranked)}.values()))
        for pair in pairs:
            self._note_doubt(pair)

    def _place(self, track: Track, seniors: list[Track], owners: list[Track]) -> None:
        """Its juniors have no say, or the tracks of one newcomer would hold each other back."""
        others = [other for other in seniors + owners if other is not track and not other.stray]
        odds = {other: track.pair(other).conflict for other in others}
        costs = [_cost({other: two for other, two in odds.items() if other.output == k}) for k in range(self.outputs)]
        costs[track.output] -= INERTIA * (1 + track.established)
        best = costs.index(min(costs))
        taken = any(owner.output == best for owner in owners)
        if best != track.output and (taken or track.noise <= 0) and (track not in owners or costs[best] < -JOINING):
            track.output, track.recent = best, min(track.recent, HOLDING)

    def _note_doubt(self, pair: Pair) -> None:
        younger, elder = pair.younger, pair.elder
        talkers = all(track.established and not track.stray for track in (younger, elder))
        third = pair.elder_speech > ESTABLISHED
        if younger.output == elder.output and pair.two > (THIRD if third else DOUBTFUL) and talkers:
            if third or younger not in self.doubts:
                self.doubts[younger] = Doubt(younger.born_s, younger.output, third)
        elif younger in self.doubts and self.doubts[younger].output != younger.output:
            del self.doubts[younger]
        if len(self.doubts) > MOST_DOUBTS:
            del self.doubts[next(iter(self.doubts))]
