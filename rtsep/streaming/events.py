"""Who starts, moves and stops, as records that JSON can hold."""

from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any

from rtsep.streaming.status import MOVE_MS, SourceStatus, Status, Turn

Event = dict[str, Any]
Listener = Callable[[Event], object]


def _event(time_s: float, event: str, source: int, place: Turn | SourceStatus) -> Event:
    delay, angle = place.delay_ms, place.angle_deg
    return {
        "time": round(float(time_s), 3),
        "event": event,
        "source": source,
        "delay_ms": None if delay is None else round(float(delay), 3),
        "angle_deg": None if angle is None else round(float(angle), 1),
    }


def events_of(turns: Iterable[Turn]) -> list[Event]:
    """In the order of time."""
    ends = ((turn, *end) for turn in turns for end in ((turn.start_s, "start"), (turn.end_s, "stop")))
    return sorted((_event(time_s, kind, turn.source, turn) for turn, time_s, kind in ends), key=itemgetter("time"))


class Announcer:
    """Tells a listener of each change in a separator's status."""

    def __init__(self, listener: Listener) -> None:
        self._tell, self._time_s = listener, 0.0
        self._state: tuple[str, str | None] | None = None
        self._active: dict[int, SourceStatus] = {}  # by source, as last announced

    def update(self, time_s: float, status: Status) -> None:
        self._time_s = time_s
        if self._state != (state := (status.state, status.fault)):
            self._state = state
            self._tell({"time": round(time_s, 3), "event": "state", "state": status.state, "fault": status.fault})
        for source, now in enumerate(status.sources, 1):
            before = self._active.get(source)
            if before and not now.active:
                self._tell(_event(time_s, "stop", source, self._active.pop(source)))
            elif now.active and (before is None or _moved(before, now)):
                self._active[source] = now
                self._tell(_event(time_s, "move" if before else "start", source, now))

    def close(self) -> None:
        """End the turns that are still open."""
        for source in sorted(self._active):
            self._tell(_event(self._time_s, "stop", source, self._active.pop(source)))


def _moved(before: SourceStatus, now: SourceStatus) -> bool:
    return now.delay_ms is not None and (before.delay_ms is None or abs(now.delay_ms - before.delay_ms) > MOVE_MS)
