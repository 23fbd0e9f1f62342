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

from rtsep import postfilter
from rtsep.postfilter.clip import CUES, SLOPED
from rtsep.postfilter.gains import ERROR, SLOPES
from rtsep.postfilter.network import Weights, trained
from tools.fitting import draw_scene, parser_for
from tools.train_postfilter.examples import STAGES, STEPS_PER_UNIT, Example, example_of
from tools.train_postfilter.losses import USES, losses
from tools.train_postfilter.model import STATE, Model

SCENES_PER_BATCH, CLIP_HOPS = 10, 125
STEPS = {"stream": 20000, "clip": 10000}
PEAK_RATE = 0.007
CHECKPOINT_STEPS = 500


def make_example(args: argparse.Namespace, index: int) -> None:
    if not (path := args.work / f"{args.stage}-{args.seed}-{index}.pickle").exists():
        scene = draw_scene(args, index)
        heard = STAGES[args.stage](scene) if len(scene.images) < 3 else None
        path.with_suffix(".partial").write_bytes(pickle.dumps(heard and example_of(scene, heard)))
        path.with_suffix(".partial").rename(path)


def batch_of(examples: list[Example], starts: list[int]) -> Example:
    """Its products have a hop more at either end."""

    def clips(field: str, margin: int) -> torch.Tensor:
        arrays = (getattr(each, field) for each in examples)
        parts = np.stack([a[:, at - margin : at + CLIP_HOPS + margin] for a, at in zip(arrays, starts)])
        return torch.from_numpy(parts).movedim(0, -1).contiguous().float()

    both = torch.tensor(np.stack([each.both[at : at + CLIP_HOPS] for each, at in zip(examples, starts)], -1)).float()
    return Example(clips("features", 0) / STEPS_PER_UNIT, clips("cues", 0) / STEPS_PER_UNIT, clips("products", 1), both)


def train(args: argparse.Namespace, examples: list[Example]) -> torch.nn.ModuleList:
    """Each step takes the next clip of a few scenes. A stream's state is carried on from the clip before."""
    torch.manual_seed(args.seed)
    stream, steps, hops = args.stage == "stream", args.steps or STEPS[args.stage], len(examples[0].both)
    shapes = [(ERROR + 1, 1)] if stream else [(SLOPES + len(SLOPED) * CUES, 2)] * 2
    model = torch.nn.ModuleList(Model(*shape) for shape in shapes)
    for direction, weights in zip(model, trained(args.stage) if args.refine else []):
        direction.take(weights)
    optimiser = torch.optim.Muon(model.parameters(), weight_decay=0.04, adjust_lr_fn="match_rms_adamw")
    usual, states = torch.full((USES, 2, len(examples)), 0.05), torch.zeros(STATE, 2, len(examples))
    starts, done = torch.randint(1, hops - CLIP_HOPS, (len(examples),)), 0
    if (checkpoint := args.work / f"{args.stage}-{args.seed}.checkpoint").exists():
        weights, moments, usual, states, starts, done = torch.load(checkpoint)
        model.load_state_dict(weights)
        optimiser.load_state_dict(moments)
    for step in track(range(done, steps), "Training"):
        rng = np.random.default_rng([args.seed, step])
        scenes = rng.choice(len(examples), SCENES_PER_BATCH, replace=False)
        batch = batch_of([examples[i] for i in scenes], starts[scenes].tolist())
        features, state = batch.features.flatten(-2), states[..., scenes].flatten(1)
        results, last = model[0](features, state)
        if stream:
            states[..., scenes] = last.unflatten(1, (2, -1))
        else:
            results = results + model[1](features.flip(1), state)[0].flip(1)
        loss, errors = losses(results.unflatten(-1, (2, -1)), batch, usual[..., scenes] + 5e-4, stream)
        usual[..., scenes] += 0.08 * (errors - usual[..., scenes])
        starts[scenes] += CLIP_HOPS
        ended = starts >= hops - CLIP_HOPS
        starts[ended], states[..., ended] = int(rng.integers(1, CLIP_HOPS)), 0
        optimiser.param_groups[0]["lr"] = PEAK_RATE * min((step + 1) / 100, 1, 1.4 * (1 - step / steps))
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        if (step + 1) % CHECKPOINT_STEPS == 0:
            torch.save((model.state_dict(), optimiser.state_dict(), usual, states, starts, step + 1), checkpoint)
            errors_db = 10 * (usual + 1e-3).log10().mean((1, 2))
            print(f"step {step + 1}: errors of", *(f"{each:.2f}" for each in errors_db), "dB", flush=True)
    return model


def main() -> None:
    parser = parser_for(__doc__, scenes=1000)
    parser.add_argument("--stage", choices=STAGES, default="stream", help="the linear stage that it is to follow")
    parser.add_argument("--work", type=Path, default=Path("build/postfilter"))
    parser.add_argument("--steps", type=int)
    parser.add_argument("--refine", action="store_true", help="start from the package's weights")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(args.jobs) as pool:
        list(track(pool.map(partial(make_example, args), range(args.scenes)), "Drawing scenes", args.scenes))
    paths = (args.work / f"{args.stage}-{args.seed}-{index}.pickle" for index in range(args.scenes))
    model = train(args, [example for path in paths if (example := pickle.loads(path.read_bytes()))])
    layers = zip(*(direction.exported() for direction in model))
    weights = {name: np.array(layer, np.float16, order="C") for name, layer in zip(Weights._fields, layers)}
    np.savez(Path(postfilter.__file__).with_name(f"{args.stage}.npz"), **weights)


if __name__ == "__main__":
    main()
