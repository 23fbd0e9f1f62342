"""The tracker: 32 ms of sound in, and guidance out. It starts, merges and ends the tracks."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from rtsep.dsp.baselines import baselines_of
from rtsep.dsp.demixing import Demixing
from rtsep.dsp.direction import locate
from rtsep.dsp.guidance import BINS, Guidance, hop_of
from rtsep.tracking import voices
from rtsep.tracking.jumps import find_jump
from rtsep.tracking.mixture import ROOM, new_mixture, plant
from rtsep.tracking.onsets import new_onsets, take_onsets
from rtsep.tracking.rig import Rig
from rtsep.tracking.roster import Roster
from rtsep.tracking.search import new_leftovers
from rtsep.tracking.step import describe, hear_voices, observe
from rtsep.tracking.tracks import ECHOES_ONLY, ESTABLISHED, Place, Track, are_apart
from rtsep.tracking.tuning import FITTED, Tuning
from rtsep.tracking.views import absorb, overlap

SPARE_TRACKS = 3  # beyond the outputs, for echoes, noises and places that someone has left
SETTLING_S = 2.2  # two talkers who start within this time are put in the order of their sides
SOUNDING_BINS = 40.0  # of onsets in a step; steady noise gives fewer
HISS_S = 3.0  # that the room remembers
KNOWN_SPEECH = 500.0  # nats that a talker from saved filters is worth


def _places(coordinates: Iterable[Sequence[float]]) -> list[Place]:
    return [Place(*each) for each in coordinates]


class Tracker:
    def __init__(self, samplerate: int, microphones: int = 2, outputs: int = 2, tuning: Tuning = FITTED) -> None:
        self.samplerate, self.hop, self.tuning = samplerate, hop_of(samplerate), tuning
        self.step_s, self.time_s = self.hop / samplerate, 0.0
        self.rig = Rig(microphones, outputs, tuning)
        self.roster = Roster(outputs, self.rig)
        self.owned = np.zeros((1 + outputs + SPARE_TRACKS, BINS), np.float32)  # of the last step's onsets, by component
        self.lost_s = 0.0  # of onsets, before the first track
        self._hissing_s = 0.0
        self._settled_s = math.inf  # from when the outputs' order is final
        baselines = len(baselines_of(microphones))
        self._onsets, self._leftovers = new_onsets(self.hop, microphones), new_leftovers(baselines)
        self._components, self._views = new_mixture(outputs + SPARE_TRACKS, baselines)
        self._apertures_ms = np.zeros(baselines)

    def step(self, block: np.ndarray) -> Guidance:
        """Take the next clean (hop, microphone) frames."""
        self.follow(self.listen(block))
        return self.guidance()

    def listen(self, block: np.ndarray) -> np.ndarray:
        """The first half of `step`: the block's onsets."""
        return take_onsets(self._onsets, self.tuning, self.rig.mended(block), np.array(self.rig.balances))

    def follow(self, frames: np.ndarray) -> None:
        """The second half. Time may run either way through the frames."""
        self.time_s += self.step_s
        components, views, roster, rig = self._components, self._views, self.roster, self.rig
        observe(
            frames, components, views, self._leftovers, self.tuning, self.owned, self._apertures_ms, self._hissing()
        )
        evidence, speech, loudness = (components[name].tolist() for name in ("evidence", "speech", "loudness"))
        delays, levels, coherences = (views[name].tolist() for name in ("delay_ms", "level", "coherence"))
        self._widen_apertures(delays)
        rig.apertures_ms, rig.balances = self._apertures_ms.tolist(), levels[ROOM]
        if not roster.tracks and self.owned[ROOM].sum() > SOUNDING_BINS:
            self.lost_s += self.step_s
        for track in roster.tracks:
            index = track.index
            track.loudness = loudness[index]
            for b, place in enumerate(track.places):
                place.delay_ms, place.level, place.coherence = delays[index][b], levels[index][b], coherences[index][b]
        for track in roster.tracks:
            if speech[track.index] and evidence[track.index] > self.tuning.heard:
                roster.hear(track, self.time_s, speech[track.index])
        if any(speech) and not roster.closed:
            hear_voices(frames, components, self.tuning.most, voices.layers())
        best = max(range(len(self.owned), len(evidence)), key=evidence.__getitem__)
        if evidence[best] > self.tuning.nearby:
            born_s = self.time_s - components["age_s"][best]
            self._consider(Track(best, _places(zip(delays[best], levels[best])), born_s, self.time_s, evidence[best]))
        if any(track.last_s == self.time_s for track in roster.tracks):
            self._merge()
            for track in roster.passers(self.time_s):
                self._drop(track)
            roster.reconsider(self.time_s, components["voice"])
            self._seat_hosts()
            if self.time_s < self._settled_s:
                self._settle()

    def guidance(self) -> Guidance:
        outputs = [-1] * len(self.owned)
        for track in self.roster.tracks:
            outputs[track.index] = track.output
        holders = np.array([holder.index if holder else ROOM for holder in self.roster.holders()])
        places, onsets, templates = describe(self._components, self._views, self.owned, np.array(outputs), holders)
        # A head's shadow differs by frequency, so the level of one place jumps about more than that of a track.
        reaches = zip(self.rig.reaches(*places[:, 1::2].tolist()), self.rig.apertures_ms)
        widened = [reach for (delay_ms, level), aperture in reaches for reach in (delay_ms, level * (1 + aperture))]
        return Guidance(holders != ROOM, places, np.array(widened), onsets, templates, self.rig.references)

    def expect(self, known: Demixing) -> None:
        """Start with the talkers that saved matrices were learned for, on their outputs."""
        found = [locate(known, self.samplerate, baseline) for baseline in self._onsets.baselines]
        for k in np.flatnonzero(known.present).tolist():
            places = [Place(float(each.delays_ms[k]), math.atanh(0.999 * each.balance[k])) for each in found]
            self._admit(Track(0, places, self.time_s, self.time_s, KNOWN_SPEECH, k, KNOWN_SPEECH / 5))
        self._settled_s = 0

    def shift(self, delay_ms: float) -> None:
        """From now on, the first of two microphones hears everything so much sooner."""
        self._views["delay_ms"][1:] += delay_ms
        self._views["sums"][ROOM] = 0  # its echoes were blurred by the offset
        for (place,) in (track.places for track in self.roster.tracks):
            place.delay_ms, place.usual_delay_ms = place.delay_ms + delay_ms, place.usual_delay_ms + delay_ms

    def delays_ms(self) -> list[float]:
        """Of the established talkers at two microphones. None at all, if one hears only the echoes of a talker."""
        places = [track.places[0] for track in self.roster.holders() if track and track.established]
        levels = (level for place in places for level in (place.level, place.level - self.rig.balances[0]))
        return [] if any(abs(level) > ECHOES_ONLY for level in levels) else [place.delay_ms for place in places]

    @property
    def apart(self) -> bool:
        return are_apart([place.level for holder in self.roster.holders() if holder for place in holder.places])

    def take_jump(self) -> float:
        """The milliseconds by which two channels' offset has just jumped, or 0. The caller must take them out again."""
        tracks = self.roster.tracks
        if len(tracks) < 2 or tracks[-1].last_s < self.time_s:
            return 0.0
        pair = find_jump(self._views["template"][:, 0], list(tracks[-1].elders.values()))
        if not (pair and self.delays_ms()):
            return 0.0
        strays = [track for track in tracks[:-1] if track.born_s > pair.elder.last_s and not track.established]
        for track in pair.younger, *strays:
            self._drop(track)
            self.roster.doubts.pop(track, None)
        return pair.younger.places[0].delay_ms - pair.elder.places[0].delay_ms

    def _widen_apertures(self, delays_ms: list[list[float]]) -> None:
        """To hold the talkers' `delays_ms`. A monologue makes the echoes seem coherent, and so the rig small."""
        talkers = [each for each in self.roster.holders() if each and each.established and not each.stray]
        for b, delays in enumerate(zip(*(delays_ms[each.index] for each in talkers))):
            self._apertures_ms[b] = max(self._apertures_ms[b], (max(delays) - min(delays)) / 2)

    def _hissing(self) -> bool:
        """Whether the room has lately learned the microphones' own hiss, in a long pause."""
        pause_s = self.time_s - max((track.last_s for track in self.roster.tracks), default=self.time_s)
        self._hissing_s = HISS_S if pause_s > HISS_S / 2 else self._hissing_s - self.step_s
        return self._hissing_s > 0

    def _settle(self) -> None:
        """The first sounds may mislead, so for a moment the talkers' sides still decide their outputs."""
        speech = sum(track.speech for track in self.roster.tracks)
        if speech > ESTABLISHED / 3:
            self._settled_s = min(self._settled_s, self.time_s + SETTLING_S)
        if speech < ESTABLISHED or all(self.roster.holders()):
            self.roster.arrange()

    def _consider(self, candidate: Track) -> None:
        """Within a track's reach, a candidate draws it over. Farther off, it becomes a track once it is ripe."""
        components, distances = (
            self._components,
            {each: self.rig.distance(each, candidate) for each in self.roster.tracks},
        )
        nearest = min(distances, key=distances.__getitem__, default=None)
        if nearest and distances[nearest] < 1:
            self._draw(nearest, candidate)
        elif candidate.speech > self.tuning.ripe * min(max(self.rig.beyond(candidate, nearest), 1), 3):
            candidate.output = nearest.output if nearest else int(self.rig.leanings(candidate.coordinates).argmax())
            self._admit(candidate)
            components["evidence"][candidate.index] = candidate.speech
        else:
            return
        components["alive"][len(self.owned) :] = components["evidence"][len(self.owned) :] = 0

    def _draw(self, track: Track, candidate: Track) -> None:
        """A head does not jump straight back. If a track does, the place that it had been drawn to may be another's."""
        left, here = track.left, replace(track, places=_places(track.coordinates), left=None, elders={})
        component, views = self._components[track.index], self._views[track.index]
        for place, there in zip(track.places, candidate.places):
            place.delay_ms = there.delay_ms  # its level is that of a few bins, which differs from band to band
        if left and self.rig.distance(left, candidate) < self.tuning.back * self.rig.distance(here, candidate):
            track.left, track.last_s, voice = None, self.time_s, component["voice"].copy()
            self._plant(track)
            component["evidence"], component["voice"] = candidate.speech, voice
            self._admit(Track(0, here.places, left.last_s, here.last_s, candidate.speech, here.output))
        else:
            track.left, views["delay_ms"] = here, [place.delay_ms for place in track.places]
            views["sums"] *= 0.5  # the echoes that it knew have partly changed
            component["evidence"] += candidate.speech

    def _plant(self, track: Track, tuning: Tuning | None = None) -> None:
        plant(self._components, self._views, track.index, np.array(track.coordinates), tuning or self.tuning)

    def _admit(self, track: Track) -> None:
        if len(self.roster.tracks) == len(self.owned) - 1:
            self._drop(min(self.roster.tracks, key=lambda each: (each in self.roster.holders(), each.speech)))
        track.index = min(set(range(1, len(self.owned))) - {each.index for each in self.roster.tracks})
        self._plant(track)
        for place, coherence in zip(track.places, self._views["coherence"][track.index].tolist()):
            place.coherence = coherence
        self.owned[track.index] = 0
        self.roster.admit(track, {elder: self.rig.distance(track, elder) for elder in self.roster.tracks})

    def _seat_hosts(self) -> None:
        """Once one talker has a microphone of their own, another is expected at each of the rest.

        The search would miss them while others speak: the far microphones then hear nothing coherent of them.
        """
        holders = self.roster.holders()
        if self.roster.closed or all(holders) or not self.roster.personal:
            return
        for k in (k for k, holder in enumerate(holders) if not holder):
            self._admit(host := Track(0, _places(self.rig.seat(k)), self.time_s, self.time_s, KNOWN_SPEECH, k))
            self._plant(host, self.tuning._replace(coherence=0.0))

    def _merge(self) -> None:
        for pair in self.roster.pairs():
            weaker, stronger = sorted((pair.younger, pair.elder), key=lambda track: track.speech)
            shared = overlap(self._views[weaker.index, 0], self._views[stronger.index, 0])
            if self.rig.distance(weaker, stronger, shared) < self.tuning.same * min(pair.born_apart, 1):
                for view, other in zip(self._views[stronger.index], self._views[weaker.index]):
                    absorb(view, other, self.tuning)
                self._drop(weaker)
                stronger.speech, stronger.steps = stronger.speech + weaker.speech, stronger.steps + weaker.steps
                return

    def _drop(self, track: Track) -> None:
        self._components["alive"][track.index] = self._components["evidence"][track.index] = 0
        self.roster.drop(track)
