"""The microphones of one take, from one file or from a file each, brought onto the first one's clock."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import tee
from pathlib import Path

import numpy as np
import soxr

from rtsep.errors import FileError
from rtsep.files.reader import open_audio
from rtsep.files.recording import BLOCK_FRAMES, Recording
from rtsep.offline import clocks
from rtsep.offline.clocks import Clock
from rtsep.offline.pieces import Stretch

SEARCHED_S = 600  # of each file; separate recorders must have sound in common within this
STEREO_REACH_S = 10  # the largest offset between the channels of one file
LOUDEST = 1e15  # a larger sample is damage, and would overflow the search


@dataclass(frozen=True)
class Microphones:
    paths: Sequence[Path]
    recordings: list[Recording]  # one with all the channels, or one for each
    clocks: list[Clock | None]  # of each microphone; None where it has no sound in common with the first

    @property
    def samplerate(self) -> int:
        return self.recordings[0].samplerate

    @property
    def seconds(self) -> float | None:
        return self.recordings[0].seconds

    @property
    def corrected(self) -> bool:
        """Whether a microphone's timing was changed, which leaves a delay of zero without meaning."""
        return any(clock not in (None, Clock()) for clock in self.clocks)

    @property
    def warnings(self) -> list[str]:
        joined = len(self.recordings) > 1
        names = [path.name for path in self.paths] if joined else ["channel 1", "channel 2"]
        said = [
            f"{n}: {w}" if joined else w for n, recording in zip(names, self.recordings) for w in recording.warnings
        ]
        for name, clock in zip(names, self.clocks):
            if clock is None and joined:
                said.append(f"No sound of {names[0]} was found in {name}, so they were taken to start together.")
            if clock and clock.offset_s:
                when = f"{abs(clock.offset_s):.3f} s {'before' if clock.offset_s > 0 else 'after'}"
                said.append(f"Corrected: {name} started {when} {names[0]}, whose timing the results have.")
            if clock and clock.drift:
                pace = f"{abs(clock.drift) * 1e6:.1f} ppm {'faster' if clock.drift > 0 else 'slower'}"
                said.append(f"Corrected: the clock of {name} ran {pace} than that of {names[0]}.")
        return said

    def stretches(self) -> Iterator[Stretch]:
        """Blocks of (frames, microphones). One file gives its own length; several go on until the last has ended."""
        first, *others = self.recordings
        if not others and not self.corrected:
            return ((True, block) for block in first.blocks())
        streams = [recording.blocks() for recording in self.recordings] if others else tee(first.blocks())
        channels = [
            _retimed(stream, 0 if others else k, (self.recordings[k] if others else first).samplerate, first, clock)
            for k, (stream, clock) in enumerate(zip(streams, self.clocks))
        ]
        return _side_by_side(channels, deciding=len(self.recordings))


@contextmanager
def open_microphones(paths: Sequence[Path], channels: Sequence[int] | None, align: bool) -> Iterator[Microphones]:
    """With several paths, `channels` gives the one to take from each."""
    with ExitStack() as opened:
        picks = [channels] if len(paths) == 1 else [channels and [channels[k]] for k in range(len(paths))]
        recordings = [opened.enter_context(open_audio(path, pick)) for path, pick in zip(paths, picks)]
        for path, recording in zip(paths, recordings):
            if len(paths) > 1 and recording.channels > 1:
                remedy = "--join takes mono files, or one channel of each with --channels"
                raise FileError(f"{path} has {recording.channels} channels: {remedy}")
        count = sum(recording.channels for recording in recordings)
        # More than two channels in one file come from one interface.
        compare = align and (count == 2 or len(paths) > 1)
        yield Microphones(paths, recordings, _find_clocks(recordings) if compare else [Clock()] * count)


def _find_clocks(recordings: list[Recording]) -> list[Clock | None]:
    first, *others = _beginnings(recordings, clocks.EXCERPT_S + 1)  # the resampler holds a little back
    found = [clocks.nearby(first, other) for other in others]
    if not all(found):
        first, *others = _beginnings(recordings, SEARCHED_S)
        reach_s = SEARCHED_S if len(recordings) > 1 else STEREO_REACH_S
        found = [clock or clocks.anywhere(first, other, reach_s) for clock, other in zip(found, others)]
    return [Clock(), *found]


def _beginnings(recordings: list[Recording], seconds: float) -> list[np.ndarray]:
    """Each channel's first seconds, at the rate at which clocks are compared."""
    channels = []
    for recording in recordings:
        resampler = soxr.ResampleStream(recording.samplerate, clocks.RATE, recording.channels, quality="LQ")
        parts, left = [np.zeros((0, recording.channels), np.float32)], seconds * recording.samplerate
        for block in recording.blocks():
            parts.append(resampler.resample_chunk(_finite(block)))
            if (left := left - len(block)) <= 0:
                break
        channels += list(np.concatenate(parts).T.copy())
    return channels


def _finite(samples: np.ndarray) -> np.ndarray:
    """A resampler would spread one bad sample over many."""
    return np.where(abs(samples) < LOUDEST, samples, np.float32(0))


def _retimed(
    blocks: Iterator[np.ndarray], column: int, samplerate: int, first: Recording, clock: Clock | None
) -> Iterator[Stretch]:
    """One channel on the first recording's clock, with silence for the time before it started."""
    clock = clock or Clock()
    samples: Iterator[np.ndarray] = (block[:, column] for block in blocks)
    if clock.drift or samplerate != first.samplerate:
        samples = _resampled(samples, samplerate * (1 + clock.drift), first.samplerate)
    early = round(clock.offset_s / (1 + clock.drift) * first.samplerate)
    for left in range(-early, 0, -BLOCK_FRAMES):
        yield False, np.zeros(min(left, BLOCK_FRAMES), np.float32)
    for block in samples:
        if early < len(block) > 0:
            yield True, block[max(early, 0) :]
        early -= len(block)


def _resampled(blocks: Iterator[np.ndarray], rate: float, new_rate: float) -> Iterator[np.ndarray]:
    resampler = soxr.ResampleStream(rate, new_rate, 1)
    for block in blocks:
        yield resampler.resample_chunk(_finite(block))
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def _side_by_side(channels: list[Iterator[Stretch]], deciding: int) -> Iterator[Stretch]:
    """Until the first `deciding` channels have all ended. One that ends sooner goes on as silence."""
    ended = (False, np.zeros(BLOCK_FRAMES, np.float32))
    heads = [next(channel, ended) for channel in channels]
    while any(head is not ended for head in heads[:deciding]):
        frames = min(len(samples) for _, samples in heads)
        yield all(running for running, _ in heads), np.stack([samples[:frames] for _, samples in heads], 1)
        for k, head in enumerate(heads):
            running, samples = head
            used_up = head is ended or len(samples) == frames
            heads[k] = next(channels[k], ended) if used_up else (running, samples[frames:])
