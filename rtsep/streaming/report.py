"""The status, from what the tracker and the post-filter believe."""

import math
from collections.abc import Sequence

from rtsep.dsp.geometry import Geometry
from rtsep.postfilter.gains import SPEAKING
from rtsep.streaming.adaptation import Adaptation
from rtsep.streaming.chain import level_db
from rtsep.streaming.status import SourceStatus, State, Status

PATIENCE_S = 4.0  # of onsets that come from no place, before "listening" becomes "struggling"
FAINTEST = 1e-3  # of the microphones' usual power: what is under it is an echo
LEAST_ERROR = 1e-3  # of a talker's power; the post-filter cannot tell less
SLOPE, OFFSET_DB = 1.8, -1.8  # the network hedges its beliefs; `python -m benchmarks.estimate` fits this line


def _state(adaptation: Adaptation) -> State:
    present = adaptation.present
    if adaptation.watch.fault not in (None, "silent") or (not present.any() and adaptation.tracker.lost_s > PATIENCE_S):
        return "struggling"
    if present.sum() > 1:
        return "separating"
    return "one source" if present.any() else "listening"


def _separation_db(heard: list[float], spoken: list[float], wrong: list[float]) -> float:
    """The mean, over the talkers, of all else at their microphone over what is still wrong in their output."""
    gains = [
        (x - s + LEAST_ERROR * x + 1e-200) / (e + LEAST_ERROR * x + 1e-200) for x, s, e in zip(heard, spoken, wrong)
    ]
    return SLOPE * 10 * sum(map(math.log10, gains)) / len(gains) + OFFSET_DB


def report(adaptation: Adaptation, geometry: Geometry | None, shares: Sequence[float]) -> Status:
    """`shares` are those of the outputs in the kept voice."""
    chain, present, order = adaptation.chain, adaptation.present, adaptation.chain.order.tolist()
    (heard, spoken, _), lately = (chain.post.beliefs + 1e-200).tolist()
    holders, lag_ms = adaptation.tracker.roster.holders(), 1000 * adaptation.lag_frames / chain.samplerate
    sources = []
    for k, kept in zip(order, map(bool, shares)):
        active = spoken[k] > max(SPEAKING * heard[k], FAINTEST * lately[0][k], 1e-60)
        if present[k] and (holder := holders[k]):
            delays_ms = [0.0 if adaptation.tracker.apart else place.delay_ms for place in holder.places]
            angle, confidence = geometry.angle_deg(delays_ms) if geometry else None, max(holder.places[0].coherence, 0)
            sources.append(SourceStatus(level_db(chain, k), active, delays_ms[0], confidence, angle, kept))
        else:
            sources.append(SourceStatus(level_db(chain, k), active and not present.any(), None, 0.0, None, kept))
    doubts = (doubt._replace(output=order.index(doubt.output)) for doubt in adaptation.tracker.roster.doubts.values())
    return Status(
        _state(adaptation),
        tuple(sources),
        _separation_db(*chain.post.beliefs[1][:, present].tolist()) if present.sum() > 1 else None,
        adaptation.watch.fault,
        lag_ms,
        tuple(doubt.sentence(len(order)) for doubt in doubts),
        adaptation.swaps,
    )
