"""What the commands that turn files into files share: their options, and running many jobs on every core."""

import argparse
import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rtsep.cli.arguments import add_channels, number
from rtsep.cli.progress import Bars, bars
from rtsep.errors import OptionError, RtsepError
from rtsep.options import FORMATS

MOST_JOBS = 256

log = logging.getLogger("rtsep")


def add_files(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE... [options]"
    parser.add_argument("files", nargs="*", action="extend", type=Path, metavar="FILE", help="audio or video")
    add_folder(parser)
    parser.add_argument("--format", choices=FORMATS, default="wav", help="float (default), 16-bit or 24-bit samples")
    add_channels(parser)
    parser.add_argument(
        "--jobs", type=number(1, MOST_JOBS, int), metavar="N", help="files at once; default: one a core"
    )


def add_folder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--out", type=Path, default=Path(), metavar="DIR", help="for the results; default: here")


@dataclass(frozen=True)
class Job:
    paths: Sequence[Path]
    stem: str  # of its results
    bars: Bars
    stop: threading.Event

    def bar(self, seconds: float | None) -> Any:
        return self.bars.bar(self.paths[0].name, seconds)

    def watched(self, items: Iterable[Any]) -> Iterator[Any]:
        """Signals reach only the main thread, so the others look for an interruption between blocks."""
        for item in items:
            if self.stop.is_set():
                raise KeyboardInterrupt
            yield item


def run_jobs(
    args: argparse.Namespace, takes: Sequence[Sequence[Path]], work: Callable[[Job], dict[str, Any]]
) -> dict[str, Any]:
    """`work` returns a summary with "outputs", "gain_db" and "warnings". A job that fails does not stop the rest.

    Threads suffice, since the kernels, the FFTs and the codecs all release the interpreter lock.
    """
    from concurrent.futures import ThreadPoolExecutor

    from threadpoolctl import threadpool_limits

    from rtsep.cli.compiling import compiling
    from rtsep.files.outputs import make_folder, stems

    if not takes or not takes[0]:
        raise OptionError("name at least one FILE")
    takes = list({tuple(map(os.path.realpath, take)): take for take in takes}.values())  # named twice, done once
    make_folder(args.out)
    workers, stop = min(args.jobs or _cores(), len(takes)), threading.Event()
    with (
        bars(args.quiet) as shown,
        compiling(quiet=True),
        shown.bar("all files", len(takes)) if len(takes) > 1 else nullcontext() as advance,
    ):

        def attempt(take: Sequence[Path], stem: str) -> dict[str, Any] | str:
            outcome = _attempt(work, Job(take, stem, shown, stop))
            if advance:
                advance(1)
            return outcome

        names = stems([take[0] for take in takes])
        if workers == 1:
            outcomes = list(map(attempt, takes, names))
        else:
            with threadpool_limits(1), ThreadPoolExecutor(workers) as pool:
                try:
                    outcomes = list(pool.map(attempt, takes, names))  # cancels those not begun if it is interrupted
                finally:
                    stop.set()
    errors = [outcome for outcome in outcomes if isinstance(outcome, str)]
    if errors and len(takes) > 1:
        log.error("rtsep: %d of %d files failed", len(errors), len(takes))
    return {"files": [outcome for outcome in outcomes if isinstance(outcome, dict)], "errors": errors}


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _attempt(work: Callable[[Job], dict[str, Any]], job: Job) -> dict[str, Any] | str:
    """The job's summary, or why it failed."""
    name = " + ".join(map(str, job.paths))
    try:
        summary = work(job)
    except Exception as error:
        cause = "there is not enough memory: try --jobs 1" if isinstance(error, MemoryError) else str(error)
        message = cause if cause.startswith(tuple(f"{path} " for path in job.paths)) else f"{name}: {cause}"
        # Anything but a refusal is a fault in rtsep, and its traceback is wanted.
        log.error("rtsep: %s", message, exc_info=not isinstance(error, RtsepError | MemoryError))
        return message
    if summary["gain_db"]:
        summary["warnings"].append(f"The results are {-summary['gain_db']:.1f} dB quieter, so that they do not clip.")
    for warning in summary["warnings"]:
        log.warning("%s: %s", name, warning)
    log.info("%s -> %s", name, ", ".join(summary["outputs"]))
    return {"inputs": list(map(str, job.paths)), **summary}
