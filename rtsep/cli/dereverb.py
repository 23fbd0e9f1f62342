"""Remove reverberation from recordings with any number of channels."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from rtsep.cli.arguments import add_overwrite, add_settings, given_settings
from rtsep.cli.batch import Job, add_files, run_jobs
from rtsep.methods import DEREVERB_METHODS
lazy from rtsep.files.outputs import Outputs
lazy from rtsep.files.reader import open_audio
lazy from rtsep.files.tracks import Tracks, track_path
lazy from rtsep.reverb import dereverb_blocks

EXAMPLE = "rtsep dereverb lecture.wav -o dry"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_files(parser)
    parser.add_argument("--method", choices=DEREVERB_METHODS, default=DEREVERB_METHODS[0], help="default: %(default)s")
    add_overwrite(parser)
    add_settings(parser, DEREVERB_METHODS)


def run(args: argparse.Namespace) -> dict[str, Any]:
    (options,) = given_settings(args, args.method)

    dry = partial(dereverb_blocks, method=args.method, **options)
    return run_jobs(args, [[path] for path in args.files], partial(_dereverb, args, dry))


def _dereverb(args: argparse.Namespace, dry: Callable[..., Iterator], job: Job) -> dict[str, Any]:
    path = track_path(args.out, job.stem, "dereverb", args.format)
    with Outputs(args.overwrite, args.files) as outputs, open_audio(job.paths[0], args.channels) as recording:
        rate = recording.samplerate
        with (
            Tracks(outputs, [path], rate, args.format, recording.channels) as track,
            job.bar(recording.seconds) as advance,
        ):
            for block in dry(job.watched(recording.blocks()), rate):
                track.write(block)
                advance(len(block) / rate)
            gain_db = track.finish()
    summary = {"outputs": [str(path)], "samplerate": rate, "frames": track.frames, "gain_db": gain_db}
    return summary | {"warnings": recording.warnings}
