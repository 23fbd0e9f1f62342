"""The benchmark runs from a fresh clone, and scores any method's files as it does rtsep's."""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from benchmarks import scenes, suite


def benchmark(*arguments):
    command = [sys.executable, "-m", "benchmarks", "--no-peers", "--jobs=1", *map(str, arguments)]
    return subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, encoding="utf-8")


def test_other_methods_are_scored_on_the_scenes_that_it_writes(tmp_path):
    scene = suite.read(suite.drawn(scenes.VOICES, "At once", 1, tmp_path / "voices/scenes"))
    others = {"truth": scene.images[..., 0].T, "untouched": scene.mixture, "half": scene.images[0, :, :1]}
    for name, outputs in others.items():
        (tmp_path / name).mkdir()
        soundfile.write(tmp_path / name / f"{scene.name}.wav", outputs, scene.rate, "FLOAT")
    options = "--out", tmp_path, "--only", "At once", "--seed=1", "--seeds=1"
    done = benchmark(*options, "--score", *(tmp_path / name for name in others))
    with (tmp_path / "voices/results.csv").open(encoding="utf-8") as file:
        rows = {row["system"]: (float(row["gain_db"]), float(row["worst_db"])) for row in csv.DictReader(file)}
    assert rows["truth"][0] > rows["rtsep on files"][0] > 5 and rows["rtsep live"][0] > 3
    assert rows["untouched"][0] == pytest.approx(0, abs=0.5) and rows["half"][1] == -20
    assert f"| rtsep live | {np.round(rows['rtsep live'][0], 1)} |" in done.stdout


@pytest.mark.parametrize(("option", "cause"), [("--speech", "fewer than 3 files"), ("--recorded", "holds no scene")])
def test_an_empty_folder_is_named(tmp_path, option, cause):
    done = benchmark(option, tmp_path, "--out", tmp_path / "out", "--only")
    assert done.returncode and cause in done.stderr and "Traceback" not in done.stderr
