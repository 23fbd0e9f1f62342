"""Separate raw audio from standard input to standard output, as it arrives."""

import argparse
import logging
import sys
from contextlib import nullcontext, suppress
from typing import Any

from rtsep.cli.arguments import (
    SEAT_FILE,
    add_channels,
    add_separation,
    build_separator,
    check_separation,
    engine_options,
    number,
    save_filters,
)
from rtsep.errors import FileError, OptionError
from rtsep.options import ENCODINGS, MOST_CHANNELS, SAMPLERATES
lazy from rtsep.cli.compiling import compiling
lazy from rtsep.dsp.faults import MESSAGES
lazy from rtsep.files.events import EventLog
lazy from rtsep.files.raw import RawWriter, read_raw
lazy from rtsep.streaming.separator import Separator, lined_up
lazy from rtsep.streaming.status import News

EXAMPLE = "arecord -t raw -f S16_LE -c 2 -r 16000 | rtsep stream --samplerate 16000 --keep left | your-recogniser"
GLANCE_S = 0.05  # how often the separator is asked for its status

log = logging.getLogger("rtsep")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--samplerate", type=number(*SAMPLERATES, int), required=True, metavar="HZ")
    parser.add_argument("--encoding", choices=ENCODINGS, default="s16le", help="in and out; default: %(default)s")
    inputs = "channels in the input; default: %(default)s"
    parser.add_argument("--inputs", type=number(2, MOST_CHANNELS, int), default=2, metavar="N", help=inputs)
    add_channels(parser)
    add_separation(parser, seats=[SEAT_FILE])
    parser.set_defaults(audio_on_stdout=True)


def run(args: argparse.Namespace) -> dict[str, Any]:
    if sys.stdin.isatty() or sys.stdout.isatty():
        raise OptionError(f"stream reads and writes raw audio, so both ends must be pipes or files, as in: {EXAMPLE}")
    args.channels = args.channels or range(1, args.inputs + 1)
    if max(args.channels) > args.inputs:
        raise OptionError(f"there is no channel {max(args.channels)}: say how many the input has with --inputs")
    options = engine_options(args, check_separation(args))
    events = args.events and EventLog(args.events, args.overwrite)
    options |= {"keep": args.keep, "on_event": events and events.write}
    with compiling(args.quiet):
        separator = build_separator(args.samplerate, len(args.channels), **options)
        separator.warm_up()
    latency_ms = 1000 * separator.latency / args.samplerate
    layout = "mono" if args.keep else "stereo" if separator.sources == 2 else f"{separator.sources} channels"
    log.info("Separating into %s, %.1f ms behind the input.", layout, latency_ms)
    with events or nullcontext(), separator:
        try:
            frames = _filter(separator, args)
        except OSError as error:
            raise FileError(f"the stream failed: {error.strerror}") from error
    if args.save_filters:
        save_filters(separator.filters, args.save_filters)
    return {"samplerate": args.samplerate, "frames": frames, "latency_ms": latency_ms, "state": separator.status.state}


def _filter(separator: Separator, args: argparse.Namespace) -> int:
    """Until the input ends, the reader leaves or the user interrupts. Returns the number of frames written."""
    rate, frames, faults = args.samplerate, 0, dict(MESSAGES)
    glance, news = round(GLANCE_S * rate), News()
    out = RawWriter(sys.stdout.fileno(), args.encoding, rate)
    columns, blocks = [m - 1 for m in args.channels], read_raw(sys.stdin.fileno(), args.encoding, glance, args.inputs)
    with suppress(BrokenPipeError, KeyboardInterrupt):
        for block in lined_up((each.take(columns, 1) for each in blocks), separator):
            out.write(block)
            frames += len(block)
            if frames % glance < len(block):
                status = separator.status
                for sentence in news.of(status):
                    log.warning("%s", sentence)
                if status.fault in faults:
                    log.warning("%s", faults.pop(status.fault).sentence())
    return frames
