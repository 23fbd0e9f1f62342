"""From the linear stage to the result: the post-filter, if any, and who sounds when and from where."""

import numpy as np

from rtsep.dsp.geometry import Geometry
from rtsep.dsp.guidance import typical
from rtsep.offline.clip import images_of
from rtsep.offline.plan import Linear, Plan
from rtsep.offline.separation import Separation, Span
from rtsep.offline.turns import find_activity, find_delay, spoken_spans
from rtsep.postfilter import clip as postfilter
from rtsep.tracking.tracks import are_apart

ALONE = "Where only one source was found, it is left whole and the other output is silent."
FEWER = "Where fewer talkers were found than there are outputs, the spare outputs are silent."


def finish(x: np.ndarray, linear: Linear, plan: Plan) -> Separation:
    images, _, guidance, filters = linear
    sources, geometry, warnings = filters.convolve(x) if plan.frozen else linear.sources, plan.geometry, []
    if guidance:
        sources, images, activity = _postfiltered(x, sources, linear, plan)
    if guidance and plan.guided:
        present, places = guidance.present[0], typical(guidance).places
        told = np.zeros_like(places) if are_apart(places[present, 1::2].ravel().tolist()) else places
        delays: list[list] = [place[::2] if spans else [None] for place, spans in zip(told.tolist(), activity)]
        if 0 < present.sum() < plan.sources and not plan.counted:
            warnings = [ALONE if plan.sources == 2 else FEWER]
    else:  # the first two microphones are the only baseline
        activity, geometry = find_activity(images, filters.samplerate), geometry and Geometry(geometry.positions[:2])
        delays = [[find_delay(image, filters.samplerate) if spans else None] for image, spans in zip(images, activity)]
    angles = [geometry.angle_deg(each) if geometry and None not in each else None for each in delays]
    firsts = [each[0] for each in delays]
    return Separation(sources, images, filters, filters.samplerate, activity, firsts, warnings, angles)


def _postfiltered(
    x: np.ndarray, sources: np.ndarray, linear: Linear, plan: Plan
) -> tuple[np.ndarray, np.ndarray, list[list[Span]]]:
    """The sources, their images, and when each speaks."""
    (images, references, _, filters), (judged, guidance) = linear, linear.judged
    rate, present, own = filters.samplerate, guidance.present[0], sources[:, judged]
    verdict = postfilter.judge(x if plan.guided else x[:, :2], own, guidance, rate)
    sharing, paired = plan.guided and present.sum() > 1, plan.microphones == plan.sources == 2
    if sharing and paired:  # these images add up to the recording, and go on doing so
        images = postfilter.shared_images(images, verdict, rate)
    if plan.suppress or plan.floor < 1 or (sharing and not paired):
        rests, sounding, sources = x[:, references[judged]] - own, present | ~present.any(), np.zeros_like(sources)
        sources[:, judged] = postfilter.filtered_sources(own, rests, verdict, sounding, rate, plan.suppress, plan.floor)
    else:
        sources = linear._replace(images=images).sources
    if images.shape[2] == 1 and filters.demixing:
        images = images_of(sources, filters.demixing, references, rate)
    activity: list[list[Span]] = [[] for _ in images]
    for k, spoken, heard in zip(judged[present], verdict.spoken[present], verdict.heard[present]):
        activity[k] = spoken_spans(spoken, heard, postfilter.stft_of(rate).hop_ms / 1000)
    return sources, images, activity
