"""Yu and Xin's figures 10 and 16: SIRI against T60, with and without spectral subtraction first.

As there, clips are 5 s at 10 kHz, from a dummy head with talkers ahead and at 60 degrees.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np

import rtsep
from benchmarks import scenes
from benchmarks.page import panels, scored, table
from benchmarks.papers import recurrences
from benchmarks.papers.recurrences import PLACES, RATE
from rtsep.metrics import siri
from rtsep.nlw_scng.fullband.learner import descend

PAIRS = 3
T60_S = {"surrey_anechoic": 0, "surrey_roomA": 0.28, "surrey_roomB": 0.55, "surrey_roomC": 0.65, "surrey_roomD": 0.9}
PAPER_GAMMAS = {0.55: 1.2, 0.75: 1.0, 1.0: 0.8}
PRINTED = {  # the figures that the paper's text gives or implies
    "NLW-SCNG": {0: 24.9, 0.15: 15.4, 0.55: 10.2, 1.0: 5.6},
    "NGTD": {0: 22.4, 0.55: 8.0},
    "STFICA": {0: 21.3},
}
BASELINE, PAPER, BANDWISE = "Scaled natural gradient", "`nlw-scng`, its own filters", "`nlw-scng-bandwise`"
CHANGES = {
    "order": "sequential",
    "whitening_ms": 0,
    "levelling_ms": 10_000,
    "first_tap_ms": 0,
    "level": 1,
    "hat_width": 1,
    "filter_ms": 25,
}
FAINT = 1e-4


def dereverberated(scene: scenes.Scene, gamma: float) -> tuple[np.ndarray, np.ndarray]:
    """The mixture and the images under the mixture's gain, which faint extra channels get without changing it."""
    channels = np.hstack([scene.mixture, *(FAINT * scene.images)])
    mixture, *images = np.hsplit(rtsep.dereverb(channels, RATE, "subtraction", gamma=gamma), 3)
    return np.ascontiguousarray(mixture), np.array(images) / FAINT


def compared(x: np.ndarray, images: np.ndarray, bandwise: rtsep.Filters) -> dict[str, float]:
    baseline = recurrences.follow(recurrences.scaled_gradient, x)[0]
    own = rtsep.Filters(descend(x, RATE).filters, RATE, 0)
    found = {BASELINE: baseline, PAPER: own, BANDWISE: bandwise}
    return {name: siri(images, filters) if filters else np.nan for name, filters in found.items()}


def measure(scene: scenes.Scene, t60: float) -> dict[tuple[str, str], float]:
    """By table and row."""
    results = {method: rtsep.separate(scene.mixture, RATE, method) for method in ("nlw-scng", "nlw-scng-bandwise")}
    plain = compared(scene.mixture, scene.images, results["nlw-scng-bandwise"].filters)
    plain["Eqs. 2.8 to 2.10 on raw frames in order"] = siri(
        scene.images, recurrences.follow(recurrences.guarded, scene.mixture)[0]
    )
    figures = {("SIRI (dB)", name): value for name, value in plain.items()}
    if t60 >= min(PAPER_GAMMAS):
        x, images = dereverberated(scene, np.interp(t60, list(PAPER_GAMMAS), list(PAPER_GAMMAS.values())))
        after = compared(x, images, rtsep.separate(x, RATE).filters)
        figures |= {("SIRI after subtraction (dB)", name): value for name, value in after.items()}
    for method, result in results.items():
        scores = scored(scene, result.sources)
        figures["BSS Eval's gains (dB)", f"`{method}`, SIR"] = scores.sir_gain.mean()
        figures["BSS Eval's gains (dB)", f"`{method}`, SDR"] = scores.sdr_gain.mean()
    return figures


def departures(data: Path, seed: int) -> None:
    rooms = ("surrey_anechoic", "surrey_roomB")
    clips = [[scenes.still(data, room, seed + k, 5, RATE, places=PLACES) for k in range(PAIRS)] for room in rooms]

    def mean_siri(room: list[scenes.Scene], options: dict) -> float:
        return np.mean(
            [siri(s.images, rtsep.Filters(descend(s.mixture, RATE, **options).filters, RATE, 0)) for s in room]
        )

    rows = {f"`{k}={v!r}`": [mean_siri(room, {k: v}) for room in clips] for k, v in CHANGES.items()}
    table("SIRI with one option changed (dB)", [f"{T60_S[room]} s" for room in rooms], rows)


def run(data: Path, figures: Path, seed: int) -> None:
    tables = defaultdict(lambda: defaultdict(lambda: np.full(len(T60_S), np.nan)))
    for column, (room, t60) in enumerate(T60_S.items()):
        found = [measure(scenes.still(data, room, seed + k, 5, RATE, places=PLACES), t60) for k in range(PAIRS)]
        for title, row in found[0]:
            tables[title][row][column] = np.mean([each[title, row] for each in found])
    for title, rows in tables.items():
        table(title, [f"{t60} s" for t60 in T60_S.values()], rows)
    departures(data, seed)
    with panels(figures / "reverberation.png", 1, 1) as (axes,):
        for colour, name in enumerate((BASELINE, PAPER, BANDWISE)):
            times, style = list(T60_S.values()), {"color": f"C{colour}", "marker": "."}
            axes.plot(times, tables["SIRI (dB)"][name], label=name.replace("`", ""), **style)
            axes.plot(times, tables["SIRI after subtraction (dB)"][name], "--", **style)
        for marker, (name, points) in zip("os^", PRINTED.items()):
            axes.plot(points.keys(), points.values(), f"k{marker}", fillstyle="none", label=f"{name} in the paper")
        axes.set(xlabel="T60 (s)", ylabel="SIRI (dB)", title="Dashed: after spectral subtraction", ylim=0)
