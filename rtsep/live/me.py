"""This is me: hearing the user alone, and where their seat before each set of microphones is kept."""

import re
from collections.abc import Iterable
from pathlib import Path

from platformdirs import user_config_path

from rtsep.errors import AudioError, OptionError
from rtsep.live.blocks import Block
from rtsep.live.devices import Route

LONGEST_NAME = 60  # characters, of up to four bytes
SPEECH_S, PATIENCE_S = 4.0, 30.0  # that a seat takes, and for which it is waited for


def lone_talker(blocks: Iterable[Block], samplerate: int) -> int:
    """Their output, once they have spoken for long enough with nobody else in the room."""
    spoken_s, crowded = 0.0, False
    for block in blocks:
        sources = block.status.sources
        talkers = [k for k, source in enumerate(sources) if source.delay_ms is not None]
        crowded = len(talkers) > 1 or bool(block.status.doubts)
        if crowded or not talkers:
            spoken_s = 0
        elif sources[talkers[0]].active:
            spoken_s += len(block.sources) / samplerate
        if spoken_s > SPEECH_S:
            return talkers[0]
        if block.start > PATIENCE_S * samplerate:
            break
    if crowded:
        raise AudioError("voices came from several places, so nobody was remembered: try again, alone and in quiet")
    raise AudioError(f"nobody was heard for {SPEECH_S:g} s, so nobody was remembered: check the input, and talk on")


def seat_path(route: Route) -> Path:
    if route.input is None:
        raise OptionError("a seat is remembered for a device: for a recording, name a file that ends in .json")
    name = re.sub(r"\(hw:\d+,\d+\)", "", route.input.name)  # ALSA numbers cards in the order of plugging
    words = "-".join(re.findall(r"\w+", name))[:LONGEST_NAME]
    return user_config_path("rtsep", appauthor=False) / f"{words}.{'-'.join(map(str, route.channels))}.json"


def remembered(route: Route) -> Path:
    if not (path := seat_path(route)).exists():
        raise OptionError(f"nobody is remembered at {route.input}: run `rtsep me` with the same --input and --channels")
    return path
