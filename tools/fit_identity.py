"""Train the network of rtsep/tracking/identity.py on drawn scenes: python -m tools.fit_identity SPEECH NOISE"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import torch
from scipy.linalg import block_diag

from benchmarks.simulator.scene import Scene
from rtsep.tracking import identity
from rtsep.tracking.tracker import Tracker
from tools.fit_tracker import true_shares
from tools.fitting import draw_scene, parser_for

MEMBERS, WIDTH, STEPS, BATCH = 3, 20, 6000, 512
JITTER = 0.25  # standard deviations added to the cues, since real rooms differ from drawn ones
LONE_WEIGHT, NOISE_WEIGHT = 2.0, 0.2  # of a scene with one talker, and of telling noise beside telling talkers
FADING = 0.97  # of whose sound a track has carried, per step in which it speaks


def examples(scene: Scene) -> np.ndarray:
    """A row for each pair of tracks whenever one speaks: the cues, the chances that `judge` gives, and a weight."""
    tracker, rows, carried = Tracker(scene.rate), [], {}
    for step, shares in enumerate(true_shares(scene)):
        tracker.follow(tracker.listen(scene.mixture[step * tracker.hop :][: tracker.hop]))
        speaking = [track for track in tracker.roster.tracks if track.last_s == tracker.time_s]
        for track in tracker.roster.tracks:
            if track not in carried and track not in speaking:  # it was left behind by one that has just gone home
                carried[track] = carried.pop(min(track.elders.values(), key=lambda pair: pair.born_apart).elder)
        speaking += [track for track in tracker.roster.tracks if track not in (*carried, *speaking)]
        for track in speaking:
            owned = tracker.owned[track.index] if track in carried else tracker.owned.sum(0)
            carried[track] = FADING * carried.get(track, 0) + shares @ owned + 1e-6
        for pair in tracker.roster.pairs():
            if pair.younger in speaking or pair.elder in speaking:
                younger, elder = (carried[t] ** 3 / (carried[t] ** 3).sum() for t in (pair.younger, pair.elder))
                both = younger[:-1].sum() * elder[:-1].sum() + 1e-9
                two = 1 - younger[:-1] @ elder[:-1] / both
                cues = identity.cues(
                    pair, *pair.spans, tracker.time_s, *tracker.rig.apertures_ms, *tracker.rig.balances
                )
                speech = min(pair.younger.speech, pair.elder.speech, 150)
                rows.append(
                    [*np.log(cues), two, younger[-1], elder[-1], speech**0.25 / np.sqrt(pair.younger.steps + 10)]
                )
    table = np.array(rows[::2], np.float32)
    table[..., -1:] /= table[..., -1:].sum() ** 0.7  # so that a scene with many echoes counts for little more
    table[..., -1:] *= LONE_WEIGHT if len(scene.images) == 1 else 1
    return table


def drawn_examples(args: argparse.Namespace, index: int) -> np.ndarray:
    return examples(draw_scene(args, index))


def train(rows: np.ndarray) -> list[np.ndarray]:
    cues, truths, weights = (torch.tensor(each) for each in (rows[:, :-4], rows[:, -4:-1], rows[:, -1]))
    counted = torch.full_like(truths, NOISE_WEIGHT)
    counted[:, 0] = (1 - truths[:, 1:]).prod(1)  # only talkers can be one or two
    mean, spread = cues.mean(0), cues.std(0)
    layers = [torch.nn.Linear(*shape) for shape in ((cues.shape[1], WIDTH), (WIDTH, WIDTH // 2), (WIDTH // 2, 3))]
    network = torch.nn.Sequential(layers[0], torch.nn.Tanh(), layers[1], torch.nn.Tanh(), layers[2])
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.3)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=STEPS)
    for batch in torch.multinomial(weights, STEPS * BATCH, replacement=True).view(STEPS, BATCH):
        heard = (cues[batch] - mean) / spread + JITTER * torch.randn(BATCH, cues.shape[1])
        optimiser.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(network(heard), truths[batch], counted[batch]).backward()
        optimiser.step()
        schedule.step()
    with torch.no_grad():
        layers[0].weight /= spread
        layers[0].bias -= layers[0].weight @ mean
        return [torch.vstack([layer.weight.T, layer.bias]).numpy() for layer in layers]


def averaged(members: list[list[np.ndarray]]) -> list[np.ndarray]:
    """One wide network that gives their mean. Alone, each has whims about what it never saw."""
    first, middle, last = zip(*members)
    return [
        np.hstack(first),
        np.vstack([block_diag(*(layer[:-1] for layer in middle)), np.hstack([layer[-1] for layer in middle])]),
        np.vstack([*(layer[:-1] for layer in last), sum(layer[-1] for layer in last)]) / len(members),
    ]


def main() -> None:
    args = parser_for(__doc__, scenes=3000).parse_args()
    with ProcessPoolExecutor(args.jobs) as pool:
        tables = pool.map(partial(drawn_examples, args), range(args.scenes), chunksize=4)
        rows = np.concatenate([table for table in tables if len(table)])
    torch.manual_seed(args.seed)
    np.savez(identity.WEIGHTS, *averaged([train(rows) for _ in range(MEMBERS)]))


if __name__ == "__main__":
    main()
