"""The callback's state, as Python sees it."""

import ctypes
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from rtsep.dsp.pinning import Pinned, pin
from rtsep.live import bridge, callback, portaudio
from rtsep.live.devices import Device, Route, Side
from rtsep.live.mixer import new_mixer
from rtsep.live.pace import new_pace
from rtsep.streaming.ring import drain, new_ring, push
from rtsep.streaming.separator import Separator
from rtsep.streaming.updater import RING_S, Updater

RECORDER_RING_S = 20.0  # how long the disk may hang before a recording has a gap
FOREVER = 2**62
LAST_CALL_S = 0.5  # no call takes this long, so a device that makes none for so long has none under way

_POINTER = ctypes.c_void_p
_Callback = ctypes.CFUNCTYPE(ctypes.c_int, _POINTER, _POINTER, ctypes.c_ulong, _POINTER, ctypes.c_ulong, _POINTER)


def _pace(device: Device | None, samplerate: int) -> np.ndarray:
    return new_pace(samplerate if device and not device.reports_dropouts else 0)


class Engine:
    """`offered` is one of the callback's constants. With `probing`, the feed is played in place of the sources."""

    def __init__(
        self,
        separator: Separator,
        route: Route,
        *,
        recording: bool = False,
        offered: int = callback.NOTHING,
        probing: bool = False,
    ) -> None:
        self.separator, self.route, rate = separator, route, route.samplerate
        self.output_rate = route.output.samplerate if route.output and route.bridged else rate
        self.mixer = mixer = new_mixer(separator.microphones, separator.shares)
        updater, monitor = (new_ring(round(RING_S * rate), mixer.width) for _ in range(2))
        self.updater = Updater(separator.learn, rate, updater, mixer.microphones)
        chain = pin(separator.chain)
        self.state = callback.new_state(
            chain.address,
            rate,
            np.resize(route.channels, separator.microphones) - 1,
            mixer,
            new_ring(round(RING_S * rate) if probing or not route.input else 0, separator.microphones),
            (updater, new_ring(round(RECORDER_RING_S * rate) * recording, mixer.width), monitor),
            bridge.new_bridge(rate, self.output_rate),
            bridge.new_bridge(rate, rate, separator.sources),
            (_pace(route.input or route.output, rate), _pace(route.output, self.output_rate)),
        )
        settings, outputs = self.state.settings, route.output.opened_channels("output", 2) if route.output else 0
        settings[callback.INPUTS] = route.input.opened_channels("input", max(route.channels)) if route.input else 0
        settings[callback.BRIDGED_OUTPUTS if route.bridged else callback.OUTPUTS] = outputs
        settings[callback.OFFERED], settings[callback.LIMIT] = offered, FOREVER
        self.pinned = Pinned((self.state, chain), pin(self.state).memory)  # it keeps the chain alive too
        # Nothing may be left to compile once sound runs.
        self._separate = callback.entry_point(callback.separate)
        self._play = callback.entry_point(callback.play) if route.bridged else 0
        self.callback = _Callback(self._separate)  # the very function that PortAudio calls
        push(monitor, drain(monitor))
        if offered:
            bridge.receive(self.state.virtual, self.state.scratch[1], 0)

    def call(self, inputs: np.ndarray) -> np.ndarray:
        """Call back as a device would, with float32 (frames, input channels). Returns (frames, output channels)."""
        outputs = np.empty((len(inputs), self.state.settings[callback.OUTPUTS]), np.float32)
        self.callback(inputs.ctypes.data, outputs.ctypes.data, len(inputs), None, 0, self.pinned.address)
        return outputs

    @contextmanager
    def streams(self) -> Iterator[list[portaudio.Stream]]:
        """Open the route's devices, and close them afterwards. They are not yet started."""
        route, settings = self.route, self.state.settings
        pacing: dict[Side, tuple[Device, int]] = {}
        bridged: dict[Side, tuple[Device, int]] = {}
        if route.input:
            pacing["input"] = route.input, int(settings[callback.INPUTS])
        if route.output:
            (bridged if route.bridged else pacing)["output"] = route.output, route.output.opened_channels("output", 2)
        opened: list[portaudio.Stream] = []
        try:
            for ends, rate, entry in (
                (pacing, route.samplerate, self._separate),
                (bridged, self.output_rate, self._play),
            ):
                if ends:
                    opened.append(portaudio.Stream(ends, rate, route.blocksize, entry, self.pinned))
            yield opened
        finally:
            portaudio.close(opened)

    def stop_at(self, frames: int) -> None:
        """From this frame on, or from an earlier limit, the callback plays silence and hands nothing on."""
        self.state.settings[callback.LIMIT] = min(frames, self.state.settings[callback.LIMIT])

    def stop(self) -> None:
        """Returns once a call that is under way has ended, so that every frame that is counted is in the taps."""
        self.stop_at(0)
        calls, deadline_s = self.state.counts[callback.CALLS], time.monotonic() + LAST_CALL_S
        while self.state.counts[callback.CALLS] == calls and time.monotonic() < deadline_s:
            time.sleep(0.001)

    @property
    def finished(self) -> bool:
        return self.frames >= int(self.state.settings[callback.LIMIT])

    @property
    def frames(self) -> int:
        return int(self.state.counts[callback.FRAMES])

    @property
    def blocksize(self) -> int:
        """Of the latest call."""
        return int(self.state.counts[callback.BLOCK])

    @property
    def heartbeats(self) -> dict[Side, int]:
        """A count for each device, which grows for as long as it lives."""
        beats: dict[Side, int] = {"input" if self.route.input else "output": int(self.state.counts[callback.CALLS])}
        if self.route.bridged:
            beats["output"] = int(self.state.headphones.counts[bridge.PULLS])
        return beats

    @property
    def dropouts(self) -> int:
        """Breaks in the sound: those that a device reported, and those where a bridge or the feed ran dry."""
        reported = self.state.counts[[callback.DROPOUTS, callback.BRIDGED_DROPOUTS]].sum()
        return int(reported + self.state.headphones.counts[bridge.BREAKS] + self.state.virtual.counts[bridge.BREAKS])

    @property
    def stalls(self) -> int:
        return int(self.state.counts[callback.STALLS])
