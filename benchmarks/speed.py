"""rtsep's speed beside its peers', on one thread and in one run. Prints a table as Markdown.

Cost is processor time, in per cent of the sound's length. The two take turns, and each counts its best round.
"""

import argparse
import time
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import rtsep
from benchmarks import peers, scenes
from benchmarks.page import table

SECONDS = 20
RIGS = {"pair": ("table", 2), "ring of four": ("ring4", 3)}  # and the talkers
ILRMA, FASTMNMF2 = ("ILRMA, 512 ms", peers.ilrma(0.512)), ("FastMNMF2, 512 ms", peers.fastmnmf2(0.512, 3))
OOBSS, NARA = ("oobss, 256 ms", peers.online_auxiva(0.256)), ("nara_wpe", lambda x, rate: peers.nara_wpe(x, 60, 6))
RACES = (
    *(("Live", "pair", rate, peers.live(), *OOBSS) for rate in (16000, 48000)),
    *(("Live", "ring of four", rate, peers.live(sources=3), *OOBSS) for rate in (16000, 48000)),
    *(("Files", "pair", rate, peers.whole_file(), *ILRMA) for rate in (16000, 48000)),
    ("Files", "ring of four", 16000, peers.whole_file(sources=3), *FASTMNMF2),
    ("Dereverberation", "pair", 16000, rtsep.dereverb, *NARA),
)


def cost(x: np.ndarray, rate: int, system: peers.System) -> float:
    began = time.process_time()
    system(x, rate)
    return 100 * (time.process_time() - began) * rate / len(x)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    scenes.add_speech(parser)
    parser.add_argument("--only", choices={race[0] for race in RACES}, help="just these rows")
    parser.add_argument("--rounds", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=500, help="default: %(default)s")
    args, rows = parser.parse_args(), {}
    for job, name, rate, ours, peer, theirs in RACES:
        if args.only in (None, job) and (peers.HAS_OOBSS or job != "Live"):
            rig, talkers = RIGS[name]
            x = scenes.lively(args.speech, rig, args.seed, SECONDS, talkers=talkers, rate=rate).mixture
            with threadpool_limits(1):
                ours(x, rate)  # compiles or loads it
                rounds = [list(map(partial(cost, x, rate), (ours, theirs))) for _ in range(args.rounds)]
            own, rival = np.min(rounds, 0)
            rows[f"{job}, {name}, {rate // 1000} kHz"] = [own, peer, rival, rival / own]
    table("Speed", ["rtsep's cost (%)", "Peer", "Its cost (%)", "Times its speed"], rows)


if __name__ == "__main__":
    main()
