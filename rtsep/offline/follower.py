"""One segment after another, through the tracker, the linear stage and the post-filter."""

from dataclasses import replace

import numpy as np

from rtsep.dsp.faults import working
from rtsep.dsp.guidance import Guidance, typical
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

LOUD_KEPT = 0.8  # of the power of loud speech, from one segment to the next


class Follower:
    def __init__(self, plan: Plan, samplerate: int) -> None:
        self.samplerate, self._plan, self._filters = samplerate, plan, plan.filters
        known = plan.filters.demixing if plan.guided and plan.filters else None
        self._hindsight = Hindsight(samplerate, *(plan.microphones, plan.sources) if plan.guided else (2, 2), known)
        self._found: list[int] = []  # the outputs that have had a talker, in that order
        self._stays = Stays(plan.method, samplerate, plan.filters, plan.frozen)
        self._references: np.ndarray | None = None
        self._placed = np.zeros(plan.sources, bool)  # the talkers for whom those were chosen
        self._loud = 0.0
        self.fault: Diagnosis | None = find_fault(np.zeros((0, 2), np.float32), samplerate)  # if all segments had one

    def separate(self, raw: np.ndarray, start_s: float) -> Separation:
        x, plan, rate = cleaned(without_spikes(raw, self.samplerate), self.samplerate), self._plan, self.samplerate
        fault = find_fault(x, rate)
        self.fault = fault_of_both(fault, self.fault)
        if fault:
            warnings = [f"In part of the recording {fault.finding}, and nothing is separated there."] * bool(x.any())
            gated = len(working(np.square(x, dtype=float).sum(0).tolist())) == 1  # as hosts may be, of whom one speaks
            self._count(np.full(plan.sources, gated))
            return unseparated(x, rate, plan.sources, self._filters, warnings)
        scale = float(abs(x).max())
        x /= scale  # no square overflows from here on
        result = finish(x, linear := self.linear(x, scale, start_s), plan)
        if linear.guidance and plan.guided:
            self._count(linear.guidance.present[0] | self._hindsight.tracker.roster.personal)
            result.warnings.extend(self._hindsight.doubts())
        return replace(result, sources=result.sources * scale, images=result.images * scale)

    def _count(self, heard: np.ndarray) -> None:
        self._found += [k for k in np.flatnonzero(heard).tolist() if k not in self._found]

    @property
    def wanted(self) -> list[int]:
        """The outputs to hand on, so far."""
        return (self._found or [0]) if self._plan.counted else list(range(self._plan.sources))

    def linear(self, x: np.ndarray, scale: float, start_s: float) -> Linear:
        """Of a clean segment that peaks at 1, and really at `scale`."""
        plan = self._plan
        tracked = plan.guided or plan.suppress or plan.floor < 1
        guidance = self._hindsight.guide(x if plan.guided else x[:, :2], scale, start_s) if tracked else None
        if guidance and plan.guided:
            talkers, rig = guidance.present[0].sum(), self._hindsight.tracker.rig
            if talkers < (1 if plan.floor < 1 else 2):  # spare microphones take off noise
                return self._whole(x, guidance)
            before = rig.references if self._references is None else self._references
            self._references = choose_references(before, typical(guidance), self._placed, rig)
            self._placed, guidance.references[:] = guidance.present[0], self._references
        gains, loud = taming_gains(x, self.samplerate, min(self._loud / scale**2, 1), self._hindsight.tracker.apart)
        self._loud = loud * scale**2 * LOUD_KEPT
        tame = x if gains is None else x * gains
        estimate = self._stays.separate(tame, scale, guidance if plan.guided else None)
        images = estimate.images
        if self._references is None or not plan.guided:
            self._references = nearer_microphones(images, self._references)
        if gains is not None:  # what was held back goes past the filters, to the outputs that stand for its microphone
            shares = np.eye(x.shape[1], dtype=np.float32)[self._references] + np.float32(1e-9)
            shares *= self._placed[:, None] if plan.guided else 1
            images += (x - tame) * (shares / shares.sum(0))[:, None]
        if not plan.frozen:
            self._filters = estimate.filters(self._references, self.samplerate)
        assert self._filters
        linear = Linear(images, self._references, guidance, self._filters)
        if guidance and not plan.guided:
            guidance = in_order_of(linear.sources, guidance, self.samplerate)
            guidance.references[:] = self._references % 2
            return linear._replace(guidance=guidance)
        return linear

    def _whole(self, x: np.ndarray, guidance: Guidance) -> Linear:
        """A lone talker's output is their microphone. With no talker, each output is its own microphone."""
        present, references = guidance.present[0], self._hindsight.tracker.rig.references
        if present.any() and self._plan.microphones > 2:
            references = choose_references(references, typical(guidance), present & False, self._hindsight.tracker.rig)
        routing, demixing = np.eye(x.shape[1], dtype=np.float32)[references], None
        shares = np.outer(present, np.ones(x.shape[1], np.float32)) if present.any() else routing
        if shares.shape == (2, 2):
            demixing = rough_demixing(typical(guidance), 16 * self._hindsight.tracker.hop, self.samplerate)
        self._filters = Filters((shares * routing)[..., None], self.samplerate, 0, demixing)
        guidance.references[:] = references
        return Linear(x * shares[:, None], references, guidance, self._filters)
