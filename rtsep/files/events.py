"""Who is active when, and from where: JSON lines for programs to follow, and RTTM for diarisation tools."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, Self

from rtsep.files.writer import cannot_write
from rtsep.streaming.status import MOVE_MS, SourceStatus, Status, Turn


def _event(time_s: float, event: str, source: int, place: Turn | SourceStatus) -> dict[str, Any]:
    delay, angle = place.delay_ms, place.angle_deg
    return {
        "time": round(float(time_s), 3),
        "event": event,
        "source": source,
        "delay_ms": None if delay is None else round(float(delay), 3),
        "angle_deg": None if angle is None else round(float(angle), 1),
    }


def as_text(turns: Mapping[str, list[Turn]], rttm: bool) -> str:
    """The turns of several recordings, by their names."""
    names = sorted(turns)
    lines, labels = (_rttm_lines, _rttm_ids(names)) if rttm else (_json_lines, names)
    return "".join(line for name, label in zip(names, labels) for line in lines(label, turns[name]))


def _json_lines(name: str, turns: Iterable[Turn]) -> Iterator[str]:
    events = [
        _event(time, kind, t.source, t) for t in turns for time, kind in ((t.start_s, "start"), (t.end_s, "stop"))
    ]
    return (json.dumps(event | {"file": name}) + "\n" for event in sorted(events, key=lambda event: event["time"]))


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
    """Writes a line for each change in a separator's status, as it happens. `path` may be a named pipe."""

    def __init__(self, path: Path, overwrite: bool = False) -> None:
        self._path, self._time_s = path, 0.0
        self._state: tuple[str, str | None] | None = None
        self._active: dict[int, SourceStatus] = {}  # by source, as last announced
        try:
            self._file = path.open("x" if path.is_file() and not overwrite else "w", buffering=1, encoding="utf-8")
        except OSError as error:
            raise cannot_write(path, error.errno) from error

    def update(self, time_s: float, status: Status) -> None:
        self._time_s = time_s
        if self._state != (state := (status.state, status.fault)):
            self._state = state
            self._write({"time": round(time_s, 3), "event": "state", "state": status.state, "fault": status.fault})
        for source, now in enumerate(status.sources, 1):
            before = self._active.get(source)
            if before and not now.active:
                self._write(_event(time_s, "stop", source, self._active.pop(source)))
            elif now.active and (before is None or _moved(before, now)):
                self._active[source] = now
                self._write(_event(time_s, "move" if before else "start", source, now))

    def close(self) -> None:
        """End the turns that are still open."""
        try:
            for source in sorted(self._active):
                self._write(_event(self._time_s, "stop", source, self._active.pop(source)))
        finally:
            with suppress(OSError):  # each line was flushed, so a failure has been raised already
                self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _write(self, event: dict[str, Any]) -> None:
        try:
            self._file.write(json.dumps(event) + "\n")
        except BrokenPipeError:
            pass  # the sound must go on when a listener leaves
        except OSError as error:
            raise cannot_write(self._path, error.errno) from error


def _moved(before: SourceStatus, now: SourceStatus) -> bool:
    return now.delay_ms is not None and (before.delay_ms is None or abs(now.delay_ms - before.delay_ms) > MOVE_MS)
