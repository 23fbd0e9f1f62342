"""Writing one audio file."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import numpy as np
import soundfile as sf

from rtsep.errors import FileError

# Commands of libsndfile that soundfile does not wrap.
UPDATE_HEADER_NOW = 0x1060
RF64_AUTO_DOWNGRADE = 0x1210


def native(path: Path) -> str | bytes:
    """A name as soundfile takes it, even if it is not valid text. On Windows, libsndfile cannot share descriptors."""
    return str(path) if os.name == "nt" else os.fsencode(path)


def cannot_write(path: Path, code: int | None) -> FileError:
    if code in (errno.ENOSPC, errno.EDQUOT):
        return FileError(f"cannot write {path}: the disk is full; free some space or choose another folder")
    if code == errno.EEXIST:
        return FileError(f"{path} exists already: pass --overwrite to replace it")
    return FileError(f"cannot write {path}: {os.strerror(code or errno.EIO).lower()}")


@contextmanager
def closed_pipes() -> Iterator[None]:
    """Around a write. Windows says EINVAL of a pipe whose reader has left, where other systems say EPIPE."""
    try:
        yield
    except OSError as error:
        if os.name == "nt" and error.errno == errno.EINVAL:
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from error
        raise


class AudioWriter:
    """A new WAV file that becomes RF64 once it passes 4 GiB, or a new FLAC file. Every failure is a FileError.

    `shown` is the name for messages, where `path` is only a temporary one.
    """

    def __init__(
        self,
        path: Path,
        samplerate: int,
        channels: int,
        subtype: str = "FLOAT",
        *,
        flac: bool = False,
        shown: Path | None = None,
    ) -> None:
        self.path, self.frames, self._shown = path, 0, shown or path
        try:
            path.touch(exist_ok=False)
        except OSError as error:
            raise cannot_write(self._shown, error.errno) from error
        try:
            kind = "FLAC" if flac else "RF64"
            self._sound = sf.SoundFile(native(path), "w", samplerate, channels, subtype, format=kind)
        except sf.LibsndfileError as error:
            failure = self._failure()
            path.unlink()
            raise failure from error
        if not flac:
            self._command(RF64_AUTO_DOWNGRADE, True)

    def write(self, block: np.ndarray) -> None:
        """Append floats of shape (frames, channels), or (frames,) for one channel."""
        try:
            self._sound.write(block)
        except (sf.LibsndfileError, AssertionError) as error:  # soundfile asserts that nothing was left over
            raise self._failure() from error
        self.frames += len(block)

    def sync(self) -> None:
        """Make the header tell the present length, so that the file plays to here even if the program is killed."""
        self._command(UPDATE_HEADER_NOW, 0)

    def close(self) -> None:
        try:
            sf._ffi.errno = 0
            self._sound.close()
        except sf.LibsndfileError as error:
            raise self._failure() from error
        if sf._ffi.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO):  # FLAC's last frames fail unsaid
            raise self._failure()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _command(self, command: int, value: int) -> None:
        sf._snd.sf_command(self._sound._file, command, sf._ffi.NULL, value)

    def _failure(self) -> FileError:
        return cannot_write(self._shown, sf._ffi.errno)  # libsndfile itself only says "System error"
