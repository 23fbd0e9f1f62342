"""One live run: it starts the threads and the devices, watches over them, and ends them in a safe order."""

import logging
from collections.abc import Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Self

import numpy as np

from rtsep.dsp.faults import MESSAGES, Fault
from rtsep.errors import RtsepError
from rtsep.live import callback, feeder, recorder
from rtsep.live.blocks import Backlog, Block
from rtsep.live.devices import Route
from rtsep.live.engine import Engine
from rtsep.live.feedback import FeedbackGuard
from rtsep.live.mixer import VOICE, unbroken
from rtsep.live.portaudio import Stream
from rtsep.live.virtual import GUARD_S, VirtualMicrophones
from rtsep.live.watchdog import Watchdog
from rtsep.streaming import updater
from rtsep.streaming.events import Announcer, Listener
from rtsep.streaming.ring import drain
from rtsep.streaming.separator import Separator
from rtsep.streaming.status import News
from rtsep.streaming.worker import Worker

TICK_S = 0.02
EVENTS_S = 0.1
BACKLOG_S = 10.0

log = logging.getLogger(__name__)


class Session:
    """Sound runs inside the `with` block, where a thread calls `tick`.

    `feed` is the blocks and the sample rate of a recording, for a route without an input device.
    """

    def __init__(
        self,
        separator: Separator,
        route: Route,
        *,
        feed: tuple[Iterable[np.ndarray], int] | None = None,
        listen: str | None = None,
        record: Path | None = None,
        virtual: bool = False,
        on_event: Listener | None = None,
        backlog_s: float = BACKLOG_S,
    ) -> None:
        offered = (callback.THE_VOICE if separator.keep else callback.EACH_SOURCE) if virtual else callback.NOTHING
        self.engine = Engine(separator, route, recording=record is not None, offered=offered)
        self.status = separator.status  # at the last tick
        self.backlog = Backlog(round(backlog_s / TICK_S))
        self.ended = False  # no more blocks will come
        self.recorder: recorder.Recorder | None = None
        self.virtual: VirtualMicrophones | None = None
        self.listening = listen or ("kept" if separator.keep else "both")
        self.guard = FeedbackGuard(route.samplerate)
        self.errors: list[str] = []
        self._feed, self._record, self._virtual = feed, record, virtual
        self._announcer = Announcer(on_event) if on_event else None
        self._heard, self._steered = 0, ""
        self._watchdog = Watchdog(self.engine)
        self._news = News()
        self._told: list[Fault | None] = []
        self._workers: list[Worker] = []
        self._streams: list[Stream] = []

    def __enter__(self) -> Self:
        engine, route, keep = self.engine, self.engine.route, self.engine.separator.keep
        self._steer()
        # Read from the bottom for the order of leaving: the recordings are whole before any device can hang.
        with ExitStack() as stack:

            def start(worker: Worker) -> None:
                self._workers.append(stack.enter_context(worker))

            stack.callback(setattr, self, "ended", True)
            self._streams = stack.enter_context(engine.streams())
            if self._virtual:
                names = ["voice"] if keep else [f"source{k + 1}" for k in range(engine.separator.sources)]
                self.virtual = stack.enter_context(VirtualMicrophones(engine.state.virtual, names))
                start(Worker(self.virtual.step, 0, patience_s=0.1))
                if route.input:
                    start(Worker(self.virtual.keep_input_real, GUARD_S, patience_s=0.1))
            if self._feed:
                feeding = stack.enter_context(closing(feeder.Feeder(engine, *self._feed)))
                start(Worker(feeding.step, feeder.INTERVAL_S))
            start(Worker(engine.updater.step, updater.INTERVAL_S))
            if self._announcer:
                stack.callback(self._announce, last=True)
                start(Worker(self._announce, EVENTS_S))
            if self._record:
                self.recorder = stack.enter_context(recorder.Recorder(engine, self._record, keep))
                start(Worker(self.recorder.step, recorder.INTERVAL_S, patience_s=None))
            if not (route.input or route.output):
                start(Worker(feeder.Timer(engine).step, feeder.TIMER_S / 2))
            start(Worker(self.tick, TICK_S))
            stack.callback(engine.stop)
            for stream in self._streams:
                stream.start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def tick(self) -> None:
        """Hand on what has sounded since the last tick, and watch over it."""
        engine, mixer, finished = self.engine, self.engine.mixer, self.engine.finished
        frames, self.status = drain(engine.state.taps[callback.MONITOR]), engine.separator.status
        for lost, part in unbroken(frames):
            voice = part[:, [VOICE]] if engine.separator.keep else None
            microphones, sources = part[:, mixer.microphones].copy(), part[:, mixer.sources].copy()
            self.backlog.add(Block(microphones, sources, voice, self.status, self._heard + lost))
            self._heard += lost + len(part)
        if engine.route.input and engine.route.output and not self.guard.confirmed:
            self.guard.hear(frames[:, mixer.microphones])
            if self.guard.confirmed:
                log.warning("Feedback: the microphones hear the loudspeakers, so playback is muted. Use headphones.")
        self._tell_of_faults()
        for sentence in self._news.of(self.status):
            log.warning("%s", sentence)
        self._steer()
        self._watchdog.check()
        self.ended |= finished

    @property
    def error(self) -> Exception | None:
        """What has ended one of the threads, and so the run."""
        return next((worker.error for worker in self._workers if worker.error), None)

    def fail(self, error: RtsepError) -> None:
        """Say so now, and in the summary."""
        log.error("rtsep: %s", error)
        self.errors.append(str(error))

    def listen(self, choice: str) -> None:
        """A choice of the mixer's. Also ends the muting that feedback caused."""
        self.listening, self.guard = choice, FeedbackGuard(self.engine.route.samplerate)

    @property
    def time_s(self) -> float:
        return self.engine.frames / self.engine.route.samplerate

    @property
    def delay_ms(self) -> float:
        """From the microphones to the output, as far as the devices report their share truly."""
        engine, rate = self.engine, self.engine.route.samplerate
        devices_s = max(sum(stream.reported_s for stream in self._streams), engine.blocksize / rate)
        return 1000 * (engine.separator.latency / rate + devices_s + engine.state.headphones.delay_s)

    def summary(self) -> dict[str, Any]:
        route, recording, status = self.engine.route, self.recorder, self.status
        gaps = recording.gaps if recording else []
        return {
            "input": route.input and route.input.name,
            "output": route.output and route.output.name,
            "samplerate": route.samplerate,
            "blocksize": self.engine.blocksize,
            "seconds": round(self.time_s, 3),
            "delay_ms": round(self.delay_ms, 2),
            "state": status.state,
            "fault": status.fault,
            "separation_db": status.separation_db,
            "offset_ms": round(status.offset_ms, 2),
            "kept": [k for k, source in enumerate(status.sources, 1) if source.kept and source.delay_ms is not None],
            "dropouts": self.engine.dropouts,
            "dropped_frames": self.engine.frames - recording.frames + sum(n for _, n in gaps) if recording else 0,
            "gaps": [{"start_s": start / route.samplerate, "seconds": n / route.samplerate} for start, n in gaps],
            "updater_stalls": self.engine.stalls,
            "updater_failures": self.engine.updater.failures + self.engine.separator.failures,
            "muted_by_feedback": self.guard.confirmed,
            "recordings": [str(path) for path in recording.paths] if recording else [],
            "errors": self.errors + ([str(recording.error)] if recording and recording.error else []),
        }

    def _tell_of_faults(self) -> None:
        """Of each only once, since a microphone with a noise gate falls silent in every pause."""
        fault = self.status.fault
        if fault and fault not in self._told:
            log.warning(MESSAGES[fault].at_device)
            self._told.append(fault)
        elif not fault and self._told and self._told[-1]:
            log.info("The input is in order again.")
            self._told.append(None)

    def _steer(self) -> None:
        if (choice := "muted" if self.guard.muting else self.listening) != self._steered:
            self.engine.mixer.listen(choice)
            self._steered = choice

    def _announce(self, last: bool = False) -> None:
        """In a thread of its own, since a listener may hold it up."""
        try:
            if self._announcer and last:
                self._announcer.close()
            elif self._announcer:
                self._announcer.update(self.time_s, self.status)
        except RtsepError as error:
            self.fail(error)
            self._announcer = None
