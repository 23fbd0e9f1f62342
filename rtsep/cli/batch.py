"""What the commands that turn files into files share: their options, and running many jobs on every core."""

import argparse
import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
lazy from concurrent.futures import Executor, Future, ThreadPoolExecutor

lazy from threadpoolctl import threadpool_limits

from rtsep.cli.arguments import add_channels, number
from rtsep.cli.progress import Bars, bars
from rtsep.cli.signals import INTERRUPTED
from rtsep.errors import OptionError, RtsepError
from rtsep.options import FORMATS
lazy from rtsep.cli.compiling import compiling
lazy from rtsep.files.outputs import abandon, make_folder, stems

MOST_JOBS = 256
PATIENCE_S = 1.0  # for jobs to end by themselves after an interruption
WAKING_S = 0.1

log = logging.getLogger("rtsep")


def add_files(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE... [options]"
    parser.add_argument("files", nargs="*", action="extend", type=Path, metavar="FILE", help="audio or video")
    add_folder(parser)
    parser.add_argument(
        "--format", choices=FORMATS, default="wav", help="float (default) or integer samples; FLAC has 24 bits"
    )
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
        """Ends the job at the next block after an interruption."""
        for item in items:
            if self.stop.is_set():
                raise KeyboardInterrupt
            yield item


def run_jobs(
    args: argparse.Namespace,
    takes: Sequence[Sequence[Path]],
    work: Callable[[Job], dict[str, Any]],
    conclude: Callable[[], None] = lambda: None,
) -> dict[str, Any]:
    """`work` returns a summary with "outputs", "gain_db" and "warnings". A job that fails does not stop the rest.

    `conclude` writes what the finished jobs share. It is called at the end, even after an interruption.
    Threads suffice, since the kernels, the FFTs and the codecs all release the interpreter lock.
    """
    if not takes or not takes[0]:
        raise OptionError("name at least one FILE")
    takes = list({tuple(map(os.path.realpath, take)): take for take in takes}.values())  # named twice, done once
    make_folder(args.out)
    workers, stop = min(args.jobs or os.process_cpu_count() or 1, len(takes)), threading.Event()
    with (
        _workers(workers, stop, conclude) as pool,
        threadpool_limits(1),  # the cores go to files, or to the segments of one
        bars(args.quiet) as shown,
        compiling(quiet=True),
    ):
        jobs = [Job(take, stem, shown, stop) for take, stem in zip(takes, stems([take[0] for take in takes]))]
        with (shown if len(jobs) > 1 else Bars()).bar("all files", len(jobs)) as advance:
            attempts = [pool.submit(_attempt, work, job) for job in jobs]
            outcomes = []
            for attempt in attempts:
                outcomes.append(_outcome(attempt))
                advance(1)
    errors = [outcome for outcome in outcomes if isinstance(outcome, str)]
    if errors and len(takes) > 1:
        log.error("rtsep: %d of %d files failed", len(errors), len(takes))
    return {"files": [outcome for outcome in outcomes if isinstance(outcome, dict)], "errors": errors}


@contextmanager
def _workers(count: int, stop: threading.Event, conclude: Callable[[], None]) -> Iterator[Executor]:
    """All work is off the main thread, where an interruption could strike inside a library and be lost."""
    pool = ThreadPoolExecutor(count)
    try:
        yield pool
        pool.shutdown()
    finally:  # not only for KeyboardInterrupt, which a bar on a closed terminal replaces with an error of its own
        stop.set()
        closing = threading.Thread(target=pool.shutdown, kwargs={"cancel_futures": True})
        closing.start()
        with suppress(KeyboardInterrupt):
            closing.join(PATIENCE_S)
        if closing.is_alive():  # in a long step, such as compiling
            try:
                abandon()
                conclude()
            finally:
                os._exit(INTERRUPTED)
        conclude()


def _outcome(attempt: Future[Any]) -> Any:
    """Wakes often. A wait for a lock sleeps through a signal that came just before it."""
    while True:
        with suppress(TimeoutError):
            return attempt.result(WAKING_S)


def _attempt(work: Callable[[Job], dict[str, Any]], job: Job) -> dict[str, Any] | str:
    """The job's summary, or why it failed."""
    name = " + ".join(map(str, job.paths))
    try:
        summary = work(job)
    except KeyboardInterrupt:  # kept in its future, it would hold the job's files and resamplers until exit
        return f"{name} was interrupted"
    except Exception as error:
        cause = "there is not enough memory: try --jobs 1" if isinstance(error, MemoryError) else str(error)
        message = cause if cause.startswith(tuple(f"{path} " for path in job.paths)) else f"{name}: {cause}"
        # Anything but a refusal is a fault in rtsep, and its traceback is wanted.
        log.error("rtsep: %s", message, exc_info=not isinstance(error, RtsepError | OSError | MemoryError))
        return message
    if summary["gain_db"]:
        summary["warnings"].append(f"The results are {-summary['gain_db']:.1f} dB quieter, so that they do not clip.")
    for warning in summary["warnings"]:
        log.warning("%s: %s", name, warning)
    log.info("%s -> %s", name, ", ".join(summary["outputs"]))
    return {"inputs": list(map(str, job.paths)), **summary}
