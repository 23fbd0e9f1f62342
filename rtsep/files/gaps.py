"""Silence in place of sound that a file lacks, so that the rest keeps its time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rtsep.errors import FileError
from rtsep.files.recording import BLOCK_FRAMES

LONGEST_GAP_S = 600.0  # a larger step in the timestamps is a clock that was reset
FREE_S, BYTES_PER_S = 3600, 100  # of silence in all: an hour, and a second more for so many bytes of the file


def most_silence_s(path: Path) -> float:
    return FREE_S + path.stat().st_size / BYTES_PER_S


class Gaps:
    """Those of one reading of one sound track."""

    def __init__(self, path: Path, samplerate: int, channels: int) -> None:
        self._path, self._samplerate, self._channels = path, samplerate, channels
        self._most_s, self._filled_s = most_silence_s(path), 0.0
        self._first_s: float | None = None
        self._timed = True

    def note(self, at_s: float, timed: bool = True) -> None:
        """Damage. Unless `timed`, it is not known how much sound it took."""
        self._first_s = at_s if self._first_s is None else self._first_s
        self._timed &= timed

    def silence(self, seconds: float) -> Iterator[np.ndarray]:
        self._filled_s += max(seconds, 0)
        if self._filled_s > self._most_s:
            raise FileError(
                f"{self._path} has over {self._most_s / 3600:.1f} hours of gaps in its timestamps: export it again"
            )
        for left in range(round(seconds * self._samplerate), 0, -BLOCK_FRAMES):
            yield np.zeros((min(left, BLOCK_FRAMES), self._channels), np.float32)

    def report(self, warnings: list[str]) -> None:
        if self._first_s is not None:
            timing = "keeps its timing" if self._timed else "may have shifted in time"
            warning = f"Sound is damaged or missing, first at {self._first_s:.1f} s. The rest was read, and {timing}."
            if warning not in warnings:
                warnings.append(warning)
