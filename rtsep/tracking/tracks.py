"""What is known about a track, and about every two. A track is a voice in one place, or on one unbroken way."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

UNREST_RATE = 0.03  # per step in which the track speaks
REMEMBERED = 6000.0  # nats of anyone's speech, over which a track's own fades: about half a minute
ESTABLISHED = 100.0  # nats: about a second of speech
DOUBTFUL = 1.0  # log-odds from which two tracks are not plainly one talker, or a track is none
SURE = 4.0  # beyond these, it is only a question of whose output is free
MOVING_S = 2.0  # that it takes to change seats
HANDOVER_S = 0.4  # over which a track still counts as speaking
ECHOES_ONLY = 1.7  # nepers between the microphones, from which one hears nothing of a talker but echoes and noise


def are_apart(levels: Sequence[float]) -> bool:
    """Whether each microphone has a talker whom the other hardly hears, as in a call. Their delays are then chance."""
    return max(levels, default=0) > ECHOES_ONLY and min(levels) < -ECHOES_ONLY


@dataclass
class Place:
    """Of a track, on one baseline."""

    delay_ms: float  # how much sooner it reaches the first microphone
    level: float  # nepers by which it is louder there
    coherence: float = 0.0  # of its template
    delay_unrest: float = 0.0  # recent mean distances from the recent means
    level_unrest: float = 0.0

    def __post_init__(self) -> None:
        self.usual_delay_ms, self.usual_level = self.delay_ms, self.level

    def offset_from(self, other: Place) -> tuple[float, float]:
        return abs(self.delay_ms - other.delay_ms), abs(self.level - other.level)

    def speak(self) -> None:
        delay_away, level_away = self.delay_ms - self.usual_delay_ms, self.level - self.usual_level
        self.usual_delay_ms += UNREST_RATE * delay_away
        self.usual_level += UNREST_RATE * level_away
        self.delay_unrest += UNREST_RATE * (abs(delay_away) - self.delay_unrest)
        self.level_unrest += UNREST_RATE * (abs(level_away) - self.level_unrest)


@dataclass(eq=False)
class Track:
    index: int  # among the mixture's components
    places: list[Place]
    born_s: float
    last_s: float  # when it last spoke
    speech: float  # the evidence that it has given, in nats
    output: int = 0
    steps: float = 1.0  # in which it gave that
    noise: float = 0.0  # the log-odds that it is no source, but a part of the noise
    loudness: float = 0.5  # beside the other sounds, up to 1
    left: Track | None = None  # itself, before a candidate last drew it away
    elders: dict[Track, Pair] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.recent = self.speech  # its speech, fading fast as others on its output speak
        self.since_s = self.born_s if self.established else math.inf  # when it became established

    @property
    def coordinates(self) -> list[tuple[float, float]]:
        return [(place.delay_ms, place.level) for place in self.places]

    @property
    def established(self) -> bool:
        """Whether it is more than a cough or an echo."""
        return self.speech > ESTABLISHED

    @property
    def stray(self) -> bool:
        """Whether it is plainly noise."""
        return self.noise > DOUBTFUL

    def pair(self, other: Track) -> Pair:
        return self.elders.get(other) or other.elders[self]

    def speak(self, now_s: float, speech: float) -> None:
        self.last_s, self.speech, self.steps = now_s, self.speech + speech, self.steps + 1
        self.recent += speech
        self.since_s = now_s if self.established and self.since_s == math.inf else self.since_s
        for place in self.places:
            place.speak()

    def fade(self, speech: float) -> None:
        kept = math.exp(-speech / REMEMBERED)
        if self.speech > 2 * ESTABLISHED:  # a talker who is silent for an hour is still a talker
            self.speech, self.steps = kept * self.speech, kept * self.steps
        for pair in self.elders.values():
            pair.elder_speech *= kept


@dataclass(eq=False)
class Span:
    """Between two tracks, on one baseline. Offsets are in delay and level."""

    younger: Place
    elder: Place
    gap: tuple[float, ...]  # the longest leap on the way from one to the other, by other tracks too
    handover_delay_ms: float = 0.0  # summed over the pair's handovers: how far apart they were
    handover_level: float = 0.0

    def __post_init__(self) -> None:
        self.leap_delay_ms, self.leap_level = self.apart()

    def apart(self) -> tuple[float, float]:
        return self.younger.offset_from(self.elder)


@dataclass(eq=False)
class Pair:
    """Two tracks, since the younger one appeared."""

    younger: Track
    elder: Track
    born_apart: float  # in reaches
    spans: list[Span]
    two: float = 0.0  # the log-odds that they are two talkers
    elder_speech: float = 0.0
    together: float = 0.0  # speech that both gave in the same steps
    handovers: float = 0.0  # speech by either just after the other's

    def __post_init__(self) -> None:
        self.pause_s = self.younger.born_s - self.elder.last_s  # negative if the elder spoke on

    @property
    def conflict(self) -> float:
        """The odds of two talkers, who may yet be one that moved, unless there was no time to, or both speak on."""
        sudden, both = math.exp(-max(self.pause_s, 0) / MOVING_S), min(self.elder_speech, self.younger.speech)
        both *= math.exp(-abs(self.younger.last_s - self.elder.last_s) / MOVING_S)
        two = min(self.two, SURE)
        return two + max(two - DOUBTFUL, 0) * (sudden + 4 * both / ESTABLISHED)

    def other(self, track: Track) -> Track:
        return self.younger if track is self.elder else self.elder

    def speak(self, track: Track, now_s: float, speech: float) -> None:
        self.elder_speech += speech * (track is self.elder)
        self.together += speech * (self.other(track).last_s == now_s)
        handover = speech * math.exp((self.other(track).last_s - now_s) / HANDOVER_S)
        self.handovers += handover
        for span in self.spans:
            delay_ms, level = span.apart()
            span.handover_delay_ms += handover * delay_ms
            span.handover_level += handover * level
