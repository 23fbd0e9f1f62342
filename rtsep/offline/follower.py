"""One segment after another, through the tracker, the linear stage and the post-filter.

The three may run at once, on consecutive segments. So each keeps its own state, and hands on the rest in a `Segment`.
"""

from copy import copy
from dataclasses import dataclass, field

import numpy as np

from rtsep.dsp.faults import working
from rtsep.dsp.guidance import Guidance, hop_of, typical
from rtsep.dsp.projection import nearer_microphones
from rtsep.dsp.samples import cleaned
from rtsep.filters import Filters
from rtsep.nlw_scng.bandwise.labels import rough_demixing
from rtsep.offline.faults import Diagnosis, fault_of_both, find_fault
from rtsep.offline.finish import finish
from rtsep.offline.hindsight import Hindsight, in_order_of
from rtsep.offline.outliers import taming_gains, without_spikes
from rtsep.offline.plan import Linear, Plan
from rtsep.offline.separation import Separation, unseparated
from rtsep.offline.stays import Stays
from rtsep.tracking.references import choose_references
from rtsep.tracking.rig import Rig

LOUD_KEPT = 0.8  # of the power of loud speech, from one segment to the next


@dataclass
class Segment:
    """Each stage fills in what it finds."""

    x: np.ndarray  # (frames, microphone). From the tracker on it is clean, and unless it is faulty it peaks at 1
    start_s: float
    last: bool = True
    scale: float = 1.0  # its real peak
    faulty: bool = False
    warnings: list[str] = field(default_factory=list)
    wanted: list[int] = field(default_factory=list)  # the outputs to hand on, so far
    guidance: Guidance | None = None
    rig: Rig | None = None  # as the tracker knew it at the segment's end
    apart: bool = False  # whether the talkers then had a channel each
    filters: Filters | None = None  # the latest
    linear: Linear | None = None


class Follower:
    def __init__(self, plan: Plan, samplerate: int) -> None:
        self.samplerate, self._plan = samplerate, plan
        known = plan.filters.demixing if plan.guided and plan.filters else None
        # Of `track`:
        self._hindsight = Hindsight(samplerate, *(plan.microphones, plan.sources) if plan.guided else (2, 2), known)
        self._found: list[int] = []  # the outputs that have had a talker, in that order
        self._fault: Diagnosis | None = find_fault(np.zeros((0, 2), np.float32), samplerate)  # if all segments had one
        # Of `learn`:
        self._stays, self._filters = Stays(plan.method, samplerate, plan.filters, plan.frozen), plan.filters
        self._references: np.ndarray | None = None
        self._placed = np.zeros(plan.sources, bool)  # the talkers for whom those were chosen
        self._loud = 0.0

    def track(self, segment: Segment) -> Segment:
        """A recording that was faulty from end to end is refused at its last segment."""
        plan, tracker, heard = self._plan, self._hindsight.tracker, np.zeros(self._plan.sources, bool)
        x = segment.x = cleaned(without_spikes(segment.x, self.samplerate), self.samplerate)
        fault = find_fault(x, self.samplerate)
        self._fault = fault_of_both(fault, self._fault)
        if self._fault and segment.last:
            raise self._fault.error()
        if fault:
            segment.faulty = True
            if x.any():
                segment.warnings = [f"In part of the recording {fault.finding}, and nothing is separated there."]
            heard[:] = len(working(np.square(x, dtype=float).sum(0).tolist())) == 1  # gated hosts, of whom one speaks
        else:
            segment.scale = float(abs(x).max())
            x /= segment.scale  # no square overflows from here on
            if plan.guided or plan.suppress or plan.floor < 1:
                segment.guidance = self._hindsight.guide(x if plan.guided else x[:, :2], segment.scale, segment.start_s)
            if segment.guidance and plan.guided:
                heard, segment.warnings = (
                    segment.guidance.present[0] | tracker.roster.personal,
                    self._hindsight.doubts(),
                )
        self._found += [k for k in np.flatnonzero(heard).tolist() if k not in self._found]
        segment.wanted = list(self._found or [0]) if plan.counted else list(range(plan.sources))
        segment.rig, segment.apart = copy(tracker.rig), tracker.apart
        return segment

    def learn(self, segment: Segment) -> Segment:
        segment.linear = None if segment.faulty else self._linear(segment)
        segment.filters = self._filters
        return segment

    def finish(self, segment: Segment) -> tuple[Segment, Separation]:
        x, plan, linear, segment.linear = segment.x, self._plan, segment.linear, None  # its images are large
        if not linear:
            return segment, unseparated(x, self.samplerate, plan.sources, segment.filters, segment.warnings)
        result = finish(x, linear, plan)
        result.warnings.extend(segment.warnings)
        for signals in result.sources, result.images:
            signals *= segment.scale
        return segment, result

    def _linear(self, segment: Segment) -> Linear:
        plan, x, scale, guidance, rig = self._plan, segment.x, segment.scale, segment.guidance, segment.rig
        if guidance and rig and plan.guided:
            if guidance.present[0].sum() < (1 if plan.floor < 1 else 2):  # spare microphones take off noise
                return self._whole(x, guidance, rig)
            before = rig.references if self._references is None else self._references
            self._references = choose_references(before, typical(guidance), self._placed, rig)
            self._placed, guidance.references[:] = guidance.present[0], self._references
        gains, loud = taming_gains(x, self.samplerate, min(self._loud / scale**2, 1), segment.apart)
        self._loud = loud * scale**2 * LOUD_KEPT
        tame = x if gains is None else x * gains
        estimate = self._stays.separate(tame, scale, guidance if plan.guided else None)
        images = estimate.images
        if self._references is None or not plan.guided:
            self._references = nearer_microphones(images, self._references)
        if gains is not None:  # what was held back goes past the filters, to the outputs that stand for its microphone
            shares = np.eye(x.shape[1], dtype=np.float32)[self._references] + np.float32(1e-9)
            shares *= self._placed[:, None] if plan.guided else 1
            shares /= shares.sum(0)
            if images.shape[2] == 1:
                images[..., 0] += shares[range(len(shares)), self._references, None] * (x - tame).T[self._references]
            else:
                images += (x - tame) * shares[:, None]
        if not plan.frozen:
            self._filters = estimate.filters(self._references, self.samplerate)
        assert self._filters
        linear = Linear(images, self._references, guidance, self._filters)
        if guidance and not plan.guided:
            guidance = in_order_of(linear.sources, guidance, self.samplerate)
            guidance.references[:] = self._references % 2
            return linear._replace(guidance=guidance)
        return linear

    def _whole(self, x: np.ndarray, guidance: Guidance, rig: Rig) -> Linear:
        """A lone talker's output is their microphone. With no talker, each output is its own microphone."""
        present, references = guidance.present[0], rig.references
        if present.any() and self._plan.microphones > 2:
            references = choose_references(references, typical(guidance), present & False, rig)
        routing, demixing = np.eye(x.shape[1], dtype=np.float32)[references], None
        shares = np.outer(present, np.ones(x.shape[1], np.float32)) if present.any() else routing
        if shares.shape == (2, 2):
            demixing = rough_demixing(typical(guidance), 16 * hop_of(self.samplerate), self.samplerate)
        self._filters = Filters((shares * routing)[..., None], self.samplerate, 0, demixing)
        guidance.references[:] = references
        return Linear(x * shares[:, None], references, guidance, self._filters)
