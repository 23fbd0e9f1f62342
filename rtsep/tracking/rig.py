"""What the room's echoes say about the microphones, and so what a difference between two places means."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from rtsep.dsp.baselines import toward_microphones
from rtsep.dsp.faults import working
from rtsep.tracking.tracks import Track
from rtsep.tracking.tuning import Tuning

LOPSIDED = 1.0  # nepers between two microphones, from which a delay says little
HOST = 2.3  # nepers by which a host is louder at their own microphone
APART_MS = 1.0  # an aperture from which the microphones are no array
HEAD_MS = 0.5  # an aperture that a dry room may hide


class Rig:
    def __init__(self, microphones: int, outputs: int, tuning: Tuning) -> None:
        self.toward_microphones = toward = toward_microphones(microphones)
        # The outputs are spread over the microphones, so that with as many of each, output k is on microphone k's side.
        spots = np.linspace(0, microphones - 1, outputs)
        self._toward = np.transpose([np.interp(spots, range(microphones), baseline) for baseline in toward.T])
        self._tuning, self._spots = tuning, spots.round().astype(int)
        self.stand_ins = np.arange(microphones)  # for each microphone: itself, unless it is dead
        self._personal = microphones == outputs
        self.apertures_ms = [0.0] * len(toward.T)  # each baseline's longest delay
        self.balances = [0.0] * len(toward.T)  # the nepers by which its first microphone is louder

    @property
    def references(self) -> np.ndarray:
        """The microphone that each output stands for, before anything is known of its talker."""
        return self.stand_ins[self._spots]

    @property
    def scattered(self) -> bool:
        """Whether there are more than two microphones, and they are no array."""
        return len(self.apertures_ms) > 1 and min(self.apertures_ms) > APART_MS

    def mended(self, block: np.ndarray) -> np.ndarray:
        """With a neighbour in place of an array's dead microphone, to which all places would be the same."""
        if block.shape[1] == 2:
            return block
        alive = working(np.einsum("nm,nm->m", block, block, dtype=float).tolist())
        if self.scattered:  # a silent one may be a listener's, behind a gate
            self.stand_ins = np.arange(block.shape[1])
        elif len(alive) > 1:
            self.stand_ins = np.take(alive, abs(np.subtract.outer(range(block.shape[1]), alive)).argmin(1))
        return block.take(self.stand_ins, 1)

    def sides(self, places: Iterable[Sequence[float]]) -> list[float]:
        """How far toward each baseline's first microphone.

        A small difference of level says little, and a large one more than any delay.
        """
        return [
            math.tanh(delay_ms / (aperture_ms + self._tuning.reach_ms)) + (level - balance) * abs(level - balance)
            for (delay_ms, level), aperture_ms, balance in zip(places, self.apertures_ms, self.balances)
        ]

    def leanings(self, places: Iterable[Sequence[float]]) -> np.ndarray:
        """How far toward each output."""
        return self._toward @ self.sides(places)

    def own_microphone(self, track: Track) -> int | None:
        """Where more than two talkers have a microphone each: this one's, if it is plain."""
        if not (self._personal and self.scattered):
            return None
        louder = self.toward_microphones @ [
            place.level - balance for place, balance in zip(track.places, self.balances)
        ]
        return int(louder.argmax()) if louder.max() > LOPSIDED else None

    def seat(self, microphone: int) -> list[tuple[float, float]]:
        """The delays and levels of someone who speaks into this microphone."""
        sides = np.sign(self.toward_microphones[microphone]).tolist()
        return [(0.0, balance + side * HOST) for side, balance in zip(sides, self.balances)]

    def reaches(self, *levels: Sequence[float]) -> list[tuple[float, float]]:
        """How far each baseline's delay and level may change before it is another place, for talkers at `levels`."""
        # Where one microphone hardly hears a talker, it hears only their echoes, each with a delay of its own.
        lopsided = [min(abs(level - balance) for level in each) for balance, *each in zip(self.balances, *levels)]
        if self.scattered:  # and so do all but the talker's own
            lopsided = [min(max(map(abs, map(float.__sub__, each, self.balances))) for each in levels)] * len(lopsided)
        tuning = self._tuning
        return [
            (
                (1 + (nepers / LOPSIDED) ** 6) * (tuning.reach_ms + tuning.reach * aperture),
                min(tuning.level_reach + tuning.level_reach_per_ms * aperture, 1.6 * LOPSIDED),
            )
            for nepers, aperture in zip(lopsided, self.apertures_ms)
        ]

    def distance(self, a: Track, b: Track, overlap: float = 1) -> float:
        """In reaches, on the baseline that shows it best.

        A head's shadow grows with frequency, so levels count only as far as the tracks' spectra `overlap`.
        """
        reaches = self.reaches([place.level for place in a.places], [place.level for place in b.places])
        return max(
            math.hypot((p.delay_ms - q.delay_ms) / reach_ms, overlap * (p.level - q.level) / level_reach)
            for p, q, (reach_ms, level_reach) in zip(a.places, b.places, reaches)
        )

    def beyond(self, track: Track, other: Track | None) -> float:
        """How many times farther apart they seem than the rig allows, as echoes and a voice's own pitch can."""
        return max(
            abs(place.delay_ms - (other.places[b].delay_ms if other else 0)) / (2 * max(aperture_ms, HEAD_MS))
            for b, (place, aperture_ms) in enumerate(zip(track.places, self.apertures_ms))
        )
