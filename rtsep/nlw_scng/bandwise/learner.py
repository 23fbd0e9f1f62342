"""The live band-wise learner: it decides what is worth learning from, and which model to believe.

When the sound stops fitting the model, someone may have moved, or only coughed. Nothing is forgotten on suspicion: a
candidate learns beside the model, and takes over only if it explains fresh sound better. The model that it replaced
stays in reserve, and comes back on the same terms.
"""

from collections import deque
from dataclasses import replace

import numpy as np
from scipy import fft

from rtsep.dsp.demixing import Demixing
from rtsep.dsp.direction import distance
from rtsep.nlw_scng.bandwise.evidence import TRACE, Evidence, likelihood
from rtsep.nlw_scng.bandwise.gate import Gate
from rtsep.nlw_scng.bandwise.model import FRAME_HOPS, OVERLAP, Model, regridded

HOP_S = 0.032
RECENT_HOPS = 6  # what a candidate starts with: about the time that suspicion takes to arise
LISTENING_S = 8.0  # of sound in which no source is found is dropped
COHERENCE_RATE = 0.15  # per frame
SUSPICION = 0.025, 2.5  # squared coherence, and its ratio to the usual, that start a candidate
TRIAL_S = 6.0  # of sound that a candidate gets
RESERVE_S = 30.0  # of sound for which a replaced model may come back
MARGIN = 0.15  # nats per bin by which a rival must lead, over a frame's length of fresh sound
RESERVE_MARGIN = 1.0  # the same for the reserve, which fits whoever stayed better anyway
ALONE_S = 3.0  # that a candidate waits for a second source
TRUST_RATE = 0.04  # per frame


class Rival:
    """A model that is tested against the one in use, on frames that neither has learned from."""

    def __init__(self, model: Model, margin: float) -> None:
        self.model, self._margin = model, margin
        self._past: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=OVERLAP)
        self._leads: deque[float] = deque(maxlen=OVERLAP)

    def wins(self, holder: Model, frame: np.ndarray) -> bool:
        if len(self._past) == OVERLAP:
            theirs, ours = (likelihood(matrices, frame, holder.bin_hz) for matrices in self._past[0])
            self._leads.append(ours - theirs)
        mine = regridded(self.model.matrices, len(frame), holder.bin_hz / self.model.bin_hz)
        self._past.append((holder.matrices.copy(), mine))
        return len(self._leads) == OVERLAP and sum(self._leads) > OVERLAP * self._margin


class BandwiseLearner:
    def __init__(self, samplerate: int, start: Demixing | None = None) -> None:
        """`start` holds matrices to go on from."""
        self.samplerate, self.hop = samplerate, hop_of(samplerate)
        self._gate = Gate(samplerate)
        self._tape = np.zeros((2, 4 * (FRAME_HOPS[-1] + RECENT_HOPS) * self.hop), np.float32)
        self._end = len(self._tape[0]) // 2
        self._candidate: Rival | None = None
        self._reserve: Rival | None = None
        self._adopt(Model(samplerate, self.hop))
        if start is not None and any(start.present):
            self._model.recall(start, samplerate, [k for k in (0, 1) if start.present[k]])

    def step(self, block: np.ndarray) -> Demixing | None:
        recent = self._record(block)
        if not self._gate.admits(block):
            return None
        if not any(self._model.present) and (self._gate.awakened or self._model.seconds > LISTENING_S):
            self._adopt(Model(self.samplerate, self.hop))  # what came before was only the room's noise
        if self._candidate:
            self._candidate.model.hear(recent)
            self._candidate.model.improve()
        trusted = self._trusted
        if heard := self._model.hear(recent):
            self._watch(*heard)
        if not self._model.improve() and trusted == self._trusted:
            return None
        demixing = self._model.demixing()
        return demixing if self._trusted else replace(demixing, present=(False, False))

    def _record(self, block: np.ndarray) -> np.ndarray:
        """Returns the recent past, (microphone, frames)."""
        if self._end == (size := self._tape.shape[1]):
            self._tape[:, : size // 2], self._end = self._tape[:, size // 2 :], size // 2
        self._end += self.hop
        self._tape[:, self._end - self.hop : self._end] = block.T
        return self._tape[:, : self._end]

    def _adopt(self, model: Model) -> None:
        self._model, self._candidate, self._trusted = model, None, True
        self._coherence: np.ndarray | float = 0.0
        self._usual, self._explained, self._power = 0.0, 0.0, 0.0

    def _watch(self, frame: np.ndarray, evidence: Evidence) -> None:
        model = self._model
        if not (model.grown and any(model.present)):
            return
        # Loud frames count most, so that the noise in a pause does not look like failure.
        power = min(self._gate.power, 10 * self._power) if self._power else self._gate.power
        self._power += TRUST_RATE * (power - self._power)
        self._explained += TRUST_RATE * (power * sum(evidence.owned) - self._explained)
        self._trusted = self._explained > (1 if self._trusted else 2) * TRACE * self._power
        self._coherence += COHERENCE_RATE * (evidence.coherence - self._coherence)
        leak = float(np.mean(abs(self._coherence) ** 2))
        self.trace = leak, self._usual, self._explained / self._power
        if self._reserve and model.seconds > RESERVE_S:
            self._reserve = None
        if self._reserve and self._reserve.wins(model, frame):
            self._adopt(self._reserve.model)
            self._model.hurry()
            self._reserve = None
        elif self._candidate:
            if self._candidate.wins(model, frame) and self._prepare(self._candidate.model):
                self._adopt(self._candidate.model)
                self._reserve = Rival(model, RESERVE_MARGIN)
            elif self._candidate.model.seconds > TRIAL_S:
                self._candidate, self._usual = None, max(self._usual, leak / 2)
        elif leak > max(SUSPICION[0], SUSPICION[1] * self._usual):
            self._candidate = Rival(Model(self.samplerate, self.hop, model), MARGIN)
            for hops in reversed(range(RECENT_HOPS)):
                self._candidate.model.hear(self._tape[:, : self._end - hops * self.hop])
        else:
            self._usual += 0.01 * (leak - self._usual)

    def _prepare(self, candidate: Model) -> bool:
        """Give each of the candidate's sources its output, and let it keep whoever stayed. False if it must not win."""
        model, known = self._model, self._model.directions()
        near = max(1.0, 0.1 * distance(known, known)[0, 1])  # within which a talker has only swayed
        distances = np.where(
            np.outer(candidate.present, model.present), distance(candidate.directions(), known), np.inf
        )
        new, old = map(int, np.unravel_index(distances.argmin(), (2, 2)))
        moved = distances[new, old] > near
        if all(candidate.present):
            both_stayed = model.certain and distances[1 - new, 1 - old] <= near  # then it is the room that has changed
            stayed = [] if moved or both_stayed else [old]
        elif any(candidate.present) and moved and (candidate.seconds > ALONE_S or not all(model.present)):
            # One talker in a new place is the second to speak, or else the one who sat nearest.
            old = old if all(model.present) else 1 - old
            stayed = [1 - old]
        else:
            return False  # a monologue fits any model that knows nothing else
        if new != old:
            candidate.swap()
        candidate.recall(self._model.demixing(), self.samplerate, stayed)
        return True


def hop_of(samplerate: int) -> int:
    """About HOP_S, with only small prime factors."""
    return fft.next_fast_len(round(HOP_S * samplerate), real=True)
