import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import scenes
import soundfile as sf
from jack_rig import PATIENCE_S, RATE, private_environment, wait_for
from needs import need
from rich.console import Console

from rtsep import Separator
from rtsep.cli.dashboard import Display
from rtsep.live.devices import JACK, Device, Route
from rtsep.live.session import Session


class Desk:
    """A session with its dashboard, driven by hand instead of by a device."""

    def __init__(self, name="interface", count=2, **options):
        device, separator = (
            Device(0, name, JACK, count, 2, RATE),
            Separator(RATE, microphones=count, sources=count, spacing=0.15, **options),
        )
        self.session = Session(separator, Route(RATE, device, device, tuple(range(1, count + 1))))
        self.display = Display(self.session)

    def play(self, x, keys=""):
        for key in keys:
            self.display.press(key)
        played = []
        for block in x.reshape(-1, RATE // 20, x.shape[1]):
            self.session.engine.updater.step()
            self.session.tick()
            while heard := self.session.backlog.take():
                self.display.measure(heard)
            played.append(self.session.engine.call(block))
        return np.concatenate(played)

    def lines(self, columns=80):
        console = Console(width=columns)
        return ["".join(part.text for part in line) for line in console.render_lines(self.display.screen(columns, []))]


def test_each_key_changes_what_is_heard():
    x, images = (part / 2 for part in scenes.two_talkers(16))
    desk, second = Desk(), 7
    desk.play(x[: second * RATE])

    def hears(keys):
        """Which talker each ear gets in the next second, or None if it gets a mixture."""
        nonlocal second
        span = slice(second * RATE, (second := second + 1) * RATE)
        ears = desk.play(x[span], keys)[RATE // 4 + desk.session.engine.separator.latency :].T
        truth = images[:, span][:, RATE // 4 :][:, : ears.shape[1]]
        return [next((k for k in (1, 2) if scenes.snr_db(truth[k - 1], ear) > 6), None) for ear in ears]

    assert hears("") == [1, 2]
    assert "separating" in "".join(desk.lines()) and "° toward microphone 2" in "".join(desk.lines())
    assert hears("2") == [2, 2]
    assert hears("r") == [None, None]
    assert hears("bs") == [2, 1]
    assert hears("1fm") == [2, 2]
    assert "source 1; suppressing, filters frozen" in "".join(desk.lines())
    updates = desk.session.engine.separator.updates
    hears("")
    assert desk.session.engine.separator.updates == updates
    desk.play(np.zeros((RATE // 2, 2), np.float32), "bmx")
    assert "listening" in "".join(desk.lines())


def test_three_hosts_have_a_meter_and_a_key_each():
    x, desk = scenes.hosts(), Desk(count=3)
    desk.play(x[: 7 * RATE])
    third, first = (desk.play(x[s * RATE : (s + 1) * RATE], key)[RATE // 4 :].std() for s, key in ((7, "3"), (8, "14")))
    screen = "\n".join(desk.lines())
    assert third > 10 * first and all(
        words in screen for words in ("Microphone 3", "Source 3", "1 2 3 source", "b all")
    )


@pytest.mark.parametrize(("keep", "talker"), [("left", 0), ("right", 1)])
def test_the_kept_voice_reaches_both_ears_even_after_a_swap(keep, talker):
    x, images = (part / 2 for part in scenes.two_talkers(16))
    desk = Desk(keep=keep)
    desk.play(x[: 6 * RATE])
    played = desk.play(x[6 * RATE : 8 * RATE], "s")[RATE + desk.session.engine.separator.latency :]
    assert np.array_equal(played[:, 0], played[:, 1])
    assert scenes.snr_db(images[talker, 7 * RATE :][: len(played)], played[:, 0]) > 6


def test_the_screen_says_who_is_kept_and_a_key_changes_it():
    x, images = (part / 2 for part in scenes.two_talkers(16))
    desk = Desk(keep="left")
    desk.display.press("c")  # there is nobody to choose yet
    assert "everything, until a talker is known" in "".join(desk.lines())
    desk.play(x[: 6 * RATE])
    for second, (keys, talker) in enumerate((("", 0), ("c", 1), ("c", 0)), 6):
        played = desk.play(x[second * RATE :][:RATE], keys)[RATE // 4 + desk.session.engine.separator.latency :, 0]
        assert scenes.snr_db(images[talker, second * RATE + RATE // 4 :][: len(played)], played) > 6
        lines = desk.lines()
        assert f"source {talker + 1}; muted: source {2 - talker}" in "".join(lines) and "c keep another" in "".join(
            lines
        )
        assert [line.split()[-1] for line in lines if "° toward" in line][talker] == "kept" and len(lines) <= 22


def test_each_fault_is_explained_once_and_stays_on_the_screen(caplog, monkeypatch):
    desk = Desk()
    for fault in ("silent", None, "silent", "clock drift"):
        monkeypatch.setattr(Separator, "status", replace(desk.session.status, fault=fault))
        desk.session.tick()
    assert [caplog.text.count(words) for words in ("is silent", "different clocks")] == [1, 1]
    assert "(clock drift)" in "".join(desk.lines())


@pytest.mark.parametrize("columns", [40, 80, 200])
def test_the_screen_fits_marks_clipping_and_keeps_names_as_text(columns):
    desk = Desk("[bold]\x1b[2J")
    desk.play(np.float32(np.random.default_rng(0).uniform(-1, 1, (RATE // 2, 2)) * [1, 0.1]))
    lines = desk.lines(columns)
    assert len(lines) <= 20 and "[bold]" in lines[0] and "\x1b" not in lines[0]
    assert ["CLIP" in line for line in lines if "Microphone" in line] == [True, False]
    assert columns < 80 or "q quit" in "".join(lines)


@pytest.mark.parametrize("ending", ["q", "C-c"])
def test_in_a_terminal_keys_work_and_the_terminal_is_restored(tmp_path_factory, ending):
    folder = tmp_path_factory.mktemp("tmux")
    sf.write(folder / "talk.wav", np.resize(scenes.two_talkers(7)[0], (PATIENCE_S * RATE, 2)), RATE)

    def tmux(*command):
        options = {"env": private_environment(folder), "cwd": folder, "encoding": "utf-8"}
        return subprocess.check_output([need("tmux"), "-u", "-f", "/dev/null", "-S", "socket", *command], **options)

    script = (
        'trap : INT; stty -a >before; "$0" -m rtsep live --file talk.wav; s=$?; stty -a >after; echo status $s; cat'
    )
    tmux("new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", script, sys.executable)
    try:
        wait_for(lambda: "filters learning" in tmux("capture-pane", "-p"))
        tmux("send-keys", "C-z", "m")
        wait_for(lambda: "suppressing" in tmux("capture-pane", "-p"))
        tmux("send-keys", ending)
        wait_for(lambda: "status" in tmux("capture-pane", "-p"))
        assert "status 0" in tmux("capture-pane", "-p") and "filters" not in tmux("capture-pane", "-p")
        assert tmux("display-message", "-p", "#{alternate_on} #{cursor_flag}") == "0 1\n"
        assert (folder / "before").read_text() == (folder / "after").read_text()
    finally:
        tmux("kill-server")
