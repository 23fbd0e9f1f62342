"""The sound of a live run, for a program that reads it at its own pace."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from rtsep.streaming.status import Status


@dataclass(frozen=True, eq=False)
class Block:
    """Arrays are float32. The sources and the voice trail the microphones by the separator's `latency`."""

    microphones: np.ndarray  # (frames, microphone)
    sources: np.ndarray  # (frames, source)
    voice: np.ndarray | None  # (frames, 1), with `keep`
    status: Status  # when it ended
    start: int  # its first frame, counted from the beginning of the run
    missed: int = 0  # frames since the last block that was read, which the reader came too late for


class Backlog:
    """Between one thread that adds and one that takes. It never waits: when it is full, the oldest block goes."""

    def __init__(self, length: int) -> None:
        self._blocks: deque[Block] = deque(maxlen=length)
        self._taken = 0  # the frame that the reader expects next

    def add(self, block: Block) -> None:
        self._blocks.append(block)

    def take(self) -> Block | None:
        if not self._blocks:
            return None
        block = self._blocks.popleft()
        missed, self._taken = block.start - self._taken, block.start + len(block.sources)
        return replace(block, missed=missed)
