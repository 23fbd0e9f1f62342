"""Which devices to use, and how. Nothing here touches the sound system."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rtsep.errors import DeviceError, OptionError
from rtsep.options import MOST_MICROPHONES

Side = Literal["input", "output"]

JACK, ALSA, WASAPI = "JACK Audio Connection Kit", "ALSA", "Windows WASAPI"  # as PortAudio names them


@dataclass(frozen=True)
class Device:
    number: int
    name: str
    interface: str
    inputs: int
    outputs: int
    samplerate: int  # its own
    default_for: tuple[Side, ...] = ()

    def __str__(self) -> str:
        return f"{self.name!r} (device {self.number})"

    def channels(self, side: Side) -> int:
        return self.inputs if side == "input" else self.outputs

    def opened_channels(self, side: Side, needed: int) -> int:
        """WASAPI refuses fewer than the device has, or if it may convert, mixes the others into them."""
        return self.channels(side) if self.interface == WASAPI else min(needed, self.channels(side))

    @property
    def reports_dropouts(self) -> bool:
        """For WASAPI, PortAudio never sets the callback's flags."""
        return self.interface != WASAPI


@dataclass(frozen=True)
class Route:
    """Where sound comes from and goes to. Without an input device, it is fed from a file."""

    samplerate: int
    input: Device | None = None
    output: Device | None = None
    channels: tuple[int, ...] = (1, 2)  # of the input, counting from 1
    blocksize: int = 0  # 0 leaves it to the device

    @property
    def bridged(self) -> bool:
        """Whether the output may run on another clock than the input, which PortAudio would not correct."""
        if self.input is None or self.output is None:
            return False
        if self.input.interface == self.output.interface == JACK:
            return False
        # An ALSA name such as "default" or "pulse" can stand for two cards.
        return self.input != self.output or (self.input.interface == ALSA and "(hw:" not in self.input.name)


def find(devices: Sequence[Device], side: Side, wanted: str | int | None) -> Device:
    """By number, by part of the name, or the system's default."""
    remedy = f"`rtsep devices` lists what --{side} can name"
    capable = [device for device in devices if device.channels(side)]
    if wanted is None:
        matches = [device for device in capable if side in device.default_for]
        if not matches:
            raise DeviceError(f"there is no default {side} device: connect one, or name one; {remedy}")
    elif (wanted := str(wanted)).isdecimal():
        matches = [device for device in capable if str(device.number) == (wanted.lstrip("0") or "0")]
    else:
        matches = [device for device in capable if wanted.casefold() in device.name.casefold()]
        # Windows lists a device once per interface, and WASAPI has the least delay.
        matches = [device for device in matches if device.interface == WASAPI] or matches
        matches = [device for device in matches if device.name.casefold() == wanted.casefold()] or matches
    if not matches:
        raise DeviceError(f"no {side} device matches {wanted!r}: {remedy}")
    if len(matches) > 1:
        choices = ", ".join(map(str, matches))
        raise DeviceError(f"{wanted!r} matches several {side} devices: give the number or more of the name: {choices}")
    return matches[0]


def microphone_channels(device: Device, channels: Sequence[int] | None) -> tuple[int, ...]:
    if device.inputs < 2:
        raise DeviceError(
            f"{device} has one input, and separation needs two microphones on one device: choose another with --input"
            " (`rtsep devices` marks them), or try `rtsep demo --play`"
        )
    if channels and not 2 <= len(channels) <= MOST_MICROPHONES:
        raise OptionError(f"--channels must name two to {MOST_MICROPHONES} inputs, such as 3,4, not {len(channels)}")
    return input_channels(device, channels or (1, 2))


def input_channels(device: Device, channels: Sequence[int]) -> tuple[int, ...]:
    if missing := [channel for channel in channels if channel not in range(1, device.inputs + 1)]:
        raise DeviceError(f"{device} has no input {missing[0]!r}: --channels can name 1 to {device.inputs}")
    return tuple(map(int, channels))
