"""Fit the constants of rtsep/tracking/tuning.py on drawn scenes: python -m tools.fit_tracker SPEECH NOISE

An evolution strategy, from the present values: each scene is tracked with a random change and with its opposite, and
the constants move toward whichever did better. It prints the new values.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from scipy.signal import lfilter

from benchmarks.simulator.scene import Scene
from benchmarks.simulator.variety import RATE
from rtsep.dsp.guidance import BINS, hop_of
from rtsep.dsp.spectrogram import power
from rtsep.dsp.stft import Stft
from rtsep.dsp.windows import hann
from rtsep.tracking.tracker import Tracker
from rtsep.tracking.tuning import FITTED, Tuning
from tools.fitting import draw_scene, parser_for

SPREAD, PACE = 0.2, 0.7  # of the logarithms of the constants
FADING = 0.75  # per step, of the evidence for who speaks
LONE_WEIGHT = 3.0  # a talker who is split is worse off than two who are confused for a moment

Case = tuple[np.ndarray, np.ndarray, np.ndarray]  # blocks, true shares, and how much each step counts
cases: list[Case] = []  # inherited by the workers


def true_shares(scene: Scene) -> np.ndarray:
    """Of each talker and then of the noise in the tracker's bins, (step, source, bin)."""
    hop = hop_of(scene.rate)
    stft, parts = Stft(scene.rate, hann(hop), hop // 2), [*scene.images, scene.mixture - scene.images.sum(0)]
    steps = len(scene.mixture) // hop
    powers = np.array([power(stft.analyse(part)[:, :BINS, : 2 * steps]).sum(0) for part in parts]) + 1e-20
    powers = powers[..., ::2] + powers[..., 1::2]
    return (powers / powers.sum(0)).transpose(2, 0, 1)


def as_case(scene: Scene) -> Case:
    hop, shares = hop_of(scene.rate), true_shares(scene)[:, :-1]
    blocks = scene.mixture[: len(shares) * hop].reshape(-1, hop, 2)
    energies = np.square(scene.images[:, : len(shares) * hop]).reshape(len(scene.images), len(shares), -1).sum(2)
    return blocks, shares.astype(np.float16), np.sqrt(faded(energies.sum(0)))


def draw_case(args: argparse.Namespace, index: int) -> Case:
    return as_case(draw_scene(args, index))


def faded(values: np.ndarray) -> np.ndarray:
    return lfilter([1], [1, -FADING], values)


def loss(tuning: Tuning, blocks: np.ndarray, shares: np.ndarray, weights: np.ndarray) -> float:
    """The RMS error in each output's share of the onsets, with the talkers held to the outputs that suit them best."""
    tracker, truth = Tracker(RATE, tuning=tuning), np.zeros((shares.shape[1], len(blocks)))
    owned, held = np.zeros((2, 2, len(blocks)))
    for step, (block, share) in enumerate(zip(blocks, shares.astype(np.float32))):
        tracker.follow(tracker.listen(block))
        truth[:, step], each = share @ tracker.owned.sum(0), tracker.owned.sum(1)
        for track in tracker.roster.tracks:
            owned[track.output, step] += each[track.index]
            held[track.output, step] = 1
    found, true = (each[0] / each.sum(0) for each in (held * (faded(owned) ** 2 + 1) + 1e-9, faded(truth) ** 2 + 1e-9))
    error = min(np.average((each - true) ** 2, weights=weights) for each in (found, 1 - found))
    return float(np.sqrt(error * (LONE_WEIGHT if len(truth) == 1 else 1) + 1e-3))


def tuning_of(logarithms: np.ndarray) -> Tuning:
    tuning = Tuning(*np.exp(logarithms).tolist())
    return tuning._replace(coherence=min(tuning.coherence, 0.95))


def both_ways(logarithms: np.ndarray, change: np.ndarray, index: int) -> list[float]:
    return [loss(tuning_of(logarithms + sign * SPREAD * change), *cases[index]) for sign in (1, -1)]


def fit(rounds: int, rng: np.random.Generator, jobs: int | None) -> None:
    history = [np.log(FITTED)]
    with ProcessPoolExecutor(jobs) as pool:
        for _ in range(rounds):
            changes = rng.standard_normal((len(cases), len(FITTED)))
            losses = np.array(list(pool.map(partial(both_ways, history[-1]), changes, range(len(cases)), chunksize=8)))
            lead = losses[:, 1] - losses[:, 0]
            lead = np.sign(lead) * np.sqrt(abs(lead))  # so that a few failures do not decide it all
            history.append(history[-1] + PACE * lead @ changes / len(lead) / lead.std())
            print(f"loss {losses.mean():.4f}", flush=True)
    for name, value in tuning_of(np.mean(history[-1 - rounds // 4 :], axis=0))._asdict().items():
        print(f"{name} = {value:.3g}")


def main() -> None:
    parser = parser_for(__doc__, scenes=240)
    parser.add_argument("--rounds", type=int, default=24)
    args = parser.parse_args()
    with ProcessPoolExecutor(args.jobs) as pool:
        cases.extend(case for case in pool.map(partial(draw_case, args), range(args.scenes)) if case[1].shape[1] < 3)
    fit(args.rounds, np.random.default_rng(args.seed), args.jobs)


if __name__ == "__main__":
    main()
