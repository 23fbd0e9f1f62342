"""How long the live path takes on this machine, measured without a device."""

import ctypes
import itertools
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from rtsep.dsp.jit import kernel
from rtsep.live.callback import MONITOR, UPDATER
from rtsep.live.clock import now_ns
from rtsep.live.devices import JACK, Device, Route
from rtsep.live.engine import Engine
from rtsep.streaming import updater
from rtsep.streaming.ring import READ, drain
from rtsep.streaming.separator import Separator
from rtsep.streaming.worker import Worker

SETTLING_S = 8.0  # of learning before anything is timed, so that frames and filters have their full length
SAFE_SHARE = 0.5  # of the deadline, at the 99.9th percentile: the driver needs time too

if sys.platform == "win32":
    ctypes.windll.winmm.timeBeginPeriod(1)  # or Sleep lasts 16 ms
    _sleep, _SLEEP_UNIT_NS = ctypes.CFUNCTYPE(None, ctypes.c_uint)(("Sleep", ctypes.cdll.kernel32)), 1_000_000
else:
    _sleep, _SLEEP_UNIT_NS = ctypes.CFUNCTYPE(None, ctypes.c_uint)(("usleep", ctypes.CDLL(None))), 1_000


@dataclass(frozen=True)
class Timing:
    """The callback's time per block, in microseconds."""

    samplerate: int
    blocksize: int
    busy: bool  # whether a Python thread was competing for the interpreter lock
    blocks: int
    deadline_us: float
    median_us: float
    p99_us: float
    p999_us: float
    worst_us: float
    late: int  # blocks that were finished after their deadline, counting the wait for the processor

    @property
    def safe(self) -> bool:
        return self.p999_us < SAFE_SHARE * self.deadline_us and not self.late


def without_device(separator: Separator) -> Engine:
    """An engine that is wired for a duplex device, and that only `call` drives."""
    nothing = Device(-1, "no device", JACK, 2, 2, separator.samplerate)
    return Engine(separator, Route(separator.samplerate, nothing, nothing))


def engine_delay(separator: Separator) -> int:
    """Frames from a click going into the callback to its coming out."""
    click, at = np.zeros((separator.samplerate // 2, 2), np.float32), separator.samplerate // 4
    click[at] = 0.1
    return int(abs(without_device(separator).call(click)).max(1).argmax()) - at


class Bench:
    """The callback and the updater in their two threads, in real time, on a looped recording of (frames, 2)."""

    def __init__(self, separator: Separator, mixture: np.ndarray) -> None:
        self._mixture, self._position = mixture, 0
        self._engine = without_device(separator)
        self._updates, self._learned = 0, 0  # filters so far, and the newest frame that the last of them knew of
        self._ages: list[int] = []
        self._updater_s = self._audio_s = 0.0
        for _ in range(round(SETTLING_S / updater.INTERVAL_S)):
            self._engine.call(self._take(round(updater.INTERVAL_S * separator.samplerate)))
            self._update(counted=False)
        self.time(64, False, 0)  # compiles the driver
        self._ages, self._updater_s, self._audio_s = [], 0.0, 0.0

    @property
    def updater_share(self) -> float:
        """Of one core, while Python was idle."""
        return self._updater_s / self._audio_s

    @property
    def filter_ages_ms(self) -> np.ndarray:
        """How far the newest sound that the filters had learned from lay back, at even steps while Python was idle."""
        return 1000 * np.array(self._ages) / self._engine.route.samplerate

    def time(self, blocksize: int, busy: bool, seconds: float) -> Timing:
        engine, rate = self._engine, self._engine.route.samplerate
        durations = np.zeros(max(round(seconds * rate / blocksize), 1), np.int64)
        inputs = self._take(len(durations) * blocksize).reshape(-1, blocksize, 2)
        period_ns = 1e9 * blocksize / rate
        with ExitStack() as threads:
            threads.enter_context(Worker(lambda: self._update(counted=not busy), updater.INTERVAL_S, patience_s=None))
            if busy:
                threads.enter_context(Worker(lambda: sum(itertools.repeat(1, 1_000_000)), 0))
            late = _drive(engine.callback, engine.pinned.address, inputs, durations, period_ns, _sleep)
        self._audio_s += 0 if busy else len(durations) * blocksize / rate
        median, p99, p999, worst = np.percentile(durations / 1000, [50, 99, 99.9, 100], method="higher").tolist()
        return Timing(rate, blocksize, busy, len(durations), period_ns / 1000, median, p99, p999, worst, late)

    def _take(self, frames: int) -> np.ndarray:
        self._position += frames
        return self._mixture.take(np.arange(self._position - frames, self._position), 0, mode="wrap")

    def _update(self, counted: bool) -> None:
        began_s, taps = time.thread_time(), self._engine.state.taps
        self._engine.updater.step()
        if counted:
            self._updater_s += time.thread_time() - began_s
            self._ages.append(self._engine.frames - self._learned)
        if self._updates != self._engine.separator.updates:
            self._updates, self._learned = self._engine.separator.updates, int(taps[UPDATER].cursors[READ])
        drain(taps[MONITOR])  # a full ring would spare the callback some work


@kernel
def _drive(callback: Any, state: int, inputs: np.ndarray, durations: np.ndarray, period_ns: float, sleep: Any) -> int:
    """Call back as a device would: sleep until each block is due. Returns how many were late."""
    outputs, none, start, late = np.empty_like(inputs[0]), np.uintp(0), now_ns(), 0
    for block in range(len(durations)):
        sleep(max(0, int(start + block * period_ns - now_ns()) // _SLEEP_UNIT_NS))
        began = now_ns()
        callback(inputs[block].ctypes, outputs.ctypes, len(outputs), none, 0, np.uintp(state))
        durations[block] = now_ns() - began
        late += began + durations[block] > start + (block + 1) * period_ns
    return late
