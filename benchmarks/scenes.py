"""Seeded scenes: lively talkers in the simulator's rooms, from any folder of speech, and still ones in measured rooms.

Measured rooms come from a data folder, which docs/papers.md describes.
"""

import argparse
from itertools import combinations
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
from scipy.signal import oaconvolve

from benchmarks.simulator.rigs import Rig
from benchmarks.simulator.scene import LEVEL, Scene, draw
from benchmarks.simulator.sounds import draw_voices, excerpt, from_all_around, load, recordings
from benchmarks.simulator.talk import draw_spans, gate

RATE = 16000
LIVELY_RIGS = ("laptop", "table", "xy", "wide", "podcast")
VOICES = Path(__file__).with_name("voices")
MOST_TALKERS = 3  # in any scene


def add_speech(parser: argparse.ArgumentParser) -> None:
    def folder(name: str) -> Path:
        if len(recordings(Path(name))) < MOST_TALKERS:
            raise argparse.ArgumentTypeError(f"{name} holds fewer than {MOST_TALKERS} files of WAV, FLAC or Ogg")
        return Path(name)

    described = "any folder of recordings, each of one talker, such as LibriSpeech; default: six synthetic voices"
    parser.add_argument("--speech", type=folder, default=VOICES, metavar="DIR", help=described)


def add_data(parser: argparse.ArgumentParser, *parts: str) -> None:
    """A data folder, which must hold these `parts`."""

    def folder(name: str) -> Path:
        if missing := [part for part in parts if not Path(name, part).exists()]:
            raise argparse.ArgumentTypeError(f"{name} lacks {', '.join(missing)}: see docs/papers.md")
        return Path(name)

    parser.add_argument("data", type=folder, help="a folder with measured rooms, as docs/papers.md describes")


def rooms(data: Path) -> list[str]:
    return sorted(folder.name for folder in (data / "rooms").iterdir())


def angle_deg(place: Path) -> float:
    """Which side is positive differs between rooms."""
    kind, _, where = place.stem.partition("_")
    return float(where.replace("m", "-").replace("p", "+")) if kind == "az" else 45.0 if kind == "right" else -45.0


def chance(name: str, seed: int) -> np.random.Generator:
    """A generator of its own for each scene, so that no scene depends on which others are made."""
    return np.random.default_rng([crc32(name.encode()), seed])


def talkers(speech: Path, rng: np.random.Generator, seconds: float, rate: int, turns: bool = False) -> np.ndarray:
    """Two different dry voices, (source, frames), which speak all the time or in turn."""
    files = recordings(speech)
    voices = np.array([excerpt(files[index], rng, seconds, rate) for index in rng.permutation(len(files))[:2]])
    return (
        voices * [gate(spans, voices.shape[1], rate) for spans in draw_spans(rng, "turns", 2, seconds)]
        if turns
        else voices
    )


def through(dry: np.ndarray, response: np.ndarray) -> np.ndarray:
    """(frames,) through (taps, microphones), cut to the same length."""
    return oaconvolve(dry[:, None], response, axes=0)[: len(dry)]


def assemble(name: str, rate: int, images: np.ndarray | list, noise: np.ndarray | float = 0.0, snr_db=50.0) -> Scene:
    """Add up images that are already at their levels, any noise, and the microphones' own hiss."""
    images = np.array(images)
    hiss = chance(name, 0).standard_normal(images.shape[1:]) * LEVEL * 2**0.5 * 10 ** (-snr_db / 20)
    return Scene(name, rate, images, (images.sum(0) + noise + hiss).astype(np.float32))


def levelled(image: np.ndarray, gain_db: float = 0.0) -> np.ndarray:
    return image * (LEVEL * 10 ** (gain_db / 20) / image.std())


def murmur(speech: Path, rng: np.random.Generator, seconds: float, rate: int) -> np.ndarray:
    """A few voices together, backward, so that none is a talker's. From all around, they make a crowd."""
    return sum(levelled(each) for each in draw_voices(rng, recordings(speech), MOST_TALKERS, seconds, rate))[::-1]


def babble(
    speech: Path, rng: np.random.Generator, seconds: float, rate: int, spacing: float, snr_db: float
) -> np.ndarray:
    """A crowd all around two omnidirectional microphones, `snr_db` below two talkers together."""
    crowd = murmur(speech, rng, seconds, rate)
    return levelled(from_all_around(rng, crowd, rate, Rig.row(spacing)), 3 - snr_db)


def still(
    data: Path,
    room: str,
    seed: int = 0,
    seconds: float = 20,
    rate: int = 16000,
    *,
    turns: bool = False,
    places: tuple[str, str] | None = None,
    snr_db: float = 50,
) -> Scene:
    """Two talkers within 3 dB of each other who keep still, at `places` or else in two distinct directions."""
    rng, files = chance(room, seed), {path.stem: path for path in sorted((data / "rooms" / room).iterdir())}
    if places is None:
        side = {name: np.sin(np.radians(angle_deg(path))) for name, path in files.items()}
        pairs = [(a, b) for a, b in combinations(files, 2) if abs(side[a] - side[b]) > 0.45]
        places = pairs[rng.integers(len(pairs))]
    voices, gains = talkers(data / "speech", rng, seconds, rate, turns), (0, rng.uniform(-3, 3))
    images = [levelled(through(v, load(files[p], rate)), gain) for v, p, gain in zip(voices, places, gains)]
    return assemble(f"{room} {' '.join(places)}", rate, images, snr_db=snr_db)


def lively(
    speech: Path,
    rig: str,
    seed: int = 0,
    seconds: float = 30,
    *,
    talk: str = "at once",
    talkers: int = 2,
    rate: int = RATE,
    **options: Any,
) -> Scene:
    """The folder's voices in a room of the simulator's. By default they sway, 25 dB over a crowd."""
    rng = chance(f"{rig} {talk}", seed)
    sounds = draw_voices(rng, recordings(speech), talkers, seconds, rate)
    options = {"snr_db": 25, "sounds": sounds, "noise": murmur(speech, rng, seconds, rate)} | options
    return draw(rng.integers(2**31, size=2), rig, talkers, talk, seconds=seconds, rate=rate, **options)
