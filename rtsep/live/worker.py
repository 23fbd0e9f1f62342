"""A thread that repeats one step."""

import threading
from collections.abc import Callable


class Worker:
    """Runs `step` every `interval_s` inside a `with` block, and once more at its end.

    An exception ends the thread and is kept in `error`. Leaving the block waits for at most `patience_s`.
    """

    def __init__(self, step: Callable[[], object], interval_s: float, patience_s: float | None = 0.3) -> None:
        self.error: Exception | None = None
        self._step, self._interval_s, self._patience_s = step, interval_s, patience_s
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=step.__qualname__, daemon=True)

    def __enter__(self) -> "Worker":
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        self._thread.join(self._patience_s)

    def _run(self) -> None:
        try:
            while not self._stopping.wait(self._interval_s):
                self._step()
            self._step()
        except Exception as error:
            self.error = error
