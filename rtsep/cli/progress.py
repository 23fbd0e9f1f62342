"""Progress bars, on standard error and only where that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

Advance = Callable[[float], None]


def printable(text: str) -> str:
    """File names may hold characters that a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


class Bars:
    """Any number of bars at once, from any thread. They vanish when done."""

    def __init__(self, display: Any = None) -> None:
        self._display = display

    @contextmanager
    def bar(self, label: str, total: float | None = None) -> Iterator[Advance]:
        """Yields a function that adds to the work done. With no total, the bar only shows that work goes on."""
        if self._display is None:
            yield lambda amount: None
            return
        task = self._display.add_task(printable(label), total=total)
        try:
            yield lambda amount: self._display.advance(task, amount)
        finally:
            self._display.remove_task(task)


@contextmanager
def bars(quiet: bool) -> Iterator[Bars]:
    if quiet or not sys.stderr.isatty():
        yield Bars()
        return
    label = TextColumn("{task.description}", markup=False)
    columns = label, BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    terminal = Console(stderr=True, soft_wrap=True)
    with Progress(*columns, console=terminal, transient=True, redirect_stdout=False) as display:
        yield Bars(display)


@contextmanager
def progress(label: str, total: float | None = None, *, quiet: bool) -> Iterator[Advance]:
    """One bar."""
    with bars(quiet) as shown, shown.bar(label, total) as advance:
        yield advance
