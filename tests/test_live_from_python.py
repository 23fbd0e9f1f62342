"""`rtsep.Live`, on a recording and through real PortAudio."""

import asyncio
import json
import sys
import threading

import numpy as np
import pytest
import scenes
from commands import wav
from jack_rig import PATIENCE_S, PERIOD, RATE, process, rig

import rtsep

X, IMAGES = scenes.two_talkers(7)


def test_blocks_hold_all_the_sound_with_the_voice_the_status_and_the_events(tmp_path):
    threads, events = threading.active_count(), []
    with rtsep.Live(file=wav(tmp_path / "a.wav", X), keep="right", spacing=0.15, on_event=events.append) as live:
        blocks = list(live)
    microphones, sources, voice = (
        np.vstack([getattr(b, n) for b in blocks]) for n in ("microphones", "sources", "voice")
    )
    assert np.array_equal(microphones, X) and not any(block.missed for block in blocks)
    assert scenes.gain_db(IMAGES, sources[live.separator.latency :], begin=5, end=6.9) > 5
    assert np.array_equal(voice[5 * RATE :, 0], sources[5 * RATE :, 1]) and live.summary()["kept"] == [2]
    assert (blocks[0].status.state, blocks[-1].status.state) == ("listening", "separating")
    assert {e["source"]: e["angle_deg"] for e in events if "source" in e} == pytest.approx({1: 40, 2: -35}, abs=12)
    assert events[-1]["event"] == "stop" and threading.active_count() == threads


def test_async_for_leaves_the_loop_free(tmp_path):
    async def read():
        async with rtsep.Live(file=wav(tmp_path / "a.wav", X), duration=0.5) as live:
            other = asyncio.create_task(asyncio.sleep(0))
            return [block.microphones async for block in live], other.done()

    blocks, other_ran = asyncio.run(read())
    assert other_ran and np.array_equal(np.vstack(blocks), X[: RATE // 2])


SLOW_READER = """
import json, time, rtsep

blocks = []
try:
    with rtsep.Live("mics", "phones", backlog_s=0.5, frozen=True) as live:
        for block in live:
            blocks.append([block.start, len(block.sources), block.missed])
            while len(blocks) == 5 and live.session.time_s < 4:
                time.sleep(0.05)
            if len(blocks) == 60:
                print("caught up", flush=True)
except rtsep.RtsepError as error:
    print(json.dumps([blocks, str(error)]))
"""


def test_a_slow_reader_stalls_no_sound_and_is_told_what_it_missed_and_of_a_lost_device(tmp_path):
    x = np.pad(X / 2, ((PERIOD, 0), (0, 0)))
    with rig(tmp_path, x) as jack, process([sys.executable, "-c", SLOW_READER], jack.environment) as program:
        assert program.stdout.readline() == "caught up\n"
        heard = np.array(jack.heard[: 3 * RATE])
        jack.server.terminate()
        blocks, error = json.loads(program.communicate(timeout=PATIENCE_S)[0])
    separator = rtsep.Separator(RATE)
    separator.frozen = True
    assert scenes.snr_db(separator.process(x[: 3 * RATE])[RATE:, :1], heard[RATE:, 0]) > 20
    starts, lengths, missed = np.transpose(blocks)
    assert np.array_equal(starts, np.cumsum(lengths + missed) - lengths)
    assert not missed[:5].any() and missed[5] > RATE and "was lost" in error


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"input": 0}, "leave out"),
        ({"listen": 3}, "source to listen to"),
        ({"keep": "loudest"}, "choose from nearest"),
        ({"keep": "me"}, "for a device"),
        ({"duration": -1}, "duration"),
        ({"blocksize": 0.5}, "blocksize"),
        ({"channels": [1]}, "mono"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, options, words):
    with pytest.raises(rtsep.RtsepError, match=words):
        rtsep.Live(file=wav(tmp_path / "a.wav", X), **options)


def test_it_runs_only_inside_with_and_only_once(tmp_path):
    live = rtsep.Live(file=wav(tmp_path / "a.wav", X))
    with pytest.raises(rtsep.RtsepError, match="inside `with"):
        next(iter(live))
    with live:
        next(iter(live))
    assert sum(len(block.sources) for block in live) < len(X)  # what was left, and then no more
    with pytest.raises(rtsep.RtsepError, match="once"), live:
        pass
