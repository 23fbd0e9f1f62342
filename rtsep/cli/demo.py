"""Run the live engine on two talkers in a reverberant room. Needs no microphone."""

import argparse
from pathlib import Path
from typing import Any

lazy import numpy as np
lazy import soundfile as sf

from rtsep.cli import live
from rtsep.cli.arguments import add_overwrite
from rtsep.cli.batch import add_folder
from rtsep.cli.progress import printable, progress
lazy from rtsep.cli.compiling import compiling
lazy from rtsep.dsp.blocks import overlapping
lazy from rtsep.files.outputs import Outputs, make_folder
lazy from rtsep.files.writer import AudioWriter
lazy from rtsep.filters import Filters
lazy from rtsep.metrics import bss_eval
lazy from rtsep.streaming.separator import Separator, lined_up

EXAMPLE = "rtsep demo -o demo"
SCENE = Path(__file__).with_name("demo_scene")
LEVEL = 0.04  # RMS of each talker at the microphones
HISS = LEVEL / 300
BLOCK_S = 0.008
SPANS_S = ((2, 5), (5, 10), (10, 22))  # the gain is measured over each, to show the learning


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_folder(parser)
    parser.add_argument("--play", action="store_true", help="then play the scene through the live path")
    parser.add_argument("--output", metavar="DEV", help="play on this device")
    add_overwrite(parser)


def run(args: argparse.Namespace) -> dict[str, Any]:
    with compiling(args.quiet):
        mixture, images, rate = scene()
        separator = Separator(rate)
        separator.warm_up()
    with progress("Separating", len(mixture), quiet=args.quiet) as advance:
        blocks = []
        for block in lined_up(overlapping([mixture], round(BLOCK_S * rate)), separator):
            blocks.append(block)
            advance(len(block))
    sources, gains = np.concatenate(blocks), []
    paths = _write(args, rate, mixture=mixture, source1=sources[:, :1], source2=sources[:, 1:])
    for start_s, end_s in SPANS_S:
        span = slice(start_s * rate, end_s * rate)
        scores = bss_eval(images[:, span], sources[span], rate, mixture=mixture[span])
        assert scores.sdr_gain is not None
        gains.append({"start_s": start_s, "end_s": end_s, "sdr_gain_db": float(scores.sdr_gain.mean())})
    summary = {"outputs": list(map(str, paths)), "latency_ms": 1000 * separator.latency / rate, "gains": gains}
    if not (args.json or args.quiet):
        _show(summary)
    if args.play or args.output:
        parser = argparse.ArgumentParser()
        live.add_arguments(parser)
        defaults = parser.parse_args([], argparse.Namespace(**vars(args) | {"play": True}))
        summary["errors"] = live.play_file(paths[0], defaults).get("errors", [])
    return summary


def scene() -> tuple[np.ndarray, np.ndarray, int]:
    """The mixture, each talker alone at the microphones (source, frames, microphone), and the sample rate."""
    (voices, rate), (room, _) = (sf.read(SCENE / name, dtype="float32") for name in ("voices.flac", "room.flac"))
    images = np.array(
        [Filters(taps, rate, 0).convolve(voices[:, [k]]) for k, taps in enumerate(room.T.reshape(2, 2, 1, -1))]
    )
    images *= LEVEL / images.std((1, 2), keepdims=True)
    return images.sum(0) + HISS * np.random.default_rng(0).standard_normal(images.shape[1:], np.float32), images, rate


def _write(args: argparse.Namespace, samplerate: int, **tracks: np.ndarray) -> list[Path]:
    paths = [args.out / f"demo.{role}.wav" for role in tracks]
    make_folder(args.out)
    with Outputs(args.overwrite) as outputs:
        for path, samples in zip(paths, tracks.values()):
            if not _holds(path, samples):  # so that the demo can simply be run again
                with AudioWriter(outputs.draft(path), samplerate, samples.shape[1], shown=path) as writer:
                    writer.write(samples)
    return paths


def _holds(path: Path, samples: np.ndarray) -> bool:
    """Whether this is an earlier demo's file, which ends with these very samples."""
    return path.is_file() and path.stat().st_size < 2 * samples.nbytes and path.read_bytes().endswith(samples.tobytes())


def _show(summary: dict[str, Any]) -> None:
    print(
        f"Two people talk at once in a room. The live engine separates them with {summary['latency_ms']:g} ms of delay."
    )
    print("Each comes out cleaner than at the better microphone (mean gain in SDR) by:")
    for gain in summary["gains"]:
        print(f"  {gain['sdr_gain_db']:5.1f} dB from {gain['start_s']} to {gain['end_s']} s")
    print("Listen to {}, then to {} and {}.".format(*map(printable, summary["outputs"])))
