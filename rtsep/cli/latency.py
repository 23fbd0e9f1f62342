"""Measure the delay and the processor time of live use on this machine."""

import argparse
import itertools
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

lazy import numpy as np
lazy import soxr
lazy from matplotlib.figure import Figure

from rtsep.cli.arguments import add_overwrite, number
from rtsep.cli.live import add_devices
from rtsep.cli.progress import Advance, progress
from rtsep.errors import OptionError
from rtsep.methods import DEFAULT_METHOD, LIVE_METHODS
lazy from rtsep.cli.compiling import compiling
lazy from rtsep.cli.demo import scene
lazy from rtsep.files.outputs import Outputs
lazy from rtsep.files.writer import cannot_write
lazy from rtsep.live.devices import Route, find, input_channels
lazy from rtsep.live.engine import Engine
lazy from rtsep.live.loopback import SWEEPS, measure
lazy from rtsep.live.portaudio import list_devices
lazy from rtsep.live.timing import Bench, engine_delay
lazy from rtsep.streaming.separator import Separator

EXAMPLE = "rtsep latency --samplerate 48000 --plot latency.png"
RATES = (16_000, 44_100, 48_000)
BLOCKSIZES = (32, 64, 128, 256, 512, 1024)
TIMES = {"median_us": "Median", "p99_us": "99%", "p999_us": "99.9%", "worst_us": "Worst"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--loopback", action="store_true", help="measure the round trip from --output to --input with a quiet probe")
    add_devices(parser)
    add("--seconds", type=number(0.01, 300), default=1.0, help="of sound for each row (default: %(default)g)")
    add("--method", choices=LIVE_METHODS, default=DEFAULT_METHOD, help="default: %(default)s")
    add("--suppress", action="store_true", help="with its longer post-filter")
    add("--plot", type=Path, metavar="FILE", help="draw the callback's times, as PNG, SVG or PDF")
    add_overwrite(parser)


def run(args: argparse.Namespace) -> dict[str, Any]:
    if args.loopback and args.plot:
        raise OptionError("--plot draws the callback's times: leave out --loopback")
    if not args.loopback and (args.input or args.output or args.channels):
        raise OptionError("--input, --output and --channels need --loopback")
    return _loopback(args) if args.loopback else _benchmark(args)


def _separator(args: argparse.Namespace, samplerate: int) -> Separator:
    return Separator(samplerate, args.method, suppress=args.suppress)


def _loopback(args: argparse.Namespace) -> dict[str, Any]:
    devices = list_devices()
    source, sink = find(devices, "input", args.input), find(devices, "output", args.output)
    channels = input_channels(source, args.channels or (1, 2)[: source.inputs])
    route = Route(args.samplerate or source.samplerate, source, sink, channels, args.blocksize or 0)
    with compiling(args.quiet):
        engine = Engine(_separator(args, route.samplerate), route, probing=True)
    with progress("Listening for the probe", quiet=args.quiet):
        trip = measure(engine)
    engine_ms = 1000 * engine.separator.latency / route.samplerate
    if not args.json:
        rows = {
            "Requested of the devices": trip.requested_ms,
            "Reported by the devices": trip.reported_ms,
            "Measured round trip": trip.measured_ms,
            "Engine": engine_ms,
            "Microphone to ear": trip.measured_ms + engine_ms,
        }
        _print_table(["Delay", "ms"], [[name, f"{ms:.2f}"] for name, ms in rows.items()])
        pace = f"{route.samplerate} Hz, blocks of {engine.blocksize}"
        print(f"{pace}. Heard {trip.sweeps_heard} of {SWEEPS} sweeps, within {trip.spread_ms:.2f} ms of each other.")
    return asdict(trip) | {
        "engine_ms": engine_ms,
        "microphone_to_ear_ms": trip.measured_ms + engine_ms,
        "samplerate": route.samplerate,
        "blocksize": engine.blocksize,
    }


def _benchmark(args: argparse.Namespace) -> dict[str, Any]:
    rates = (args.samplerate,) if args.samplerate else RATES
    sizes = (args.blocksize,) if args.blocksize else BLOCKSIZES
    if args.plot and args.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise OptionError(f"--plot must end in .png, .svg or .pdf, not {args.plot.name!r}")
    if args.plot and not find_spec("matplotlib"):
        raise OptionError('--plot needs matplotlib: install rtsep with its extra, as in `pip install ".[plot]"`')
    with Outputs(args.overwrite) as outputs:
        draft = outputs.draft(args.plot) if args.plot else None
        _compile(args)
        with progress("Timing", 2 * len(rates) * len(sizes), quiet=args.quiet) as advance:
            results = [_at_rate(args, rate, sizes, advance) for rate in rates]
        if not args.json:
            _print_results(results)
        if draft:
            _plot(results, draft, args.plot)
    return {"method": args.method, "suppress": args.suppress, "rates": results}


def _compile(args: argparse.Namespace) -> None:
    with compiling(args.quiet):
        separator = _separator(args, RATES[0])
        separator.warm_up()
        engine_delay(separator)


def _at_rate(args: argparse.Namespace, rate: int, sizes: tuple[int, ...], advance: Advance) -> dict[str, Any]:
    mixture, _, scene_rate = scene()
    bench, timings = Bench(_separator(args, rate), soxr.resample(mixture, scene_rate, rate)), []
    for size, busy in itertools.product(sizes, (False, True)):
        timings.append(bench.time(size, busy, args.seconds))
        advance(1)
    safe = [size for size in sizes if all(timing.safe for timing in timings if timing.blocksize == size)]
    return {
        "samplerate": rate,
        "engine_delay_ms": 1000 * engine_delay(_separator(args, rate)) / rate,
        "updater_share": bench.updater_share,
        "filter_age_median_ms": float(np.median(bench.filter_ages_ms)),
        "filter_age_worst_ms": float(bench.filter_ages_ms.max()),
        "smallest_safe_blocksize": min(safe, default=None),
        "callback": [asdict(timing) for timing in timings],
    }


def _print_results(results: list[dict[str, Any]]) -> None:
    print("The callback's time per block, in microseconds. Share: 99.9% over the deadline.")
    print("Late: blocks that missed the deadline, counting the wait for a processor.\n")
    _print_table(
        ["Rate", "Block", "Python", "Deadline", *TIMES.values(), "Share", "Late"],
        [
            [
                *(row["samplerate"], row["blocksize"], "busy" if row["busy"] else "idle"),
                *(f"{row[name]:.0f}" for name in ("deadline_us", *TIMES)),
                f"{row['p999_us'] / row['deadline_us']:.1%}",
                row["late"],
            ]
            for result in results
            for row in result["callback"]
        ],
    )
    _print_table(
        ["Rate", "Engine delay", "Updater's core", "Filter age, worst", "Smallest safe block"],
        [
            [
                result["samplerate"],
                f"{result['engine_delay_ms']:.2f} ms",
                f"{result['updater_share']:.1%}",
                f"{result['filter_age_median_ms']:.0f}, {result['filter_age_worst_ms']:.0f} ms",
                result["smallest_safe_blocksize"] or "none of these",
            ]
            for result in results
        ],
    )


def _print_table(header: list[str], rows: list[list[Any]]) -> None:
    """As Markdown, with the columns lined up."""
    widths = [max(len(str(cell)) for cell in column) for column in zip(header, *rows)]
    for row in (header, [":".rjust(width, "-") for width in widths], *rows):
        print("| " + " | ".join(str(cell).rjust(width) for cell, width in zip(row, widths)) + " |")
    print()


def _plot(results: list[dict[str, Any]], draft: Path, path: Path) -> None:
    figure = Figure(figsize=(2 + 3.5 * len(results), 4), layout="constrained")
    panels = figure.subplots(1, len(results), sharey=True, squeeze=False)[0]
    for panel, result in zip(panels, results):
        idle, busy = result["callback"][::2], result["callback"][1::2]
        sizes = [row["blocksize"] for row in idle]
        panel.loglog(sizes, [row["deadline_us"] for row in idle], "k_-", label="Deadline")
        for colour, (name, label) in enumerate(TIMES.items()):
            panel.plot(sizes, [row[name] for row in idle], f"C{colour}o-", label=label)
            panel.plot(sizes, [row[name] for row in busy], f"C{colour}x:", label=f"{label}, Python busy")
        panel.set(title=f"{result['samplerate'] / 1000:g} kHz", xlabel="Frames per block")
        panel.set_xticks(sizes, map(str, sizes))
        panel.set_xticks([], minor=True)
    panels[0].set_ylabel("The callback's time per block (µs)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    try:
        figure.savefig(draft, format=path.suffix[1:].lower())
    except OSError as error:
        raise cannot_write(path, error.errno) from error
