"""Separate raw stereo from standard input to standard output, as it arrives."""

import argparse
import logging
import sys
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

from rtsep.cli.arguments import add_separation, build_separator, check_separation, number, save_filters
from rtsep.errors import FileError, OptionError
from rtsep.options import ENCODINGS, SAMPLERATES

if TYPE_CHECKING:
    from rtsep.streaming.separator import Separator

EXAMPLE = "arecord -t raw -f S16_LE -c 2 -r 16000 | rtsep stream --samplerate 16000 --keep left | your-recogniser"
GLANCE_S = 0.05  # how often the separator is asked for its status

log = logging.getLogger("rtsep")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--samplerate", type=number(*SAMPLERATES, int), required=True, metavar="HZ")
    parser.add_argument("--encoding", choices=ENCODINGS, default="s16le", help="in and out; default: %(default)s")
    add_separation(parser)
    parser.set_defaults(audio_on_stdout=True)


def run(args: argparse.Namespace) -> dict[str, Any]:
    from rtsep.cli.compiling import compiling

    if sys.stdin.isatty() or sys.stdout.isatty():
        raise OptionError(f"stream reads and writes raw audio, so both ends must be pipes or files, as in: {EXAMPLE}")
    filters = check_separation(args)
    with compiling(args.quiet):
        separator = build_separator(args, args.samplerate, filters)
        separator.warm_up()
    latency_ms = 1000 * separator.latency / args.samplerate
    log.info("Separating into %s, %.1f ms behind the input.", "mono" if args.keep else "stereo", latency_ms)
    try:
        frames = _filter(separator, args)
    except OSError as error:
        raise FileError(f"the stream failed: {error.strerror}") from error
    if args.save_filters:
        save_filters(separator.filters, args.save_filters)
    return {"samplerate": args.samplerate, "frames": frames, "latency_ms": latency_ms, "state": separator.status.state}


def _filter(separator: "Separator", args: argparse.Namespace) -> int:
    """Until the input ends, the reader leaves or the user interrupts. Returns the number of frames written."""
    from rtsep.dsp.faults import MESSAGES
    from rtsep.files.events import EventLog
    from rtsep.files.raw import RawWriter, read_raw
    from rtsep.streaming.keep import Keeper
    from rtsep.streaming.separator import lined_up
    from rtsep.streaming.status import News

    rate, frames, faults = args.samplerate, 0, dict(MESSAGES)
    glance, news = round(GLANCE_S * rate), News()
    keeper, out = Keeper(args.keep) if args.keep else None, RawWriter(sys.stdout.fileno(), args.encoding, rate)
    with ExitStack() as opened, suppress(BrokenPipeError, KeyboardInterrupt):
        events = opened.enter_context(EventLog(args.events, args.overwrite)) if args.events else None
        for block in lined_up(read_raw(sys.stdin.fileno(), args.encoding, glance), separator):
            out.write(keeper.voice(block, rate) if keeper else block)
            frames += len(block)
            if frames % glance < len(block):
                status = separator.status
                if keeper:
                    keeper.update(frames / rate, status)
                if events:
                    events.update(frames / rate, status)
                for sentence in news.of(status):
                    log.warning("%s", sentence)
                if status.fault in faults:
                    log.warning("%s", faults.pop(status.fault).sentence())
        if events:
            events.update(frames / rate, separator.status)
    return frames
