"""Options that several commands share, and what is built from them."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rtsep.errors import AudioError, OptionError
from rtsep.methods import DEFAULT_METHOD, LIVE_METHODS, METHODS
from rtsep.options import DENOISE_DB, KEEPS, MOST_CHANNELS, SPACINGS_M, most_outputs
lazy from rtsep.files.outputs import check_writable
lazy from rtsep.filters import Filters
lazy from rtsep.streaming.separator import Separator

SEAT_FILE = "FILE.json"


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


def one_of(choices: Sequence[str]) -> Callable[[str], str]:
    """An argument's type. The choice SEAT_FILE stands for any name with its extension."""

    def parse(text: str) -> str:
        if (SEAT_FILE if text.endswith(".json") else text) not in choices:
            raise argparse.ArgumentTypeError(f"invalid choice: {text!r} (choose from {', '.join(choices)})")
        return text

    return parse


def channel_list(text: str) -> tuple[int, ...]:
    """Channels that count from 1, such as 3,4."""
    channels = tuple(int(part) if part.strip().isdecimal() else 0 for part in text.split(","))
    if min(channels) < 1 or len(set(channels)) < len(channels) or len(channels) > MOST_CHANNELS:
        raise argparse.ArgumentTypeError(f"must be different numbers from 1 up, such as 3,4, not {text!r}")
    return channels


def position_list(text: str) -> list[list[float]]:
    """Such as "0.03,0 0,0.03". argparse reports the ValueError of anything else."""
    return [list(map(float, position.split(","))) for position in text.split()]


def add_channels(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--channels", type=channel_list, metavar="3,4", help="the microphones' channels, from 1 up")


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace files that exist already")


def add_separation(
    parser: argparse.ArgumentParser,
    methods: Sequence[str] = LIVE_METHODS,
    events: str = "as JSON lines",
    seats: Sequence[str] = (),
) -> None:
    """The options that `live`, `stream` and `separate` share. `seats` are the ways in which --keep can name one."""
    add = parser.add_argument_group("separation").add_argument
    add("--method", choices=methods, default=DEFAULT_METHOD, help="default: %(default)s")
    add("--sources", type=number(2, MOST_CHANNELS, int), metavar="N", help="talkers; default: by the microphones")
    add("--suppress", action="store_true", help="throw away more of the other sources, at a little cost in tone")
    denoising = f"also remove noise from all around, by at most DB decibels; default: {DENOISE_DB:g}"
    add("--denoise", type=number(0, 100), nargs="?", const=DENOISE_DB, default=0.0, metavar="DB", help=denoising)
    keeping = "keep one voice, chosen by where it is; left is the first microphone's side"
    keeping += f"; `rtsep me` sets up {' and '.join(seats)}" if seats else ""
    add("--keep", type=one_of([*KEEPS, *seats]), metavar="|".join([*KEEPS, *seats]), help=keeping)
    add("--filters", type=Path, metavar="FILE", help="start from saved filters")
    add("--freeze", action="store_true", help="use those filters as they are, and learn nothing")
    add("--save-filters", type=Path, metavar="FILE", help="save the filters at the end")
    add("--events", type=Path, metavar="FILE", help=f"write who is active when and from where, {events}")
    add("--spacing", type=number(*SPACINGS_M), metavar="METRES", help="between the microphones; gives angles")
    add("--positions", type=position_list, metavar="'X,Y X,Y ...'", help="of an array's microphones, in metres")
    add_overwrite(parser)


def check_separation(args: argparse.Namespace, inputs: Sequence[Path] = ()) -> Filters | None:
    """Refuse now what would otherwise fail after the work is done. Returns the filters to start from."""
    if args.freeze and not args.filters:
        raise OptionError("--freeze needs filters to hold: give --filters FILE")
    if args.events and args.save_filters and args.events.resolve() == args.save_filters.resolve():
        raise OptionError("--events and --save-filters name the same file")
    if args.keep not in (None, "me", *KEEPS):
        inputs = [*inputs, Path(args.keep)]
    if args.events:
        check_writable(args.events, args.overwrite, [*inputs, *filter(None, [args.filters])])
    if args.save_filters:
        check_writable(args.save_filters, args.overwrite, inputs)
    filters = Filters.load(args.filters) if args.filters else None
    if filters:
        if args.sources not in (None, len(filters.taps)):
            raise OptionError(f"the filters make {len(filters.taps)} sources, not {args.sources}: leave out --sources")
        args.sources = len(filters.taps)
    return filters


def save_filters(filters: Filters | None, path: Path) -> None:
    """Only such as separate, since they may be replacing a rig's good ones."""
    if not (filters and filters.separating):
        raise AudioError(f"nothing was learned, so no filters were saved to {path}: let two sources sound first")
    filters.save(path)


def engine_options(args: argparse.Namespace, filters: Filters | None) -> dict[str, Any]:
    """What every engine takes of the options of `add_separation`. `filters` come from `check_separation`."""
    names = "method", "sources", "suppress", "denoise", "spacing", "positions"
    return {name: getattr(args, name) for name in names} | {"filters": filters, "frozen": args.freeze}


def build_separator(samplerate: int, microphones: int, sources: int | None, frozen: bool, **options: Any) -> Separator:
    """From `engine_options`, and any others of a Separator."""
    separator = Separator(samplerate, microphones=microphones, sources=most_outputs(microphones, sources), **options)
    separator.frozen = frozen
    return separator


def add_settings(parser: argparse.ArgumentParser, methods: Sequence[str]) -> None:
    """A flag for each of these methods' own options. A name that two of them use goes to the first."""
    added = set()
    for method in methods:
        group = parser.add_argument_group(f"options of {method}")
        for name, (default, limits, meaning) in METHODS[method].settings.items():
            if name not in added:
                added.add(name)
                named = isinstance(limits[0], str)
                kind = str if named else number(limits[0], limits[1], type(limits[0]))
                values: dict[str, Any] = {"choices": limits} if named else {"metavar": "N"}
                help = meaning if default is None else f"{meaning}; default: {default}"
                group.add_argument(
                    _flag(name), dest=f"{method}.{name}", type=kind, help=help.replace("%", "%%"), **values
                )


def given_settings(args: argparse.Namespace, *chosen: str | None) -> list[dict[str, Any]]:
    """For each of the chosen methods, those of its options that were given. Any other method's are refused."""
    given = [(*key.split("."), value) for key, value in vars(args).items() if "." in key and value is not None]
    for method, name, _ in given:
        if method not in chosen:
            raise OptionError(f"{_flag(name)} is an option of {method}, which is not in use")
    return [{name: value for method, name, value in given if method == each} for each in chosen]


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
