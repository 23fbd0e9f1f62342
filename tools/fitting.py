"""The arguments that every fitting command takes."""

import argparse
from pathlib import Path


def parser_for(description: str | None, scenes: int, seed: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("speech", type=Path, help="a folder of recordings, each of one talker")
    parser.add_argument("noise", type=Path, help="a folder of recordings of noise")
    parser.add_argument("--scenes", type=int, default=scenes, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=seed, help="default: %(default)s")
    parser.add_argument("--jobs", type=int, help="processes at once; one for each core by default")
    return parser
