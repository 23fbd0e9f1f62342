"""Hours of simulated conversation through the live engine: memory must stay flat, and quality must hold. Linux only."""

import argparse
import re
import time
from pathlib import Path

import numpy as np

import rtsep
from benchmarks import scenes

SCENES, SCENE_S = 3, 120
PAUSE_S = 30  # of room noise after each scene


def resident_mb() -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    scenes.add_speech(parser)
    parser.add_argument("--hours", type=float, default=8)
    parser.add_argument("--rig", choices=scenes.LIVELY_RIGS, default="table")
    args = parser.parse_args()
    whole = scenes.lively(args.speech, args.rig, 0, SCENES * SCENE_S, talk="turns")  # one room, and the same two seats
    parts = zip(np.split(whole.images, SCENES, 1), np.split(whole.mixture, SCENES))
    talks = [scenes.Scene(whole.name, whole.rate, *part) for part in parts]
    rate, separator = scenes.RATE, rtsep.Separator(scenes.RATE)
    pause = talks[0].mixture[: PAUSE_S * rate] - talks[0].images[:, : PAUSE_S * rate].sum(0)
    rounds = max(1, round(args.hours * 3600 / (len(talks) * (SCENE_S + PAUSE_S))))
    print("| Hours | SDR gain (dB) | Outputs in order | Share of a core | Memory (MB) |\n" + "|---" * 5 + "|")
    for done in range(rounds):
        began = time.process_time()
        outputs = [separator.process(np.concatenate([talk.mixture, pause]))[separator.latency :] for talk in talks]
        seconds = len(talks) * (SCENE_S + PAUSE_S)
        load = (time.process_time() - began) / seconds
        if done == 0 or (done + 1) % max(1, rounds // 8) == 0:
            scores = [
                rtsep.metrics.bss_eval(talk.images, y[: SCENE_S * rate], rate, mixture=talk.mixture)
                for talk, y in zip(talks, outputs)
            ]
            gain, ordered = np.mean([s.sdr_gain for s in scores]), sum(list(s.order) == [0, 1] for s in scores)
            figures = f"{gain:.1f} | {ordered} of {len(talks)} | {load:.1%} | {resident_mb():.0f}"
            print(f"| {(done + 1) * seconds / 3600:.1f} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
