"""Separate recordings into a file for each source."""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rtsep.cli.arguments import add_separation, add_settings, check_separation, given_settings, save_filters
from rtsep.cli.batch import add_files, run_jobs
from rtsep.errors import OptionError, RtsepError
from rtsep.methods import DEREVERB_METHODS, FILE_METHODS, LIVE_METHODS, check_shape
lazy from rtsep.cli.separation import Separating
lazy from rtsep.files.outputs import make_folder

EXAMPLE = "rtsep separate interview.m4a -o tracks --report"

log = logging.getLogger("rtsep")


class MethodOrFile(argparse.Action):
    """In `--dereverb talk.wav`, argparse takes the file for the method."""

    def __call__(self, parser: argparse.ArgumentParser, args: argparse.Namespace, value: Any, _: Any = None) -> None:
        if value not in DEREVERB_METHODS:
            if not Path(value).exists():
                parser.error(f"--dereverb takes {' or '.join(DEREVERB_METHODS)}, and there is no file {value!r}")
            args.files, value = [*(args.files or []), Path(value)], self.const
        args.dereverb = value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_files(parser)
    add = parser.add_argument
    add("--join", action="store_true", help="the files are the microphones of one take")
    add("--no-align", dest="align", action="store_false", help="leave a recorder's late start and drift uncorrected")
    add("--streaming", action="store_true", help="use the live engine, to hear what it would do")
    dereverb = f"also remove reverberation: {' (the default) or '.join(DEREVERB_METHODS)}"
    add("--dereverb", nargs="?", const=DEREVERB_METHODS[0], action=MethodOrFile, metavar="METHOD", help=dereverb)
    add("--report", action="store_true", help="also write a web page to hear and see the result")
    add_separation(parser, FILE_METHODS, events="as JSON lines, or as RTTM if FILE ends in .rttm")
    add_settings(parser, ("t-abcd", "nlw-scng", *DEREVERB_METHODS))


def run(args: argparse.Namespace) -> dict[str, Any]:
    takes = [args.files] if args.join else [[path] for path in args.files]
    options, dereverb_options = given_settings(args, args.method, args.dereverb)
    _check(args, takes, options)

    make_folder(args.out)  # first, since events and filters may be meant to go in it
    filters = check_separation(args, args.files)
    if args.sources and not args.freeze:
        check_shape(args.method, 2, args.sources)
    separating = Separating(args, filters, options, dereverb_options)
    summary = run_jobs(args, takes, separating.run, separating.write_events)
    if args.save_filters and summary["files"]:
        try:
            save_filters(separating.learned, args.save_filters)
        except RtsepError as error:  # the tracks are there all the same
            log.error("rtsep: %s", error)
            summary["errors"].append(str(error))
        else:
            summary["files"][0]["outputs"].append(str(args.save_filters))
    return summary


def _check(args: argparse.Namespace, takes: Sequence[Sequence[Path]], options: dict[str, Any]) -> None:
    if args.join and len(args.files) < 2:
        raise OptionError("--join needs a file for each microphone")
    if args.join and args.channels and len(args.channels) != len(args.files):
        raise OptionError("with --join, --channels names one channel of each file")
    if args.streaming and args.method not in LIVE_METHODS:
        raise OptionError(f"{args.method} needs the whole file: leave out --streaming")
    if args.streaming and options:
        raise OptionError("a method's own options are for whole files: leave out --streaming")
    if args.save_filters and len(takes) > 1:
        raise OptionError("--save-filters saves the filters of one recording: name only one")
