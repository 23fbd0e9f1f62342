"""Tells of the first compilation, which is long. Once the machine code is cached, nothing shows."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from numba.core import event

from rtsep.cli.progress import progress

log = logging.getLogger(__name__)


class _Announcer(event.Listener):
    def __init__(self, shown: ExitStack, quiet: bool) -> None:
        self._shown, self._quiet, self._announced = shown, quiet, False

    def on_start(self, _: object) -> None:
        if not self._announced:
            self._announced = True
            log.info("Compiling for this machine. That happens once, and takes about half a minute.")
            self._shown.enter_context(progress("Compiling", quiet=self._quiet))

    def on_end(self, _: object) -> None:
        pass


@contextmanager
def compiling(quiet: bool) -> Iterator[None]:
    with ExitStack() as shown, event.install_listener("numba:compile", _Announcer(shown, quiet)):
        yield
