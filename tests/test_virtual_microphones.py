"""--virtual-mic and a second clock, against private PulseAudio and PipeWire servers."""

import json
import re
import subprocess
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
import soundfile as sf
from jack_rig import PATIENCE_S, RATE, private_environment, process, rtsep, wait_for
from needs import need

from rtsep import Filters
from rtsep.dsp.demixing import Demixing

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
TONES_HZ = 440, 1000


@contextmanager
def sound_server(folder, kind):
    """Yields the environment and the server. It has one sink, "room"."""
    homes = dict.fromkeys(["HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_STATE_HOME"], str(folder))
    places = {"PULSE_RUNTIME_PATH": str(folder), "PIPEWIRE_RUNTIME_DIR": str(folder)}
    buses = dict.fromkeys(["DBUS_SESSION_BUS_ADDRESS", "DBUS_SYSTEM_BUS_ADDRESS"], f"unix:path={folder}/bus")
    environment = private_environment(folder) | homes | places | buses | {"PULSE_SERVER": f"unix:{folder}/native"}
    with ExitStack() as running:

        def start(program, *options):
            return running.enter_context(process([need(program), *options], environment, **QUIET))

        if kind == "pulseaudio":
            server = start("pulseaudio", "-n", "--exit-idle-time=-1", "--load=module-native-protocol-unix")
        else:
            start("dbus-daemon", "--session", f"--address=unix:path={folder}/bus")
            core = start("pipewire")
            wait_for(lambda: (folder / "pipewire-0").exists() and (folder / "bus").exists(), core)
            start("wireplumber")
            server = start("pipewire-pulse")
        wait_for(lambda: pactl(environment, "info"), server, patience_s=20)
        pactl(environment, "load-module", "module-null-sink", "sink_name=room", f"rate={RATE}", "norewinds=1")
        yield environment, server


def pactl(environment, *arguments):
    return subprocess.run([need("pactl"), *arguments], env=environment, capture_output=True, text=True).stdout


def ours(environment):
    lines = (pactl(environment, "list", "short", kind) for kind in ("sources", "sinks"))
    return sorted(name for text in lines for name in text.split() if name.startswith("rtsep") and "." not in name)


def write_tones(path, tones_hz=TONES_HZ):
    sf.write(path, 0.02 * np.sin(2 * np.pi * np.outer(np.arange(PATIENCE_S * RATE) / RATE, tones_hz)), RATE)
    return path


def unchanged(folder):
    """Options that pass each microphone to its own output."""
    identity = np.eye(2, dtype=np.complex64)[..., None].repeat(513, 2)
    Filters(identity.real[..., :1], RATE, 0, Demixing(identity, identity)).save(folder / "unchanged.npz")
    return "--filters", folder / "unchanged.npz", "--freeze"


def listen(environment, source):
    """The frequency and amplitude of the first unbroken tenth of a second that a program hears."""
    command = ["parec", "-d", source, "--format=float32le", "--channels=1", f"--rate={RATE}", "--latency-msec=20"]
    with process(command, environment) as parec:
        while data := parec.stdout.buffer.read(4 * RATE // 10):
            spectrum = abs(np.fft.rfft(np.frombuffer(data, "<f4"))) ** 2
            if spectrum.max() > 0.99 * spectrum.sum():
                return 10 * spectrum.argmax(), np.sqrt(spectrum.max()) / (RATE // 20)
    pytest.fail(f"no tone came from {source}")


@pytest.mark.parametrize("kind", ["pulseaudio", "pipewire"])
def test_a_third_source_has_a_microphone_too(tmp_path_factory, kind):
    folder, tones_hz = tmp_path_factory.mktemp("sound"), (*TONES_HZ, 1700)
    Filters(np.eye(3, dtype=np.float32)[..., None], RATE, 0).save(folder / "none.npz")
    options = "--virtual-mic", "--filters", folder / "none.npz", "--freeze"
    with sound_server(folder, kind) as (environment, _):
        (folder / "alsa.conf").write_text("pcm.default.type none")  # no playback
        with rtsep(environment, "live", "--file", write_tones(folder / "tones.wav", tones_hz), *options) as live:
            assert any("rtsep_source3" in line for line in live.stderr)
            assert tuple(listen(environment, f"rtsep_source{number}")[0] for number in (1, 2, 3)) == tones_hz


@pytest.mark.parametrize("kind", ["pulseaudio", "pipewire"])
def test_other_programs_hear_each_source_and_nothing_is_left_behind(tmp_path_factory, kind):
    folder = tmp_path_factory.mktemp("sound")  # short enough for a socket's name
    command = "live", "--file", write_tones(folder / "tones.wav"), "--virtual-mic", "--json", *unchanged(folder)
    with sound_server(folder, kind) as (environment, _):
        (folder / "alsa.conf").write_text("pcm.default.type none")  # no playback
        with rtsep(environment, *command) as crashing:
            assert any("rtsep_source1, rtsep_source2" in line for line in crashing.stderr)
            for number, hz in enumerate(TONES_HZ, 1):
                assert listen(environment, f"rtsep_source{number}") == pytest.approx((hz, 0.02), rel=0.3)
            with rtsep(environment, *command) as second:
                assert "another rtsep" in second.communicate()[1]
            crashing.kill()
        wait_for(lambda: not pactl(environment, "list", "short", "sink-inputs"))
        assert ours(environment) == ["rtsep", "rtsep_source1", "rtsep_source2"]
        with rtsep(environment, *command, "--keep", "right") as live:
            assert any("rtsep_voice" in line for line in live.stderr)
            assert ours(environment) == ["rtsep", "rtsep_voice"]
            assert listen(environment, "rtsep_voice")[0] in TONES_HZ
            live.terminate()
            assert json.loads(live.communicate()[0])["errors"] == []
        assert ours(environment) == []


def test_two_streams_carry_sound_rtsep_never_hears_itself_and_a_dead_server_ends_the_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    with sound_server(folder, "pulseaudio") as (environment, server):
        pactl(environment, "load-module", "module-null-sink", "sink_name=ears", "norewinds=1")
        pactl(environment, "set-default-source", "room.monitor")
        options = (
            "--listen",
            "2",
            "--samplerate",
            RATE,
            "--virtual-mic",
            "--record",
            folder / "takes",
            *unchanged(folder),
        )
        with (
            process(["paplay", "-d", "room", write_tones(folder / "tones.wav")], environment),
            rtsep(environment | {"PULSE_SINK": "ears"}, "live", "--play", *options) as live,
        ):
            assert listen(environment, "ears.monitor") == pytest.approx((TONES_HZ[1], 0.02), rel=0.3)
            pactl(environment, "set-default-source", "rtsep_source1")  # takes every program's input along
            wait_for(
                lambda: re.search(r"^\d+\t0\t\d", pactl(environment, "list", "short", "source-outputs"), re.M), live
            )
            server.kill()
            assert " lost" in live.communicate()[1]
    assert live.returncode == 1
    assert [sf.read(path)[0].any() for path in (folder / "takes").iterdir()] == [True] * 3


def test_without_a_server_the_cause_is_named(tmp_path):
    need("pactl")
    with rtsep(
        private_environment(tmp_path), "live", "--file", write_tones(tmp_path / "a.wav"), "--virtual-mic"
    ) as live:
        assert "is PulseAudio or pipewire-pulse running?" in live.communicate()[1]
    assert live.returncode == 1
