"""The arguments that every fitting command takes, and the scenes that they stand for."""

import argparse
from pathlib import Path

from benchmarks.simulator.scene import Scene
from benchmarks.simulator.sounds import recordings
from benchmarks.simulator.variety import draw_any

SECONDS = 20


def parser_for(description: str | None, scenes: int = 0) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("speech", type=Path, help="a folder of recordings, each of one talker")
    parser.add_argument("noise", type=Path, help="a folder of recordings of noise")
    if scenes:
        parser.add_argument("--scenes", type=int, default=scenes, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    parser.add_argument("--jobs", type=int, help="processes at once; one for each core by default")
    return parser


def draw_scene(args: argparse.Namespace, index: int, gathering: bool = False) -> Scene:
    return draw_any([args.seed, index], SECONDS, recordings(args.speech), recordings(args.noise), gathering)
