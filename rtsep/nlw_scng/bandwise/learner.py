"""The live band-wise learner: it decides what is worth learning from, and which model to believe.

When the sound stops fitting the model, someone may have moved, or only swayed or coughed. Nothing is forgotten on
suspicion. A candidate learns beside the model, and takes over only if it finds a source in a new place and explains
fresh sound as well. The model that it replaced stays in reserve, and comes back if it does better after all.
"""

import numpy as np
from scipy import fft

from rtsep.dsp.demixing import Demixing
from rtsep.nlw_scng.bandwise.evidence import Evidence
from rtsep.nlw_scng.bandwise.gate import Gate
from rtsep.nlw_scng.bandwise.model import FRAME_HOPS, Model
from rtsep.nlw_scng.bandwise.rivals import Rival, Scrutiny, find_newcomer

HOP_S = 0.032
# A candidate's terms, to fill an empty output and to take one over:
HEAD_START_HOPS = 28, 6  # of past sound; more would reach back before a move
MARGINS = -1.0, -0.1  # nats per bin by which it must lead; it may trail, since it knows less of whoever stayed
LISTENING_S = 24.0  # of sound in which no source is found is dropped
TRIAL_S = 3.5  # of sound in which a candidate must find a newcomer
CONTEST_S = 6.0  # and in which it must win
RESERVE_MARGIN = 1.0  # by which the reserve must lead, since it fits whoever stayed better anyway
SAVED_FRAMES, STAYED_FRAMES = 32, 12  # what a source is worth that is known from saved filters, or from an old model


def hop_of(samplerate: int) -> int:
    """About HOP_S, with only small prime factors."""
    return fft.next_fast_len(round(HOP_S * samplerate), real=True)


class BandwiseLearner:
    def __init__(self, samplerate: int, start: Demixing | None = None) -> None:
        """`start` holds matrices to go on from."""
        self.samplerate, self.hop = samplerate, hop_of(samplerate)
        self._gate = Gate(samplerate)
        self._tape = np.zeros((2, 4 * (FRAME_HOPS[-1] + max(HEAD_START_HOPS)) * self.hop), np.float32)
        self._end = self._tape.shape[1] // 2
        self._adopt(Model(samplerate, self.hop))
        if start is not None and any(start.present):
            self._model.recall(start, [k for k in (0, 1) if start.present[k]], SAVED_FRAMES)

    def step(self, block: np.ndarray) -> Demixing | None:
        recent = self._record(block)
        if not self._gate.admits(block):
            return None
        if not any(self._model.present) and (self._gate.awakened or self._model.seconds > LISTENING_S):
            self._adopt(Model(self.samplerate, self.hop))  # what came before was only the room's noise
        faint = self._gate.faint
        if self._candidate and not faint:
            self._candidate.model.hear(recent)
            self._candidate.model.improve()
        before = self._model, self._scrutiny.trusted
        if (heard := self._model.hear(recent, faint)) and any(self._model.present):
            if heard[1].recognised:
                self._gate.note_source()
            if self._model.grown:
                self._judge(*heard)
        if not self._model.improve() and before == (self._model, self._scrutiny.trusted):
            return None
        # A lone source is passed through whole, so only two can do worse than the microphones.
        return self._model.demixing(self._scrutiny.trusted or not all(self._model.present))

    def _record(self, block: np.ndarray) -> np.ndarray:
        """Returns the recent past, (microphone, frames)."""
        if self._end == (size := self._tape.shape[1]):
            self._tape[:, : size // 2], self._end = self._tape[:, size // 2 :], size // 2
        self._end += self.hop
        self._tape[:, self._end - self.hop : self._end] = block.T
        return self._tape[:, : self._end]

    def _adopt(self, model: Model, reserve: Rival | None = None) -> None:
        self._model, self._reserve, self._scrutiny = model, reserve, Scrutiny()
        self._candidate: Rival | None = None

    def _judge(self, frame: np.ndarray, evidence: Evidence) -> None:
        model, candidate = self._model, self._candidate
        self._scrutiny.observe(evidence, self._gate.power)
        if self._reserve and self._reserve.wins(model, frame):
            self._adopt(self._reserve.model)
        elif candidate:
            winning, newcomer = candidate.wins(model, frame), find_newcomer(candidate.model, model)
            if winning and newcomer:
                if newcomer.row != newcomer.output:
                    candidate.model.swap()
                candidate.model.recall(model.demixing(), newcomer.stayed, STAYED_FRAMES)
                # A model that knew one source has lost nothing, and one that was brief is worth less than the last.
                interim = not all(model.present) or (self._reserve and model.seconds < CONTEST_S)
                self._adopt(candidate.model, self._reserve if interim else Rival(model, RESERVE_MARGIN))
            elif candidate.model.seconds > (CONTEST_S if newcomer else TRIAL_S):
                self._candidate = None
                self._scrutiny.acquit()
        elif self._scrutiny.suspicious:
            self._candidate = Rival(Model(self.samplerate, self.hop, model), MARGINS[all(model.present)])
            for hops in reversed(range(HEAD_START_HOPS[all(model.present)])):
                self._candidate.model.hear(self._tape[:, : self._end - hops * self.hop])
