"""Running rtsep's commands as a user does."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from types import SimpleNamespace

import numpy as np
import scenes
import soundfile as sf

from rtsep.cli.main import main

PROGRAM = [sys.executable, "-m", "rtsep"]
RATE = 16000


def rtsep(*arguments):
    """In this process, which is quicker. Has .status, .out, .err and, with --json, .summary."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
    said = out.getvalue()
    return SimpleNamespace(
        status=status, out=said, err=err.getvalue(), summary="--json" in arguments and json.loads(said)
    )


def refused(done, *words):
    """Whether the command failed with one line that has all of these words."""
    lines = [line for line in done.err.splitlines() if not line.startswith("Compiling")]
    return done.status in (1, 2) and len(lines) == 1 and all(word in lines[0] for word in words)


def wav(path, samples, rate=RATE, subtype="FLOAT"):
    path.parent.mkdir(parents=True, exist_ok=True)
    sf.write(path, samples, rate, subtype)
    return path


def tracks(folder, pattern="*.source?.*"):
    return np.stack([sf.read(path)[0] for path in sorted(folder.glob(pattern))], 1)


@cache
def talk(seconds=6):
    return scenes.two_talkers(seconds)


@cache
def interview():
    """Source 1 speaks for the first 5 s and source 2, more softly and from the front, from 6 s to 11 s."""
    first, second = scenes.image(0, 50, 12, spans=((0, 5),)), 0.5 * scenes.image(1, -10, 12, spans=((6, 11),))
    return scenes.mix([first, second]), np.array([first, second])
