"""The tests that fresh sound puts a model to: does it still fit, does another fit better, and who has moved?"""

from collections import deque
from typing import NamedTuple

import numpy as np

from rtsep.dsp.demixing import regridded
from rtsep.dsp.direction import distance
from rtsep.nlw_scng.bandwise.evidence import SHARP, TRACE, Evidence, likelihood
from rtsep.nlw_scng.bandwise.model import OVERLAP, Model

COHERENCE_RATE, USUAL_RATE, TRUST_RATE = 0.15, 0.005, 0.04  # per frame: over about 1, 25 and 3 s
LEAK = 0.018  # mean squared coherence between the outputs that raises suspicion
UNUSUAL = 2.0  # and how many times the usual it must be, since swaying talkers always leak a little
ESTABLISHED = 0.24  # share of bands that a newcomer must have owned to displace a talker; babble reaches about 0.15
SWAY = 0.1  # of the distance between the talkers, within which one has not moved
ALONE_S = 2.0  # that a candidate with one source waits to hear who stayed


class Scrutiny:
    """Follows the evidence of each fresh frame about the model in use."""

    def __init__(self) -> None:
        self.trusted = True  # if not, the microphones are likely to be better
        self.suspicious = False  # that a source is in a place the model does not know
        self._coherence: np.ndarray | float = 0.0
        self._usual = self._worst = self._power = self._explained = 0.0

    def observe(self, evidence: Evidence, power: float) -> None:
        # Loud frames count most, so that the noise in a pause does not look like failure.
        if not self._power:  # the benefit of the doubt, until a few frames have been seen
            self._power, self._explained = power, 2 * TRACE * power
        power = min(power, 10 * self._power)
        self._power += TRUST_RATE * (power - self._power)
        self._explained += TRUST_RATE * (power * sum(evidence.owned) - self._explained)
        self.trusted = self._explained > (0.5 if self.trusted else 1) * TRACE * self._power
        self._coherence += COHERENCE_RATE * (evidence.coherence - self._coherence)
        leak = np.vdot(self._coherence, self._coherence).real / len(evidence.coherence)
        self._usual += USUAL_RATE * (leak - self._usual)
        self._worst = max(self._worst, leak)
        self.suspicious = not self.trusted or leak > max(LEAK, UNUSUAL * self._usual)

    def acquit(self) -> None:
        """The suspicion came to nothing, so it takes more next time."""
        self._usual, self._worst = max(self._usual, 0.6 * self._worst), 0.0


class Rival:
    """A model that is compared with the one in use, on frames that overlap nothing that either has learned from."""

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


class Newcomer(NamedTuple):
    row: int  # in the candidate
    output: int  # that it should take
    stayed: list[int]  # outputs whose sources the old model still knows


def find_newcomer(candidate: Model, model: Model) -> Newcomer | None:
    """A source of the candidate's in a place that the model does not know, once it is clear whose output it takes."""
    heard = np.array(candidate.present) & (candidate.shares > (ESTABLISHED if all(model.present) else 2 * TRACE))
    if not heard.any() or not (heard := heard & (candidate.directions().confidence > SHARP)).any():
        return None
    known = model.directions()
    distances = np.where(model.present, distance(candidate.directions(), known), np.inf)
    strange = heard & (distances.min(1) > max(1.0, SWAY * distance(known, known)[0, 1]))
    if not strange.any():
        return None
    row = int(np.argmax(strange * candidate.shares))
    if strange.all():  # the microphones have moved
        return Newcomer(row, row ^ int(distances.trace() > distances[::-1].trace()), [])
    if not all(model.present):
        output = model.present.index(False)
    elif heard.all():
        output = int(distances[1 - row].argmax())
    elif candidate.seconds > ALONE_S:
        output = int(distances[row].argmin())  # it is taken for the talker who sat nearest
    else:
        return None
    return Newcomer(row, output, [1 - output])
