"""Yu and Xin's figures 11 to 13: a song and strings, in a room with a T60 of about 0.5 s."""

from pathlib import Path

import numpy as np

import rtsep
from benchmarks import scenes
from benchmarks.page import panels, scored, table
from benchmarks.papers.recurrences import PLACES, RATE, follow, scaled_gradient

PIECES, ROOM, SECONDS = {"song": "song_fishin", "strings": "strings_brahms"}, "surrey_roomB", 10


def run(data: Path, figures: Path, seed: int) -> None:
    rng = scenes.chance("music", seed)
    dry = [scenes.excerpt(data / "music" / f"{piece}.flac", rng, SECONDS, RATE) for piece in PIECES.values()]
    responses = [scenes.load(data / "rooms" / ROOM / f"{place}.flac", RATE) for place in PLACES]
    scene = scenes.assemble("music", RATE, list(map(scenes.levelled, map(scenes.through, dry, responses))))
    outputs = {"Scaled natural gradient": follow(scaled_gradient, scene.mixture)[0].apply(scene.mixture)}
    outputs |= {f"`{m}`": rtsep.separate(scene.mixture, RATE, m).sources for m in ("nlw-scng", "nlw-scng-bandwise")}
    scores = {name: scored(scene, y) for name, y in outputs.items()}
    columns = [f"{measure} gain, {piece}" for measure in ("SIR", "SDR") for piece in PIECES]
    table("Song and strings (dB)", columns, {name: [*s.sir_gain, *s.sdr_gain] for name, s in scores.items()})
    shown = {"Truth": scene.images[:, :, 0].T} | {name: y[:, scores[name].order] for name, y in outputs.items()}
    with panels(figures / "music.png", 1, len(PIECES), sharey=True) as row:
        for k, (axes, piece) in enumerate(zip(row, PIECES)):
            for place, y in enumerate(shown.values()):
                wave = y[:, k] / (10 * y[:, k].std())
                axes.plot(np.arange(len(y)) / RATE, wave - place, linewidth=0.3)
            axes.set_yticks(-np.arange(len(shown)), [name.strip("`") for name in shown])
            axes.set(xlabel="time (s)", title=piece.capitalize())
