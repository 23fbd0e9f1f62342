"""Separate live, from microphones or from a recording played in real time."""

import argparse
import gc
import logging
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rtsep.cli.arguments import add_channels, add_separation, build_separator, check_separation, number, save_filters
from rtsep.cli.signals import on_stop
from rtsep.errors import AudioError, DeviceError, OptionError, RtsepError
from rtsep.options import MOST_TALKERS, SAMPLERATES

if TYPE_CHECKING:
    from rtsep.files.recording import Recording
    from rtsep.live.devices import Route
    from rtsep.live.session import Session

EXAMPLE = "rtsep live --input USB --play --record takes"
LISTENING = "both", *map(str, range(1, MOST_TALKERS + 1)), "raw"
BLOCKSIZES = (1, 8192)
LONGEST_S = 10 * 365 * 86400
LOADING_THRESHOLD = 200_000  # new objects between collections; not never, since compiling leaves much garbage

log = logging.getLogger(__name__)


def add_devices(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--input", metavar="DEV", help="the microphones' device, by number or part of its name")
    add("--output", metavar="DEV", help="play on this device")
    add_channels(parser)
    add("--samplerate", type=number(*SAMPLERATES, int), metavar="HZ", help="default: the device's own")
    add("--blocksize", type=number(*BLOCKSIZES, int), metavar="FRAMES", help="default: the device chooses")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_devices(parser)
    add = parser.add_argument
    add("--file", type=Path, help="play this recording through the live path, in place of microphones")
    add("--play", action="store_true", help="play on the default device; use headphones, since loudspeakers howl")
    add("--listen", choices=LISTENING, help="default: both, which is all from left to right, or the kept voice")
    add("--record", type=Path, metavar="DIR", help="record the input and each source into this folder")
    add("--virtual-mic", action="store_true", help="offer each source, or the kept voice, as a microphone")
    add("--duration", type=number(0.01, LONGEST_S), metavar="SECONDS", help="default: until Ctrl-C")
    add_separation(parser)


def play_file(path: Path, args: argparse.Namespace) -> dict[str, Any]:
    """`rtsep live --file`, for other commands."""
    return run(argparse.Namespace(**vars(args) | {"file": path}))


def run(args: argparse.Namespace) -> dict[str, Any]:
    if args.file and args.input:
        raise OptionError("--file stands in for the microphones: leave out --input")
    with ExitStack() as opened:
        with _loading():
            session = _prepare(args, opened)
        with session:
            signals = opened.enter_context(_caught())  # not sooner, since starting a device can hang
            _attend(session, args, signals)
        if args.save_filters:
            try:
                save_filters(session.engine.separator.filters, args.save_filters)
            except RtsepError as error:
                session.fail(error)
    summary = session.summary()
    _sum_up(summary)
    return summary


@contextmanager
def _loading() -> Iterator[None]:
    """What is loaded stays for good, so collecting garbage in it only delays the first sound, and later the exit."""
    thresholds = gc.get_threshold()
    gc.set_threshold(LOADING_THRESHOLD)
    try:
        yield
        gc.freeze()
    finally:
        gc.set_threshold(*thresholds)


def _prepare(args: argparse.Namespace, opened: ExitStack) -> "Session":
    from rtsep.cli.compiling import compiling
    from rtsep.files.events import EventLog
    from rtsep.files.reader import open_audio
    from rtsep.live.session import Session

    filters = check_separation(args, [args.file] if args.file else [])
    recording = opened.enter_context(open_audio(args.file, args.channels)) if args.file else None
    route = _file_route(args, recording) if recording else _device_route(args)
    with compiling(args.quiet):
        separator = build_separator(
            args, route.samplerate, recording.channels if recording else len(route.channels), filters
        )
        if (args.listen or "").isdecimal() and int(args.listen) > separator.sources:
            raise OptionError(f"there is no source {args.listen} to listen to, since there are {separator.sources}")
        separator.warm_up()
        session = Session(
            separator,
            route,
            feed=(recording.blocks(), recording.samplerate) if recording else None,
            listen=args.listen,
            keep=args.keep,
            record=args.record,
            virtual=args.virtual_mic,
            events=opened.enter_context(EventLog(args.events, args.overwrite)) if args.events else None,
        )
    if args.duration:
        session.engine.stop_at(round(args.duration * route.samplerate))
    return session


def _device_route(args: argparse.Namespace) -> "Route":
    from rtsep.live.devices import Route, find, microphone_channels
    from rtsep.live.portaudio import list_devices

    devices = list_devices()
    microphones = find(devices, "input", args.input)
    channels = microphone_channels(microphones, args.channels)
    output = find(devices, "output", args.output) if args.play or args.output else None
    return Route(args.samplerate or microphones.samplerate, microphones, output, channels, args.blocksize or 0)


def _file_route(args: argparse.Namespace, recording: "Recording") -> "Route":
    """A file cannot howl, so it is played unasked, if there is anything to play it on."""
    from rtsep.live.devices import Route, find
    from rtsep.live.portaudio import list_devices

    if recording.channels == 1:
        raise AudioError(f"{args.file} is mono: separation needs two microphones")
    try:
        output = find(list_devices(), "output", args.output)
    except DeviceError as error:
        if args.play or args.output:
            raise
        log.warning("Running without sound, since %s.", error)
        output = None
    return Route(args.samplerate or (output or recording).samplerate, None, output, blocksize=args.blocksize or 0)


@contextmanager
def _caught() -> Iterator[list[int]]:
    """Signals only land in the list, so that none can break off the closing of a recording."""
    caught: list[int] = []
    with on_stop(lambda number, _: caught.append(number), always=[signal.SIGINT]):
        yield caught


def _announce(session: "Session") -> None:
    if session.virtual:
        log.info("Other programs can now choose as their microphone: %s.", ", ".join(session.virtual.names))
    if session.engine.route.input and not session.engine.route.output:
        log.info("Playback is off. To listen, put on headphones and add --play, or --output DEV.")


def _attend(session: "Session", args: argparse.Namespace, signals: list[int]) -> None:
    from rtsep.cli.dashboard import Display
    from rtsep.cli.terminal import view
    from rtsep.live.session import TICK_S

    with view(Display(session, args.file), args.quiet) as show:
        _announce(session)
        while session.tick() and show() and not signals:
            time.sleep(TICK_S)


def _sum_up(summary: dict[str, Any]) -> None:
    if summary["dropouts"]:
        log.warning("Dropouts: %d. A larger --blocksize makes them rarer.", summary["dropouts"])
    if summary["updater_stalls"]:
        log.info("Learning fell behind %d time(s); the sound did not wait for it.", summary["updater_stalls"])
    for path in summary["recordings"]:
        log.info("Recorded %s", path)
