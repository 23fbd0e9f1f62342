"""A thread that repeats one step."""

import threading
from collections.abc import Callable


class Worker:
    """Runs `step` every `interval_s` from `start` to `stop`, or inside a `with` block, and once more at the end.

    An exception ends the thread and is kept in `error`. Stopping waits for at most `patience_s`.
    """

    def __init__(self, step: Callable[[], object], interval_s: float, patience_s: float | None = 0.3) -> None:
        self.error: Exception | None = None
        self._step, self._interval_s, self._patience_s = step, interval_s, patience_s
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=step.__qualname__, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if threading.current_thread() is not self._thread:
            self._thread.join(self._patience_s)

    def __enter__(self) -> Worker:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _run(self) -> None:
        try:
            while not self._stopping.wait(self._interval_s):
                self._step()
            self._step()
        except Exception as error:
            self.error = error
