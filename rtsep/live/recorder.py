"""Recordings that play, up to their last moments, however the program ends."""

import itertools
import logging
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import numpy as np

from rtsep.errors import FileError
from rtsep.files.outputs import make_folder
from rtsep.files.writer import AudioWriter
from rtsep.live.callback import RECORDER
from rtsep.live.engine import Engine
from rtsep.live.mixer import MICROPHONES, VOICE, unbroken
from rtsep.streaming.ring import drain

INTERVAL_S = 0.2  # the most that is lost if the program is killed

log = logging.getLogger(__name__)


class Recorder:
    """Writes the input, each source, and the kept voice under the name `kept`. All are lined up and of one length."""

    def __init__(self, engine: Engine, folder: Path, kept: str | None = None) -> None:
        self._engine, self._rate = engine, engine.route.samplerate
        self._latency = engine.separator.latency
        self.frames = 0
        self.gaps: list[tuple[int, int]] = []  # where each begins, and its length, in frames
        self.error: FileError | None = None
        columns = list(range(engine.mixer.width))
        parts = {"input": columns[engine.mixer.microphones]}
        parts |= {f"source{k}": [column] for k, column in enumerate(columns[engine.mixer.sources], 1)}
        parts |= {kept: [VOICE]} if kept else {}
        stem = _unused_stem(folder)
        self.paths = [folder / f"{stem}.{part}.wav" for part in parts]
        with ExitStack() as opened:
            self._tracks = [
                (opened.enter_context(AudioWriter(path, self._rate, len(columns))), columns)
                for path, columns in zip(self.paths, parts.values())
            ]
            self._files = opened.pop_all()

    def step(self) -> None:
        for lost, frames in unbroken(drain(self._engine.state.taps[RECORDER])):
            self._bridge_gap(lost)
            self._write(frames)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """After the last `step`."""
        self._bridge_gap(int(self._engine.state.gaps[RECORDER]))
        try:
            with self._files:
                for writer, columns in self._tracks if self.error is None else ():
                    writer.write(np.zeros((self.frames - writer.frames, len(columns)), np.float32))
        except FileError as error:
            self._give_up(error)

    def _bridge_gap(self, length: int) -> None:
        """With silence, so that what follows keeps its time."""
        if length and self.error is None:
            self.gaps.append((self.frames, length))
            seconds = length / self._rate, self.frames / self._rate
            log.warning("The disk was too slow: the recordings have %.2f s of silence at %.2f s.", *seconds)
            for start in range(0, length, self._rate):
                self._write(np.zeros((min(self._rate, length - start), self._engine.mixer.width), np.float32))

    def _write(self, frames: np.ndarray) -> None:
        if self.error:
            return
        early = max(0, self._latency - self.frames)  # the sources trail the input by the engine's delay
        try:
            for writer, columns in self._tracks:
                writer.write(frames[0 if MICROPHONES in columns else early :, columns])
                writer.sync()
            self.frames += len(frames)
        except FileError as error:
            self._give_up(error)

    def _give_up(self, error: FileError) -> None:
        if self.error is None:
            self.error = FileError(f"recording stopped at {self.frames / self._rate:.1f} s: {error}")
            log.error("rtsep: %s", self.error)


def _unused_stem(folder: Path) -> str:
    now = time.strftime("%Y-%m-%d_%H-%M-%S")
    make_folder(folder)
    stems = (f"{now}_{take}" if take > 1 else now for take in itertools.count(1))
    return next(stem for stem in stems if not any(folder.glob(f"{stem}.*")))
