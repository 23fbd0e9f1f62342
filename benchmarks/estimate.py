"""How well `Status.separation_db` follows the true gain in SDR, which the separator cannot know."""

import argparse

import numpy as np

import rtsep
from benchmarks import scenes

WINDOW_S = 4


def windows(scene: scenes.Scene, suppress: bool) -> list[tuple[float, float]]:
    """The estimate at the end of each window after the first, and the gain that was measured over that window."""
    separator, pairs = rtsep.Separator(scene.rate, suppress=suppress), []
    step, late = WINDOW_S * scene.rate, separator.latency
    for start in range(0, len(scene.mixture), step):
        y, span = separator.process(scene.mixture[start : start + step])[late:], slice(start, start + step - late)
        if start and (estimate := separator.status.separation_db) is not None:
            scores = rtsep.metrics.bss_eval(scene.images[:, span], y, scene.rate, mixture=scene.mixture[span])
            pairs.append((estimate, float(np.mean(scores.sdr_gain))))
    return [pair for pair in pairs if np.isfinite(pair[1])]  # a talker who is silent in a window has no gain


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    scenes.add_speech(parser)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--suppress", action="store_true")
    args = parser.parse_args()
    groups = {
        "Still": [scenes.lively(args.speech, rig, args.seed, 40, liveliness=0) for rig in scenes.LIVELY_RIGS],
        "Lively": [
            scenes.lively(args.speech, rig, args.seed, 20, liveliness=each)
            for rig in scenes.LIVELY_RIGS
            for each in (1, 3)
        ],
        "Lively, in turns": [
            scenes.lively(args.speech, rig, args.seed, 40, talk="turns") for rig in scenes.LIVELY_RIGS
        ],
    }
    pairs = {name: [p for scene in group for p in windows(scene, args.suppress)] for name, group in groups.items()}
    print("| Talkers | Windows | Correlation | Mean error (dB) | RMS error (dB) | Best line |\n" + "|---" * 6 + "|")
    for name, group in (pairs | {"All": [pair for each in pairs.values() for pair in each]}).items():
        estimate, truth = np.transpose(group)
        error, (slope, offset) = estimate - truth, np.polyfit(estimate, truth, 1)
        figures = f"{np.corrcoef(estimate, truth)[0, 1]:.2f} | {error.mean():+.1f} | {np.sqrt(np.mean(error**2)):.1f}"
        print(f"| {name} | {len(group)} | {figures} | {slope:.2f} × estimate {offset:+.1f} |")


if __name__ == "__main__":
    main()
