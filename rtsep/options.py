"""The names and limits of options. Free of heavy imports, so that the command line can use them for --help."""

from collections.abc import Collection
from numbers import Real

from rtsep.errors import OptionError

KEEPS = ("nearest", "front", "left", "right")
FORMATS = {"wav": "FLOAT", "wav16": "PCM_16", "wav24": "PCM_24", "flac": "PCM_24"}  # with libsndfile's subtypes
ENCODINGS = {"s16le": "<i2", "s32le": "<i4", "f32le": "<f4"}  # of raw audio, by FFmpeg's and NumPy's names
SAMPLERATES = (8_000, 192_000)
BLOCKSIZES = (1, 8192)
LONGEST_RUN_S = 10 * 365 * 86400
MOST_CHANNELS = 64
MOST_MICROPHONES, MOST_TALKERS = 8, 6  # that the tracker takes
SPACINGS_M = (0.005, 5.0)
DENOISE_DB = 20.0  # what is left of the noise hides the errors in its removal


def check_choice(name: str, value: str, choices: Collection[str]) -> str:
    if value not in choices:
        raise OptionError(f"unknown {name} {value!r}: choose from {', '.join(choices)}")
    return value


def check_range(name: str, value: float, lowest: float, highest: float) -> float:
    if not (isinstance(value, Real) and lowest <= value <= highest):
        raise OptionError(f"{name} must be a number from {lowest:g} to {highest:g}, not {value!r}")
    return value


def check_whole(name: str, value: float, lowest: int, highest: int) -> int:
    if check_range(name, value, lowest, highest) % 1:
        raise OptionError(f"{name} must be a whole number, not {value!r}")
    return int(value)


def check_samplerate(samplerate: float) -> int:
    return check_whole("the sample rate in hertz", samplerate, *SAMPLERATES)


def check_denoise(denoise: bool | float) -> float:
    """The most decibels to take off the noise."""
    return DENOISE_DB if denoise is True else check_range("denoise, in decibels,", denoise, 0, 100)


def most_outputs(microphones: int, sources: int | None) -> int:
    """Unless told how many talkers there are, an engine that can count them has room for one at each microphone."""
    return min(microphones, MOST_TALKERS) if sources is None else sources
