"""Dereverberation beside nara_wpe, and before or after separation.

Quality is extended STOI, in points of 100, against the direct sound and the first 50 ms of echoes.
"""

from functools import partial
from pathlib import Path

import numpy as np
from pystoi import stoi

import rtsep
from benchmarks import peers, scenes
from benchmarks.page import table

RATE, SECONDS, EARLY_S = 16_000, 15, 0.05
ROOMS = ("surrey_anechoic", "surrey_roomA", "simulated_table", "surrey_roomB", "rostock_kemar", "air_stairway")


METHODS = {
    "`wpe`": partial(rtsep.dereverb, samplerate=RATE),
    "nara_wpe, 60 taps": partial(peers.nara_wpe, taps=60, delay=6),
    "nara_wpe, 10 taps": partial(peers.nara_wpe, taps=10, delay=3),
    "`subtraction`": partial(rtsep.dereverb, samplerate=RATE, method="subtraction"),
    "`subtraction`, γ = 1": partial(rtsep.dereverb, samplerate=RATE, method="subtraction", gamma=1),
}


def talkers(data: Path, room: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Two talkers' images at one level, and their early parts."""
    rng, images, early = scenes.chance(room, seed), [], []
    for dry, place in zip(
        scenes.talkers(data / "speech", rng, SECONDS, RATE), scenes.still(data, room, seed, 1).name.split()[1:]
    ):
        response = scenes.load(data / "rooms" / room / f"{place}.flac", RATE)
        images.append(scenes.levelled(scenes.through(dry, response)))
        early.append(scenes.through(dry, response[: abs(response).max(1).argmax() + round(EARLY_S * RATE)]))
    return np.array(images), np.array(early)


def points(early: np.ndarray, y: np.ndarray) -> float:
    return 100 * stoi(early, y, RATE, extended=True)


def matched(early: np.ndarray, y: np.ndarray) -> float:
    """The mean over both talkers, in the better order, each against the microphone that suits it."""
    pairs = np.array([[max(points(at, output) for at in talker.T) for output in y.T] for talker in early])
    return max(np.trace(pairs), np.trace(pairs[::-1])) / 2


def one_talker(data: Path, seed: int) -> None:
    gains = {name: [] for name in METHODS}
    for room in ROOMS:
        images, early = talkers(data, room, seed)
        x, wanted = scenes.assemble(room, RATE, images[:1]).mixture, early[0, :, 0]
        for name, method in METHODS.items():
            gains[name].append(points(wanted, method(x)[:, 0]) - points(wanted, x[:, 0]))
    table("Points gained", [*ROOMS, "Mean"], {name: [*row, np.mean(row)] for name, row in gains.items()})


def two_talkers(data: Path, seed: int) -> None:
    rows: dict[str, list[float]] = {}
    for room in ROOMS[1:]:
        images, early = talkers(data, room, seed)
        x = scenes.assemble(room, RATE, images).mixture
        sources = rtsep.separate(x, RATE).sources
        outputs = {"Microphones": x, "Separation alone": sources}
        for method in ("wpe", "subtraction"):
            dereverb = partial(rtsep.dereverb, samplerate=RATE, method=method)
            outputs[f"`{method}`, then separation"] = rtsep.separate(dereverb(x), RATE).sources
            outputs[f"Separation, then `{method}` on each source"] = np.transpose(list(map(dereverb, sources.T)))
            outputs[f"Separation, then `{method}` on both together"] = dereverb(sources)
        for name, y in outputs.items():
            rows.setdefault(name, []).append(matched(early, y))
    table("Points, two talkers", [*ROOMS[1:], "Mean"], {name: [*row, np.mean(row)] for name, row in rows.items()})


def run(data: Path, figures: Path, seed: int) -> None:
    two_talkers(data, seed)
    one_talker(data, seed)
