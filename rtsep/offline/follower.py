"""One segment after another, through the tracker, the linear stage and the post-filter."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rtsep.dsp.guidance import Guidance, typical
from rtsep.dsp.projection import nearer_microphones
from rtsep.dsp.samples import cleaned
from rtsep.filters import Filters
from rtsep.nlw_scng.bandwise.labels import rough_demixing
from rtsep.offline.adapters import ClipMethod
from rtsep.offline.faults import Diagnosis, fault_of_both, find_fault
from rtsep.offline.hindsight import Hindsight, in_order_of
from rtsep.offline.outliers import taming_gains, without_spikes
from rtsep.offline.separation import Separation, unseparated
from rtsep.offline.stays import Stays
from rtsep.offline.turns import find_activity, find_delay, spoken_spans
from rtsep.postfilter import clip as postfilter
from rtsep.tracking.references import choose_references
from rtsep.tracking.tracks import are_apart

LOUD_KEPT = 0.8  # of the power of loud speech, from one segment to the next
ALONE = "Where only one source was found, it is left whole and the other output is silent."


class Plan(NamedTuple):
    method: ClipMethod
    guided: bool  # whether the tracker counts and orders the talkers, and the post-filter follows
    sources: int
    filters: Filters | None
    frozen: bool
    suppress: bool
    floor: float  # the share of the noise's amplitude that stays


class Linear(NamedTuple):
    """A segment, as the post-filter gets it."""

    images: np.ndarray  # (source, frames, microphone)
    references: np.ndarray  # the microphone that each source stands for
    guidance: Guidance | None

    @property
    def sources(self) -> np.ndarray:
        return self.images[np.arange(len(self.images)), :, self.references].T


class Follower:
    def __init__(self, plan: Plan, samplerate: int) -> None:
        self.samplerate, self._plan, self._filters = samplerate, plan, plan.filters
        self._hindsight = Hindsight(samplerate, plan.filters.demixing if plan.guided and plan.filters else None)
        self._stays = Stays(plan.method, samplerate, plan.filters, plan.frozen)
        self._references: np.ndarray | None = None
        self._loud = 0.0
        self.fault: Diagnosis | None = find_fault(np.zeros((0, 2), np.float32), samplerate)  # if all segments had one

    def separate(self, raw: np.ndarray, start_s: float) -> Separation:
        x, plan, rate = cleaned(without_spikes(raw, self.samplerate), self.samplerate), self._plan, self.samplerate
        fault = find_fault(x, rate)
        self.fault = fault_of_both(fault, self.fault)
        if fault:
            warnings = [f"In part of the recording {fault.finding}, and nothing is separated there."] * bool(x.any())
            return unseparated(x, rate, plan.sources, self._filters, warnings)
        scale = float(abs(x).max())
        x /= scale  # no square overflows from here on
        result = self._finish(x, self.linear(x, scale, start_s))
        return replace(result, sources=result.sources * scale, images=result.images * scale)

    def _finish(self, x: np.ndarray, linear: Linear) -> Separation:
        """Apply the post-filter, if any, and find who sounds when."""
        plan, rate, (images, references, guidance) = self._plan, self.samplerate, linear
        assert self._filters
        sources = self._filters.convolve(x) if plan.frozen else linear.sources
        if guidance:
            present = guidance.present[0]
            verdict = postfilter.judge(x[:, :2], sources, references % 2, guidance, rate)
            if plan.guided and present.all():
                images = postfilter.shared_images(images, verdict, rate)
            if plan.suppress or plan.floor < 1:
                rests, sounding = x[:, references] - sources, present | ~present.any()
                sources = postfilter.strict_sources(sources, rests, verdict, sounding, rate, plan.suppress, plan.floor)
            else:
                sources = linear._replace(images=images).sources
        if not (guidance and plan.guided):
            activity = find_activity(images, rate)
            delays = [find_delay(image, rate) if spans else None for image, spans in zip(images, activity)]
            return Separation(sources, images, self._filters, rate, activity, delays, [])
        frame_s = postfilter.stft_of(rate).hop_ms / 1000
        activity = [spoken_spans(verdict.spoken[k], verdict.heard[k], frame_s) if present[k] else [] for k in range(2)]
        delays_ms, levels = typical(guidance).places.T.tolist()
        told = [0.0] * len(levels) if are_apart(levels) else delays_ms
        delays = [delay_ms if spans else None for delay_ms, spans in zip(told, activity)]
        warnings = [ALONE] * bool(present.sum() == 1) + self._hindsight.doubts()
        return Separation(sources, images, self._filters, rate, activity, delays, warnings)

    def linear(self, x: np.ndarray, scale: float, start_s: float) -> Linear:
        """Of a clean segment that peaks at 1, and really at `scale`."""
        plan = self._plan
        tracked = plan.guided or plan.suppress or plan.floor < 1
        guidance = self._hindsight.guide(x[:, :2], scale, start_s) if tracked else None
        if guidance and plan.guided and not guidance.present.all():
            return self._whole(x, guidance)
        gains, loud = taming_gains(x, self.samplerate, min(self._loud / scale**2, 1), self._hindsight.tracker.apart)
        self._loud = loud * scale**2 * LOUD_KEPT
        tame = x if gains is None else x * gains
        estimate = self._stays.separate(tame, scale, guidance if plan.guided else None)
        images = estimate.images
        if guidance and plan.guided:
            known = np.full(2, self._references is not None)
            before = np.arange(2) if self._references is None else self._references
            self._references = choose_references(before, typical(guidance), known, self._hindsight.tracker.balance)
        else:
            self._references = nearer_microphones(images, self._references)
        if gains is not None:  # what was held back goes past the filters, to the outputs that stand for its microphone
            shares = np.eye(x.shape[1], dtype=np.float32)[self._references] + np.float32(1e-9)
            images += (x - tame) * (shares / shares.sum(0))[:, None]
        if not plan.frozen:
            self._filters = estimate.filters(self._references, self.samplerate)
        linear = Linear(images, self._references, guidance)
        if guidance and not plan.guided:
            return linear._replace(guidance=in_order_of(linear.sources, guidance, self.samplerate))
        return linear

    def _whole(self, x: np.ndarray, guidance: Guidance) -> Linear:
        """A lone talker's output is their microphone. With no talker, each output is its own microphone."""
        present = guidance.present[0]
        shares = np.outer(present, [1, 1]) if present.any() else np.eye(2)
        demixing = rough_demixing(typical(guidance), 16 * self._hindsight.tracker.hop, self.samplerate)
        self._filters = Filters((shares * np.eye(2)).astype(np.float32)[..., None], self.samplerate, 0, demixing)
        return Linear(x * shares[:, None].astype(np.float32), np.arange(2), guidance)
