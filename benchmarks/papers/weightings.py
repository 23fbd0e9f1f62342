"""Koldovský, Málek and Tichavský's table 1 and figure 2: T-ABCD's weightings, and the effect of α.

As there, clips are 3 s at 16 kHz, filters are learned on the first second, and both images of each source are scored.
"""

from pathlib import Path

import numpy as np

from benchmarks import scenes
from benchmarks.page import panels, table
from rtsep import metrics, tabcd
from rtsep.dsp.samples import cleaned

RATE, PAIRS = 16_000, 6
ROOMS = ("surrey_anechoic", "surrey_roomA", "polimi_09cm", "simulated_laptop")
ALPHAS = (0.001, 0.01, 0.03, 0.1, 0.3, 1, 10)
MEASURES = ("SIR", "SDR", "SAR")
VARIANTS = {
    "Binary": {"weighting": "binary"},
    "Original": {"weighting": "original"},
    "Block-Toeplitz": {},
    "Original, with the earlier similarity": {"weighting": "original", "similarity": "projection"},
    "Block-Toeplitz, with the earlier similarity": {"similarity": "projection"},
}


def measure(clips: list[scenes.Scene], **options) -> np.ndarray:
    found = []
    for scene in clips:
        images = tabcd.learn(cleaned(scene.mixture, RATE)[:RATE], RATE, **options).apply(scene.mixture)
        for microphone in range(2):
            scores = metrics.bss_eval(scene.images[:, :, microphone].T, images[:, microphone::2], RATE)
            found.append([scores.sir, scores.sdr, scores.sar])
    return np.mean(found, axis=(0, 2))


def run(data: Path, figures: Path, seed: int) -> None:
    clips = [scenes.still(data, room, seed + k, 3, RATE) for room in ROOMS for k in range(PAIRS)]
    table("Weighting (dB)", MEASURES, {name: measure(clips, **options) for name, options in VARIANTS.items()})
    sweep = np.transpose([measure(clips, alpha=alpha) for alpha in ALPHAS])
    table("α", list(map(str, ALPHAS)), {f"{name} (dB)": row for name, row in zip(MEASURES, sweep)})
    with panels(figures / "alpha.png", 1, 1) as (axes,):
        axes.semilogx(ALPHAS, sweep.T, ".-", label=MEASURES)
        axes.set(xlabel="α", ylabel="dB", title="Block-Toeplitz weights")
