"""All that touches PortAudio, and sounddevice's private names: only they accept a compiled callback."""

import atexit
import ctypes
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from rtsep.errors import DeviceError
from rtsep.live.devices import WASAPI, Device, Side

CLOSING_S = 0.3  # once the sound server is dead, closing never returns
SIDES: tuple[Side, Side] = ("input", "output")
USUAL_RATES = (8_000, 16_000, 22_050, 32_000, 44_100, 48_000, 88_200, 96_000, 192_000)

_unsafe = threading.Event()  # once set, PortAudio is left as it is


@cache
def _sounddevice() -> Any:
    try:
        import sounddevice
    except OSError as error:
        raise DeviceError(
            "PortAudio is missing: install it with `sudo apt install libportaudio2`, `sudo dnf install portaudio` or"
            " the like; commands for files work without it"
        ) from error
    atexit.unregister(sounddevice._exit_handler)
    atexit.register(_without_hanging, sounddevice._exit_handler, sounddevice._lib)
    return sounddevice


def list_devices() -> list[Device]:
    sd = _sounddevice()
    interfaces = sd.query_hostapis()
    preferred = next((interface for interface in interfaces if interface["name"] == WASAPI), None)
    defaults = {}
    for index, side in enumerate(SIDES):
        # With JACK holding the only card, the system has no default, but JACK has.
        numbers = [preferred[f"default_{side}_device"]] if preferred else []
        numbers += [sd.default.device[index], *(interface[f"default_{side}_device"] for interface in interfaces)]
        defaults[side] = next((number for number in numbers if number >= 0), None)
    return [
        Device(
            info["index"],
            info["name"],
            interfaces[info["hostapi"]]["name"],
            info["max_input_channels"],
            info["max_output_channels"],
            round(info["default_samplerate"]),
            tuple(side for side in SIDES if defaults[side] == info["index"]),
        )
        for info in sd.query_devices()
    ]


class Stream:
    """`ends` gives the device and the number of channels for one side or both. `state` is a `Pinned`."""

    def __init__(
        self, ends: dict[Side, tuple[Device, int]], samplerate: int, blocksize: int, callback: int, state: Any
    ) -> None:
        self._sd, self._ends, self._samplerate, self._state = _sounddevice(), ends, samplerate, state
        sides = [ends.get(side) or next(iter(ends.values())) for side in SIDES]
        self.requested_s: float = sum(
            self._sd.query_devices(device.number)[f"default_low_{side}_latency"] for side, (device, _) in ends.items()
        )

        def opened(raw: bool) -> Any:
            return self._sd._StreamBase(
                "duplex" if len(ends) == 2 else next(iter(ends)),
                samplerate,
                blocksize,
                device=[device.number for device, _ in sides],
                channels=[channels for _, channels in sides],
                dtype="float32",
                latency="low",
                extra_settings=[self._settings(device, raw) for device, _ in sides],
                callback=self._sd._ffi.cast("PaStreamCallback*", callback),
                userdata=self._sd._ffi.cast("void*", state.address),
            )

        # Windows' voice effects treat each channel apart, or mix them to one, and leave nothing to separate by.
        raw = "input" in ends and ends["input"][0].interface == WASAPI
        with self._explained():
            try:
                self._stream = opened(raw)
            except self._sd.PortAudioError:
                if not raw:
                    raise
                self._stream = opened(raw=False)  # the device has no raw mode
        latencies = self._stream.latency if len(ends) == 2 else [self._stream.latency]
        # On JACK, PortAudio takes a block off each port's latency, and wraps round if that leaves less than none.
        self.reported_s: float = sum(seconds for seconds in latencies if seconds * samplerate < 2**31)

    def start(self) -> None:
        with self._explained():
            self._stream.start()

    def _settings(self, device: Device, raw: bool = False) -> Any:
        if device.interface != WASAPI:
            return None
        settings = self._sd.WasapiSettings(auto_convert=True)  # or it refuses every rate but the device's own
        settings._streaminfo.streamOption = self._sd._lib.eStreamOptionRaw if raw else self._sd._lib.eStreamOptionNone
        return settings

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except self._sd.PortAudioError as error:
            for side, (device, channels) in self._ends.items():
                rates = [rate for rate in USUAL_RATES if self._supports(side, device, channels, rate)]
                if rates and not self._supports(side, device, channels, self._samplerate):
                    choices = " or ".join(map(str, rates))
                    raise DeviceError(
                        f"{device} cannot run at {self._samplerate} Hz: leave out --samplerate, or choose {choices}"
                    ) from error
            names = " with ".join(dict.fromkeys(str(device) for device, _ in self._ends.values()))
            cause = str(error.args[0]).split(": ")[-1].lower()
            raise DeviceError(
                f"cannot open {names} ({cause}): close other programs that use it, or choose another device"
            ) from error

    def _supports(self, side: Side, device: Device, channels: int, samplerate: int) -> bool:
        check: Callable[..., None] = getattr(self._sd, f"check_{side}_settings")
        try:
            check(device.number, channels, "float32", self._settings(device), samplerate)
        except self._sd.PortAudioError:
            return False
        return True


def close(streams: list[Stream]) -> None:
    """Returns within CLOSING_S, whatever has become of the devices."""

    def close_all() -> None:
        for stream in streams:
            # Without its server, PortAudio would abort the process on shutting down.
            if stream._sd._lib.Pa_IsStreamActive(stream._stream._ptr) != 1:
                _unsafe.set()
            stream._stream.close()

    _without_hanging(close_all, streams)


def _without_hanging(closing: Callable[[], object], in_use: object) -> None:
    if not _unsafe.is_set():
        closer = threading.Thread(target=closing, daemon=True)
        closer.start()
        closer.join(CLOSING_S)
        if closer.is_alive():
            _unsafe.set()
    if _unsafe.is_set():  # PortAudio's threads live on, so not even the interpreter's exit may free what they use
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(in_use))
