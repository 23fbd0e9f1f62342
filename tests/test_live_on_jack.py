"""The commands, through real PortAudio."""

import json
import signal
import sys
from contextlib import ExitStack

import numpy as np
import pytest
import scenes
import soundfile as sf
from jack_rig import PATIENCE_S, PERIOD, RATE, private_environment, process, rig, rtsep

from rtsep import Filters, Separator

LIVE = "live", "--input", "mics", "--output", "phones", "--json"
LATENCY = Separator(RATE).latency


def finish(program):
    out, err = program.communicate(timeout=PATIENCE_S)
    assert "Traceback" not in err
    return json.loads(out), err


def takes(folder):
    return {path.suffixes[0][1:]: sf.read(path, dtype="float32")[0] for path in folder.glob("*.wav")}


def test_two_talkers_are_separated_heard_and_recorded_and_the_filters_start_the_next_run(tmp_path):
    x, images = (part / 2 for part in scenes.two_talkers(7))  # below the limiter
    saved, events = tmp_path / "rig.npz", tmp_path / "events.jsonl"
    options = "--channels", "3,4", "--record", tmp_path / "takes", "--save-filters", saved, "--events", events
    with (
        rig(tmp_path, np.hstack([0 * x, x])) as jack,
        rtsep(jack.environment, *LIVE, *options, "--duration", 6, "--spacing", 0.15) as live,
    ):
        summary, _ = finish(live)
        heard = np.array(jack.heard)
    assert (live.returncode, summary["seconds"], summary["dropped_frames"]) == (0, 6, 0)
    assert summary["delay_ms"] < 100
    assert scenes.gain_db(images, heard[LATENCY:], RATE, 4, 5.9) > 5
    recorded = takes(tmp_path / "takes")
    assert {len(track) for track in recorded.values()} == {6 * RATE}
    # The stream runs for some blocks before PortAudio has connected it.
    start = np.flatnonzero((recorded["input"] == x[RATE]).all(1))[0] - RATE
    assert np.array_equal(recorded["input"][start + PERIOD :], x[PERIOD : 6 * RATE - start])
    sources = np.transpose([recorded["source1"], recorded["source2"]])[start:]
    np.testing.assert_allclose(sources[RATE : 4 * RATE], heard[RATE + LATENCY : 4 * RATE + LATENCY], atol=1e-6)
    angles = {e["source"]: e["angle_deg"] for e in map(json.loads, events.read_text().splitlines()) if "source" in e}
    assert angles == pytest.approx({1: 40, 2: -35}, abs=12)

    sf.write(tmp_path / "talk.wav", x[: 2 * RATE], RATE, "FLOAT")
    options = "--filters", saved, "--freeze", "--keep", "right", "--record", tmp_path / "kept"
    with (
        rig(tmp_path) as jack,
        rtsep(jack.environment, "live", "--file", tmp_path / "talk.wav", *LIVE[3:], *options) as live,
    ):
        assert finish(live)[0]["seconds"] == 2
        assert jack.heard.any() and np.array_equal(jack.heard[PERIOD * 8 :, 0], jack.heard[PERIOD * 8 :, 1])
    recorded = takes(tmp_path / "kept")
    assert scenes.gain_db(images, np.transpose([recorded["source1"], recorded["right"]]), RATE, 0.05, 1.9) > 6
    assert Filters.load(saved).samplerate == RATE


HOLD_THE_LOCK = """
import ctypes, sys
import rtsep

with rtsep.Live("mics", "phones", frozen=True) as live:
    before = live.session.engine.frames
    ctypes.PyDLL(None).usleep(1_500_000)  # PyDLL keeps the interpreter lock
    print(live.session.engine.frames - before)
"""


def test_three_hosts_are_recorded_and_heard_from_left_to_right(tmp_path):
    x, options = scenes.hosts(), ("--channels", "2,3,4", "--record", tmp_path / "takes", "--duration", 8.9)
    with rig(tmp_path, np.c_[0 * x[:, 0], x]) as jack, rtsep(jack.environment, *LIVE, *options) as live:
        assert finish(live)[0]["state"] == "separating"
        heard = np.array(jack.heard)
    recorded = takes(tmp_path / "takes")
    assert recorded["input"].shape[1] == 3 and len(recorded) == 4
    for k, right in enumerate((0, 0.5, 1)):
        turn = slice((3 * k + 1) * RATE, (3 * k + 2) * RATE)
        assert np.argmax([recorded[f"source{n}"][turn].std() for n in (1, 2, 3)]) == k
        assert heard[turn, 1].std() / heard[turn].std(0).sum() == pytest.approx(right, abs=0.1)


def test_sound_goes_on_while_another_thread_holds_the_interpreter_lock(tmp_path):
    x = np.pad(scenes.two_talkers(7)[0] / 2, ((PERIOD, 0), (0, 0)))
    with rig(tmp_path, x) as jack, process([sys.executable, "-c", HOLD_THE_LOCK], jack.environment) as program:
        frames, _ = finish(program)
        heard = np.array(jack.heard[:frames])
    assert frames > 20 * PERIOD  # a callback that needed the lock would have finished one block at most
    separator = Separator(RATE)
    separator.frozen = True
    np.testing.assert_allclose(heard[4 * PERIOD :], separator.process(x[:frames])[4 * PERIOD :], atol=1e-6)


@pytest.mark.parametrize(
    ("victim", "how", "status"),
    [
        ("live", "SIGINT", 0),
        ("live", "SIGTERM", 0),
        ("live", "SIGKILL", -9),
        ("server", "SIGTERM", 1),
    ],
)
def test_recordings_play_however_the_run_ends(tmp_path, victim, how, status):
    x = scenes.two_talkers(7)[0]
    with rig(tmp_path, x) as jack, rtsep(jack.environment, *LIVE, "--record", tmp_path / "takes") as live:
        jack.wait_until_heard(1.3 if how == "SIGKILL" else 0.3, live)
        (live if victim == "live" else jack.server).send_signal(signal.Signals[how])
        _, err = live.communicate(timeout=PATIENCE_S)
    assert live.returncode == status and "Traceback" not in err
    assert ("was lost" in err) == (victim == "server")
    assert len(takes(tmp_path / "takes")) == 3
    for path in (tmp_path / "takes").iterdir():
        data = path.read_bytes()
        declared = int.from_bytes(data[data.index(b"data") + 4 :][:4], "little")  # some players read no further
        assert 0.29 < declared / 4 / sf.info(path).channels / RATE <= sf.info(path).duration


def test_a_faulty_input_is_named_within_two_seconds_and_passed_through(tmp_path):
    x = scenes.two_talkers(7)[0][:, :1] * [0, 0, 1, 1]
    faults = {"1,2": "is silent", "3,4": "same signal", "4,1": "gives no sound"}
    with rig(tmp_path, x) as jack, ExitStack() as running:
        command = jack.environment, "live", "--input", "mics", "--duration", 2, "--json", "--record"
        runs = [running.enter_context(rtsep(*command, tmp_path / pair, "--channels", pair)) for pair in faults]
        messages = [finish(live)[1] for live in runs]
        assert not jack.heard.any()
    for (pair, fault), said in zip(faults.items(), messages):
        assert fault in said and "To listen, put on headphones and add --play" in said
        recorded = {name: track[RATE // 2 : -LATENCY] for name, track in takes(tmp_path / pair).items()}
        if pair != "1,2":
            live_microphone = recorded["input"][:, [pair.split(",").index("4")]]
            assert max(scenes.snr_db(live_microphone, recorded[f"source{k}"]) for k in (1, 2)) > 20


def test_feedback_mutes_playback_with_a_message(tmp_path):
    with (
        rig(tmp_path, scenes.two_talkers(7)[0] / 10, cable_delay=100, cable_gain=3) as jack,
        rtsep(jack.environment, "live", "--input", "cable", "--output", "cable", "--listen", "raw", "--json") as live,
    ):
        assert any("Feedback" in line for line in live.stderr)
        howled = np.flatnonzero(jack.heard[:, 0])[-1]
        live.terminate()
        assert finish(live)[0]["muted_by_feedback"]
        assert abs(jack.heard).max() <= 0.5 and not jack.heard[howled + 1 :].any()


def test_devices_are_listed_and_unsuitable_ones_refused(tmp_path):
    with rig(tmp_path) as jack:
        with rtsep(jack.environment, "devices") as listing:
            marks = {line.split()[-5]: line[0] for line in listing.stdout if line.endswith("Kit)\n")}
        assert marks == {"mics": "*", "cable": "*", "phones": " ", "single": " "}
        with rtsep(jack.environment, *LIVE, "--samplerate", 44100, "--record", tmp_path / "takes") as live:
            assert "cannot run at 44100 Hz: leave out --samplerate, or choose 16000" in finish(live)[1]
        assert live.returncode == 1 and not (tmp_path / "takes").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, PortAudio comes with sounddevice")
def test_a_missing_portaudio_is_named_with_the_remedy(tmp_path):
    hide = "import ctypes.util, sys; ctypes.util.find_library = lambda _: None"
    script = f"{hide}; from rtsep.cli.main import main; sys.exit(main(['devices', '--json']))"
    with process([sys.executable, "-c", script], private_environment(tmp_path)) as program:
        assert "apt install libportaudio2" in finish(program)[1]
    assert program.returncode == 1
