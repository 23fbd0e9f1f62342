"""`rtsep.Live`: from the names of devices to blocks of separated sound."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any, Self

from rtsep.errors import AudioError, OptionError, RtsepError
from rtsep.files.outputs import make_folder
from rtsep.files.reader import open_audio
from rtsep.filters import Filters
from rtsep.live import me
from rtsep.live.blocks import Block
from rtsep.live.devices import Route, find, microphone_channels
from rtsep.live.portaudio import list_devices
from rtsep.live.session import BACKLOG_S, TICK_S, Session
from rtsep.options import BLOCKSIZES, LONGEST_RUN_S, check_choice, check_range, check_whole, most_outputs
from rtsep.streaming.events import Listener
from rtsep.streaming.seat import Seat
from rtsep.streaming.separator import Separator

POLL_S = TICK_S / 4  # the audio callback can wake nobody, since that takes a lock
LONGEST_BACKLOG_S = 3600

File = str | PathLike[str]


class Live:
    """Separates what a device hears, inside a `with` block. Iterating, by `for` or `async for`, gives the blocks.

    The arguments are the options of `rtsep live`, and further `options` are those of `Separator`. A reader may fall
    `backlog_s` behind before it misses sound. It never holds up playback, recordings or virtual microphones.
    """

    def __init__(
        self,
        input: str | int | None = None,
        output: str | int | None = None,
        *,
        channels: Sequence[int] | None = None,
        samplerate: int | None = None,
        blocksize: int | None = None,
        file: File | None = None,
        play: bool = False,
        listen: str | int | None = None,
        record: File | None = None,
        virtual_mic: bool = False,
        duration: float | None = None,
        keep: Seat | File | None = None,
        on_event: Listener | None = None,
        sources: int | None = None,
        filters: Filters | File | None = None,
        frozen: bool = False,
        backlog_s: float = BACKLOG_S,
        **options: Any,
    ) -> None:
        if file is not None and input is not None:
            raise OptionError("--file stands in for the microphones: leave out --input")
        blocksize = 0 if blocksize is None else check_whole("blocksize", blocksize, *BLOCKSIZES)
        filters = Filters.load(filters) if isinstance(filters, str | PathLike) else filters
        with ExitStack() as opened:
            recording = None if file is None else opened.enter_context(open_audio(file, channels))
            if recording and recording.channels == 1:
                raise AudioError(f"{file} is mono: separation needs two microphones")
            source = None if recording else find(list_devices(), "input", input)
            sink = find(list_devices(), "output", output) if play or output is not None else None
            wiring = microphone_channels(source, channels) if source else (1, 2)
            pace = source or sink or recording
            assert pace
            microphones = recording.channels if recording else len(wiring)
            rate = pace.samplerate if samplerate is None else samplerate
            self.separator = Separator(
                rate,
                microphones=microphones,
                sources=most_outputs(microphones, len(filters.taps) if filters and sources is None else sources),
                filters=filters,
                keep=me.remembered(Route(rate, source, channels=wiring)) if keep == "me" else keep,
                **options,
            )
            self.separator.frozen, self.samplerate = frozen, self.separator.samplerate
            choices = "both", "raw", *map(str, range(1, self.separator.sources + 1))
            listen = None if listen is None else check_choice("source to listen to", str(listen), choices)
            self.separator.warm_up()
            self.session = Session(
                self.separator,
                Route(self.samplerate, source, sink, wiring, blocksize),
                feed=(recording.blocks(), recording.samplerate) if recording else None,
                listen=listen,
                record=None if record is None else Path(record),
                virtual=virtual_mic,
                on_event=on_event,
                backlog_s=check_range("backlog_s", backlog_s, 0.1, LONGEST_BACKLOG_S),
            )
            if duration is not None:
                self.session.engine.stop_at(round(check_range("duration", duration, 0.01, LONGEST_RUN_S) * rate))
            self._opened, self._entered = opened.pop_all(), False

    def __enter__(self) -> Self:
        if self._entered:
            raise RtsepError("a Live runs once: make another, and give it this one's `separator.filters`")
        self._entered = True
        with self._opened:
            self._opened.enter_context(self.session)
            self._opened = self._opened.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._opened.close()

    async def __aenter__(self) -> Self:
        return self.__enter__()  # on this thread, since Windows ties devices to the one that listed them

    async def __aexit__(self, *exception: object) -> None:
        await asyncio.to_thread(self.__exit__)

    def poll(self) -> Iterator[Block | None]:
        """The blocks, and None whenever none is waiting. A failure is raised after the last block before it."""
        if not self._entered:
            raise RtsepError("sound runs only inside `with rtsep.Live(...) as live:`")
        while True:
            ended, error = self.session.ended, self.session.error  # first, or the last block could come between
            if (block := self.session.backlog.take()) or not (ended or error):
                yield block
            elif error:
                raise error
            else:
                return

    def __iter__(self) -> Iterator[Block]:
        for block in self.poll():
            if block:
                yield block
            else:
                time.sleep(POLL_S)

    async def __aiter__(self) -> AsyncIterator[Block]:
        for block in self.poll():
            await asyncio.sleep(0 if block else POLL_S)
            if block:
                yield block

    def summary(self) -> dict[str, Any]:
        """What `rtsep live --json` prints."""
        return self.session.summary()

    def remember_me(self, path: File | None = None) -> Path:
        """Hear the user talk alone, and save their seat: for `keep="me"` at this device, or at `path`."""
        place = me.seat_path(self.session.engine.route) if path is None else Path(path)
        seat = self.separator.seat(me.lone_talker(self, self.samplerate))
        make_folder(place.parent)
        seat.save(place)
        return place
