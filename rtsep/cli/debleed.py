"""Take the other talkers out of each microphone's track, and leave all else as it was."""

import argparse
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

lazy import numpy as np

from rtsep.cli.arguments import add_overwrite, number
from rtsep.cli.batch import Job, add_folder, run_jobs
from rtsep.errors import OptionError
lazy from rtsep.cli.microphones import Microphones, microphones_of
lazy from rtsep.files.outputs import Outputs, folded
lazy from rtsep.files.reader import open_audio
lazy from rtsep.files.replica import Replica
lazy from rtsep.files.spool import Spool
lazy from rtsep.offline.bleed import bleed_of
lazy from rtsep.offline.segments import topped_up

EXAMPLE = "rtsep debleed anna.wav ben.wav cleo.wav -o clean"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help="one for each microphone, or one with them all")
    add_folder(parser)
    add("--amount", type=number(0, 100), metavar="DB", help="turn the others down by at most so much")
    add("--no-align", dest="align", action="store_false", help="take the files to start together, on one clock")
    add_overwrite(parser)
    parser.set_defaults(jobs=1)


def run(args: argparse.Namespace) -> dict[str, Any]:
    return run_jobs(args, [args.files], partial(_debleed, args))


def _debleed(args: argparse.Namespace, job: Job) -> dict[str, Any]:
    with ExitStack() as opened:
        outputs = opened.enter_context(Outputs(args.overwrite, args.files))
        originals = {path: opened.enter_context(open_audio(path)) for path in job.paths}
        inputs = sorted(job.paths, key=lambda path: -originals[path].samplerate)  # the work is done at the first's rate
        replicas = [Replica(path) for path in inputs]
        paths = [
            args.out / (path.name if each.faithful else f"{path.stem}.wav") for path, each in zip(inputs, replicas)
        ]
        if len({folded(path.name) for path in paths}) < len(paths):
            raise OptionError("two of the results would have one name: rename a file")
        drafts = list(map(outputs.draft, paths))
        microphones = microphones_of(inputs, [originals[path] for path in inputs], args.align)
        spools = [Spool(opened.enter_context(TemporaryFile(dir=args.out))) for _ in microphones.clocks]
        _find_bleed(microphones, spools, args.amount, job)
        for k, (path, replica) in enumerate(zip(inputs, replicas)):
            channels = [k] if len(inputs) > 1 else range(len(spools))
            bleeds = [microphones.on_own_clock(m, spools[m].blocks()) for m in channels]
            replica.write(drafts[k], paths[k], originals[path], _less(job.watched(originals[path].blocks()), bleeds))
    recoded = [path.name for path, each in zip(inputs, replicas) if not each.faithful]
    warnings = microphones.warnings + [f"{name} would lose by being coded again, so it is now WAV." for name in recoded]
    summary = {"outputs": list(map(str, paths)), "samplerate": microphones.samplerate, "frames": len(spools[0])}
    return summary | {"gain_db": 0.0, "warnings": warnings}


def _find_bleed(microphones: Microphones, spools: list[Spool], amount: float | None, job: Job) -> None:
    """On the first microphone's clock. One that is not recording counts as silent."""
    blocks, rate = (block for _, block in job.watched(microphones.stretches())), microphones.samplerate
    with job.bar(microphones.seconds) as advance, microphones.naming_errors():
        for piece in bleed_of(blocks, rate, amount):
            for spool, samples in zip(spools, piece.T):
                spool.append(samples)
            advance(len(piece) / rate)


def _less(blocks: Iterator[np.ndarray], bleeds: list[Iterator[np.ndarray]]) -> Iterator[np.ndarray]:
    """Each channel less its bleed, for as long as that lasts. One bleed serves all the copies of a mono track."""
    held = [np.zeros(0, np.float32) for _ in bleeds]
    for block in blocks:
        taken = np.zeros((len(block), len(bleeds)), np.float32)
        for m, bleed in enumerate(bleeds):
            part, held[m] = np.split(topped_up(held[m], bleed, len(block)), [len(block)])
            taken[: len(part), m] = part
        yield np.where(np.isfinite(block), block, 0) - taken
