"""One segment after another, with each source kept on its output.

A segment may hold a monologue, or one word of the second talker. So a sample of each talker is remembered, and learned
together with any segment in which that talker says little. The last filters then tell which output is whose.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from rtsep.dsp.projection import nearer_microphones
from rtsep.dsp.samples import cleaned
from rtsep.dsp.windows import tukey
from rtsep.filters import Filters
from rtsep.offline.adapters import ClipMethod
from rtsep.offline.clip import Estimate
from rtsep.offline.faults import Diagnosis, find_fault
from rtsep.offline.outliers import taming_gains, without_spikes
from rtsep.offline.separation import Separation, block_powers, find_activity, find_delay, loudness, unseparated
from rtsep.postfilter.mask import suppressed

BLOCK_S = 0.25
SAMPLE_S = 8.0
ENOUGH_S = 6.0  # of a talker, to learn them from a segment alone
FRESH_S = 3.0  # a new sample with this much of its talker replaces the old one
HEARD = 0.01  # blocks under this share of the loud ones' power do not count
MOST_CUTS = 2  # of one segment at a move, each of which means learning again
SHORTEST_PART_S = 2.0  # a move nearer than this to the end of a segment is the step to its samples
LOUD_KEPT = 0.8  # of the power of loud speech, from one segment to the next
SIDE_RULE = 0.5  # nats in favour of the method's own order, which decides when all sources have moved
ALONE = "Where only one source was found, it is left whole and the other output is silent."


def presence(sources: np.ndarray, x: np.ndarray, samplerate: int) -> np.ndarray:
    """The seconds for which each of (source, frames) stands out in each block of the recording x."""
    block = round(BLOCK_S * samplerate)
    powers, total = block_powers(sources, block), block_powers(x.T, block).max(0)
    shares = powers / (total + HEARD * loudness(total, BLOCK_S) + 1e-30)
    return BLOCK_S * np.clip(2 * shares - 0.3, 0, 1)


class Follower:
    def __init__(
        self, method: ClipMethod, samplerate: int, sources: int, filters: Filters | None, frozen: bool, suppress: bool
    ) -> None:
        self.samplerate, self._method, self._sources = samplerate, method, sources
        self._frozen, self._suppress = frozen, suppress
        self._guide = self._filters = filters  # the guide has two outputs even while only one source is known
        self._samples: dict[int, tuple[float, np.ndarray]] = {}  # each with the seconds of its talker that it holds
        self._loud = 0.0
        self._nearer: np.ndarray | None = None
        self.fault: Diagnosis | None = find_fault(np.zeros((0, 2), np.float32), samplerate)  # if all segments had one

    def separate(self, raw: np.ndarray, overlap: int) -> Separation:
        """The result ends early if a talker moves. The next segment starts `overlap` frames before its end."""
        x = cleaned(without_spikes(raw, self.samplerate), self.samplerate)
        fault = find_fault(x, self.samplerate)
        self.fault = fault and self.fault and max(fault, self.fault, key=lambda each: each.rank)
        if fault:
            return self._passed_through(x, fault)
        scale = float(abs(x).max())
        x /= scale  # no square overflows from here on
        gains, loud = taming_gains(x, self.samplerate, min(self._loud / scale**2, 1))
        self._loud = loud * scale**2 * LOUD_KEPT
        tame = x if gains is None else x * gains
        images = self._images(tame, scale, overlap)
        x, tame = x[: images.shape[1]], tame[: images.shape[1]]
        activity = find_activity(images, self.samplerate)
        delays = [find_delay(image, self.samplerate) if spans else None for image, spans in zip(images, activity)]
        assert self._filters and self._nearer is not None
        present = images.any((1, 2))
        if gains is not None:  # what was held back goes past the filters, to whoever is there
            images[present] += (x - tame) / np.float32(present.sum())
        sources = self._filters.convolve(x) if self._frozen else images[np.arange(len(images)), :, self._nearer].T
        if self._suppress:
            sources = suppressed(x[:, :2], sources, self.samplerate)
        warnings = [ALONE] if present.sum() == 1 else []
        images *= scale
        return Separation(sources * scale, images, self._filters, self.samplerate, activity, delays, warnings)

    def _images(self, x: np.ndarray, scale: float, overlap: int) -> np.ndarray:
        whole = len(x)
        for attempt in range(MOST_CUTS + 1):
            clip = np.concatenate([x, *(self._samples[k][1] / scale for k in self._scarce(x))])
            level, known = clip.std(), self._guide.demixing if self._guide else None
            estimate = self._method(clip / level, known, attempt < MOST_CUTS)
            if estimate.move is None:
                break
            if estimate.move < len(x) - SHORTEST_PART_S * self.samplerate:
                x = x[: estimate.move + overlap // 2]
            else:  # the samples are from before a move
                self._samples.clear()
        if self._guide and not self._frozen:
            estimate = estimate.ordered(self._order(estimate.images, self._guide))
        self._nearer = nearer_microphones(estimate.images, self._nearer)
        images = estimate.images[:, : len(x)] * level
        if not self._frozen:
            self._keep_filters(estimate, self._nearer)
            self._keep_samples(x, scale, images[np.arange(len(images)), :, self._nearer])
        if len(x) < whole:
            self._samples.clear()
        return images

    def _scarce(self, x: np.ndarray) -> list[int]:
        """The remembered talkers who may say too little in this segment."""
        if len(self._samples) < self._sources or not self._guide:
            return list(self._samples)
        seconds = presence(self._guide.convolve(x).T, x, self.samplerate).sum(1)
        return [k for k in self._samples if seconds[k] < ENOUGH_S]

    def _order(self, images: np.ndarray, guide: Filters) -> np.ndarray:
        """By what the last filters let through of each source. One who stayed in place is still shut out of one."""
        passed = np.array([np.square(guide.convolve(image)).sum(0) for image in images]) + 1e-20
        return linear_sum_assignment(np.log(passed.T) + SIDE_RULE * np.eye(len(images)), maximize=True)[1]

    def _keep_filters(self, estimate: Estimate, nearer: np.ndarray) -> None:
        taps = estimate.taps[np.arange(self._sources), nearer]
        self._guide = self._filters = Filters(taps, self.samplerate, taps.shape[2] // 2, estimate.demixing)
        if not (present := np.array([image.any() for image in estimate.images])).all():
            routing = np.eye(taps.shape[1], dtype=np.float32)[nearer] * present[:, None]
            self._filters = replace(self._filters, taps=routing[..., None], lookahead=0)

    def _keep_samples(self, x: np.ndarray, scale: float, sources: np.ndarray) -> None:
        block = round(BLOCK_S * self.samplerate)
        for k, seconds in enumerate(presence(sources, x, self.samplerate)):
            blocks = min(round(SAMPLE_S / BLOCK_S), len(seconds))
            sums = np.convolve(seconds, np.ones(blocks), "valid")[::-1]
            if (best := sums.max()) > min(self._samples.get(k, (BLOCK_S,))[0], FRESH_S):
                end = (len(seconds) - np.argmax(sums > 0.8 * best)) * block  # the latest that is nearly as good
                sample = x[end - blocks * block : end] * tukey(blocks * block, 0.95)[:, None] * scale
                self._samples[k] = best, np.pad(sample, ((2 * block, 0), (0, 0)))

    def _passed_through(self, x: np.ndarray, fault: Diagnosis) -> Separation:
        warnings = [f"In part of the recording {fault.finding}, and nothing is separated there."] if x.any() else []
        return unseparated(x, self.samplerate, self._sources, self._filters, warnings)
