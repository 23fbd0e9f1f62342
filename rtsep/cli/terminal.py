"""Puts the dashboard on a terminal and reads its keys, or prints plain lines where there is none."""

import itertools
import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from logging.handlers import BufferingHandler

from rich.console import Console
from rich.live import Live

from rtsep.cli.dashboard import Display
from rtsep.cli.progress import printable

GLANCES_PER_PICTURE = 2
MESSAGES = 2  # the latest so many fit on 24 rows; all are printed at the end
LINE_S = 10.0  # between plain lines while the state stays the same

log = logging.getLogger("rtsep")


@contextmanager
def view(display: Display, quiet: bool) -> Iterator[Callable[[], bool]]:
    """Yields what to call at each glance, which returns False once the user has quit."""
    console = Console(file=sys.stderr)
    if quiet or not (sys.stderr.isatty() and console.is_interactive and _in_foreground()):
        yield _plain_lines(display)
        return
    glances = itertools.count()
    with _held_messages() as messages, _keyboard() as typed, _screen(console) as screen:

        def update() -> bool:
            keys = typed().lower()
            for key in keys:
                display.press(key)
            try:
                if next(glances) % GLANCES_PER_PICTURE == 0:
                    latest = [printable(record.getMessage()) for record in messages[::-1][:MESSAGES]]
                    screen.update(display.screen(console.width, latest), refresh=True)
            except OSError:  # the terminal was closed
                return False
            return "q" not in keys

        yield update


def _plain_lines(display: Display) -> Callable[[], bool]:
    log.info("Separating %s. Ctrl-C stops.", display.title)
    told, due_s = (display.state, display.kept), time.monotonic() + LINE_S

    def update() -> bool:
        nonlocal told, due_s
        if (display.state, display.kept) != told or time.monotonic() >= due_s:
            told, due_s = (display.state, display.kept), time.monotonic() + LINE_S
            log.info("%s", display.line())
        return True

    return update


@contextmanager
def _screen(console: Console) -> Iterator[Live]:
    screen = Live(console=console, screen=True, auto_refresh=False, redirect_stdout=False, redirect_stderr=False)
    screen.start()
    try:
        yield screen
    finally:
        with suppress(OSError):
            screen.stop()


@contextmanager
def _held_messages() -> Iterator[list[logging.LogRecord]]:
    held = BufferingHandler(sys.maxsize)
    usual, log.handlers = log.handlers, [held]
    try:
        yield held.buffer
    finally:
        log.handlers = usual
        for record in held.buffer:
            log.handle(record)


if sys.platform == "win32":
    import msvcrt

    def _in_foreground() -> bool:
        return True

    @contextmanager
    def _keyboard() -> Iterator[Callable[[], str]]:
        def typed() -> str:
            key = msvcrt.getwch() if msvcrt.kbhit() else ""
            return msvcrt.getwch()[:0] if key in ("\0", "\xe0") else key  # these begin an arrow or a function key

        yield typed

else:
    import re
    import termios

    def _in_foreground() -> bool:
        """A background job that touched its terminal's settings would be stopped."""
        try:
            return os.tcgetpgrp(sys.stderr.fileno()) == os.getpgrp()
        except OSError:
            return False

    @contextmanager
    def _keyboard() -> Iterator[Callable[[], str]]:
        if not os.isatty(0):
            yield str
            return
        usual, settings = termios.tcgetattr(0), termios.tcgetattr(0)
        settings[0] &= ~termios.IXON  # Ctrl-S would hold up the watchdog
        settings[3] &= ~(termios.ICANON | termios.ECHO)
        settings[6][termios.VMIN] = settings[6][termios.VTIME] = 0  # reading never waits
        # Ctrl-Z and Ctrl-\ would leave the terminal like this.
        settings[6][termios.VSUSP] = settings[6][termios.VQUIT] = os.fpathconf(0, "PC_VDISABLE")

        def typed() -> str:
            try:
                return re.sub(r"\x1b[\[O][\d;]*.", "", os.read(0, 256).decode(errors="ignore"))  # arrows end in letters
            except OSError:
                return "q"

        termios.tcsetattr(0, termios.TCSANOW, settings)
        try:
            yield typed
        finally:
            with suppress(termios.error):
                termios.tcsetattr(0, termios.TCSAFLUSH, usual)
