"""Dereverberation beside nara_wpe, and before or after separation.

Quality is extended STOI, in points of 100, against the direct sound and the first 50 ms of echoes.
"""

import time
from functools import partial
from pathlib import Path

import numpy as np
from nara_wpe.utils import istft, stft
from nara_wpe.wpe import wpe_v8
from pystoi import stoi

import rtsep
from benchmarks import scenes
from benchmarks.papers.page import table

RATE, SECONDS, EARLY_S = 16_000, 15, 0.05
ROOMS = ("surrey_anechoic", "surrey_roomA", "simulated_table", "surrey_roomB", "rostock_kemar", "air_stairway")
PEER = "nara_wpe, 60 taps"


def nara(x: np.ndarray, taps: int, delay: int) -> np.ndarray:
    spectra = stft(x.T, 512, 128).transpose(2, 0, 1)
    return istft(wpe_v8(spectra, taps, delay, iterations=3).transpose(1, 2, 0), 512, 128).T[: len(x)]


METHODS = {
    "`wpe`": partial(rtsep.dereverb, samplerate=RATE),
    PEER: partial(nara, taps=60, delay=6),
    "nara_wpe, 10 taps": partial(nara, taps=10, delay=3),
    "`subtraction`": partial(rtsep.dereverb, samplerate=RATE, method="subtraction"),
    "`subtraction`, γ = 1": partial(rtsep.dereverb, samplerate=RATE, method="subtraction", gamma=1),
}


def talkers(data: Path, room: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Two talkers' images at one level, and their early parts."""
    rng, images, early = scenes.chance(room, seed), [], []
    for dry, place in zip(scenes.talkers(data, rng, SECONDS, RATE), scenes.still(data, room, seed, 1).name.split()[1:]):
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
    gains, costs = {name: [] for name in METHODS}, dict.fromkeys(METHODS, 0.0)
    rtsep.dereverb(np.ones(RATE), RATE)  # loads the kernel that removes DC
    for room in ROOMS:
        images, early = talkers(data, room, seed)
        x, wanted = scenes.assemble(room, RATE, images[:1]).mixture, early[0, :, 0]
        for name, method in METHODS.items():
            began = time.process_time()
            y = method(x)
            costs[name] += (time.process_time() - began) / (SECONDS * len(ROOMS))
            gains[name].append(points(wanted, y[:, 0]) - points(wanted, x[:, 0]))
    table("Points gained", [*ROOMS, "Mean"], {name: [*row, np.mean(row)] for name, row in gains.items()})
    speeds = {name: [f"{cost:.4f}", costs[PEER] / cost] for name, cost in costs.items()}
    table("Speed", ["Processor seconds per second", f"Times the speed of {PEER}"], speeds)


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
