"""Train the post-filters for streams and files on drawn scenes: python -m tools.train_postfilter SPEECH NOISE

Examples and checkpoints are kept in --work, so a run that was stopped goes on where it was.
"""

import argparse
import pickle
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from rich.progress import track

from rtsep import postfilter
from rtsep.postfilter.network import Weights
from tools.fitting import draw_scene, parser_for
from tools.train_postfilter.examples import STAGES, example_of
from tools.train_postfilter.training import RECIPES, train

GATHERINGS = 3  # of every ten scenes have more than two microphones or talkers


def example_path(args: argparse.Namespace, stage: str, index: int) -> Path:
    return args.work / f"{stage}-{args.seed}-{index}.pickle"


def make_examples(args: argparse.Namespace, index: int) -> None:
    if missing := [stage for stage in STAGES if not example_path(args, stage, index).exists()]:
        scene = draw_scene(args, index, index % 10 < GATHERINGS)
        for stage in missing:
            heard, path = STAGES[stage](scene), example_path(args, stage, index)
            path.with_suffix(".partial").write_bytes(pickle.dumps(heard and example_of(scene, heard)))
            path.with_suffix(".partial").rename(path)


def make_weights(args: argparse.Namespace, name: str) -> None:
    torch.set_num_threads(1)
    paths = (example_path(args, RECIPES[name].follows, index) for index in range(args.scenes))
    examples = [example for path in paths if (example := pickle.loads(path.read_bytes()))]
    steps, checkpoint = round(args.steps * RECIPES[name].pace), args.work / f"{name}-{args.seed}.checkpoint"
    models = train(name, examples, steps, args.seed, args.refine, checkpoint)
    layers = zip(*(direction.exported() for direction in models))
    weights = {field: np.array(layer, np.float16, order="C") for field, layer in zip(Weights._fields, layers)}
    np.savez(Path(postfilter.__file__).with_name(f"{name}.npz"), **weights)


def main() -> None:
    parser = parser_for(__doc__, scenes=1000)
    parser.add_argument("--work", type=Path, default=Path("build/postfilter"))
    parser.add_argument("--steps", type=int, default=18000, help="default: %(default)s")
    parser.add_argument("--refine", action="store_true", help="start from the package's weights")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(args.jobs) as pool:
        list(track(pool.map(partial(make_examples, args), range(args.scenes)), "Drawing scenes", args.scenes))
        list(pool.map(partial(make_weights, args), RECIPES))


if __name__ == "__main__":
    main()
