"""Audio of any length, as the rest of the program sees it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

BLOCK_FRAMES = 2**16


@dataclass(frozen=True)
class Recording:
    samplerate: int
    channels: int
    frames: int | None  # None where only decoding would tell
    blocks: Callable[[], Iterator[np.ndarray]]  # float32 (frames, channels); each call starts again, and ends the last
    warnings: list[str] = field(default_factory=list)  # plain sentences; complete once all blocks are read
    expected_s: float | None = None  # the header's guess at the length, where `frames` is None

    @property
    def seconds(self) -> float | None:
        """The length, good enough for a progress bar."""
        return self.expected_s if self.frames is None else self.frames / self.samplerate

    def picked(self, columns: list[int]) -> Recording:
        return replace(self, channels=len(columns), blocks=lambda: (block.take(columns, 1) for block in self.blocks()))

    def read(self) -> np.ndarray:
        return np.concatenate([np.zeros((0, self.channels), np.float32), *self.blocks()])
