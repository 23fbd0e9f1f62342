"""Train the post-filter on drawn scenes: python -m tools.train_postfilter SPEECH NOISE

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

from benchmarks.simulator.sounds import recordings
from rtsep import postfilter
from rtsep.postfilter.network import Weights
from tools.fitting import parser_for
from tools.train_postfilter.examples import STAGES, Example, draw_scene, example_of
from tools.train_postfilter.losses import losses
from tools.train_postfilter.model import Model

SCENES_PER_BATCH, CLIP_HOPS = 10, 125
RUN_CLIPS = {"stream": 8, "clip": 1}  # of one scene in a row, with the state carried on
STEPS = {"stream": 8000, "clip": 4000}
PEAK_RATE = 0.006
CHECKPOINT_STEPS = 250


def make_example(args: argparse.Namespace, voices: list[Path], noises: list[Path], index: int) -> None:
    if not (path := args.work / f"{args.stage}-{args.seed}-{index}.pickle").exists():
        scene = draw_scene(voices, noises, args.seed, index)
        heard = STAGES[args.stage](scene)
        path.with_suffix(".partial").write_bytes(pickle.dumps(heard and example_of(scene, heard)))
        path.with_suffix(".partial").rename(path)


def batch_of(examples: list[Example], starts: np.ndarray) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Features, products and the hops that count, as `losses` takes them."""
    features = np.stack([each.features[at : at + CLIP_HOPS] for each, at in zip(examples, starts)], 1)
    products = np.stack([each.products[:, at - 1 : at + CLIP_HOPS + 1] for each, at in zip(examples, starts)], 2)
    both = np.stack([each.both[at : at + CLIP_HOPS] for each, at in zip(examples, starts)], 1)
    counted = np.array([both, both, np.ones_like(both)], np.float32)[..., None]
    return torch.from_numpy(features).float().flatten(1, 2), torch.from_numpy(products), torch.from_numpy(counted)


def train(args: argparse.Namespace, examples: list[Example]) -> torch.nn.ModuleList:
    torch.manual_seed(args.seed)
    stream, clips, steps = args.stage == "stream", RUN_CLIPS[args.stage], args.steps or STEPS[args.stage]
    model = torch.nn.ModuleList([Model()] if stream else [Model(2), Model(2)])
    usual, done = torch.full((3, len(examples), 2), 0.05), 0
    optimiser = torch.optim.AdamW(model.parameters(), PEAK_RATE, betas=(0.9, 0.99), weight_decay=0.02)
    if (checkpoint := args.work / f"{args.stage}-{args.seed}.checkpoint").exists():
        weights, moments, usual, done = torch.load(checkpoint)
        model.load_state_dict(weights)
        optimiser.load_state_dict(moments)
    runs = range(done // clips, steps // clips)
    for run in track(runs, "Training"):
        rng, state = np.random.default_rng([args.seed, run]), (None, None)
        scenes = rng.choice(len(examples), SCENES_PER_BATCH, replace=False)
        starts = rng.integers(1, len(examples[0].both) - clips * CLIP_HOPS - 1, len(scenes))
        for step in range(run * clips, (run + 1) * clips):
            features, products, counted = batch_of([examples[i] for i in scenes], starts + step % clips * CLIP_HOPS)
            results, state = model[0](features, state)
            if not stream:
                results = results + model[1](features.flip(0))[0].flip(0)
            loss, errors = losses(results.unflatten(1, (-1, 2)), products, counted, usual[:, scenes] + 1e-3, stream)
            usual[:, scenes] += 0.06 * (errors - usual[:, scenes])
            optimiser.param_groups[0]["lr"] = PEAK_RATE * min((step + 1) / 100, 1, 1.6 * (1 - step / steps))
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
            if (step + 1) % CHECKPOINT_STEPS == 0:
                torch.save((model.state_dict(), optimiser.state_dict(), usual, step + 1), checkpoint)
                print(
                    f"step {step + 1}: errors of",
                    *(f"{e:.2f}" for e in 10 * (usual + 1e-3).log10().mean((1, 2))),
                    "dB",
                    flush=True,
                )
    return model


def main() -> None:
    parser = parser_for(__doc__, scenes=560, seed=2)
    parser.add_argument("--stage", choices=STAGES, default="stream", help="the linear stage that it is to follow")
    parser.add_argument("--work", type=Path, default=Path("build/postfilter"))
    parser.add_argument("--steps", type=int)
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(args.jobs) as pool:
        make = partial(make_example, args, recordings(args.speech), recordings(args.noise))
        list(track(pool.map(make, range(args.scenes)), "Drawing scenes", args.scenes))
    paths = (args.work / f"{args.stage}-{args.seed}-{index}.pickle" for index in range(args.scenes))
    model = train(args, [example for path in paths if (example := pickle.loads(path.read_bytes()))])
    layers = zip(*(direction.exported() for direction in model))
    weights = {name: np.array(layer, np.float16) for name, layer in zip(Weights._fields, layers)}
    np.savez(Path(postfilter.__file__).with_name(f"{args.stage}.npz"), **weights)


if __name__ == "__main__":
    main()
