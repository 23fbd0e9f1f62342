"""rtsep beside its peers on lively people in drawn rooms, from a cold start. Prints a table as Markdown.

Figures are the gain in SDR over each talker's best microphone, in dB, over the whole scene: the mean of the scenes and
their standard deviation. A peer gets the length of frame that suits it best in each column.
"""

import argparse
import csv
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import track

from benchmarks import peers, quality, scenes, suite
from benchmarks.page import table
from rtsep.errors import RtsepError


def cell(by_frame: dict[float, list[float]]) -> str:
    gains = max(by_frame.values(), key=np.mean)
    return f"{np.mean(gains):.1f}" + (f" ± {np.std(gains, ddof=1):.1f}" if len(gains) > 1 else "")


def run(args: argparse.Namespace) -> None:
    out, seeds = args.out / args.speech.resolve().name, range(args.seed, args.seed + args.seeds)
    folders = {suite.drawn(args.speech, kind, seed, out / "scenes"): kind for kind in args.only for seed in seeds}
    for parent in args.recorded:
        folders |= dict.fromkeys(suite.recorded(parent), parent.name)
        if parent.name not in folders.values():
            raise RtsepError(f"{parent} holds no scene: each is a folder with image1.wav, image2.wav and so on")
    score = partial(quality.results, outputs=out / "outputs", others=args.score, with_peers=args.peers)
    gains = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))  # by system, column and length of frame
    with ProcessPoolExecutor(args.jobs) as pool, (out / "results.csv").open("w", 1, "utf-8", newline="") as file:
        (log := csv.writer(file)).writerow(quality.Result._fields)
        scored = track(pool.map(score, folders), "Scoring", len(folders), console=Console(stderr=True))
        for results, column in zip(scored, folders.values()):
            log.writerows(results)
            for result in results:
                gains[result.system][column][result.frame_s].append(result.gain_db)
    rows = {system: list(map(cell, columns.values())) for system, columns in gains.items()}
    table("Gain in SDR (dB)", list(dict.fromkeys(folders.values())), rows)
    print(f"\nThe scenes, the outputs and results.csv are in {out}.")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    scenes.add_speech(parser)
    add("--recorded", type=Path, nargs="+", default=[], metavar="DIR", help="more scenes: see benchmarks/suite.py")
    add("--score", type=Path, nargs="+", default=[], metavar="DIR", help="another method's outputs: SCENE.wav for each")
    add("--only", nargs="*", choices=suite.KINDS, default=suite.KINDS, help="just these kinds of drawn scene")
    add("--no-peers", dest="peers", action="store_false", help="they take most of the time")
    add("--seed", type=int, default=500, help="the first; default: %(default)s")
    add("--seeds", type=int, default=4, help="scenes of each kind; default: %(default)s")
    add("--out", type=Path, default=Path("build/benchmark"), metavar="DIR", help="default: %(default)s")
    add("--jobs", type=int, help="scenes at once; default: one a core")
    args = parser.parse_args()
    if args.peers and not peers.HAS_OOBSS:
        print("oobss is not installed, so it is left out.", file=sys.stderr)
    try:
        (args.out / args.speech.resolve().name).mkdir(parents=True, exist_ok=True)
        run(args)
    except (RtsepError, OSError) as error:
        sys.exit(f"benchmarks: {error}")


if __name__ == "__main__":
    main()
