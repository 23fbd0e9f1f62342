"""Which track goes to which output.

A new track is a newcomer, someone who moved in silence, or only an echo, so the choice is never final. The first track
to be established on an output owns it, and stays unless it proves to be a talker on another. So nobody is exchanged.
Every other one joins the tracks that it is most likely one talker with, and takes an empty output once it is likely to
be none of them, and no noise.
"""

import math

import numpy as np

from rtsep.dsp.orders import best_order
from rtsep.tracking.doubts import Doubt
from rtsep.tracking.identity import cues, judge
from rtsep.tracking.rig import Rig
from rtsep.tracking.tracks import DOUBTFUL, ESTABLISHED, HANDOVER_S, SURE, Pair, Span, Track
from rtsep.tracking.voices import differences

HOLDING = 100.0  # nats of speech on an output, about a second, over which one of its tracks takes over from another
CONVICTION = 0.3  # per step with speech, by which the odds follow the network
MIDDLE = 0.1  # a side that is less plain than this is neither
YOUNG_S, SELDOM = 5.0, 3  # once every track is older than this, only every so many steps are worth a thought
PASSING_S = 2.0  # after which a cough no longer holds an output
MOST_DOUBTS = 8
# In log-odds:
OPENING, INERTIA = 0.2, 0.7  # what an empty output costs, and any change of output: twice, once established
THIRD = 3.0  # from which the user hears of a third talker; one talker's echoes can come close
JOINING = 1.5  # how surely the owner of an output must be another output's talker, to go there
VOICE = 0.75  # of what the voices say, since one voice changes too
KINSHIP = 3.0  # by which a track must be likelier the same talker than another, to count e times as much


def _cost(track: Track, others: list[Track], opening: float) -> float:
    """Of joining the tracks on an output: the log-odds of being another talker. A walker is far from old places."""
    pairs = [track.pair(other) for other in others]
    weights = [math.sqrt(other.speech) * math.exp(-pair.two / KINSHIP) for other, pair in zip(others, pairs)]
    return sum(weight * pair.conflict for weight, pair in zip(weights, pairs)) / sum(weights) if pairs else opening


class Roster:
    def __init__(self, outputs: int, rig: Rig) -> None:
        self._rig = rig
        self.outputs, self.closed = outputs, False  # if it is closed, no track changes its output
        self.tracks: list[Track] = []  # the eldest first
        self._calls = 0
        self.doubts: dict[Track, Doubt] = {}  # the latest

    def admit(self, track: Track, distances: dict[Track, float]) -> None:
        """`distances` are those of the other tracks, in reaches."""
        nearest = min(distances, key=distances.__getitem__, default=track)
        for elder, distance in distances.items():
            spans = [
                Span(place, theirs, place.offset_from(theirs)) for place, theirs in zip(track.places, elder.places)
            ]
            if elder is not nearest:
                for span, halfway, onward in zip(spans, nearest.places, nearest.pair(elder).spans):
                    span.gap = tuple(map(min, span.gap, map(max, span.younger.offset_from(halfway), onward.gap)))
            track.elders[elder] = Pair(track, elder, distance, spans)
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

    @property
    def personal(self) -> bool:
        """Whether the talkers have a microphone each."""
        talkers = (track for track in self.tracks if track.established and not track.stray)
        return any(self._rig.own_microphone(track) is not None for track in talkers)

    def passers(self, now_s: float) -> list[Track]:
        """Coughs and clatter that are over. Beyond two outputs, they would be counted as talkers."""
        over = [track for track in self.tracks if not track.established and now_s > track.last_s + PASSING_S]
        return over if self.outputs > 2 else []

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

    def arrange(self) -> None:
        """Give each talker the output on their side. One who is on no side leaves the empty outputs as they are."""
        staying = 2 * MIDDLE * np.eye(self.outputs)
        scores = [self._rig.leanings(each.coordinates) if each else row for each, row in zip(self.holders(), staying)]
        order = best_order(np.array(scores))
        for track in self.tracks:
            track.output = int(order[track.output])

    def reconsider(self, now_s: float, voices: np.ndarray) -> None:
        """`voices` are those of the mixture's components."""
        pairs, self._calls = self.pairs(), self._calls + 1
        if self.closed or not pairs or (self._calls % SELDOM and now_s > self.tracks[-1].born_s + YOUNG_S):
            return
        baselines = list(zip(self._rig.apertures_ms, self._rig.balances))
        rows = [cues(pair, span, now_s, *baseline) for pair in pairs for span, baseline in zip(pair.spans, baselines)]
        verdicts = judge(rows).reshape(len(pairs), len(baselines), -1).mT.tolist()
        unlike = differences(voices).tolist()
        for pair, (twos, *noises) in zip(pairs, verdicts):
            voiced = min(max(-max(pair.younger.noise, pair.elder.noise), 0), 1)  # clatter is unlike everyone
            two = (
                max(twos) + VOICE * voiced * unlike[pair.younger.index][pair.elder.index]
            )  # one baseline can tell them apart
            pair.two += CONVICTION * (two - pair.two)
            for track, noise in zip((pair.younger, pair.elder), noises):
                track.noise += CONVICTION * (min(noise) - track.noise) / (len(self.tracks) - 1)
        ranked = sorted(self.tracks, key=lambda track: (track.stray, track.since_s))
        for rank, track in enumerate(ranked):
            if (own := self._rig.own_microphone(track)) is not None and not track.stray:
                track.output = own
            elif rank:
                self._place(track, ranked[:rank], list({each.output: each for each in reversed(ranked)}.values()))
        for pair in pairs:
            self._note_doubt(pair)

    def _place(self, track: Track, seniors: list[Track], owners: list[Track]) -> None:
        """Its juniors have no say, or the tracks of one newcomer would hold each other back."""
        others = [other for other in seniors + owners if other is not track and not other.stray]
        others = [other for other in others if other.established or track.last_s < other.last_s + PASSING_S]
        opening = OPENING - track.established * math.log(self.outputs - 1)  # with more outputs, newcomers are likelier
        costs = [_cost(track, [other for other in others if other.output == k], opening) for k in range(self.outputs)]
        if costs[track.output] < SURE or track.last_s > track.born_s + PASSING_S:  # else it has only just landed there
            costs[track.output] -= INERTIA * (1 + track.established)
        best = costs.index(min(costs))
        if costs.count(costs[best]) > 1:  # of several empty outputs, the one on its side
            best = int(
                np.argmax(np.where(np.equal(costs, costs[best]), self._rig.leanings(track.coordinates), -np.inf))
            )
        taken = any(owner.output == best for owner in owners)
        if best != track.output and (taken or not track.stray) and (track not in owners or costs[best] < -JOINING):
            now_s = max(each.last_s for each in self.tracks)
            track.output, track.since_s = best, max(track.since_s, now_s)  # it is a junior there
            # One who has left takes nobody's place.
            track.recent = min(track.recent, HOLDING) * math.exp((track.last_s - now_s) / HANDOVER_S)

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
