"""A stream cut into segments that overlap, and their results joined without a seam."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from rtsep.nlw_scng.whole_file.projection import fade
from rtsep.offline.follower import Follower
from rtsep.offline.separation import Separation

SEGMENT_S = 40.0  # longer ones gain little, and take more memory
LONGEST_S = 48.0  # a last segment may be longer, to leave no short one
MARGIN_S = 1.0  # is dropped at a segment's edge, where its filters lack input
FADE_S = 1.0


def cut(blocks: Iterable[np.ndarray], samplerate: int, overlap: int) -> Iterator[tuple[np.ndarray, bool]]:
    """Segments, each with whether it is the last."""
    usual, longest = round(SEGMENT_S * samplerate), round(LONGEST_S * samplerate)
    held: list[np.ndarray] = []
    frames = 0
    for block in blocks:
        held.append(block)
        frames += len(block)
        while frames > 2 * usual - overlap:
            rest = np.concatenate(held) if len(held) > 1 else held[0]
            held, frames = [rest[usual - overlap :]], frames - usual + overlap
            yield rest[:usual], False
    rest = np.concatenate(held or [np.zeros((0, 2), np.float32)])
    held.clear()
    if frames > longest:
        yield rest[: (frames + overlap) // 2], False
        rest = rest[(frames + overlap) // 2 - overlap :]
    yield rest, True


def part(whole: Separation, begin: int, end: int) -> Separation:
    start_s, stop_s = begin / whole.samplerate, end / whole.samplerate
    activity = [
        [(max(a, start_s) - start_s, min(b, stop_s) - start_s) for a, b in spans if a < stop_s and b > start_s]
        for spans in whole.activity
    ]
    return replace(whole, sources=whole.sources[begin:end], images=whole.images[:, begin:end], activity=activity)


def seamless(blocks: Iterable[np.ndarray], follower: Follower) -> Iterator[Separation]:
    margin, fading = round(MARGIN_S * follower.samplerate), round(FADE_S * follower.samplerate)
    falling = fade(2 * fading, 0)[fading:, None]
    tails: list[np.ndarray] = []
    for x, last in cut(blocks, follower.samplerate, 2 * margin + fading):
        whole = follower.separate(x)
        if last and follower.fault:
            raise follower.fault.error()
        begin, end = margin if tails else 0, len(x) if last else len(x) - margin - fading
        for signal, tail in zip((whole.sources, whole.images), tails):
            head = signal[..., begin : begin + fading, :]
            head += (tail - head) * falling
        tails = [signal[..., end : end + fading, :].copy() for signal in (whole.sources, whole.images)]
        yield part(whole, begin, end)
