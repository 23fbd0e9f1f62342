"""A stream cut into segments that overlap, and their results joined without a seam."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from rtsep.dsp.windows import tukey
from rtsep.offline.follower import Follower, Segment
from rtsep.offline.pipeline import pipelined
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


def _cut(stream: Iterator[np.ndarray], samplerate: int, overlap: int) -> Iterator[Segment]:
    usual, longest = round(SEGMENT_S * samplerate), round(LONGEST_S * samplerate)
    rest, start = np.zeros((0, 2), np.float32), 0
    while len(rest := topped_up(rest, stream, 2 * usual)) > longest:
        frames = min(usual, len(rest) // 2)
        yield Segment(rest[:frames], start / samplerate, last=False)
        rest, start = rest[frames - overlap :], start + frames - overlap
    yield Segment(rest, start / samplerate)


def _fade_in(whole: Separation, begin: int, tails: list[np.ndarray], falling: np.ndarray) -> None:
    for signal, tail in zip((whole.sources, whole.images), tails):
        head = signal[..., begin : begin + len(falling), :]
        head += (tail - head) * falling


def seamless(blocks: Iterable[np.ndarray], follower: Follower) -> Iterator[Separation]:
    margin, fading = round(MARGIN_S * follower.samplerate), round(FADE_S * follower.samplerate)
    segments, falling = (
        _cut(iter(blocks), follower.samplerate, 2 * margin + fading),
        tukey(2 * fading, 0)[fading:, None],
    )
    tails: list[np.ndarray] = []
    for segment, whole in pipelined(segments, follower.track, follower.learn, follower.finish):
        begin, end = margin if tails else 0, len(whole.sources) - (0 if segment.last else margin + fading)
        _fade_in(whole, begin, tails, falling)
        tails = [signal[..., end : end + fading, :].copy() for signal in (whole.sources, whole.images)]
        yield part(whole, begin, end).only(segment.wanted)
        del segment, whole  # or they would stay while the next is made
