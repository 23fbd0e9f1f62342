"""Separate live, from microphones or from a recording played in real time."""

import argparse
import gc
import logging
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from rtsep.cli.arguments import (
    SEAT_FILE,
    add_channels,
    add_separation,
    check_separation,
    engine_options,
    number,
    save_filters,
)
from rtsep.cli.signals import on_stop
from rtsep.errors import DeviceError, RtsepError
from rtsep.options import BLOCKSIZES, LONGEST_RUN_S, MOST_TALKERS, SAMPLERATES
lazy from rtsep.cli.compiling import compiling
lazy from rtsep.cli.dashboard import Display
lazy from rtsep.cli.terminal import view
lazy from rtsep.files.events import EventLog
lazy from rtsep.live.api import Live
lazy from rtsep.live.devices import find
lazy from rtsep.live.portaudio import list_devices
lazy from rtsep.live.session import Session

EXAMPLE = "rtsep live --input USB --play --record takes"
LISTENING = "both", *map(str, range(1, MOST_TALKERS + 1)), "raw"
GLANCE_S = 0.05  # between looks at the keyboard
LOADING_THRESHOLD = 200_000  # new objects between collections; not never, since compiling leaves much garbage

log = logging.getLogger(__name__)


def add_input(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--input", metavar="DEV", help="the microphones' device, by number or part of its name")


def add_devices(parser: argparse.ArgumentParser) -> None:
    add_input(parser)
    add = parser.add_argument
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
    add("--duration", type=number(0.01, LONGEST_RUN_S), metavar="SECONDS", help="default: until Ctrl-C")
    add_separation(parser, seats=["me", SEAT_FILE])


def play_file(path: Path, args: argparse.Namespace) -> dict[str, Any]:
    """`rtsep live --file`, for other commands."""
    return run(argparse.Namespace(**vars(args) | {"file": path}))


def run(args: argparse.Namespace) -> dict[str, Any]:
    with ExitStack() as opened:
        with _loading():
            live = _prepare(args, opened)
        with live:
            signals = opened.enter_context(_caught())  # not sooner, since starting a device can hang
            _attend(live, args, signals)
        if args.save_filters:
            try:
                save_filters(live.separator.filters, args.save_filters)
            except RtsepError as error:
                live.session.fail(error)
    summary = live.summary()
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


def _prepare(args: argparse.Namespace, opened: ExitStack) -> Live:
    options = engine_options(args, check_separation(args, [args.file] if args.file else []))
    names = "input", "output", "channels", "samplerate", "blocksize", "file", "listen", "record", "virtual_mic"
    options |= {name: getattr(args, name) for name in (*names, "duration", "keep")}
    events = EventLog(args.events, args.overwrite) if args.events else None
    unasked = args.file and not (args.play or args.output)  # a file cannot howl
    silent = _why_not_play() if unasked else None
    with compiling(args.quiet):
        live = Live(play=not silent if unasked else args.play, on_event=events.write if events else None, **options)
    if silent:
        log.warning("Running without sound, since %s.", silent)
    if events:
        opened.enter_context(events)
    return live


def _why_not_play() -> DeviceError | None:
    try:
        find(list_devices(), "output", None)
    except DeviceError as error:
        return error
    return None


@contextmanager
def _caught() -> Iterator[list[int]]:
    """Signals only land in the list, so that none can break off the closing of a recording."""
    caught: list[int] = []
    with on_stop(lambda number, _: caught.append(number), always=[signal.SIGINT]):
        yield caught


def _announce(session: Session) -> None:
    if session.virtual:
        log.info("Other programs can now choose as their microphone: %s.", ", ".join(session.virtual.names))
        if session.engine.separator.keep == "nearest":
            log.info("A loudspeaker can be the nearest voice. To be sure of yours, run `rtsep me` and use --keep me.")
    if session.engine.route.input and not session.engine.route.output:
        log.info("Playback is off. To listen, put on headphones and add --play, or --output DEV.")


def _attend(live: Live, args: argparse.Namespace, signals: list[int]) -> None:
    display = Display(live.session, args.file)
    with view(display, args.quiet) as show:
        _announce(live.session)
        try:
            for block in live.poll():
                if block:
                    display.measure(block)
                elif signals or not show():
                    break
                else:
                    time.sleep(GLANCE_S)
        except RtsepError as error:
            live.session.fail(error)


def _sum_up(summary: dict[str, Any]) -> None:
    if summary["dropouts"]:
        log.warning("Dropouts: %d. A larger --blocksize makes them rarer.", summary["dropouts"])
    if summary["updater_stalls"]:
        log.info("Learning fell behind %d time(s); the sound did not wait for it.", summary["updater_stalls"])
    for path in summary["recordings"]:
        log.info("Recorded %s", path)
