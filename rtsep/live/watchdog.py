"""When a device or its sound server dies, PortAudio raises nothing: the callbacks just stop."""

import time

from rtsep.errors import DeviceError
from rtsep.live.engine import Engine

LOST_S = 2.2  # just over the 2 s for which JACK may wait for a slow client
STARTING_S = 6.0  # a Bluetooth or suspended device takes seconds to wake
LONGEST_STEP_S = 0.5  # a longer pause between checks was this program's own, or the whole machine's


class Watchdog:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._checked_s = engine, time.monotonic()
        self._beats = engine.heartbeats
        self._patience_s = dict.fromkeys(self._beats, STARTING_S)

    def check(self) -> None:
        """Raises DeviceError once a device is lost."""
        now_s, route = time.monotonic(), self._engine.route
        step_s, self._checked_s = min(now_s - self._checked_s, LONGEST_STEP_S), now_s
        for side, beats in self._engine.heartbeats.items():
            if beats != self._beats[side]:
                self._beats[side], self._patience_s[side] = beats, LOST_S + route.blocksize / route.samplerate
            else:
                self._patience_s[side] -= step_s
            if self._patience_s[side] < 0 and (device := getattr(route, side)):
                raise DeviceError(
                    f"the {side} {device} was lost: check its cable and the sound server, then start again"
                )
