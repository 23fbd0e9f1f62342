"""How the placing of microphones and talkers, the room and the noise bear on separation. Prints tables as Markdown.

One thing changes at a time from a usual rig in a simulated room. Figures are SDR in dB, as a mean over both talkers.
"""

import argparse
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyroomacoustics

from benchmarks import peers, scenes
from benchmarks.page import scored, table
from benchmarks.scenes import Scene

RATE, SECONDS, SETTLED_S = 16000, 20, 10
ROOM_M, CENTRE_M = (6.3, 5.1, 2.8), (2.9, 1.8, 1.1)
MOUTH_ABOVE_M = 0.15
MOST_REFLECTIONS = 60


class Rig(NamedTuple):
    spacing_m: float = 0.15
    angles_deg: tuple[float, float] = (40, -40)  # from straight ahead, positive toward microphone 1
    distance_m: float = 1.0
    t60_s: float = 0.4
    snr_db: float = 30  # of both talkers over a crowd all around


CHANGES = {
    "Spacing": {f"{100 * m:g} cm": Rig(spacing_m=m) for m in (0.02, 0.05, 0.15, 0.5)},
    "Talkers": {
        "±40°": Rig(),
        "±15°": Rig(angles_deg=(15, -15)),
        "±5°": Rig(angles_deg=(5, -5)),
        "80° and 50°, on one side": Rig(angles_deg=(80, 50)),
        "0° and 180°, in front and behind": Rig(angles_deg=(0, 180)),
        "±90°, in line with the microphones": Rig(angles_deg=(90, -90)),
    },
    "Distance": {f"{m:g} m": Rig(distance_m=m) for m in (0.4, 1.0, 2.5)},
    "Reverberation time": {f"{s:g} s": Rig(t60_s=s) for s in (0.2, 0.4, 0.8)},
    "Crowd below the talkers": {f"{db} dB": Rig(snr_db=db) for db in (50, 30, 20, 10)},
}


@cache
def responses(rig: Rig) -> list[np.ndarray]:
    """Each talker's (taps, microphone), by the image-source method."""
    absorption, reflections = pyroomacoustics.inverse_sabine(rig.t60_s, ROOM_M)
    walls = pyroomacoustics.Material(absorption)
    room = pyroomacoustics.ShoeBox(ROOM_M, RATE, materials=walls, max_order=min(reflections, MOST_REFLECTIONS))
    room.add_microphone_array(np.add(CENTRE_M, [[side * rig.spacing_m / 2, 0, 0] for side in (1, -1)]).T)
    for angle in np.radians(rig.angles_deg):
        room.add_source(
            np.add(CENTRE_M, [rig.distance_m * np.sin(angle), rig.distance_m * np.cos(angle), MOUTH_ABOVE_M])
        )
    room.compute_rir()
    return [np.transpose([heard[: min(map(len, pair))] for heard in pair]) for pair in zip(*room.rir)]


def simulated(speech: Path, rig: Rig, seed: int) -> Scene:
    rng = scenes.chance("microphones", seed)
    voices = scenes.talkers(speech, rng, SECONDS, RATE)
    images = [scenes.levelled(scenes.through(voice, response)) for voice, response in zip(voices, responses(rig))]
    return scenes.assemble("rig", RATE, images, scenes.babble(speech, rng, SECONDS, RATE, rig.spacing_m, rig.snr_db))


def measure(cases: Iterable[Scene]) -> np.ndarray:
    """At the better microphone, live and on the file, all after the live separator has settled."""
    rows, late = [], slice(SETTLED_S * RATE, None)
    for scene in cases:
        part = Scene(scene.name, RATE, scene.images[:, late], scene.mixture[late])
        live, whole = (scored(part, system(scene.mixture, RATE)[late]) for system in (peers.live(), peers.whole_file()))
        rows.append([live.sdr - live.sdr_gain, live.sdr, whole.sdr])
    return np.mean(rows, axis=(0, 2))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.microphones", description=__doc__)
    scenes.add_speech(parser)
    parser.add_argument("--seed", type=int, default=100, help="draws the talkers")
    parser.add_argument("--draws", type=int, default=2, help="pairs of talkers per row; default: %(default)s")
    args = parser.parse_args()
    seeds, columns = range(args.seed, args.seed + args.draws), ["Microphone", "Live", "File"]
    measured = cache(lambda rig: measure(simulated(args.speech, rig, seed) for seed in seeds))
    for title, rigs in CHANGES.items():
        table(title, columns, {label: measured(rig) for label, rig in rigs.items()})
    rows = {
        f"{rig}, {manner}": measure(scenes.lively(args.speech, rig, seed, SECONDS, liveliness=each) for seed in seeds)
        for rig in scenes.LIVELY_RIGS
        for manner, each in (("still", 0), ("lively", 2))
    }
    table("Rig", columns, rows)


if __name__ == "__main__":
    main()
