"""The programs of docs/recipes.md do what it says."""

import asyncio
import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import scenes
import soundfile as sf
from jack_rig import PATIENCE_S, RATE, process, rig

from rtsep import Separator
from rtsep.cli.demo import scene

PAGE = (Path(__file__).parent.parent / "docs" / "recipes.md").read_text("utf-8")
CALLBACK, SERVER, TRANSCRIPT = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


def test_a_sounddevice_callback_gives_each_ear_a_talker(tmp_path):
    x, images = scenes.two_talkers(7)
    program = [sys.executable, "-c", f"import sounddevice; sounddevice.default.device = 'mics', 'phones'\n{CALLBACK}"]
    with rig(tmp_path, x) as jack, process(program, jack.environment, stdin=subprocess.PIPE) as running:
        jack.wait_until_heard(6.5, running)
        out, err = running.communicate("\n", timeout=PATIENCE_S)
        heard = np.array(jack.heard)
    assert running.returncode == 0 and out.endswith("separating\n") and "Traceback" not in err
    assert scenes.gain_db(images, heard[Separator(RATE).latency :], RATE, 4, 6.4) > 5


def test_the_server_returns_the_left_voice_however_the_bytes_are_cut():
    (x, images), recipe = scenes.two_talkers(7), {"__name__": "recipe"}
    exec(SERVER, recipe)
    data = (x * 2**15).astype("<i2").tobytes()

    async def call():
        async with await asyncio.start_server(recipe["serve"], "127.0.0.1", 0) as server:
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            writer.write(data[:1001])
            first = await reader.readexactly(500)
            writer.write(data[1001:])
            writer.write_eof()
            rest = await reader.read()
            writer.close()
            return first + rest

    voice = np.frombuffer(asyncio.run(call()), "<i2") / 2**15
    assert len(voice) == len(x)
    late = voice[4 * RATE + Separator(RATE).latency :]
    assert scenes.snr_db(images[0, 4 * RATE :][: len(late)], late) > 10


@pytest.mark.skipif(not (find_spec("transformers") or os.environ.get("CI")), reason="needs the extra `recognition`")
def test_the_transcript_gives_each_speaker_their_own_words(tmp_path):
    _, images, rate = scene()
    time = np.arange(14 * rate)[:, None] / rate
    x = images[0, : len(time)] * (time < 7.5) + images[1, : len(time)] * (time > 6.5)
    sf.write(tmp_path / "interview.wav", scenes.mix([x]), rate)
    said = subprocess.check_output([sys.executable, "-c", TRANSCRIPT], cwd=tmp_path, encoding="utf-8").lower()
    first, second = (" ".join(re.findall(rf"speaker {k}: (.*)", said)) for k in (1, 2))
    assert all(word in first and word not in second for word in ("water", "salt", "large"))
    assert all(word in second and word not in first for word in ("midnight", "river", "passengers"))
