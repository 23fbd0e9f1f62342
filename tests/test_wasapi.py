"""WASAPI's ways. The tests on devices play into them, so they run only on the null sinks of tools/emulate.py."""

import os
import time

import numpy as np
import pytest
import scenes

import rtsep
from rtsep.live.devices import WASAPI, Device, Route
from rtsep.live.engine import Engine
from rtsep.live.pace import fell_behind, new_pace

RATE = 48000
on_null_sinks = pytest.mark.skipif(not os.environ.get("RTSEP_NULL_SINKS"), reason="needs tools/emulate.py windows")


def test_all_channels_of_a_device_are_opened_and_only_two_are_played():
    device, x = (
        Device(0, "interface", WASAPI, 4, 6, 8000),
        np.float32(scenes.diffuse(0, 8000, 8000, microphones=4) / 50),
    )
    engine = Engine(rtsep.Separator(8000), Route(8000, device, device, (2, 1)))
    engine.mixer.listen("raw")
    played = engine.call(np.ascontiguousarray(x))
    assert played.shape == (8000, 6) and not played[:, 2:].any()
    np.testing.assert_allclose(played[400:, :2], x[400:, [1, 0]], atol=1e-6)


@pytest.mark.parametrize("block", [64, 480, 1024, 8192])
@pytest.mark.parametrize("ppm", [-200, 200])
def test_lost_sound_is_found_by_the_clock_and_late_calls_and_drift_are_not(block, ppm):
    rng, ends = np.random.default_rng(block), block * np.arange(1, 600 * RATE // block)
    heard_s = np.ceil(ends / 480) / 100  # the device delivers every 10 ms
    lost_s = 0.01 * (heard_s > 200) + 0.3 * (heard_s > 400)
    late_s = rng.exponential(0.001, len(ends)) + 0.04 * (rng.random(len(ends)) < 0.002)
    times_s, pace = np.maximum.accumulate((heard_s + lost_s) * (1 + ppm * 1e-6) + late_s), new_pace(RATE)
    found_s = [time_s for time_s in times_s if fell_behind(pace, block, int(1e9 * time_s))]
    assert found_s == pytest.approx([206, 406], abs=6)


def number(name, side):
    from rtsep.live.portaudio import list_devices

    return next(d.number for d in list_devices() if name in d.name and d.interface == WASAPI and d.channels(side))


@on_null_sinks
def test_two_of_four_microphones_are_heard_unmixed_at_another_rate_and_played_on_six_channels():
    import sounddevice

    tones_hz = np.array([400, 700, 1000, 1300])
    tones = 0.02 * np.sin(2 * np.pi * np.outer(np.arange(RATE) / RATE, tones_hz))
    devices = number("array", "input"), number("surround", "output")
    live = rtsep.Live(*devices, channels=(2, 1), samplerate=16000, listen="raw", duration=4)
    sounddevice.play(tones, RATE, loop=True, device=number("array", "output"), latency=0.2)
    with live, sounddevice.InputStream(RATE, device=number("surround", "input"), latency=0.2) as ears:
        played = ears.read(3 * RATE)[0][-RATE:]
        heard = np.vstack([block.microphones for block in live])[-16000:]
    sounddevice.stop()
    for sound in heard, played[:, :2]:
        powers = abs(np.fft.rfft(sound, axis=0)) ** 2
        shares = np.array([powers[hz - 50 : hz + 50].sum(0) for hz in tones_hz]) / powers.sum(0)
        assert shares[1, 0] > 0.9 and shares[0, 1] > 0.9 and shares[2:].max() < 0.01
    assert played.shape[1] == 6 and not played[:, 2:].any()


@on_null_sinks
def test_sound_that_the_device_did_not_deliver_counts_as_a_dropout():
    with rtsep.Live(number("room", "input")) as live:
        time.sleep(2)
        before = live.summary()["dropouts"]
        (stream,) = live.session._streams
        stream._stream.stop()
        time.sleep(0.2)
        stream.start()
        time.sleep(2)
        assert live.summary()["dropouts"] > before
