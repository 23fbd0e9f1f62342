"""Options that several commands share, and what is built from them."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rtsep.errors import OptionError
from rtsep.options import DEFAULT_METHOD, KEEPS, LIVE_METHODS, MOST_CHANNELS

if TYPE_CHECKING:
    from rtsep.filters import Filters
    from rtsep.separator import Separator

SPACINGS_M = (0.005, 5.0)


def number(lowest: float, highest: float, kind: type = float) -> Callable[[str], float]:
    """An argument's type that refuses whatever lies outside the limits."""

    def parse(text: str) -> float:
        try:
            if lowest <= (value := kind(text)) <= highest:
                return value
        except ValueError:
            pass
        whole = "whole " if kind is int else ""
        raise argparse.ArgumentTypeError(f"must be a {whole}number from {lowest:g} to {highest:g}, not {text!r}")

    return parse


def channel_list(text: str) -> tuple[int, ...]:
    """Channels that count from 1, such as 3,4."""
    channels = tuple(int(part) if part.strip().isdecimal() else 0 for part in text.split(","))
    if min(channels) < 1 or len(set(channels)) < len(channels) or len(channels) > MOST_CHANNELS:
        raise argparse.ArgumentTypeError(f"must be different numbers from 1 up, such as 3,4, not {text!r}")
    return channels


def add_channels(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--channels", type=channel_list, metavar="3,4", help="the microphones' channels, from 1 up")


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace files that exist already")


def add_separation(parser: argparse.ArgumentParser, methods: Sequence[str] = LIVE_METHODS) -> None:
    """--method, --suppress, --keep, --filters, --freeze, --save-filters, --events, --spacing and --overwrite."""
    add = parser.add_argument_group("separation").add_argument
    add("--method", choices=methods, default=DEFAULT_METHOD, help="default: %(default)s")
    add("--suppress", action="store_true", help="also mask what is left of the other source")
    add("--keep", choices=KEEPS, help="keep one voice, chosen by where it is; left is the first microphone's side")
    add("--filters", type=Path, metavar="FILE", help="start from saved filters")
    add("--freeze", action="store_true", help="use those filters as they are, and learn nothing")
    add("--save-filters", type=Path, metavar="FILE", help="save the filters at the end")
    add("--events", type=Path, metavar="FILE", help="write who is active when and from where, as JSON lines")
    add("--spacing", type=number(*SPACINGS_M), metavar="METRES", help="between the microphones; gives angles")
    add_overwrite(parser)


def check_separation(args: argparse.Namespace, inputs: Sequence[Path] = ()) -> "Filters | None":
    """Refuse now what would otherwise fail after the work is done. Returns the filters to start from."""
    from rtsep.files.outputs import check_writable
    from rtsep.filters import Filters

    if args.freeze and not args.filters:
        raise OptionError("--freeze needs filters to hold: give --filters FILE")
    if args.events and args.save_filters and args.events.resolve() == args.save_filters.resolve():
        raise OptionError("--events and --save-filters name the same file")
    if args.events:
        check_writable(args.events, args.overwrite, [*inputs, *filter(None, [args.filters])])
    if args.save_filters:
        check_writable(args.save_filters, args.overwrite, inputs)
    return Filters.load(args.filters) if args.filters else None


def build_separator(args: argparse.Namespace, samplerate: int, filters: "Filters | None") -> "Separator":
    """The live engine that the options of `add_separation` ask for. `filters` come from `check_separation`."""
    from rtsep.separator import Separator

    separator = Separator(samplerate, args.method, suppress=args.suppress, filters=filters, spacing=args.spacing)
    separator.frozen = args.freeze
    return separator
