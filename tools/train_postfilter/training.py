"""The training loop. Each step takes the next clip of a few scenes that have the same number of outputs."""

from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from rtsep.postfilter.clip import CUES, SLOPED
from rtsep.postfilter.gains import ERROR, SLOPES
from rtsep.postfilter.network import trained
from tools.train_postfilter.examples import STEPS_PER_UNIT, Example
from tools.train_postfilter.losses import USES, losses
from tools.train_postfilter.model import STATE, Model

OUTPUTS_PER_BATCH, CLIP_HOPS = 20, 125
PEAK_RATE, REFINING_RATE = 0.006, 0.0012
CHECKPOINT_STEPS = 500


class Recipe(NamedTuple):
    follows: str  # the linear stage
    uses: tuple[float, float, float]  # the weight of the default, of `suppress` and of `denoise`
    cleanness: float  # how much more often clean scenes come. They alone teach a network to trust good filters
    pace: float  # its steps, beside the others'
    kept: float  # the share of the old weights in refined ones, so that what earlier scenes taught is not lost


RECIPES = {
    "clip": Recipe("clip", (1, 0.5, 1), 0, 0.7, 0.5),
    "stream": Recipe("stream", (1, 0.5, 1), 0.6, 1, 0.5),
    "noise": Recipe("stream", (0, 0, 2), -0.5, 0.5, 0),
}


def batch_of(examples: list[Example], starts: list[int]) -> Example:
    """Its sounds have a hop more at either end."""

    def clips(field: str, margin: int) -> torch.Tensor:
        arrays = (getattr(each, field) for each in examples)
        parts = np.stack([a[:, at - margin : at + CLIP_HOPS + margin] for a, at in zip(arrays, starts)])
        return torch.from_numpy(parts).movedim(0, -1).contiguous().float()

    present = np.stack([each.present[at : at + CLIP_HOPS] for each, at in zip(examples, starts)], -1)
    features, cues = (clips(field, 0) / STEPS_PER_UNIT for field in ("features", "cues"))
    return Example(features, cues, clips("sounds", 1), torch.tensor(present).float())


def new_progress(examples: list[Example]) -> tuple[torch.Tensor, ...]:
    """For each scene: its usual errors, a stream's state after the last clip, and where the next one starts."""
    (hops, outputs), count = examples[0].present.shape, len(examples)
    usual, states = torch.full((USES, outputs, count), 0.05), torch.zeros(STATE, outputs, count)
    return usual, states, torch.randint(1, hops - CLIP_HOPS, (count,))


def train(name: str, examples: list[Example], steps: int, seed: int, refine: bool, checkpoint: Path) -> list[Model]:
    """A model for each direction in time."""
    torch.manual_seed(seed)
    torch.set_float32_matmul_precision("medium")  # three times as fast, where the processor has bfloat16
    recipe, hops = RECIPES[name], len(examples[0].present)
    stream = recipe.follows == "stream"
    shapes = [(ERROR + 1, 1)] if stream else [(SLOPES + len(SLOPED) * CUES, 2)] * 2
    model = torch.nn.ModuleList(Model(*shape) for shape in shapes)
    for direction, weights in zip(model, trained(name) if refine else []):
        direction.take(weights)
    first = [layer.detach().clone() for layer in model.parameters()]
    optimiser = torch.optim.Muon(model.parameters(), weight_decay=0.04, adjust_lr_fn="match_rms_adamw")
    examples = sorted(examples, key=lambda each: each.present.shape)
    groups = [list(group) for _, group in groupby(examples, lambda each: each.present.shape)]
    rate = REFINING_RATE if refine else PEAK_RATE
    progress, done = list(map(new_progress, groups)), 0
    if checkpoint.exists():
        weights, moments, progress, done = torch.load(checkpoint)
        model.load_state_dict(weights)
        optimiser.load_state_dict(moments)
    for step in range(done, steps):
        rng = np.random.default_rng([seed, step])
        index = rng.choice(len(groups), p=[len(group) / len(examples) for group in groups])
        group, (usual, states, starts) = groups[index], progress[index]
        scenes = np.argsort(rng.exponential(size=len(group)) * (usual[-1].mean(0).numpy() + 1e-3) ** recipe.cleanness)
        scenes = scenes[: OUTPUTS_PER_BATCH // usual.shape[1]]
        batch = batch_of([group[i] for i in scenes], starts[scenes].tolist())
        features, state, streams = batch.features.flatten(-2), states[..., scenes].flatten(1), batch.present.shape[1:]
        results, last = model[0](features, state)
        if stream:
            states[..., scenes] = last.unflatten(1, streams)
        else:
            results = results + model[1](features.flip(1), state)[0].flip(1)
        loss, errors = losses(results.unflatten(-1, streams), batch, usual[..., scenes] + 5e-4, stream, recipe.uses)
        usual[..., scenes] += 0.15 * (errors - usual[..., scenes])
        starts[scenes] += CLIP_HOPS
        ended = starts >= hops - CLIP_HOPS
        starts[ended], states[..., ended] = int(rng.integers(1, CLIP_HOPS)), 0
        optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 100, 1, 1.4 * (1 - step / steps))
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        if (step + 1) % CHECKPOINT_STEPS == 0:
            torch.save((model.state_dict(), optimiser.state_dict(), progress, step + 1), checkpoint)
            errors_db = 10 * (torch.cat([each[0].flatten(1) for each in progress], 1) + 1e-3).log10().mean(1)
            print(f"{name}, step {step + 1} of {steps}: errors of", *(f"{e:.2f}" for e in errors_db), "dB", flush=True)
    for layer, old in zip(model.parameters(), first):
        layer.data.lerp_(old, recipe.kept * refine)
    return list(model)
