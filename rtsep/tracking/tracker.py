"""The tracker: 32 ms of sound in, and guidance out. It starts, merges and ends the tracks."""

import math
from dataclasses import replace

import numpy as np

from rtsep.dsp.demixing import Demixing
from rtsep.dsp.direction import locate
from rtsep.dsp.guidance import BINS, Guidance, hop_of
from rtsep.tracking.jumps import find_jump
from rtsep.tracking.mixture import FIRST_CANDIDATE, ROOM, TRACKS, new_components, plant
from rtsep.tracking.onsets import new_onsets, take_onsets
from rtsep.tracking.roster import Roster
from rtsep.tracking.search import new_leftovers
from rtsep.tracking.step import describe, observe
from rtsep.tracking.tracks import ECHOES_ONLY, ESTABLISHED, Track, are_apart
from rtsep.tracking.tuning import FITTED, Tuning

SETTLING_S = 2.2  # two talkers who start within this time are put in the order of their sides
SOUNDING_BINS = 40.0  # of onsets in a step; steady noise gives fewer
LOPSIDED = 1.0  # nepers between the microphones, from which a delay says little
HISS_S = 3.0  # that the room remembers
HEAD_MS = 0.5  # an aperture that a dry room may hide
KNOWN_SPEECH = 500.0  # nats that a talker from saved filters is worth


class Tracker:
    def __init__(self, samplerate: int, outputs: int = 2, tuning: Tuning = FITTED) -> None:
        self.samplerate, self.hop, self.tuning = samplerate, hop_of(samplerate), tuning
        self.step_s, self.time_s = self.hop / samplerate, 0.0
        self.roster = Roster(outputs)
        self.owned = np.zeros((FIRST_CANDIDATE, BINS), np.float32)  # of the last step's onsets, by component
        self.aperture_ms = self.balance = 0.0  # the rig's longest delay, and the nepers by which microphone 1 is louder
        self._hissing_s = 0.0
        self.lost_s = 0.0  # of onsets, before the first track
        self._settled_s = math.inf  # from when the outputs' order is final
        self._onsets, self._components, self._leftovers = new_onsets(self.hop), new_components(), new_leftovers()

    def step(self, block: np.ndarray) -> Guidance:
        """Take the next clean (hop, 2) frames."""
        self.follow(self.listen(block))
        return self.guidance()

    def listen(self, block: np.ndarray) -> np.ndarray:
        """The first half of `step`: the block's onsets."""
        return take_onsets(self._onsets, self.tuning, block, self.balance)

    def follow(self, frames: np.ndarray) -> None:
        """The second half. Time may run either way through the frames."""
        self.time_s += self.step_s
        components, roster = self._components, self.roster
        self._note_aperture(observe(frames, components, self._leftovers, self.tuning, self.owned, self.aperture_ms))
        evidence, delays, levels, speech, coherence, loudness = (
            components[name].tolist() for name in ("evidence", "delay_ms", "level", "speech", "coherence", "loudness")
        )
        self.balance = levels[ROOM]
        if not roster.tracks and self.owned[ROOM].sum() > SOUNDING_BINS:
            self.lost_s += self.step_s
        for track in roster.tracks:
            track.delay_ms, track.level = delays[track.index], levels[track.index]
            track.coherence, track.loudness = coherence[track.index], loudness[track.index]
        for track in roster.tracks:
            if speech[track.index] and evidence[track.index] > self.tuning.heard:
                roster.hear(track, self.time_s, speech[track.index])
        best = max(range(FIRST_CANDIDATE, len(evidence)), key=evidence.__getitem__)
        if evidence[best] > self.tuning.nearby:
            born_s = self.time_s - components["age_s"][best]
            self._consider(Track(best, delays[best], levels[best], born_s, self.time_s, evidence[best]))
        if any(track.last_s == self.time_s for track in roster.tracks):
            self._merge()
            roster.reconsider(self.time_s, self.aperture_ms, self.balance)
            if self.time_s < self._settled_s:
                self._settle()

    def guidance(self) -> Guidance:
        outputs = [-1] * FIRST_CANDIDATE
        for track in self.roster.tracks:
            outputs[track.index] = track.output
        holders = np.array([holder.index if holder else ROOM for holder in self.roster.holders()])
        places, onsets, templates = describe(self._components, self.owned, np.array(outputs), holders)
        reach_ms, level_reach = self.reaches(*places[:, 1].tolist())
        # A head's shadow differs by frequency, so the level of one place jumps about more than that of a track.
        reaches = np.array([reach_ms, level_reach * (1 + self.aperture_ms)])
        return Guidance(holders != ROOM, places, reaches, onsets, templates)

    def expect(self, known: Demixing) -> None:
        """Start with the talkers that saved matrices were learned for, on their outputs."""
        delays_ms, _, balances = locate(known, self.samplerate)
        for k in np.flatnonzero(known.present).tolist():
            place = float(delays_ms[k]), math.atanh(0.999 * balances[k])
            self._admit(Track(0, *place, self.time_s, self.time_s, KNOWN_SPEECH, k, KNOWN_SPEECH / 5))
        self._settled_s = 0

    def shift(self, delay_ms: float) -> None:
        """From now on, microphone 1 hears everything so much sooner."""
        self._components["delay_ms"][1:] += delay_ms
        self._components["sums"][ROOM] = 0  # its echoes were blurred by the offset
        for track in self.roster.tracks:
            track.delay_ms, track.usual_delay_ms = track.delay_ms + delay_ms, track.usual_delay_ms + delay_ms

    def delays_ms(self) -> list[float]:
        """Of the established talkers, by output. None at all, if a microphone hears only the echoes of one."""
        talkers = [track for track in self.roster.holders() if track and track.established]
        lopsided = any(max(abs(track.level), abs(track.level - self.balance)) > ECHOES_ONLY for track in talkers)
        return [] if lopsided else [track.delay_ms for track in talkers]

    @property
    def apart(self) -> bool:
        return are_apart([holder.level for holder in self.roster.holders() if holder])

    def take_jump(self) -> float:
        """The milliseconds by which the channels' offset has just jumped, or 0. The caller must take them out again."""
        tracks = self.roster.tracks
        if len(tracks) < 2 or tracks[-1].last_s < self.time_s:
            return 0.0
        pair = find_jump(self._components["template"], list(tracks[-1].elders.values()))
        if not (pair and self.delays_ms()):
            return 0.0
        strays = [track for track in tracks[:-1] if track.born_s > pair.elder.last_s and not track.established]
        for track in pair.younger, *strays:
            self._drop(track)
            self.roster.doubts.pop(track, None)
        return pair.younger.delay_ms - pair.elder.delay_ms

    def side(self, delay_ms: float, level: float) -> float:
        """How far toward microphone 1. A small difference of level says little, and a large one more than any delay."""
        louder = level - self.balance
        return math.tanh(delay_ms / (self.aperture_ms + self.tuning.reach_ms)) + louder * abs(louder)

    def _note_aperture(self, aperture_ms: float) -> None:
        """In a long pause the room learns the microphones' own hiss, which makes any rig seem wide for a while."""
        pause_s = self.time_s - max((track.last_s for track in self.roster.tracks), default=self.time_s)
        self._hissing_s = HISS_S if pause_s > HISS_S / 2 else self._hissing_s - self.step_s
        self.aperture_ms = min(aperture_ms, self.aperture_ms) if self._hissing_s > 0 else aperture_ms

    def _settle(self) -> None:
        """The first sounds may mislead, so for a moment the talkers' sides still decide their outputs."""
        speech = sum(track.speech for track in self.roster.tracks)
        if speech > ESTABLISHED / 3:
            self._settled_s = min(self._settled_s, self.time_s + SETTLING_S)
        if speech < ESTABLISHED or all(self.roster.holders()):
            self.roster.arrange(self.side)

    def reaches(self, *levels: float) -> tuple[float, float]:
        """How far a delay and a level may change before it is another place, for talkers at these `levels`."""
        tuning, aperture = self.tuning, self.aperture_ms
        # Where one microphone hardly hears a talker, it hears only their echoes, each with a delay of its own.
        vagueness = 1 + (min(abs(level - self.balance) for level in levels) / LOPSIDED) ** 6
        level_reach = min(tuning.level_reach + tuning.level_reach_per_ms * aperture, 1.6 * LOPSIDED)
        return vagueness * (tuning.reach_ms + tuning.reach * aperture), level_reach

    def _distance(self, a: Track, b: Track) -> float:
        reach_ms, level_reach = self.reaches(a.level, b.level)
        return math.hypot((a.delay_ms - b.delay_ms) / reach_ms, (a.level - b.level) / level_reach)

    def _consider(self, candidate: Track) -> None:
        """Within a track's reach, a candidate draws it over. Farther off, it becomes a track once it is ripe."""
        tuning, components = self.tuning, self._components
        nearest = min(self.roster.tracks, key=lambda track: self._distance(track, candidate), default=None)
        # No talker is farther from another than the rig allows, but echoes and a voice's own pitch can seem so.
        beyond = abs(candidate.delay_ms - (nearest.delay_ms if nearest else 0)) / (2 * max(self.aperture_ms, HEAD_MS))
        if nearest and self._distance(nearest, candidate) < 1:
            self._draw(nearest, candidate)
        elif candidate.speech > tuning.ripe * min(max(beyond, 1), 3):
            candidate.output = nearest.output if nearest else int(self.side(candidate.delay_ms, candidate.level) < 0)
            self._admit(candidate)
            components["evidence"][candidate.index] = candidate.speech
        else:
            return
        components["alive"][FIRST_CANDIDATE:] = components["evidence"][FIRST_CANDIDATE:] = 0

    def _draw(self, track: Track, candidate: Track) -> None:
        """A head does not jump straight back. If a track does, the place that it had been drawn to may be another's."""
        left, here, component = track.left, replace(track, left=None, elders={}), self._components[track.index]
        track.delay_ms, track.level, track.left = candidate.delay_ms, candidate.level, here
        component["delay_ms"], component["level"] = candidate.delay_ms, candidate.level
        component["sums"] *= 0.5  # the echoes that it knew have partly changed
        component["evidence"] += candidate.speech
        if left and self._distance(left, candidate) < self.tuning.back * self._distance(here, candidate):
            track.left, track.last_s = None, self.time_s
            plant(self._components, track.index, track.delay_ms, track.level, self.tuning)
            component["evidence"] = candidate.speech
            self._admit(Track(0, here.delay_ms, here.level, left.last_s, here.last_s, candidate.speech, here.output))

    def _admit(self, track: Track) -> None:
        if len(self.roster.tracks) == TRACKS:
            self._drop(min(self.roster.tracks, key=lambda each: (each in self.roster.holders(), each.speech)))
        track.index = min(set(range(1, FIRST_CANDIDATE)) - {each.index for each in self.roster.tracks})
        plant(self._components, track.index, track.delay_ms, track.level, self.tuning)
        track.coherence = self._components["coherence"][track.index]
        self.owned[track.index] = 0
        self.roster.admit(track, {elder: self._distance(track, elder) for elder in self.roster.tracks})

    def _merge(self) -> None:
        for pair in self.roster.pairs():
            if self._distance(pair.younger, pair.elder) < self.tuning.same * min(pair.born_apart, 1):
                weaker, stronger = sorted((pair.younger, pair.elder), key=lambda track: track.speech)
                self._drop(weaker)
                stronger.speech, stronger.steps = stronger.speech + weaker.speech, stronger.steps + weaker.steps
                return

    def _drop(self, track: Track) -> None:
        self._components["alive"][track.index] = self._components["evidence"][track.index] = 0
        self.roster.drop(track)
