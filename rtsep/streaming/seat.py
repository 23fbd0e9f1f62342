"""Where the user sits before a rig's microphones, so that they are known in a later run before they have spoken."""

import json
import math
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from rtsep.dsp.baselines import baselines_of
from rtsep.errors import FileError, OptionError
from rtsep.options import KEEPS, MOST_MICROPHONES, check_whole
from rtsep.saving import saving
from rtsep.streaming.adaptation import Adaptation
from rtsep.tracking.tracks import Track

LONGEST_FILE = 10_000  # characters
LEAST_REACH = 0.08, 0.3  # a hand's breadth at arm's length, since one still talker makes the rig seem small
PASSING_S = 1.0  # for which a sound that is too short for a talker counts

Coordinates = tuple[tuple[float, float], ...]  # a delay in milliseconds and a level in nepers, on each baseline


@dataclass(frozen=True)
class Seat:
    microphones: int
    place: Coordinates
    reach: Coordinates  # how far a talker gets without becoming another. A new run needs seconds to measure it

    def __post_init__(self) -> None:
        shape = baselines_of(check_whole("microphones", self.microphones, 2, MOST_MICROPHONES)).shape
        values = np.array([self.place, self.reach], float)
        if values.shape[1:] != shape or not np.isfinite(values).all() or values[1].min() <= 0:
            raise OptionError(f"a seat's place and reach must be finite, of the shape {shape}, and the reach positive")

    def distance(self, place: Coordinates) -> float:
        """In reaches, on the baseline that shows it best."""
        return float(np.hypot(*(np.subtract(place, self.place) / self.reach).T).max())

    def save(self, path: str | PathLike[str]) -> None:
        """As JSON. An earlier file stays whole if writing fails."""
        with saving("the seat", path) as file:
            file.write(json.dumps(asdict(self)).encode())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Seat:
        try:
            with Path(path).open(encoding="utf-8") as file:
                stored = json.loads(file.read(LONGEST_FILE))
            place, reach = (tuple((float(a), float(b)) for a, b in stored[name]) for name in ("place", "reach"))
            return cls(stored["microphones"], place, reach)
        except OSError as error:
            raise FileError(f"cannot open the seat {path}: {error.strerror}") from error
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
            raise FileError(f"{path} is damaged or holds no seat: run `rtsep me` again") from error


def as_seat(keep: object, microphones: int) -> Seat:
    """Of a `keep` that is no rule."""
    if isinstance(keep, PathLike) or (isinstance(keep, str) and keep.endswith(".json")):
        keep = Seat.load(keep)
    if not isinstance(keep, Seat):
        raise OptionError(f"unknown voice to keep {keep!r}: choose from {', '.join(KEEPS)}, or give a seat or its file")
    if keep.microphones != microphones:
        raise OptionError(f"the seat is for {keep.microphones} microphones, not {microphones}: run `rtsep me` again")
    return keep


def _place(adaptation: Adaptation, track: Track) -> Coordinates:
    """At the microphones, before one of them was made to wait."""
    lag_ms = 1000 * adaptation.lag_frames / adaptation.chain.samplerate
    return tuple((float(delay_ms + lag_ms), float(level)) for delay_ms, level in track.coordinates)


def seat_of(adaptation: Adaptation, output: int) -> Seat | None:
    tracker = adaptation.tracker
    if not (track := tracker.roster.holders()[adaptation.chain.order[output]]):
        return None
    reach = np.maximum(tracker.rig.reaches([place.level for place in track.places]), LEAST_REACH)
    microphones = adaptation.chain.microphones.shape[1]
    return Seat(microphones, _place(adaptation, track), tuple((float(a), float(b)) for a, b in reach))


class Usher:
    """Knows who has been in a seat. They stay its owner when they lean or walk away."""

    def __init__(self, seat: Seat) -> None:
        self._seat = seat
        self._nearest: dict[Track, float] = {}

    def distances(self, adaptation: Adaptation) -> list[float]:
        """For each output, how near to the seat any of its talkers has come. Infinite for an empty one."""
        tracker, order = adaptation.tracker, adaptation.chain.order.tolist()
        distances, before, self._nearest = [math.inf] * len(order), self._nearest, {}
        holders = tracker.roster.holders()
        for track in tracker.roster.tracks:
            distance = min(self._seat.distance(_place(adaptation, track)), before.get(track, math.inf))
            if track.established:
                self._nearest[track] = distance
            if track.established or track in holders or tracker.time_s < track.last_s + PASSING_S:
                k = order.index(track.output)
                distances[k] = min(distances[k], distance)
        return distances
