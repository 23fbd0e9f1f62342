import json

import numpy as np
import pytest
import scenes
from jack_rig import PERIOD, RATE, rig, rtsep

from rtsep.cli.main import main
from rtsep.live import loopback
from rtsep.live.timing import Timing


def test_the_round_trip_through_jack_equals_the_planted_delay_and_silence_is_named(tmp_path):
    hiss = 0.003 * np.random.default_rng(0).standard_normal((5 * RATE, 2))
    with (
        rig(tmp_path, hiss, cable_delay=1234, cable_gain=0.2) as jack,
        rtsep(jack.environment, "latency", "--loopback", "--input", "cable", "--output", "cable", "--json") as looped,
        rtsep(jack.environment, "latency", "--loopback", "--input", "single", "--output", "system") as unplugged,
    ):
        summary, (out, err) = json.loads(looped.communicate()[0]), unplugged.communicate()
        assert 0 < abs(jack.heard).max() <= loopback.LEVEL
    assert summary["measured_ms"] == pytest.approx(1000 * (1234 + PERIOD) / RATE, abs=0.07)  # a loop costs JACK a block
    assert summary["microphone_to_ear_ms"] == pytest.approx(summary["measured_ms"] + 4, abs=0.07)
    assert 0 <= summary["reported_ms"] < summary["measured_ms"] and summary["sweeps_heard"] == loopback.SWEEPS
    assert (unplugged.returncode, out) == (1, "") and "heard nothing" in err


@pytest.mark.parametrize("rate", [8000, 44100])
def test_the_probe_is_found_through_a_room_with_people_talking_and_never_in_their_talk_alone(rate):
    probe, delay = loopback.probe(rate), round(0.1 * rate)
    talk = scenes.two_talkers(5, rate)[0][: len(probe)]
    echo = scenes.convolve(np.roll(probe, delay), room := scenes.response(0, rate, t60=0.5))
    assert np.median(loopback.delays(talk + echo, rate)) / rate == pytest.approx(
        0.1 + room[:, 0].argmax() / rate, abs=2e-4
    )
    assert not len(loopback.delays(talk, rate))
    assert not len(loopback.delays(np.roll(echo, round(loopback.PERIOD_S * rate), 0) + talk / 100, rate))


def test_the_benchmark_gives_its_figures_as_json_a_table_and_a_plot(tmp_path, capsys):
    command = ["latency", "--samplerate", "8000", "--blocksize", "64", "--seconds", "0.4"]
    assert main([*command, "--json", "--plot", str(tmp_path / "times.png")]) == 0
    (result,) = json.loads(capsys.readouterr().out)["rates"]
    assert result["engine_delay_ms"] == 4 and result["updater_share"] > 0
    assert 0 < result["filter_age_median_ms"] <= result["filter_age_worst_ms"]
    assert [(row["busy"], row["blocks"], row["deadline_us"]) for row in result["callback"]] == [
        (False, 50, 8000),
        (True, 50, 8000),
    ]
    assert all(0 < row["median_us"] <= row["p99_us"] <= row["p999_us"] <= row["worst_us"] for row in result["callback"])
    assert (tmp_path / "times.png").read_bytes().startswith(b"\x89PNG")
    assert main([*command[:-1], "0.05"]) == 0
    assert "| 8000 |    64 |   busy |     8000 |" in capsys.readouterr().out


@pytest.mark.parametrize(("p999_us", "late", "safe"), [(100, 0, True), (600, 0, False), (100, 1, False)])
def test_a_block_size_is_safe_only_with_time_to_spare_and_no_missed_deadline(p999_us, late, safe):
    assert Timing(48000, 48, False, 1000, 1000, 10, 50, p999_us, 900, late).safe == safe
