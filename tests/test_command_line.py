import os
import shlex
import subprocess
import sys
from contextlib import suppress
from importlib import import_module

import jack_rig
import numpy as np
import pytest
import scenes
import soundfile as sf
from commands import PROGRAM, refused, rtsep, talk, tracks, wav

from rtsep import __version__
from rtsep.cli.demo import scene
from rtsep.cli.main import COMMANDS, build_parser, expanded


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_an_example_that_parses_and_the_common_options(name):
    example = import_module(f"rtsep.cli.{name}").EXAMPLE
    assert f"example: {example}\n" in rtsep(name, "--help").out
    (own,) = (part for part in example.split("|") if part.split()[:2] == ["rtsep", name])
    args = build_parser().parse_args([*shlex.split(own)[1:], "--quiet", "--json"])
    assert args.quiet and args.json and rtsep(name, "--version").out == f"rtsep {__version__}\n"


def test_help_imports_nothing_heavy_and_suits_any_console():
    command = [sys.executable, "-X", "importtime", *PROGRAM[1:], "separate", "--help"]
    done = subprocess.run(
        command, capture_output=True, text=True, check=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "rtsep.cli.main" in imported and not imported & {"numpy", "numba", "rich", "soundfile", "sounddevice"}


def test_quiet_prints_nothing_and_json_one_object_even_on_failure(tmp_path):
    path = wav(tmp_path / "a.wav", talk(2)[0])
    done = rtsep("separate", path, "-o", tmp_path, "--quiet")
    assert (done.status, done.out) == (0, "") and "->" not in done.err
    done = rtsep("separate", path, "-o", tmp_path, "--quiet", "--json")
    assert done.status == 1 and done.err == f"rtsep: {done.summary['errors'][0]}\n"


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_bar_in_which_names_stay_text(tmp_path):
    path, (ours, theirs) = wav(tmp_path / "[red]a\x1b[7m.wav", talk(2)[0]), os.openpty()
    command, shown = [*PROGRAM, "separate", path, "-o", tmp_path], b""
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm", "COLUMNS": "100"}) as process:
        os.close(theirs)
        with suppress(OSError):  # the other end was closed
            while more := os.read(ours, 4096):
                shown += more
    os.close(ours)
    assert process.returncode == 0 and b"%" in shown and rb"[red]a\x1b[7m.wav " in shown and b"\x1b[7m" not in shown


def test_the_demo_prints_a_gain_that_its_files_have_and_can_be_run_again(tmp_path):
    gains = rtsep("demo", "-o", tmp_path, "--json").summary["gains"]
    mixture, images, rate = scene()
    assert (sf.read(tmp_path / "demo.mixture.wav", dtype="float32")[0] == mixture).all()
    plain = scenes.gain_db(images, tracks(tmp_path), rate, begin=gains[-1]["start_s"])
    assert plain > 9 and gains[-1]["sdr_gain_db"] == pytest.approx(plain, abs=2)
    assert f"{gains[-1]['sdr_gain_db']:.1f} dB" in rtsep("demo", "-o", tmp_path).out
    wav(tmp_path / "demo.source2.wav", mixture[:9])
    assert refused(rtsep("demo", "-o", tmp_path), "--overwrite")


def test_the_demo_plays_its_scene_through_the_live_path(tmp_path):
    with (
        jack_rig.rig(tmp_path) as jack,
        jack_rig.rtsep(jack.environment, "demo", "-o", tmp_path, "--play", "--output", "phones") as demo,
    ):
        jack.wait_until_heard(1, demo)
        demo.terminate()
        assert demo.wait() == 0 and jack.heard[: jack_rig.RATE].std() > 0.01


def test_the_manuals_modules_are_there_after_a_plain_import():
    program = "import rtsep; rtsep.offline.separate_blocks, rtsep.reverb.dereverb_blocks, rtsep.metrics.bss_eval"
    absent = "assert not any(hasattr(rtsep, name) for name in ('nothing', '__main__', 'no.thing'))"
    subprocess.run([sys.executable, "-c", f"{program}; {absent}"], check=True)


def test_stopping_a_resampled_file_early_reports_no_leak(tmp_path):
    options = [
        "--file",
        wav(tmp_path / "a.wav", np.tile(talk()[0], (3, 1))),
        "--samplerate",
        "22050",
        "--duration",
        "0.2",
    ]
    done = subprocess.run([*PROGRAM, "live", *options], capture_output=True, text=True)
    assert done.returncode == 0 and "leak" not in done.stderr


def test_patterns_are_matched_as_a_shell_would_and_on_windows_by_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "b.wav", "a.wav", "[ab]/c.wav":
        wav(tmp_path / name, talk(2)[0])
    arguments = [each.replace(os.sep, "/") for each in expanded(["*.wav", "[ab]/?.wav", "*.flac", "[ab].wav", "-q"])]
    assert arguments == ["a.wav", "b.wav", "[ab]/c.wav", "*.flac", "[ab].wav", "-q"]
    done = rtsep("separate", "*.wav", "-o", "out", "--json")
    assert len(done.summary["files"]) == (2 if os.name == "nt" else 0)


def test_a_plot_without_matplotlib_is_refused_before_any_timing(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert refused(rtsep("latency", "--plot", tmp_path / "times.png"), "matplotlib", "[plot]")
