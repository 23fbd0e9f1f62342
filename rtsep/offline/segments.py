"""A stream cut into segments that overlap, and their results joined without a seam."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from rtsep.dsp.windows import tukey
from rtsep.offline.follower import Follower
from rtsep.offline.separation import Separation

SEGMENT_S = 40.0  # longer ones gain little, and take more memory
LONGEST_S = 48.0  # a last segment may be longer, to leave no short one
MARGIN_S = 0.3  # is dropped at a segment's edge, where its filters lack input
FADE_S = 0.2


def topped_up(held: np.ndarray, stream: Iterator[np.ndarray], frames: int) -> np.ndarray:
    """With blocks added until there are so many `frames`, or the stream ends."""
    parts, count = [held] if len(held) else [], len(held)
    while count < frames and (block := next(stream, None)) is not None:
        parts.append(block)
        count += len(block)
    return np.concatenate(parts) if len(parts) > 1 else parts[0] if parts else held


def part(whole: Separation, begin: int, end: int) -> Separation:
    start_s, stop_s = begin / whole.samplerate, end / whole.samplerate
    activity = [
        [(max(a, start_s) - start_s, min(b, stop_s) - start_s) for a, b in spans if a < stop_s and b > start_s]
        for spans in whole.activity
    ]
    return replace(whole, sources=whole.sources[begin:end], images=whole.images[:, begin:end], activity=activity)


def seamless(blocks: Iterable[np.ndarray], follower: Follower) -> Iterator[Separation]:
    usual, longest, margin, fading = (round(s * follower.samplerate) for s in (SEGMENT_S, LONGEST_S, MARGIN_S, FADE_S))
    overlap, falling = 2 * margin + fading, tukey(2 * fading, 0)[fading:, None]
    stream, rest = iter(blocks), np.zeros((0, 2), np.float32)
    tails: list[np.ndarray] = []
    start = 0
    while True:
        rest = topped_up(rest, stream, 2 * usual)
        segment = rest if len(rest) <= longest else rest[: min(usual, len(rest) // 2)]
        whole = follower.separate(segment, start / follower.samplerate)
        frames = len(whole.sources)
        if (last := frames == len(rest)) and follower.fault:
            raise follower.fault.error()
        begin, end = margin if tails else 0, frames if last else frames - margin - fading
        for signal, tail in zip((whole.sources, whole.images), tails):
            head = signal[..., begin : begin + fading, :]
            head += (tail - head) * falling
        tails = [signal[..., end : end + fading, :].copy() for signal in (whole.sources, whole.images)]
        yield part(whole, begin, end).only(follower.wanted)
        if last:
            return
        rest, start = rest[frames - overlap :], start + frames - overlap
