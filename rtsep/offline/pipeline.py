"""Stages that work on consecutive segments at the same time, so that one long recording uses several cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any


def pipelined(items: Iterable[Any], *stages: Callable[[Any], Any]) -> Iterator[Any]:
    """Each item through all the stages. A stage sees the items in order, on a thread of its own, so it may keep state.

    The items are read on the caller's thread, and the results are the same on any number of cores.
    """
    threads, under_way = [ThreadPoolExecutor(1) for _ in stages], deque[Future[Any]]()
    most = min(len(stages), os.process_cpu_count() or 1)
    try:
        for item in items:
            under_way.append(threads[0].submit(stages[0], item))
            for thread, stage in zip(threads[1:], stages[1:]):
                under_way[-1] = thread.submit(_after, under_way[-1], stage)
            while under_way and (len(under_way) == most or under_way[0].done()):
                yield under_way.popleft().result()
        while under_way:
            yield under_way.popleft().result()
    finally:
        for thread in threads:
            thread.shutdown(wait=False, cancel_futures=True)


def _after(earlier: Future[Any], stage: Callable[[Any], Any]) -> Any:
    return stage(earlier.result())
