"""The entry point, and what every command shares: --quiet, --json and how errors end.

A command is a module whose docstring is its help. It has EXAMPLE, `add_arguments(parser)` and `run(args)`, which
returns the summary that --json prints; a summary with "errors" in it makes the exit status 1. A command imports
anything heavy lazily, so that --help stays quick.
"""

import argparse
import atexit
import gc
import glob
import io
import json
import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from rtsep import __version__
from rtsep.cli.progress import printable
from rtsep.cli.signals import INTERRUPTED, on_stop
from rtsep.errors import RtsepError

COMMANDS = ("demo", "devices", "live", "me", "separate", "debleed", "dereverb", "stream", "latency", "score")

log = logging.getLogger("rtsep")


class Messages(logging.Handler):
    """Looks up standard error for each line, since a progress bar replaces it in order to print above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        sys.stderr.write(printable(self.format(record)) + "\n")


class Layout(argparse.HelpFormatter):
    def _fill_text(self, text: str, width: int, indent: str) -> str:
        return text if text.startswith("example:") else super()._fill_text(text, width, indent)  # to be copied whole


class Parser(argparse.ArgumentParser):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(formatter_class=Layout, allow_abbrev=False, **kwargs)

    def error(self, message: str) -> NoReturn:
        """One line, like every other refusal."""
        self.exit(2, printable(f"{self.prog}: {message}; see {self.prog} --help\n"))


def build_parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="rtsep", description="Separate the talkers whom several microphones hear.", epilog="example: rtsep demo"
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = import_module(f"rtsep.cli.{name}")
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, epilog=f"example: {module.EXAMPLE}"
        )
        module.add_arguments(command)
        command.add_argument("-q", "--quiet", action="store_true", help="print only warnings and errors")
        command.add_argument("--json", action="store_true", help="print one summary object on standard output")
        command.set_defaults(run=module.run)
    for each in (parser, *commands.choices.values()):
        each.add_argument("--version", action="version", version=f"rtsep {__version__}")
    return parser


def expanded(arguments: Sequence[str]) -> list[str]:
    """With * and ? matched against files, which the shells of Windows leave to each program. Brackets are plain."""
    matches = (sorted(glob.glob(each.replace("[", "[[]"))) if {*each} & {*"*?"} else [] for each in arguments)  # noqa: PTH207
    return [name for each, names in zip(arguments, matches) for name in names or [each]]


def main(arguments: Sequence[str] | None = None) -> int:
    atexit.register(gc.freeze)  # spares a last sweep over numba's objects, a fifth of a short run
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every console has the Greek letters of the help
    arguments = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    args = build_parser().parse_args(expanded(arguments) if os.name == "nt" else arguments)
    log.handlers = [Messages()]
    log.setLevel(logging.WARNING if args.quiet else logging.INFO)
    try:
        with on_stop(signal.default_int_handler):  # each cleans up, as Ctrl-C does
            summary = args.run(args)
    except RtsepError as error:
        log.error("rtsep: %s", error)
        summary = {"errors": [str(error)]}
    except KeyboardInterrupt:
        return INTERRUPTED
    if args.json:
        print(json.dumps(summary), file=sys.stderr if "audio_on_stdout" in args else sys.stdout)
    return 1 if summary.get("errors") else 0
