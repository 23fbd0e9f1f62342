"""The compiled callback, called through its C entry point as a device would."""

import errno
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scenes
import soundfile as sf

from rtsep import Separator
from rtsep.dsp.jit import kernel
from rtsep.files.writer import AudioWriter, cannot_write
from rtsep.live import mixer
from rtsep.live.callback import RECORDER
from rtsep.live.clock import now_ns
from rtsep.live.devices import JACK, Device, Route
from rtsep.live.engine import RECORDER_RING_S, Engine
from rtsep.live.recorder import Recorder
from rtsep.live.timing import engine_delay
from rtsep.streaming.adaptation import Adaptation
from rtsep.streaming.ring import waiting
from rtsep.streaming.updater import RING_S

RATE = 8000


def new_engine(rate=RATE, inputs=2, outputs=2, channels=(1, 2), recording=False, **options):
    device = Device(0, "interface", JACK, inputs, outputs, rate)
    return Engine(Separator(rate, **options), Route(rate, device, device, channels), recording=recording)


def noise(seconds, rate=RATE, channels=2, level=0.03):
    return (level * np.random.default_rng(0).standard_normal((round(seconds * rate), channels))).astype(np.float32)


def unlearned(x, rate=RATE):
    separator = Separator(rate)
    separator.frozen = True
    return separator.process(x)


def with_updater(engine, updater, x, size=RATE // 50):
    played = []
    for start in range(0, len(x), size):
        played.append(engine.call(x[start : start + size]))
        updater.step()
    return np.concatenate(played)


@pytest.mark.parametrize("rate", [8000, 22050, 44100, 96000])
def test_blocks_of_any_size_give_the_separators_own_output(rate):
    x, rng = noise(1, rate), np.random.default_rng(rate)
    cuts = np.cumsum(rng.choice([0, 1, 7, 64, 480, 5000], 200))
    engine = new_engine(rate)
    played = np.concatenate([engine.call(block) for block in np.split(x, cuts[cuts < len(x)])])
    np.testing.assert_allclose(played[rate // 20 :], unlearned(x, rate)[rate // 20 :], atol=1e-6)
    assert engine_delay(Separator(rate)) == Separator(rate).latency


def test_two_inputs_of_a_larger_interface_reach_a_mono_output():
    x = noise(1, channels=4)
    played = new_engine(inputs=6, outputs=1, channels=(4, 2)).call(x)
    np.testing.assert_allclose(played[400:, 0], unlearned(x[:, [3, 1]]).mean(1)[400:], atol=1e-6)


@kernel
def read_clock():
    return now_ns()


def test_the_compiled_clock_is_pythons():
    read_clock()
    assert time.perf_counter_ns() <= read_clock() <= time.perf_counter_ns()


def test_sound_goes_on_with_the_last_filters_when_learning_stalls_or_fails(monkeypatch, caplog):
    x, images = scenes.two_talkers(16, RATE)
    engine = new_engine()
    updater = engine.updater
    stall = round((RING_S + 1) * RATE)
    learning = with_updater(engine, updater, x[: 8 * RATE])
    stalled = engine.call(x[8 * RATE :][:stall])
    assert (engine.stalls, updater.failures) == (1, 0)
    monkeypatch.setattr(Adaptation, "step", lambda *_: 1 / 0)
    failing = with_updater(engine, updater, x[8 * RATE + stall :])
    assert engine.stalls == 1 and updater.failures > 50
    assert caplog.text.count("Learning failed") == 1
    played = np.concatenate([learning, stalled, failing])[engine.separator.latency :]  # the delay has not grown
    assert scenes.gain_db(images, played, RATE, 8, 13) > 6
    assert scenes.gain_db(images, played, RATE, 13, 15.9) > 6


def test_changing_what_is_heard_does_not_click():
    x = (0.2 * np.sin(2 * np.pi * np.outer(np.arange(6 * RATE) / RATE, [50, 70]))).astype(np.float32)
    engine, played = new_engine(), []
    for choice, block in zip(["both", "1", "raw", "2", "muted", "both"], np.split(np.roll(x, 33, 0), 6)):
        engine.mixer.listen(choice)
        played.append(engine.call(block))
    assert abs(np.diff(np.concatenate(played), axis=0)).max() < 1.3 * abs(np.diff(x, axis=0)).max()
    _, first, raw, second, muted, _ = (block[400:] for block in played)
    sources = np.split(unlearned(np.roll(x, 33, 0)), 6)
    np.testing.assert_allclose(first, sources[1][400:, [0, 0]], atol=1e-6)
    np.testing.assert_allclose(second, sources[3][400:, [1, 1]], atol=1e-6)
    np.testing.assert_allclose(raw, np.roll(x, 33, 0)[2 * RATE + 400 : 3 * RATE], atol=1e-6)
    assert not muted.any()


@pytest.mark.parametrize("choice", ["both", "raw"])
def test_no_input_can_blast_the_ears(choice):
    x = noise(8)
    x[1000:2000] *= 1000
    x[3000], x[3100], x[3200] = np.nan, np.inf, 3e38
    engine = new_engine()
    engine.mixer.listen(choice)
    played = engine.call(x)
    assert abs(played).max() == pytest.approx(mixer.CEILING)
    assert played[-RATE:].std(0) == pytest.approx(x[-RATE:].std(0), rel=0.02)


def test_no_filters_can_make_a_quiet_room_loud():
    x = noise(1, level=0.001)
    engine = new_engine()
    frames, ears = np.zeros((len(x), engine.mixer.width), np.float32), np.empty_like(x)
    frames[:, engine.mixer.microphones], frames[:, engine.mixer.sources] = x, 1000 * x
    mixer.mix(engine.state.mixer, RATE, frames, ears)
    assert abs(x).max() < abs(ears).max() <= 1.001 * mixer.MOST_GAIN * abs(x).max()


def test_a_hanging_disk_leaves_a_reported_gap_and_keeps_the_timing(tmp_path, caplog):
    x = noise(2 * RECORDER_RING_S + 7)
    engine = new_engine(recording=True)
    played = []
    with Recorder(engine, tmp_path) as recorder:
        for second, block in enumerate(x.reshape(-1, RATE, 2), 1):
            played.append(engine.call(block))
            if second in (RECORDER_RING_S + 2, RECORDER_RING_S + 4):
                recorder.step()
        recorder.step()
    np.testing.assert_allclose(np.concatenate(played)[400:], unlearned(x)[400:], atol=1e-6)
    assert recorder.gaps == [(RECORDER_RING_S * RATE, 2 * RATE), (len(x) - 3 * RATE, 3 * RATE)]
    assert caplog.text.count("The disk was too slow") == 2
    for start, length in recorder.gaps:
        x[start : start + length] = 0
    microphones, first, second = (sf.read(path, dtype="float32")[0] for path in recorder.paths)
    assert np.array_equal(microphones, x)
    assert np.corrcoef(first, x[:, 0])[0, 1] > 0.99 and np.corrcoef(second, x[:, 1])[0, 1] > 0.99


def test_a_full_disk_ends_only_the_recording(tmp_path, monkeypatch):
    def full(writer, block):
        raise cannot_write(writer.path, errno.ENOSPC)

    engine = new_engine(recording=True)
    with Recorder(engine, tmp_path) as recorder:
        for second in range(3):
            assert engine.call(noise(1)).any()
            recorder.step()
            if second == 0:
                monkeypatch.setattr(AudioWriter, "write", full)
    assert "stopped at 1.0 s" in str(recorder.error) and "disk is full" in str(recorder.error)
    assert len(sf.read(recorder.paths[0])[0]) == RATE


def test_two_takes_in_one_second_do_not_collide(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "strftime", lambda _: "noon")
    for _ in range(2):
        with Recorder(new_engine(recording=True), tmp_path):
            pass
    assert len(list(tmp_path.iterdir())) == 6


def test_a_call_that_is_under_way_at_the_stop_is_recorded(tmp_path, monkeypatch):
    monkeypatch.setattr("rtsep.live.engine.LAST_CALL_S", 30)  # this one call is far longer than any device's
    engine, x = new_engine(recording=True), noise(RECORDER_RING_S / 2)
    with Recorder(engine, tmp_path) as recorder, ThreadPoolExecutor() as device:
        device.submit(engine.call, x)
        while not waiting(engine.state.taps[RECORDER]):
            time.sleep(0)
        engine.stop()
        recorder.step()
    assert engine.frames == recorder.frames == len(x)
