"""The live band-wise learner: passes of the recurrence over the frames that match where the talkers are now.

It keeps frames of two lengths. Long ones hold a room, but overfit a second of sound, so the short ones serve while a
talker has said little from their present place: at the start, on joining, and after a move.
"""

import numpy as np

from rtsep.dsp.demixing import Demixing
from rtsep.dsp.guidance import BANDS, Guidance
from rtsep.nlw_scng.bandwise.labels import relevance
from rtsep.nlw_scng.bandwise.memory import OVERLAP, Memory
from rtsep.nlw_scng.bandwise.passes import ArrayPasses, PairPasses

SHORT, LONG = (8, 64), (16, 192)  # steps in a frame, and frames kept: 256 ms for 4 s, and 512 ms for 24 s
ENOUGH_S = 3.0  # of each talker's sound, for the long frames
POOLING = 12  # frames; with fewer of a talker, neighbouring bins pool their statistics: the paper's nonlocal weighting
SLOWEST = 8  # long frames between passes
MOVED, LEAPT = 1.0, 2.0  # reaches since the last pass, from which passes are frequent again, and start afresh
SAVED_FRAMES = 32  # what a talker is worth who is known from saved filters


class BandwiseLearner:
    """A pass follows when the frames since the last move have grown by one part in `pace`, which bounds the cost."""

    def __init__(
        self, samplerate: int, hop: int, microphones: int, guidance: Guidance, known: Demixing | None = None
    ) -> None:
        """`known` are matrices to go on from, whose talkers are where the `guidance` says."""
        self._samplerate, self._steps = samplerate, 0
        self._passes = PairPasses() if microphones == 2 else ArrayPasses()
        self._short, self._long = (Memory(samplerate, hop, microphones, guidance, *shape) for shape in (SHORT, LONG))
        self._memory = self._short  # of the last pass
        self._sound = np.zeros((microphones, LONG[0] * hop), np.float32)
        self._onsets, self._places = (
            np.zeros((LONG[0], *a.shape), a.dtype) for a in (guidance.onsets, guidance.places)
        )
        self._learned_at = np.full_like(guidance.places, np.inf)  # the talkers' places at the last pass
        self._news = self._waited = 0  # long frames since the last move, and since the last pass
        if known:
            self._recall(known, guidance)

    def step(self, block: np.ndarray, guidance: Guidance) -> Demixing | None:
        self._sound = np.concatenate([self._sound[:, len(block) :], block.T], axis=1)
        for history, latest in (self._onsets, guidance.onsets), (self._places, guidance.places):
            history[:-1], history[-1] = history[1:], latest
        self._steps += 1
        if self._steps % (self._memory.steps // OVERLAP) == 0:  # half as many, while they are only held in reserve
            self._short.hear(self._sound, self._onsets, self._places)
        if self._steps % (self._long.steps // OVERLAP) or not self._long.hear(self._sound, self._onsets, self._places):
            return None
        self._news, self._waited = self._news + 1, self._waited + 1
        if guidance.present.sum() < self._passes.fewest_talkers or not self._short.count:
            return None
        moved = guidance.moved_from(self._learned_at)
        if moved > MOVED:
            self._news = self._passes.count = 0
        if self._waited < min(self._news // self._passes.pace, SLOWEST):
            return None
        self._waited, self._learned_at = 0, np.where(guidance.present[:, None], guidance.places, np.inf)
        return self._improve(guidance, moved > LEAPT)

    def _improve(self, guidance: Guidance, leapt: bool) -> Demixing:
        for memory in self._long, self._short:
            weights, worths = relevance(memory.labels, guidance.places, guidance.reaches)
            if (worth := worths[guidance.present].min()) * memory.frame_s > ENOUGH_S:
                break
        weights[memory.count :] = 0
        self._memory = memory
        return self._passes.run(memory, weights / weights.sum(), int(POOLING / (worth + 0.5)), guidance, leapt)

    def _recall(self, known: Demixing, guidance: Guidance) -> None:
        """Take over other matrices, as frames in which each of their talkers sounds alone."""
        for memory in self._short, self._long:
            self._memory, ratio = memory, memory.bin_hz * (known.matrices.shape[2] - 1) / (self._samplerate / 2)
            for k in np.flatnonzero(guidance.present).tolist():
                onsets = np.outer(np.arange(len(guidance.present)) == k, np.full(BANDS, memory.steps, np.float32))
                for frame in self._passes.recall(known, k, memory, ratio, SAVED_FRAMES).transpose(2, 0, 1):
                    memory.add(np.ascontiguousarray(frame), onsets, guidance.places)
        if guidance.present.all():
            self._learned_at = guidance.places
