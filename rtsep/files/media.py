"""What libsndfile does not read whole, through PyAV: M4A, WebM, MP3, FLAC, and the sound tracks of a video."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from rtsep.dsp.blocks import overlapping
from rtsep.errors import FileError
from rtsep.files import mp3
from rtsep.files.gaps import LONGEST_GAP_S, Gaps
from rtsep.files.recording import BLOCK_FRAMES, Recording
from rtsep.options import MOST_CHANNELS

SHORTEST_GAP_S = 0.05  # smaller steps in the timestamps are rounding, or a live recorder's jitter
UNSTAMPED = ("aac", "ac3", "eac3", "dts", "amr", "loas", "wav")  # FFmpeg makes up their timestamps by counting frames


@dataclass(frozen=True)
class Track:
    index: int  # among the file's streams
    samplerate: int
    layout: Any
    start_s: float | None


class Damage(NamedTuple):
    """Stands among the frames where some could not be decoded."""

    timed: bool  # whether the timestamps after it still hold


def through_ffmpeg(path: Path, channels: Sequence[int] | None) -> Recording:
    """The main sound track, followed by the channels of as many others as it takes."""
    with _container(path) as container:
        if not container.streams.audio:
            raise FileError(f"{path} has no audio in it")
        main = container.streams.best("audio") or container.streams.audio[0]
        streams = list(container.streams.audio)
        if all(stream.codec_context and stream.codec_context.channels == 1 for stream in streams):
            wanted = max(channels) if channels else len(streams)  # a track for each microphone
        else:
            streams.sort(key=lambda stream: stream.index != main.index)
            wanted = max(channels or [1])
        indices = [stream.index for stream in streams[: MOST_CHANNELS + 1]]
        pictures = [v for v in container.streams.video if not v.disposition & av.stream.Disposition.attached_pic]
        begin_s = container.start_time / av.time_base if pictures and container.start_time is not None else None
        expected_s = container.duration and container.duration / av.time_base
    tracks: list[Track] = []
    while indices and sum(track.layout.nb_channels for track in tracks) < wanted:
        tracks.append(_probed(path, indices.pop(0)))
    if begin_s is None:
        begin_s = min((track.start_s for track in tracks if track.start_s is not None), default=None)
    rate, widths = tracks[0].samplerate, [track.layout.nb_channels for track in tracks]
    further = f"The file has {len(streams)} sound tracks, and only the main one was read. With --channels, the others"
    warnings = [f"{further} count on from {widths[0] + 1}."] if indices and not channels else []

    def blocks() -> Iterator[np.ndarray]:
        each = [overlapping(_samples(path, track, rate, begin_s, warnings), BLOCK_FRAMES) for track in tracks]
        return each[0] if len(each) == 1 else _side_by_side(each, widths)

    return Recording(rate, sum(widths), None, blocks, warnings, expected_s)


@contextmanager
def _container(path: Path) -> Iterator[Any]:
    with io.FileIO(path) as file:
        file.name = ""  # FFmpeg would go by its extension
        try:
            # With no protocol allowed, a playlist cannot make FFmpeg open other files or the network.
            container = av.open(file, "r", container_options={"protocol_whitelist": "none"})
        except (av.FFmpegError, OSError) as error:
            cause = "is not audio in a known format, or is too damaged to read"
            raise FileError(f"{path} {cause}: export it again") from error
        with container:
            yield container


def _probed(path: Path, index: int) -> Track:
    """From the first frame, since headers of AAC may give half the true rate."""
    with _container(path) as container:
        for frame in _decoded(container.demux(container.streams[index])):
            if not isinstance(frame, Damage):
                return Track(index, frame.sample_rate, frame.layout, frame.time)
    raise FileError(f"{path} holds no audio that can be decoded: it is empty, damaged or encrypted")


def _side_by_side(tracks: list[Iterator[np.ndarray]], widths: list[int]) -> Iterator[np.ndarray]:
    """Until the longest has ended."""
    for blocks in zip_longest(*tracks):
        joined = np.zeros((max(len(block) for block in blocks if block is not None), sum(widths)), np.float32)
        for columns, block in zip(np.hsplit(joined, np.cumsum(widths)), blocks):
            if block is not None:
                columns[: len(block)] = block
        yield joined


def _samples(path: Path, track: Track, rate: int, begin_s: float | None, warnings: list[str]) -> Iterator[np.ndarray]:
    gaps = Gaps(path, rate, track.layout.nb_channels)
    with _container(path) as container:
        stream, kind = container.streams[track.index], container.format.name
        packets = _mended_mp3(path, container.demux(stream)) if kind == "mp3" else container.demux(stream)
        # Only MP4 states where an encoder's padding starts; other lengths may be guesses.
        exact = "mp4" in kind and stream.duration and stream.frames
        end_s = float(((stream.start_time or 0) + stream.duration) * stream.time_base) if exact else np.inf
        frames = _decoded(packets, stamped=kind not in UNSTAMPED)
        yield from _on_time(_converted(frames, rate, track.layout), rate, begin_s, end_s, gaps)
    gaps.report(warnings)


def _mended_mp3(path: Path, packets: Iterator[Any]) -> Iterator[Any]:
    """The packets that are frames, with the timestamps that they had before the damage."""
    losses, stretch, now = None, 0, None
    for intact, group in groupby(mp3.sized(packets), mp3.is_frame):
        if intact:
            for packet in group:
                packet.pts = packet.dts = packet.pts if now is None else now
                now, duration = packet.pts + packet.duration, packet.duration
                yield packet
            continue
        if losses is None:
            with _container(path) as container:
                losses = mp3.find_losses(container, container.streams.audio[0])
        if lost := losses.frames[stretch]:
            now = None if now is None else now + lost * duration
            yield Damage(losses.exact)
        stretch += 1


def _decoded(packets: Iterator[Any], stamped: bool = True) -> Iterator[Any]:
    """Every frame that can be decoded."""
    try:
        for packet in packets:
            try:
                yield from [packet] if isinstance(packet, Damage) else packet.decode()
            except av.FFmpegError:
                yield Damage(stamped)
    except av.FFmpegError:
        yield Damage(timed=True)  # nothing follows


def _converted(frames: Iterator[Any], rate: int, layout: Any) -> Iterator[Damage | tuple[float | None, np.ndarray]]:
    """Each frame's time and samples. Files that were glued together may change their rate or layout midway."""
    kind, resampler = None, av.AudioResampler()
    for frame in frames:
        if isinstance(frame, Damage):
            yield frame
            continue
        if kind != (kind := (frame.format.name, frame.layout.name, frame.sample_rate)):
            resampler = av.AudioResampler("flt", layout, rate)
        for converted in resampler.resample(frame):
            yield converted.time, converted.to_ndarray().reshape(-1, layout.nb_channels)


def _on_time(
    frames: Iterator[Damage | tuple[float | None, np.ndarray]], rate: int, now: float | None, end: float, gaps: Gaps
) -> Iterator[np.ndarray]:
    """Silence stands in for what is missing, so that the result lines up with the original and with its picture."""
    done_s, tolerance_s = 0.0, 0.0  # none at the start, and none after damage
    for frame in frames:
        if isinstance(frame, Damage):
            gaps.note(done_s, frame.timed)
            tolerance_s = 0.0
            continue
        time, samples = frame
        if time is not None:
            gap_s = 0.0 if now is None else time - now
            if done_s and gap_s > tolerance_s:
                gaps.note(done_s, timed=gap_s < LONGEST_GAP_S)
            if now is None or not -1 < gap_s < LONGEST_GAP_S:
                now = time
            elif gap_s > tolerance_s:
                yield from gaps.silence(gap_s)
                now, done_s = time, done_s + gap_s
            if time < end < time + len(samples) / rate:
                samples = samples[: round((end - time) * rate)]
            tolerance_s = SHORTEST_GAP_S
        now, done_s = None if now is None else now + len(samples) / rate, done_s + len(samples) / rate
        yield samples
