"""Who is active when, and from where: JSON lines for programs to follow, and RTTM for diarisation tools."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Self

from rtsep.files.writer import cannot_write, closed_pipes
from rtsep.streaming.events import Event, events_of
from rtsep.streaming.status import Turn


def as_text(turns: Mapping[str, list[Turn]], rttm: bool) -> str:
    """The turns of several recordings, by their names."""
    names = sorted(turns)
    lines, labels = (_rttm_lines, _rttm_ids(names)) if rttm else (_json_lines, names)
    return "".join(line for name, label in zip(names, labels) for line in lines(label, turns[name]))


def _json_lines(name: str, turns: Iterable[Turn]) -> Iterator[str]:
    return (json.dumps(event | {"file": name}) + "\n" for event in events_of(turns))


def _rttm_ids(names: list[str]) -> list[str]:
    """Spaces part the fields, so they become underscores. Where that gives another's name, a number is added."""
    ids: list[str] = []
    for name in names:
        plain = re.sub(r"\s", "_", name)
        choices = (f"{plain}-{n}" if n > 1 else plain for n in count(1))
        ids.append(next(each for each in choices if each == name or not (each in names or each in ids)))
    return ids


def _rttm_lines(name: str, turns: Iterable[Turn]) -> Iterator[str]:
    for turn in sorted(turns, key=lambda turn: turn.start_s):
        when = f"{turn.start_s:.3f} {turn.end_s - turn.start_s:.3f}"
        yield f"SPEAKER {name} 1 {when} <NA> <NA> source{turn.source} <NA> <NA>\n"


class EventLog:
    """Writes a line for each event, as it happens. `path` may be a named pipe, whose reader `with` waits for."""

    def __init__(self, path: Path, overwrite: bool = False) -> None:
        self._path, self._overwrite = path, overwrite

    def write(self, event: Event) -> None:
        try:
            with suppress(BrokenPipeError), closed_pipes():  # the sound must go on when a listener leaves
                self._file.write(json.dumps(event) + "\n")
        except OSError as error:
            raise cannot_write(self._path, error.errno) from error

    def __enter__(self) -> Self:
        """Only now is the file touched, so a run that is refused leaves an earlier one whole."""
        mode = "x" if self._path.is_file() and not self._overwrite else "w"
        try:
            self._file = self._path.open(mode, buffering=1, encoding="utf-8")
        except OSError as error:
            raise cannot_write(self._path, error.errno) from error
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # each line was flushed, so a failure has been raised already
            self._file.close()
