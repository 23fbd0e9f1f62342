"""The C library's own allocator, counted on a thread as new as a device's. Run as a script, this does the counting."""

import ctypes
import json
import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scenes
from needs import need

from rtsep import Separator
from rtsep.live.devices import JACK, Device, Route
from rtsep.live.engine import Engine

BLOCK = 64


def allocations(rate, count):
    """In each call, while filters arrive and every control is used."""
    counted, device, separator = (
        ctypes.CDLL(None).counted,
        Device(0, "interface", JACK, count, 2, rate),
        Separator(rate, microphones=count, sources=count, keep="left"),
    )
    counted.argtypes = [*[ctypes.c_void_p] * 3, ctypes.c_ulong, ctypes.c_void_p]
    engine = Engine(separator, Route(rate, device, device, tuple(range(1, count + 1))), recording=True)
    updater, x, y = (
        engine.updater,
        scenes.two_talkers(3, rate)[0] if count == 2 else np.ascontiguousarray(scenes.hosts(3, rate)),
        np.empty((BLOCK, 2), np.float32),
    )
    changes = [
        lambda: setattr(separator, "suppress", True),
        lambda: setattr(separator, "denoise", True),
        lambda: engine.mixer.listen("raw"),
        lambda: engine.mixer.listen("kept"),
        separator.swap,
        separator.reset,
    ]
    with ThreadPoolExecutor(1) as audio:
        for start in range(0, len(x) - BLOCK, BLOCK):
            yield audio.submit(
                counted, engine.callback, x[start:].ctypes.data, y.ctypes.data, BLOCK, engine.pinned.address
            ).result()
            updater.step()
            if changes and start > len(x) - len(changes) * rate // 4:
                changes.pop(0)()
    assert separator.updates > 2 and not changes


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the counter stands in for glibc's allocator")
def test_only_the_first_call_allocates(tmp_path):
    here, counter = Path(__file__).parent, tmp_path / "counter.so"
    subprocess.run([need("cc"), "-shared", "-fPIC", "-o", counter, here / "counting_allocator.c"], check=True)
    environment = os.environ | {"LD_PRELOAD": str(counter), "PYTHONPATH": str(here.parent)}
    for first, *later in json.loads(subprocess.check_output([sys.executable, __file__], env=environment)):
        assert first > 0  # the counter does count
        assert not any(later)


if __name__ == "__main__":
    print([list(allocations(*rig)) for rig in ((16000, 2), (44100, 2), (48000, 2), (16000, 3))])
