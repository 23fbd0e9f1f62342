"""Remember where you sit, for `rtsep live --keep me`. Talk alone for a few seconds."""

import argparse
import logging
from pathlib import Path
from typing import Any

from rtsep.cli.arguments import add_channels, add_overwrite
from rtsep.cli.live import add_input
from rtsep.errors import OptionError
lazy from rtsep.cli.compiling import compiling
lazy from rtsep.files.outputs import check_writable
lazy from rtsep.live.api import Live

EXAMPLE = "rtsep me --input USB"

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input(parser)
    add_channels(parser)
    add = parser.add_argument
    add("--file", type=Path, help="a recording of you alone, in place of microphones")
    add("--save", type=Path, metavar="FILE.json", help="for --keep FILE.json; default: remember it for the device")
    add_overwrite(parser)


def run(args: argparse.Namespace) -> dict[str, Any]:
    if args.save:
        if args.save.suffix != ".json":
            raise OptionError(f"--save must end in .json, not {args.save.name!r}")
        check_writable(args.save, args.overwrite, [args.file] if args.file else [])
    with compiling(args.quiet):
        live = Live(args.input, channels=args.channels, file=args.file)
    with live:
        log.info("Sit as you do in a call, and talk until this ends. Nothing else should sound.")
        path = live.remember_me(args.save)
    log.info("Remembered in %s. Now add --keep %s to `rtsep live`.", path, args.save or "me")
    return {"outputs": [str(path)]}
