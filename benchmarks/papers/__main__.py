"""Rerun the papers' experiments: print their tables as Markdown, and draw their figures."""

import argparse
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from benchmarks import scenes

EXPERIMENTS = ("reverberation", "stability", "music", "weightings", "dereverberation", "recognition")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.papers", description=__doc__)
    scenes.add_data(parser, "speech", "rooms", "music", "noise/babble_restaurant.flac")
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=EXPERIMENTS, help="just these experiments")
    parser.add_argument("--figures", type=Path, default=Path("docs/papers"), help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="draws the talkers and their places")
    args = parser.parse_args()
    args.figures.mkdir(parents=True, exist_ok=True)
    for name in args.only:
        if name == "recognition" and not find_spec("transformers"):
            print("\nRecognition was left out: it needs `pip install '.[recognition]'`.")
        else:
            import_module(f"benchmarks.papers.{name}").run(args.data, args.figures, args.seed)


if __name__ == "__main__":
    main()
