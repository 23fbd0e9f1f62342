"""Where results go. Nothing is replaced unasked, and no result has its final name before all of them are whole."""

import errno
import os
import secrets
import threading
import time
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Self

from rtsep.errors import FileError
from rtsep.files.writer import cannot_write

LETTING_GO_S = 10.0  # Windows removes no file that is open, and a job closes its own only between two steps

_hidden: set[Path] = set()  # the names in use by all threads
_naming = threading.RLock()


def stems(paths: Sequence[Path]) -> list[str]:
    """A different name for each input's results: its stem, with its extension or its folder where stems are shared."""
    names = [path.stem for path in paths]
    longer: tuple[Callable[[Path], str], ...] = (
        lambda path: f"{path.stem}-{path.suffix[1:]}",
        lambda path: f"{path.resolve().parent.name}-{path.stem}",
    )
    shared = Counter(map(folded, names))
    taken = set(shared)
    for stem in (stem for stem, uses in shared.items() if uses > 1):
        group = [k for k, path in enumerate(paths) if folded(path.stem) == stem]
        choices = [[rule(paths[k]) for k in group] for rule in longer]
        numbered = (name for n in count(1) if folded(name := f"{names[group[0]]}-{n}") not in taken)
        choices.append([next(numbered) for _ in group])
        chosen = next(choice for choice in choices if len(set(map(folded, choice)) - taken) == len(group))
        taken.update(map(folded, chosen))
        for k, name in zip(group, chosen):
            names[k] = name
    return names


def folded(name: str) -> str:
    """As macOS and Windows compare names."""
    return unicodedata.normalize("NFC", name).casefold()


def check_writable(path: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    try:
        if path.is_dir():
            raise cannot_write(path, errno.EISDIR)
        if path.is_file():
            if any(other.exists() and path.samefile(other) for other in inputs):
                raise FileError(f"{path} is an input, which is never replaced: choose another folder or name")
            if not overwrite:
                raise cannot_write(path, errno.EEXIST)
        if not path.parent.is_dir():
            raise FileError(f"cannot write {path}: the folder {path.parent} does not exist")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise cannot_write(path, errno.EACCES)
    except OSError as error:
        raise cannot_write(path, error.errno) from error


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise cannot_write(folder, errno.ENOTDIR if error.errno == errno.EEXIST else error.errno) from error


def abandon() -> None:
    """Remove every unfinished file, and let no other thread name one. For a process that is about to end."""
    _naming.acquire()
    unfinished, deadline_s = list(_hidden), time.monotonic() + LETTING_GO_S
    _remove(unfinished)
    while any(path.exists() for path in unfinished) and time.monotonic() < deadline_s:
        time.sleep(0.05)
        _remove(unfinished)


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        with suppress(OSError):
            path.unlink()
        _hidden.discard(path)


class Outputs:
    """Files that get their names together, when the `with` block ends well. Otherwise nothing is left of them."""

    def __init__(self, overwrite: bool, inputs: Sequence[Path] = ()) -> None:
        self._overwrite, self._inputs = overwrite, inputs
        self._drafts: dict[Path, Path] = {}
        self._scratch: list[Path] = []

    @property
    def paths(self) -> list[Path]:
        return list(self._drafts)

    def draft(self, path: Path) -> Path:
        """Where to write what will be `path`. The first call checks that it may be written."""
        if path not in self._drafts:
            check_writable(path, self._overwrite, self._inputs)
            self._drafts[path] = self.scratch(path.parent)
        return self._drafts[path]

    def discard(self, path: Path) -> None:
        """It is not to be written after all."""
        self._drafts.pop(path, None)

    def scratch(self, folder: Path) -> Path:
        """A hidden name that will be gone at the end."""
        path = folder / f".rtsep-{secrets.token_hex(8)}.partial"
        with _naming:
            _hidden.add(path)
        self._scratch.append(path)
        return path

    def write_text(self, path: Path, text: str) -> None:
        special = path.exists() and not path.is_file()  # a pipe or a terminal is written to, not replaced
        try:
            (path if special else self.draft(path)).write_text(text, "utf-8", "replace")
        except OSError as error:
            raise cannot_write(path, error.errno) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if not failure:
                with _naming:
                    self._publish()
        finally:
            _remove(self._scratch)

    def _publish(self) -> None:
        for path in self._drafts:  # again, since the work may have taken hours
            check_writable(path, self._overwrite, self._inputs)
        for path, draft in self._drafts.items():
            try:
                draft.replace(path)
            except OSError as error:
                raise cannot_write(path, error.errno) from error
