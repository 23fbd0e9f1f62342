"""Train the network of rtsep/tracking/voices.py: python -m tools.fit_voices SPEECH NOISE

Each recording, at three speeds, stands for three talkers. The network hears a few words of one in one drawn room, and
must find them among others, each heard for longer in another room.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.simulator.scene import draw
from benchmarks.simulator.sounds import draw_noise, excerpt, recordings
from benchmarks.simulator.variety import RATE
from rtsep.dsp.guidance import BINS
from rtsep.tracking import voices
from rtsep.tracking.onsets import DIRECT, SHARES
from rtsep.tracking.tracker import Tracker
from tools.fitting import parser_for

RATES = 14400, RATE, 17600  # at which a recording is read, to be played at RATE
ROOMS, SECONDS = 2, 8
STEPS, BATCH = 4000, 96
FEW_STEPS, MANY_STEPS = (6, 50), 90  # of the tracker, for which the two sides of a comparison are heard
FULL_BINS = 40.0  # of onsets, from which a step counts fully


def heard(args: argparse.Namespace, index: int) -> np.ndarray:
    """One talker, (room, step, what the network hears and then a weight)."""
    rng, path = np.random.default_rng([args.seed, index]), recordings(args.speech)[index // len(RATES)]
    rate, rooms = RATES[index % len(RATES)], []
    for room in range(ROOMS):
        sounds = [excerpt(path, rng, SECONDS * RATE / rate, rate)]
        options = {"sounds": sounds, "noise": draw_noise(rng, recordings(args.noise), SECONDS, RATE), "waves": 8}
        scene = draw(
            [args.seed, index, room], "table", 1, seconds=SECONDS, liveliness=0, snr_db=rng.uniform(12, 40), **options
        )
        tracker = Tracker(RATE)
        frames = map(tracker.listen, scene.mixture.reshape(-1, tracker.hop, 2))
        rooms.append([[*voices.spectrum_of(each[-1, SHARES]), each[:, DIRECT].sum() / FULL_BINS] for each in frames])
    return np.array(rooms, np.float16)


def _tones(count: int, nepers: float) -> Tensor:
    """Smooth random changes of tone, (count, 1, bin)."""
    return nepers * nn.functional.interpolate(torch.randn(count, 1, 8), BINS, mode="linear")


def _voices(network: nn.Module, talkers: Tensor, picks: Tensor, rooms: Tensor, steps: int, device: Tensor) -> Tensor:
    at = torch.randint(talkers.shape[2] - steps, (BATCH, 1)) + torch.arange(steps)
    rows = talkers[picks[:, None], rooms[:, None], at].float()
    traits = network(rows[..., :-1] + device + _tones(BATCH, 0.25))
    summed = (traits * rows[..., -1:].clamp(max=1)).sum(1)
    return summed / (summed.square().sum(1, keepdim=True) + 1).sqrt()


def train(talkers: Tensor) -> list[np.ndarray]:
    sizes = (BINS, voices.HIDDEN), (voices.HIDDEN, voices.HIDDEN), (voices.HIDDEN, voices.TRAITS)
    first, second, last = layers = [nn.Linear(*size) for size in sizes]
    network = nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.2)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.005, total_steps=STEPS)
    for _ in range(STEPS):
        picks, rooms, device = torch.randperm(len(talkers))[:BATCH], torch.randint(ROOMS, (BATCH,)), _tones(1, 0.4)
        few = _voices(network, talkers, picks, rooms, int(torch.randint(*FEW_STEPS, ())), device)
        many = _voices(network, talkers, picks, (rooms + 1) % ROOMS, MANY_STEPS, device)
        optimiser.zero_grad()
        nn.functional.cross_entropy(voices.CERTAINTY * few @ many.T, torch.arange(BATCH)).backward()
        optimiser.step()
        schedule.step()
    return [torch.vstack([layer.weight.T, layer.bias]).detach().half().numpy() for layer in layers]


def main() -> None:
    args = parser_for(__doc__).parse_args()
    with ProcessPoolExecutor(args.jobs) as pool:
        talkers = list(pool.map(partial(heard, args), range(len(RATES) * len(recordings(args.speech))), chunksize=4))
    torch.manual_seed(args.seed)
    np.savez(voices.WEIGHTS, *train(torch.from_numpy(np.array(talkers))))


if __name__ == "__main__":
    main()
