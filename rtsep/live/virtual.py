"""Microphones that other programs can choose, on PulseAudio and PipeWire.

The sound goes into a null sink, and a remapped source offers each of its channels. The sink has a clock of its own,
which paces this thread through a short pipe to pacat, and so the bridge that it reads.
"""

import os
import re
import shutil
import subprocess
import time
from contextlib import ExitStack, suppress
from typing import Self

import numpy as np

from rtsep.errors import DeviceError
from rtsep.live.bridge import Bridge, receive

SINK = "rtsep"
POSITIONS = "front-left", "front-right", "rear-left", "rear-right", "side-left", "side-right"  # of the sink's channels
BLOCK = 512  # samples; two fill the shortest pipe that Linux offers
PIPE_BYTES = 4096
SERVER_LATENCY_MS = 20
PATIENCE_S = 3.0  # for the server's answer
CLOSING_S = 0.5
GUARD_S = 0.5


class VirtualMicrophones:
    """One for each of `names`, such as source1, which other programs see as rtsep_source1."""

    def __init__(self, bridge: Bridge, names: list[str]) -> None:
        if not (shutil.which("pactl") and shutil.which("pacat")):
            raise DeviceError(
                "--virtual-mic needs PulseAudio or PipeWire, with pactl and pacat (the package pulseaudio-utils);"
                " on macOS and Windows, give --output a loopback device"
            )
        self.names = [f"{SINK}_{name}" for name in names]
        self._positions = POSITIONS[: max(len(names), 2)]
        self._bridge, self._block = bridge, np.zeros((BLOCK // len(self._positions), len(self._positions)), np.float32)
        if _is_playing():
            raise DeviceError("another rtsep offers virtual microphones already: stop it first")
        _remove(PATIENCE_S)  # what a crash left behind
        self._real_source = _field(_pactl("info"), "Default Source")
        with ExitStack() as undo:
            undo.callback(self._remove_at_exit)
            self._create(round(bridge.rates[1]))
            self._undo = undo.pop_all()

    def _create(self, samplerate: int) -> None:
        import fcntl  # not on Windows

        channels, positions = f"channels={len(self._positions)}", ",".join(self._positions)
        layout = f"rate={samplerate}", "format=float32le", channels, f"channel_map={positions}"
        _pactl(
            "load-module",
            "module-null-sink",
            f"sink_name={SINK}",
            *layout,
            f"sink_properties=device.description={SINK}",
        )
        for name, channel in zip(self.names, POSITIONS):
            wiring = f"master={SINK}.monitor", f"master_channel_map={channel}", "channel_map=mono", "channels=1"
            naming = f"source_name={name}", f"source_properties=device.description={name}"
            _pactl("load-module", "module-remap-source", *naming, *wiring, "remix=no")
        options = f"--device={SINK}", f"--rate={samplerate}", f"--latency-msec={SERVER_LATENCY_MS}"
        self._player = subprocess.Popen(
            [
                "pacat",
                "--raw",
                "--format=float32ne",
                f"--{channels}",
                f"--channel-map={positions}",
                f"--client-name={SINK}",
                *options,
            ],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # out of reach of Ctrl-C; it ends with its pipe
        )
        assert self._player.stdin
        self._pipe = self._player.stdin
        fcntl.fcntl(self._pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)

    def step(self) -> None:
        receive(self._bridge, self._block, time.perf_counter_ns())
        try:
            os.write(self._pipe.fileno(), np.clip(self._block, -1, 1).tobytes())
        except OSError as error:
            raise DeviceError("the virtual microphones were lost with their sound server: start it again") from error

    def keep_input_real(self) -> None:
        """Once a virtual microphone is made the default, the server moves rtsep's own input to it. Undo that."""
        with suppress(DeviceError):  # `step` tells of a lost server
            for stream in re.split(r"^(?=\S)", _pactl("list", "source-outputs"), flags=re.MULTILINE):
                if f'application.process.id = "{os.getpid()}"' in stream:
                    source = {row[0]: row[1] for row in _listed("sources")}.get(_field(stream, "Source"))
                    if source in self.names:
                        _pactl("move-source-output", stream.partition("#")[2].split()[0], self._real_source)
                    elif source:
                        self._real_source = source

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._player.kill()  # first, or the server would move its sound to the loudspeakers
        self._player.wait()
        self._pipe.close()
        self._undo.close()

    @staticmethod
    def _remove_at_exit() -> None:
        with suppress(DeviceError):  # a dead server has forgotten them
            _remove(CLOSING_S)


def _pactl(*arguments: str, patience_s: float = PATIENCE_S) -> str:
    in_english = os.environ | {"LC_ALL": "C"}
    try:
        done = subprocess.run(
            ["pactl", *arguments], capture_output=True, text=True, errors="replace", timeout=patience_s, env=in_english
        )
    except subprocess.TimeoutExpired as error:
        raise DeviceError("the sound server does not answer: restart PulseAudio or PipeWire") from error
    if done.returncode:
        cause = done.stderr.strip().partition("\n")[0]
        raise DeviceError(f"cannot make virtual microphones ({cause}): is PulseAudio or pipewire-pulse running?")
    return done.stdout


def _listed(kind: str, patience_s: float = PATIENCE_S) -> list[list[str]]:
    return [line.split("\t") for line in _pactl("list", "short", kind, patience_s=patience_s).splitlines()]


def _field(answer: str, name: str) -> str:
    return answer.partition(f"{name}: ")[2].partition("\n")[0]


def _is_playing() -> bool:
    """Whether our sink exists and something plays into it."""
    sinks = [row[0] for row in _listed("sinks") if row[1] == SINK]
    return bool(sinks) and any(row[1] in sinks for row in _listed("sink-inputs"))


def _remove(patience_s: float) -> None:
    """Sources before their sink, which would take them along."""
    modules = [row for row in _listed("modules", patience_s) if len(row) > 2]
    for mark in (f"master={SINK}.monitor", f"sink_name={SINK}"):
        for number, _, arguments, *_ in modules:
            if mark in arguments.split() and f"device.description={SINK}" in arguments:
                _pactl("unload-module", number, patience_s=patience_s)
