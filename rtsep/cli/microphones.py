"""The microphones of one take, from one file or from a file each, brought onto the first one's clock."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import cycle, tee
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from rtsep.dsp.resampling import resampled
from rtsep.errors import AudioError, FileError
from rtsep.files.reader import open_audio
from rtsep.files.recording import BLOCK_FRAMES, Recording
from rtsep.files.spool import Spool
from rtsep.offline import clocks
from rtsep.offline.channels import find_spare_channels
from rtsep.offline.clocks import Clock
from rtsep.offline.clocks.search import SEARCHED_S
from rtsep.offline.pieces import Stretch

STEREO_REACH_S = 10  # the largest offset between the channels of one file
DITHER = 3e-4  # by which two copies of a signal may differ in 16 bits


@dataclass(frozen=True)
class Microphones:
    names: list[str]  # of the microphones, as the user knows them
    recordings: list[Recording]  # one with all the channels, or one for each
    clocks: list[Clock | None]  # of each microphone; None where it has no sound in common with the first
    left_out: tuple[str, ...] = ()  # a sentence for each channel that is no microphone

    @property
    def samplerate(self) -> int:
        return self.recordings[0].samplerate

    @property
    def seconds(self) -> float | None:
        return self.recordings[0].seconds

    @property
    def corrected(self) -> bool:
        """Whether a microphone's start or pace was changed, which leaves a delay of zero without meaning."""
        return any(clock and (clock.offset_s or clock.drift) for clock in self.clocks)

    def named(self, message: str) -> str:
        """An engine counts the channels that it was given, whatever they were picked from."""
        names = {f"channel {k}": name for k, name in enumerate(self.names, 1)}
        return re.sub(r"channel \d+", lambda found: names.get(found[0], found[0]), message)

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        try:
            yield
        except AudioError as error:
            raise AudioError(self.named(str(error))) from error

    @property
    def warnings(self) -> list[str]:
        joined, names = len(self.recordings) > 1, self.names
        said = [
            f"{n}: {w}" if joined else w for n, recording in zip(names, self.recordings) for w in recording.warnings
        ]
        said += self.left_out
        for name, clock in zip(names, self.clocks):
            if clock is None and joined:
                said.append(f"No sound of {names[0]} was found in {name}, so they were taken to start together.")
            if clock and clock.offset_s:
                when = f"{abs(clock.offset_s):.3f} s {'before' if clock.offset_s > 0 else 'after'}"
                said.append(f"Corrected: {name} started {when} {names[0]}, whose timing the results have.")
            if clock and clock.drift:
                pace = f"{abs(clock.drift) * 1e6:.1f} ppm {'faster' if clock.drift > 0 else 'slower'}"
                said.append(f"Corrected: the clock of {name} ran {pace} than that of {names[0]}.")
            if clock and clock.slips:
                (at_s, shift_s), more = clock.slips[0], len(clock.slips) - 1
                slip = f"slipped by {1000 * shift_s:+.1f} ms against {names[0]} at {at_s:.1f} s"
                said.append(f"Corrected: {name} {slip}{f', and {more} more time(s)' if more else ''}.")
        return said

    def screened(self, watched: Callable[[Iterator[np.ndarray]], Iterator[np.ndarray]]) -> Microphones:
        """Of one file, those channels that are microphones. It is read once for this, through `watched`."""
        (recording,) = self.recordings
        spare = find_spare_channels(watched(recording.blocks()), self.samplerate)
        kept = [m for m in range(recording.channels) if m not in spare]
        names, clocks = [self.names[m] for m in kept], [self.clocks[m] for m in kept]
        return Microphones(names, [recording.picked(kept)], clocks, tuple(spare.values()))

    def on_own_clock(self, m: int, blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """A signal (frames,) that goes with microphone m's `stretches`, as that microphone's recorder would have it."""
        clock, rate = self.clocks[m] or Clock(), self.recordings[m % len(self.recordings)].samplerate
        steps, lag = [], 0
        for at, step in _steps(clock, self.samplerate):
            steps.append((at + lag, -step))
            lag += step
        blocks = (part[:, None] for _, part in _shifted(blocks, steps))
        if clock.drift or rate != self.samplerate:
            blocks = resampled(blocks, self.samplerate, rate * (1 + clock.drift), 1)
        return (block[:, 0] for block in blocks)

    def stretches(self) -> Iterator[Stretch]:
        """Blocks of (frames, microphones). One file gives its own length; several go on until the last has ended."""
        first, *others = self.recordings
        if not others and all(clock in (None, Clock()) for clock in self.clocks):
            return ((True, block) for block in first.blocks())
        streams = [recording.blocks() for recording in self.recordings] if others else tee(first.blocks())
        channels = [
            _retimed(stream, 0 if others else k, recording.samplerate, first.samplerate, clock or Clock())
            for k, (stream, recording, clock) in enumerate(zip(streams, cycle(self.recordings), self.clocks))
        ]
        return _side_by_side(channels, deciding=len(self.recordings))


@contextmanager
def open_microphones(paths: Sequence[Path], channels: Sequence[int] | None, align: bool) -> Iterator[Microphones]:
    """With several paths, `channels` gives the one to take from each."""
    with ExitStack() as opened:
        picks = [channels] if len(paths) == 1 else [channels and [channels[k]] for k in range(len(paths))]
        recordings = [opened.enter_context(open_audio(path, pick)) for path, pick in zip(paths, picks)]
        yield microphones_of(paths, recordings, align, channels)


def microphones_of(
    paths: Sequence[Path], recordings: list[Recording], align: bool, channels: Sequence[int] | None = None
) -> Microphones:
    """Of files that are open. `channels` are the numbers of those that were picked from a single one."""
    if len(paths) > 1:
        recordings = list(map(_mono, paths, recordings))
    count = sum(recording.channels for recording in recordings)
    # More than two channels in one file come from one interface.
    compare = align and (count == 2 or len(paths) > 1)
    numbers = channels or range(1, count + 1)
    names = [path.name for path in paths] if len(paths) > 1 else [f"channel {number}" for number in numbers]
    return Microphones(names, recordings, _find_clocks(recordings) if compare else [Clock()] * count)


def _mono(path: Path, recording: Recording) -> Recording:
    """Editors often save one microphone on both channels."""
    if recording.channels > 1 and any(np.ptp(block, axis=1).max(initial=0) > DITHER for block in recording.blocks()):
        remedy = "several files must be mono, or `separate --join` can take one channel of each with --channels"
        raise FileError(f"{path} has {recording.channels} channels: {remedy}")
    return recording.picked([0]) if recording.channels > 1 else recording


def _find_clocks(recordings: list[Recording]) -> list[Clock | None]:
    with ExitStack() as opened:
        channels = []
        for recording in recordings:
            spools = [Spool(opened.enter_context(TemporaryFile())) for _ in range(recording.channels)]
            for block in resampled(recording.blocks(), recording.samplerate, clocks.RATE, recording.channels, "LQ"):
                for spool, samples in zip(spools, block.T):
                    spool.append(samples)
            channels += spools
        first, *others = channels
        reach_s = SEARCHED_S if len(recordings) > 1 else STEREO_REACH_S
        return [Clock(), *(clocks.find_clock(first, other, reach_s) for other in others)]


def _retimed(
    blocks: Iterator[np.ndarray], column: int, samplerate: int, new_rate: int, clock: Clock
) -> Iterator[Stretch]:
    """One channel on the first recording's clock, with silence before it started and for what it dropped."""
    blocks = (block[:, column : column + 1] for block in blocks)
    if clock.drift or samplerate != new_rate:
        blocks = resampled(blocks, samplerate * (1 + clock.drift), new_rate, 1)
    return _shifted((block[:, 0] for block in blocks), _steps(clock, new_rate))


def _steps(clock: Clock, samplerate: int) -> list[tuple[int, int]]:
    """The frames at which the lag changes, and by how many."""
    times_s, shifts_s = zip((0.0, clock.offset_s), *clock.slips)
    lags = np.rint(np.cumsum(shifts_s) / (1 + clock.drift) * samplerate).astype(int)  # rounding must not add up
    return list(zip((round(at * samplerate) for at in times_s), np.diff(lags, prepend=0).tolist()))


def _shifted(blocks: Iterator[np.ndarray], changes: list[tuple[int, int]]) -> Iterator[Stretch]:
    """With samples skipped where the lag grows, and silence put in where it shrinks."""
    steps = deque(changes)
    done, surplus, begun = 0, 0, False  # frames that were given, and that are yet to be skipped
    for samples in blocks:
        while len(samples):
            while steps and steps[0][0] <= done:
                surplus += steps.popleft()[1]
            if surplus > 0:
                samples, surplus = samples[surplus:], max(surplus - len(samples), 0)
                continue
            if surplus < 0:
                part = np.zeros(min(-surplus, BLOCK_FRAMES), np.float32)
                surplus += len(part)
            else:
                part, begun = samples[: steps[0][0] - done if steps else None], True
                samples = samples[len(part) :]
            done += len(part)
            yield begun, part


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
