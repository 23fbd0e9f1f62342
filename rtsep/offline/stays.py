"""The linear stage, on one stretch after another in which everybody stays about where they are.

A stretch may hold a monologue, or one word of the second talker. So a sample of each talker is remembered, and learned
together with any stretch in which that talker says little, as long as nobody has moved since.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from rtsep.dsp.guidance import STEP_S, Guidance, hop_of, joined, typical
from rtsep.dsp.projection import nearer_microphones
from rtsep.dsp.windows import tukey
from rtsep.filters import Filters
from rtsep.offline.adapters import ClipMethod
from rtsep.offline.clip import Estimate
from rtsep.offline.hindsight import MOVED, find_moves
from rtsep.offline.separation import block_powers, loudness

BLOCK_STEPS = 8  # of the tracker: a quarter of a second
SAMPLE_S = 8.0
ENOUGH_S = 6.0  # of a talker, to learn them from a stretch alone
FRESH_S = 3.0  # a new sample with this much of its talker replaces the old one
HEARD = 0.01  # blocks under this share of the loud ones' power do not count
MARGIN_STEPS, FADE_STEPS = 12, 4  # by which a stretch reaches past a move, and over which it gives way to the next
SIDE_RULE = 0.5  # nats in favour of the method's own order, which decides when all sources have moved


class Sample(NamedTuple):
    seconds: float  # of its talker
    sound: np.ndarray
    guidance: Guidance | None


def presence(sources: np.ndarray, x: np.ndarray, block: int) -> np.ndarray:
    """The seconds for which each of (source, frames) stands out in each block of the recording x."""
    powers, total = block_powers(sources, block), block_powers(x.T, block).max(0)
    shares = powers / (total + HEARD * loudness(total, BLOCK_STEPS * STEP_S) + 1e-30)
    return BLOCK_STEPS * STEP_S * np.clip(2 * shares - 0.3, 0, 1)


class Stays:
    def __init__(self, method: ClipMethod, samplerate: int, filters: Filters | None, frozen: bool) -> None:
        self._method, self._samplerate, self._frozen, self._hop = method, samplerate, frozen, hop_of(samplerate)
        self._last = filters
        self._samples: dict[int, Sample] = {}
        self._places: np.ndarray | None = None  # of the talkers in the last stretch

    def separate(self, x: np.ndarray, scale: float, guidance: Guidance | None) -> Estimate:
        """The images of a segment whose level is `scale` times that of x, and its last filters."""
        if guidance is None:
            return self._learn(x, scale, None)
        cuts, hop = [0, *find_moves(guidance, 0, len(guidance.present)), len(guidance.present)], self._hop
        if len(cuts) == 2:
            return self._learn(x, scale, guidance)
        rising = tukey(2 * FADE_STEPS * hop, 0)[: FADE_STEPS * hop, None]
        for begin, end in pairwise(cuts):
            first, last = max(begin - MARGIN_STEPS, 0), end + MARGIN_STEPS
            estimate = self._learn(x[first * hop : last * hop], scale, guidance.at(slice(first, last)))
            if not begin:
                images = np.empty((len(estimate.images), len(x), estimate.images.shape[2]), np.float32)
            fresh, earlier = estimate.images[:, (begin - first) * hop :], images[:, begin * hop :]
            if begin:
                fresh[:, : len(rising)] = rising * fresh[:, : len(rising)] + (1 - rising) * earlier[:, : len(rising)]
            earlier[:, : fresh.shape[1]] = fresh
        return estimate._replace(images=images)

    def _learn(self, x: np.ndarray, scale: float, guidance: Guidance | None) -> Estimate:
        if guidance and self._moved(typical(guidance)):
            self._samples.clear()
        samples = [self._samples[k] for k in self._scarce(x)]
        padding = np.zeros((-len(x) % self._hop * bool(samples), x.shape[1]), np.float32)
        clip = np.concatenate([x, padding, *(sample.sound / scale for sample in samples)])
        level, known = clip.std() or np.float32(1), self._last.demixing if self._last else None
        whole = guidance and joined([guidance, *(sample.guidance for sample in samples if sample.guidance)])
        estimate = self._method(np.divide(clip, level, out=clip), known, whole)
        if self._last and not (guidance or self._frozen):
            estimate = estimate.ordered(self._order(estimate.images, self._last))
        estimate = estimate._replace(images=estimate.images[:, : len(x)] * level)
        if not self._frozen:
            nearer = nearer_microphones(estimate.images)
            own = guidance.references[0] if guidance and estimate.images.shape[2] == 1 else nearer
            self._last = estimate.filters(own, self._samplerate)
            sources = estimate.images[np.arange(len(nearer)), :, nearer]
            self._keep_samples(x * scale, presence(sources, x, BLOCK_STEPS * self._hop), guidance)
        return estimate

    def _moved(self, now: Guidance) -> bool:
        before, self._places = self._places, now.places
        return before is not None and now.moved_from(before) > MOVED

    def _scarce(self, x: np.ndarray) -> list[int]:
        """The remembered talkers who may say too little in this stretch."""
        if not self._last or len(self._samples) < len(self._last.taps):
            return list(self._samples)
        seconds = presence(self._last.convolve(x).T, x, BLOCK_STEPS * self._hop).sum(1)
        return [k for k in self._samples if seconds[k] < ENOUGH_S]

    @staticmethod
    def _order(images: np.ndarray, last: Filters) -> np.ndarray:
        """For methods that go without the tracker: by what the last filters let through of each source."""
        passed = np.array([np.square(last.convolve(image)).sum(0) for image in images]) + 1e-20
        return linear_sum_assignment(np.log(passed.T) + SIDE_RULE * np.eye(len(images)), maximize=True)[1]

    def _keep_samples(self, x: np.ndarray, presences: np.ndarray, guidance: Guidance | None) -> None:
        for k, seconds in enumerate(presences):
            blocks = min(round(SAMPLE_S / STEP_S / BLOCK_STEPS), len(seconds))
            sums = np.convolve(seconds, np.ones(blocks), "valid")[::-1]
            if (best := sums.max()) > min(
                self._samples[k].seconds if k in self._samples else BLOCK_STEPS * STEP_S, FRESH_S
            ):
                end = (len(seconds) - np.argmax(sums > 0.8 * best)) * BLOCK_STEPS  # the latest that is nearly as good
                steps = np.arange(end - blocks * BLOCK_STEPS, end)
                sound = x[steps[0] * self._hop : end * self._hop] * tukey(len(steps) * self._hop, 0.95)[:, None]
                gap = 2 * BLOCK_STEPS  # of silence, so that no frame holds both the sample and what comes before it
                sound, steps = np.pad(sound, ((gap * self._hop, 0), (0, 0))), np.pad(steps, (gap, 0), "edge")
                self._samples[k] = Sample(best, sound, guidance and guidance.at(steps))
