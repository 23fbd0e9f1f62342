"""Raw interleaved audio in pipes."""

import os
from collections.abc import Iterator

import numpy as np

from rtsep.dsp.jit import kernel
from rtsep.errors import FileError
from rtsep.files.tracks import CEILING
from rtsep.files.writer import closed_pipes
from rtsep.options import ENCODINGS

CONTAINERS = (b"RIFF", b"RF64", b"FORM", b"fLaC", b"OggS", b"caff")  # as samples, their bytes would be loud noise
RELEASE_S = 0.25  # slow against the period of a low voice, so that limiting does not distort


def read_raw(descriptor: int, encoding: str, most_frames: int, channels: int = 2) -> Iterator[np.ndarray]:
    """Whatever whole frames have arrived, without waiting for more."""
    kind, rest, begun = np.dtype(ENCODINGS[encoding]), b"", False
    frame_bytes = channels * kind.itemsize
    while arrived := os.read(descriptor, most_frames * frame_bytes):
        rest += arrived
        if not begun and rest.startswith(CONTAINERS):
            raise FileError(
                "the input has a file's header: send raw samples, as `arecord -t raw` or `ffmpeg -f s16le` do"
            )
        if whole := len(rest) // frame_bytes * frame_bytes:
            yield np.frombuffer(rest[:whole], kind).reshape(-1, channels).copy()
            rest, begun = rest[whole:], True


class RawWriter:
    """Writes at once. A stream's peak is not known ahead, so for integers a limiter stands in for a common gain."""

    def __init__(self, descriptor: int, encoding: str, samplerate: int) -> None:
        self._descriptor, self._kind = descriptor, np.dtype(ENCODINGS[encoding])
        self._decay, self._envelope = 1 - 1 / (RELEASE_S * samplerate), CEILING

    def write(self, block: np.ndarray) -> None:
        if self._kind.kind == "i":
            block = block.astype(np.float32, order="C")
            self._envelope = _limit(block, self._envelope, self._decay)
            block = np.rint(block * np.iinfo(self._kind).max)
        data = memoryview(block.astype(self._kind).tobytes())
        with closed_pipes():
            while data:
                data = data[os.write(self._descriptor, data) :]


@kernel
def _limit(block: np.ndarray, envelope: float, decay: float) -> float:
    for frame in block:
        envelope = max(envelope * decay, CEILING)
        for sample in frame:
            envelope = max(envelope, abs(sample))
        for k in range(len(frame)):
            frame[k] *= CEILING / envelope
    return envelope
