"""What libsndfile does not read, through PyAV: M4A, WebM, MP3, a video's sound, and FLAC with no known end."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np

from rtsep.dsp.blocks import overlapping
from rtsep.errors import FileError
from rtsep.files.recording import BLOCK_FRAMES, Recording

SHORTEST_GAP_S = 0.05  # smaller steps in the timestamps are rounding, or a live recorder's jitter
LONGEST_GAP_S = 600.0  # larger ones are a clock that was reset


def through_ffmpeg(file: BinaryIO, path: Path) -> Recording:
    with _container(file, path) as container:
        stream = _sound(container, path)
        first = next(_decoded(container, stream, []), None)  # headers of AAC may give half the true rate
        if first is None:
            raise FileError(f"{path} holds no audio that can be decoded: it is empty, damaged or encrypted")
        rate, layout = first.sample_rate, first.layout
        expected_s = container.duration and container.duration / av.time_base
        tracks = len(container.streams.audio)
    warnings = [f"The file has {tracks} sound tracks, and only the main one was read."] if tracks > 1 else []

    def blocks() -> Iterator[np.ndarray]:
        damaged: list[Any] = []
        with _container(file, path) as container:
            stream = _sound(container, path)
            frames = _converted(_decoded(container, stream, damaged), rate, layout)
            yield from overlapping(_on_time(frames, rate, *_span(container, stream)), BLOCK_FRAMES)
        warning = "Part of the file is damaged or cut off. The rest was read, and keeps its timing."
        if damaged and warning not in warnings:
            warnings.append(warning)

    return Recording(rate, layout.nb_channels, None, blocks, warnings, expected_s)


def _container(file: BinaryIO, path: Path) -> Any:
    file.seek(0)
    try:
        # With no protocol allowed, a playlist cannot make FFmpeg open other files or the network.
        return av.open(file, "r", container_options={"protocol_whitelist": "none"}, metadata_errors="ignore")
    except (av.FFmpegError, OSError) as error:
        raise FileError(f"{path} is not audio in a known format, or is too damaged to read: export it again") from error


def _sound(container: Any, path: Path) -> Any:
    if not container.streams.audio:
        raise FileError(f"{path} has no audio in it")
    return container.streams.best("audio") or container.streams.audio[0]


def _span(container: Any, stream: Any) -> tuple[float | None, float]:
    """The timestamps at which the result begins (None: the first frame's) and ends, in seconds."""
    pictures = [v for v in container.streams.video if not v.disposition & av.stream.Disposition.attached_pic]
    begin = container.start_time / av.time_base if pictures and container.start_time is not None else None
    # Only MP4 states where an encoder's padding starts; other lengths may be guesses.
    exact = "mp4" in container.format.name and stream.duration and stream.frames
    return begin, float(((stream.start_time or 0) + stream.duration) * stream.time_base) if exact else np.inf


def _decoded(container: Any, stream: Any, damaged: list[Any]) -> Iterator[Any]:
    """Every frame that can be decoded. Errors are added to `damaged`."""
    try:
        for packet in container.demux(stream):
            try:
                yield from packet.decode()
            except av.FFmpegError as error:
                damaged.append(error)
    except av.FFmpegError as error:
        damaged.append(error)


def _converted(frames: Iterator[Any], rate: int, layout: Any) -> Iterator[tuple[float | None, np.ndarray]]:
    """Each frame's time and samples. Files that were glued together may change their rate or layout midway."""
    kind, resampler = None, av.AudioResampler()
    for frame in frames:
        if kind != (kind := (frame.format.name, frame.layout.name, frame.sample_rate)):
            resampler = av.AudioResampler("flt", layout, rate)
        for converted in resampler.resample(frame):
            yield converted.time, converted.to_ndarray().reshape(-1, layout.nb_channels)


def _on_time(
    frames: Iterator[tuple[float | None, np.ndarray]], rate: int, now: float | None, end: float
) -> Iterator[np.ndarray]:
    """Silence stands in for what is missing, so that the result lines up with the original and with its picture."""
    tolerance_s = 0.0  # for the start
    for time, samples in frames:
        if time is not None:
            if now is None or not -1 < time - now < LONGEST_GAP_S:
                now = time
            elif time - now > tolerance_s:
                for left in range(round((time - now) * rate), 0, -BLOCK_FRAMES):
                    yield np.zeros((min(left, BLOCK_FRAMES), samples.shape[1]), np.float32)
                now = time
            now, tolerance_s = now + len(samples) / rate, SHORTEST_GAP_S
            if time < end < time + len(samples) / rate:
                samples = samples[: round((end - time) * rate)]
        yield samples
