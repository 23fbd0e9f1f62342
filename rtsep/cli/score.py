"""Score separated files against the true sources: SDR, SIR and SAR."""

import argparse
import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import zip_longest
from pathlib import Path
from typing import Any

lazy import numpy as np

from rtsep.cli.progress import Advance, printable, progress
from rtsep.errors import FileError, OptionError
lazy from rtsep import metrics
lazy from rtsep.dsp.blocks import overlapping
lazy from rtsep.files.reader import open_audio
lazy from rtsep.files.recording import Recording
lazy from rtsep.filters import Filters

EXAMPLE = "rtsep score talk.source1.wav talk.source2.wav --references alice.wav bob.wav --mixture talk.wav"
SLACK_S = 0.25  # lengths may differ by this much, as a codec's padding makes them
HEADINGS = {"sdr": "SDR", "sir": "SIR", "sar": "SAR", "sdr_gain": "SDR gain", "sir_gain": "SIR gain"}

log = logging.getLogger("rtsep")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("estimates", nargs="+", type=Path, metavar="FILE", help="in any order; each channel is one estimate")
    truth = "a file per source, holding it at one or more microphones, or one file with a source per channel"
    add("-r", "--references", nargs="+", type=Path, required=True, metavar="FILE", help=truth)
    add("--mixture", type=Path, metavar="FILE", help="also give the gains over this recording's best microphone")
    add("--window", type=float, metavar="SECONDS", help="give medians over windows, skipping those with silence")
    add(
        "--filters",
        type=Path,
        metavar="FILE",
        help="also give the SIRI of saved filters; references must hold every microphone",
    )


def run(args: argparse.Namespace) -> dict[str, Any]:
    paths, sources = [*args.references, *args.estimates, *filter(None, [args.mixture])], len(args.references)
    summary: dict[str, Any] = {}
    with ExitStack() as stack:
        recordings = [stack.enter_context(open_audio(path)) for path in paths]
        rate, seconds = recordings[0].samplerate, recordings[0].seconds
        for path, recording in zip(paths, recordings):
            if recording.samplerate != rate:
                raise FileError(f"{path} is at {recording.samplerate} Hz and {paths[0]} at {rate} Hz: resample one")
        passes = 2 if args.filters else 1
        advance = stack.enter_context(progress("Scoring", seconds and passes * seconds, quiet=args.quiet))
        if args.filters:
            if (filters := Filters.load(args.filters)).samplerate != rate:
                raise OptionError(f"{args.filters} is for {filters.samplerate} Hz, and the references are at {rate} Hz")
            summary["siri_db"] = metrics.siri_blocks(side_by_side(paths, recordings[:sources], advance), filters)
        estimates = channel_names(args.estimates, recordings[sources:])
        references = list(map(str, args.references)) if sources > 1 else channel_names(args.references, recordings)
        channels = [r.channels for r in recordings[:sources]] if sources > 1 else [1] * len(references)
        if sources == 1 and len(estimates) < len(references):
            raise OptionError(f"the channels of {paths[0]} could be sources or microphones: give a file per source")
        blocks = side_by_side(paths, recordings, advance)
        scores = metrics.bss_eval_blocks(blocks, channels, len(estimates), rate, args.window)
    for path, recording in zip(paths, recordings):
        for warning in recording.warnings:
            log.warning("%s: %s", printable(str(path)), warning)
    figures = {name: values.tolist() for name in HEADINGS if (values := getattr(scores, name)) is not None}
    summary["sources"] = [
        {"reference": reference, "estimate": None if match is None else estimates[match]}
        | {f"{name}_db": None if math.isnan(values[k]) else values[k] for name, values in figures.items()}
        for k, (reference, match) in enumerate(zip(references, scores.order))
    ]
    if not args.json:
        show(summary, list(figures))
    return summary


def channel_names(paths: Sequence[Path], recordings: Sequence[Recording]) -> list[str]:
    return [
        f"{path}, channel {channel + 1}" if recording.channels > 1 else str(path)
        for path, recording in zip(paths, recordings)
        for channel in range(recording.channels)
    ]


def side_by_side(paths: Sequence[Path], recordings: Sequence[Recording], advance: Advance) -> Iterator[np.ndarray]:
    """All channels of all recordings, until the shortest ends."""
    rate, frames = recordings[0].samplerate, np.zeros(len(recordings), int)
    for blocks in zip_longest(*(overlapping(recording.blocks(), rate) for recording in recordings), fillvalue=()):
        lengths = list(map(len, blocks))
        frames += lengths
        if np.ptp(frames) > SLACK_S * rate:
            shortest, longest = paths[int(frames.argmin())], paths[int(frames.argmax())]
            raise FileError(f"{shortest} ends at {frames.min() / rate:.2f} s, before {longest}: cut them to one length")
        if common := min(lengths):
            yield np.hstack([block[:common] for block in blocks])
            advance(common / rate)


def show(summary: dict[str, Any], figures: list[str]) -> None:
    print(*(f"{HEADINGS[name]:>8}" for name in figures), " (dB)")
    for source in summary["sources"]:
        cells = ("-" if source[f"{name}_db"] is None else f"{source[f'{name}_db']:.1f}" for name in figures)
        pair = f" {source['reference']}: {source['estimate'] or 'silent, or without an estimate'}"
        print(*(cell.rjust(8) for cell in cells), printable(pair))
    if "siri_db" in summary:
        print(f"SIRI {summary['siri_db']:.1f} dB")
