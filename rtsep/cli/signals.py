"""The signals that ask a command to stop: Ctrl-C, Ctrl-Break on Windows, `kill`, and a terminal that closes."""

import signal
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from typing import Any

INTERRUPTED = 130  # the exit status that shells expect


@contextmanager
def on_stop(handler: Callable[[int, Any], object], always: Container[int] = ()) -> Iterator[None]:
    """A signal that is ignored, as under nohup or in a script's background job, stays so unless it is in `always`."""
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]
    heeded = [number for number in numbers if number in always or signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, handler) for number in heeded}
    try:
        yield
    finally:
        for number, usual in before.items():
            signal.signal(number, usual)
