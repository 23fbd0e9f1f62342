"""One reader for whatever recorders, phones and browsers write. The content decides, never the name."""

import io
import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import soundfile as sf

from rtsep.errors import FileError
from rtsep.files.gaps import most_silence_s
from rtsep.files.ogg import read_ogg
from rtsep.files.recording import BLOCK_FRAMES, Recording
from rtsep.files.writer import native
from rtsep.options import MOST_CHANNELS, SAMPLERATES
lazy from rtsep.files.media import through_ffmpeg  # PyAV is slow to import

SAMPLE_BYTES = {"PCM_S8": 1, "PCM_U8": 1, "ULAW": 1, "ALAW": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4}
SAMPLE_BYTES["DOUBLE"] = 8
BYTE_ORDERS = {"WAV": "LITTLE", "WAVEX": "LITTLE", "RF64": "LITTLE", "AIFF": "BIG", "CAF": "BIG"}
METADATA = re.compile(rb"\0?([A-Za-z_][\w ]{3}|ID3|TAG)")  # how a chunk or a tag after the samples begins
PADDING_BYTES = 4096  # recorders fill the last sector


@contextmanager
def open_audio(path: str | os.PathLike[str], channels: Sequence[int] | None = None) -> Iterator[Recording]:
    """Open a file, with all of its channels or with those given, which count from 1."""
    path = Path(path)
    with ExitStack() as opened:
        file = opened.enter_context(open_file(path))
        recording = _through_soundfile(file, path, opened)
        if recording is None:
            recording = through_ffmpeg(path, channels)
        if not SAMPLERATES[0] <= recording.samplerate <= SAMPLERATES[1]:
            limits = "{} to {} Hz".format(*SAMPLERATES)
            raise FileError(f"{path} has a sample rate of {recording.samplerate} Hz: resample it to {limits}")
        if (recording.expected_s or 0) > most_silence_s(path):  # a dry run refuses it now, not after hours of work
            deque(recording.blocks(), maxlen=0)
        yield _picked(recording, channels, path)


def open_file(path: Path) -> BinaryIO:
    """As soundfile is to be given it."""
    try:
        if path.is_dir():
            raise FileError(f"{path} is a folder: name the audio files in it")
        if not path.stat().st_size:
            cause = "is empty: copy or record it again" if path.is_file() else "is a pipe or device: use `rtsep stream`"
            raise FileError(f"{path} {cause}")
        file = io.FileIO(path)
        file.name = ""  # soundfile would go by its extension
        return file
    except FileNotFoundError as error:
        raise FileError(f"{path} does not exist: check its name") from error
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error


def _through_soundfile(file: BinaryIO, path: Path, opened: ExitStack) -> Recording | None:
    """None where PyAV must do it."""
    try:
        sound = opened.enter_context(sf.SoundFile(file))
        if sound.format in ("MP3", "FLAC"):  # libsndfile stops at a length that may be wrong, and at damage
            return None
        if sound.format == "OGG":
            return read_ogg(path, sound)
        if unfinished := _past_the_header(sound, file):
            return unfinished
    except sf.LibsndfileError:
        return None

    def blocks() -> Iterator[np.ndarray]:
        done = 0
        try:
            file.seek(0)
            # Opened again, since some codecs cannot seek, and by name, which needs no interpreter lock to read.
            with sf.SoundFile(file if path.suffix.lower() == ".raw" else native(path)) as again:
                while len(block := again.read(BLOCK_FRAMES, "float32", always_2d=True)):
                    done += len(block)
                    yield block
        except sf.LibsndfileError as error:
            raise FileError(f"{path} is damaged after {done / sound.samplerate:.0f} s: copy it again") from error
        if done < sound.frames and not warnings:
            warnings.append(
                f"Part of the file is damaged: {(sound.frames - done) / sound.samplerate:.1f} s are missing."
            )

    warnings: list[str] = []
    return Recording(sound.samplerate, sound.channels, sound.frames, blocks, warnings)


def raw_layout(sound: sf.SoundFile) -> dict[str, Any] | None:
    """How soundfile reads and writes its samples with no header. None unless they are stored plainly."""
    if sound.subtype not in SAMPLE_BYTES or sound.format not in BYTE_ORDERS:
        return None
    endian = BYTE_ORDERS[sound.format] if sound.endian == "FILE" else sound.endian
    shape = {"samplerate": sound.samplerate, "channels": sound.channels}
    return shape | {"format": "RAW", "subtype": sound.subtype, "endian": endian}


def _past_the_header(sound: sf.SoundFile, file: BinaryIO) -> Recording | None:
    """All the samples of a file whose recorder died before writing their number. None for any other file."""
    if not (layout := raw_layout(sound)):
        return None
    start, frame_bytes = file.tell(), SAMPLE_BYTES[sound.subtype] * sound.channels  # opening stops at the first sample
    size, declared_end = file.seek(0, os.SEEK_END), file.seek(start + sound.frames * frame_bytes)
    if size - declared_end <= PADDING_BYTES or METADATA.match(file.read(5)):
        return None
    frames = (size - start) // frame_bytes

    def blocks() -> Iterator[np.ndarray]:
        file.seek(start)
        for done in range(0, frames, BLOCK_FRAMES):
            raw = io.BytesIO(file.read(min(BLOCK_FRAMES, frames - done) * frame_bytes))
            yield sf.read(raw, dtype="float32", always_2d=True, **layout)[0]

    found, declared = frames / sound.samplerate, sound.frames / sound.samplerate
    warning = f"The file was not closed properly: its header says {declared:.1f} s, and all {found:.1f} s were read."
    return Recording(sound.samplerate, sound.channels, frames, blocks, [warning])


def _picked(recording: Recording, channels: Sequence[int] | None, path: Path) -> Recording:
    if channels is None:
        if recording.channels > MOST_CHANNELS:
            raise FileError(f"{path} has {recording.channels} channels: pick at most {MOST_CHANNELS} with --channels")
        return recording
    if missing := [channel for channel in channels if not 1 <= channel <= recording.channels]:
        raise FileError(f"{path} has no channel {missing[0]}: --channels counts from 1 to {recording.channels}")
    return recording.picked([channel - 1 for channel in channels])
