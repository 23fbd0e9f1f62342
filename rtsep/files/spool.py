"""One channel of any length, kept on disk so that any stretch of it can be read again."""

import os
from collections.abc import Iterator
from typing import IO

import numpy as np

from rtsep.files.recording import BLOCK_FRAMES

SAMPLE_BYTES = np.dtype(np.float32).itemsize


class Spool:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._frames = file, 0

    def append(self, samples: np.ndarray) -> None:
        self._file.seek(0, os.SEEK_END)
        self._file.write(samples.astype(np.float32).tobytes())
        self._frames += len(samples)

    def blocks(self) -> Iterator[np.ndarray]:
        return (self[start : start + BLOCK_FRAMES] for start in range(0, self._frames, BLOCK_FRAMES))

    def __len__(self) -> int:
        return self._frames

    def __getitem__(self, span: slice) -> np.ndarray:
        start, stop, _ = span.indices(self._frames)
        self._file.seek(start * SAMPLE_BYTES)
        return np.frombuffer(self._file.read(max(stop - start, 0) * SAMPLE_BYTES), np.float32)
