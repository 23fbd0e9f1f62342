"""The audio files that one job writes. They are kept as floats until the end, when the peak of all is known."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import numpy as np

from rtsep.errors import OptionError
from rtsep.files.outputs import Outputs
from rtsep.files.reader import open_audio
from rtsep.files.recording import BLOCK_FRAMES
from rtsep.files.writer import AudioWriter
from rtsep.options import FORMATS

CEILING = 0.999  # of full scale, which integers cannot quite reach
MOST_FLAC_CHANNELS = 8


def track_path(folder: Path, stem: str, role: str, format: str) -> Path:
    return folder / f"{stem}.{role}.{'flac' if format == 'flac' else 'wav'}"


class Tracks:
    """One track for each of `paths`, of `channels` each. Tracks that share a path are rivals: `finish` picks one.

    The last so many are `spare`: they come to be only if there is sound for them.
    """

    def __init__(
        self, outputs: Outputs, paths: Sequence[Path], samplerate: int, format: str, channels: int = 1, spare: int = 0
    ) -> None:
        if format == "flac" and channels > MOST_FLAC_CHANNELS:
            raise OptionError(f"FLAC holds at most {MOST_FLAC_CHANNELS} channels, not {channels}: use --format wav")
        self._outputs, self._paths, self._format, self._shape = outputs, paths, format, (samplerate, channels)
        self._drafts = [outputs.draft(path) for path in paths]
        self._peaks = np.zeros(len(paths))
        self._writers: list[AudioWriter] = []
        with ExitStack() as self._opened:
            self._open(len(paths) - spare)
            self._opened = self._opened.pop_all()

    def __len__(self) -> int:
        return len(self._writers)

    def _open(self, count: int) -> None:
        for path in self._paths[len(self) : count]:
            writer = AudioWriter(self._outputs.scratch(path.parent), *self._shape, shown=path)
            self._writers.append(self._opened.enter_context(writer))
            while missing := min(self.frames - writer.frames, BLOCK_FRAMES):
                writer.write(np.zeros((missing, self._shape[1]), np.float32))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    @property
    def frames(self) -> int:
        return self._writers[0].frames

    def write(self, block: np.ndarray) -> None:
        """(frames, channels of all the tracks)."""
        parts = np.split(block, len(self._paths), axis=1)
        self._open(max((k + 1 for k in range(len(self), len(parts)) if parts[k].any()), default=0))
        for k, writer in enumerate(self._writers):
            part = np.ascontiguousarray(parts[k])
            self._peaks[k] = max(self._peaks[k], part.max(initial=0), -part.min(initial=0))
            writer.write(part)

    def finish(self, kept: int | None = None) -> float:
        """Complete all tracks, or the one that is kept. Returns the gain in dB that integers needed in order to fit."""
        self._opened.close()
        for path in set(self._paths) - set(self._paths[: len(self)]):
            self._outputs.discard(path)
        chosen = list(range(len(self))) if kept is None else [kept]
        subtype = FORMATS[self._format]
        gain = 1.0 if subtype == "FLOAT" else CEILING / max(float(self._peaks[chosen].max()), CEILING)
        for k in chosen:
            if subtype == "FLOAT":
                self._writers[k].path.replace(self._drafts[k])
            else:
                self._convert(k, subtype, gain)
        return 20 * math.log10(gain)

    def _convert(self, k: int, subtype: str, gain: float) -> None:
        floats, draft, path, flac = self._writers[k].path, self._drafts[k], self._paths[k], self._format == "flac"
        with (
            open_audio(floats) as track,
            AudioWriter(draft, track.samplerate, track.channels, subtype, flac=flac, shown=path) as writer,
        ):
            for block in track.blocks():
                writer.write(block * np.float32(gain))
        floats.unlink()
