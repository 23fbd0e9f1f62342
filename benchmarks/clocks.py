"""What clock drift costs, what its correction wins back, and whether a recording on one clock is ever touched."""

import argparse
import json
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from io import StringIO
from itertools import product
from pathlib import Path

import numpy as np
import soundfile
import soxr

from benchmarks import scenes
from rtsep.cli.main import main as rtsep
from rtsep.cli.microphones import open_microphones
from rtsep.metrics import bss_eval
from rtsep.offline.clocks import RATE, Clock, find_clock

DRIFTS_PPM = (0, 20, -100, 400)
ROOMS = ("surrey_roomA", "air_stairway_1m", "simulated_laptop", "simulated_podcast")
LENGTHS_S = (3, 4, 6, 10, 30)
RIGS, SLIPS_MS = ("laptop", "table", "wide", "podcast"), (2, -10, 50, -500)


def drifted(mixture: np.ndarray, rate: int, ppm: float) -> np.ndarray:
    second = soxr.resample(mixture[:, 1], rate, rate * (1 + ppm / 1e6)) if ppm else mixture[:, 1]
    return np.stack([mixture[:, 0], np.pad(second, (0, rate))[: len(mixture)]], 1)


def separate(scene: scenes.Scene, path: Path, *options: str) -> tuple[float, float]:
    """The gain in SDR, and the drift that was found."""
    with redirect_stdout(StringIO()) as said:
        rtsep(["separate", str(path), "-o", str(path.parent), "--overwrite", "--json", *options])
    (summary,) = json.loads(said.getvalue())["files"]
    sources = np.stack([soundfile.read(output)[0] for output in summary["outputs"]], 1)
    gain = bss_eval(scene.images, sources, scene.rate, mixture=scene.mixture).sdr_gain.mean()
    return gain, summary["clocks"][1]["drift_ppm"]


def one_clock(data: Path, seed: int) -> Iterator[scenes.Scene]:
    """Talk that could be mistaken for drift: turns, a single change of talker, sway, and much noise."""
    for seconds in LENGTHS_S:
        for room in scenes.rooms(data):
            scene = scenes.still(data, room, seed + seconds, seconds)
            first = np.arange(seconds * scene.rate)[:, None] < seconds * scene.rate / 2
            yield scenes.assemble(f"{room}, one after the other", scene.rate, scene.images * [first, ~first])
            yield scenes.still(data, room, seed + seconds, seconds, turns=seconds > 6, snr_db=5)
        for rig in scenes.LIVELY_RIGS[:3]:
            scene = scenes.lively(
                data / "speech", rig, seed + seconds, seconds, talk="turns" if seconds > 6 else "at once"
            )
            yield scene
            yield scenes.assemble(f"{rig}, alone", scene.rate, scene.images[:1])


def lively(data: Path, seed: int) -> Iterator[np.ndarray]:
    """Half a minute of two people who move as they talk. In half of the rooms, one of them walks to another seat."""
    for k, (rig, talk, walk) in enumerate(product(RIGS, ("turns", "at once"), (None, (10, 22)))):
        yield scenes.lively(data / "speech", rig, seed + k, talk=talk, walk=walk, snr_db=30).mixture


def slips(data: Path, seed: int) -> None:
    """A slip is followed if it is found alone, to 0.2 ms and 1 s."""
    followed, touched, at_s = dict.fromkeys(SLIPS_MS, 0), 0, 15
    for first, second in (mixtures := [mixture.T for mixture in lively(data, seed)]):
        touched += find_clock(first, second, 10) not in (None, Clock())
        for ms in SLIPS_MS:
            clock = find_clock(first, np.r_[second[: at_s * RATE], second[at_s * RATE - ms * RATE // 1000 :]], 10)
            if clock and len(clock.slips) == 1 and not (clock.offset_s or clock.drift):
                followed[ms] += np.allclose(clock.slips, (at_s, ms / 1000), atol=(1, 2e-4))
    print(
        f"\nOf {len(mixtures)} lively recordings, {touched} were changed. Slips that were followed, by ms: {followed}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    scenes.add_data(parser, "speech", *(f"rooms/{room}" for room in ROOMS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only-one-clock", action="store_true", help="skip the first table")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "take.wav"
        print(
            "| Drift (ppm) | SDR gain with --no-align (dB) | By default (dB) | Worst error (ppm) |\n|---|---|---|---|"
        )
        for ppm in () if args.only_one_clock else DRIFTS_PPM:
            rows = []
            for scene in (scenes.still(args.data, room, args.seed) for room in ROOMS):
                soundfile.write(path, drifted(scene.mixture, scene.rate, ppm), scene.rate, "FLOAT")
                rows.append((separate(scene, path, "--no-align")[0], *separate(scene, path)))
            plain, corrected, found = np.transpose(rows)
            print(f"| {ppm} | {plain.mean():.1f} | {corrected.mean():.1f} | {abs(found - ppm).max():.2f} |", flush=True)
        touched, count = [], 0
        for scene in one_clock(args.data, args.seed):
            soundfile.write(path, scene.mixture, scene.rate, "FLOAT")
            with open_microphones([path], None, align=True) as microphones:
                count += 1
                if microphones.clocks[1] not in (None, Clock()):
                    touched.append(f"{scene.name}, {microphones.seconds:g} s: {microphones.clocks[1]}")
        print(f"\nRecordings on one clock that were changed: {len(touched)} of {count}.", *touched, sep="\n")
    slips(args.data, args.seed)


if __name__ == "__main__":
    main()
