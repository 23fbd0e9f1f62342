"""What a separator can say about its own work, without knowing the truth."""

from dataclasses import dataclass
from typing import Literal

from rtsep.dsp.baselines import baselines_of
from rtsep.dsp.faults import Fault

State = Literal["listening", "one source", "separating", "struggling"]

MOVE_MS = 0.06  # a change of delay worth an event: 8 degrees at a spacing of 15 cm


def partner_of(microphones: int) -> int:
    """The number of the microphone that delays compare microphone 1 with."""
    return 1 + int(baselines_of(microphones)[0, 1])


@dataclass(frozen=True)
class SourceStatus:
    level_db: float  # of the output, relative to full scale
    active: bool
    delay_ms: float | None  # how much sooner it reaches microphone 1 than its partner; None for an empty output
    confidence: float  # in that delay, from 0 to 1
    angle_deg: float | None  # from straight ahead, positive to the left; None without the spacing or positions
    kept: bool = False  # whether it is in the one voice that `keep` gives


@dataclass(frozen=True)
class Status:
    state: State
    sources: tuple[SourceStatus, ...]  # one for each output
    separation_db: float | None  # an estimate of the gain over the microphones; None until there are two sources
    fault: Fault | None  # what is wrong with the input, if anything
    offset_ms: float = 0.0  # by which channel 1 is made to wait for channel 2, or if negative channel 2 for channel 1
    doubts: tuple[str, ...] = ()  # the latest, as plain sentences that say when
    swaps: int = 0  # how often the user has exchanged the outputs


@dataclass(frozen=True)
class Turn:
    """A stretch in which one source is active."""

    source: int  # counts from 1
    start_s: float
    end_s: float
    delay_ms: float | None
    angle_deg: float | None


class News:
    """Picks out what the user has not been told yet."""

    def __init__(self) -> None:
        self._doubts: tuple[str, ...] = ()
        self._offset_ms = 0.0

    def of(self, status: Status) -> list[str]:
        sentences = [doubt for doubt in status.doubts if doubt not in self._doubts]
        if (offset_ms := status.offset_ms) != self._offset_ms and offset_ms:
            early = 1 if offset_ms > 0 else 2
            sentences.append(f"Microphone {early} arrives {abs(offset_ms):.1f} ms early, and is delayed by as much.")
        self._doubts, self._offset_ms = status.doubts, offset_ms
        return sentences
