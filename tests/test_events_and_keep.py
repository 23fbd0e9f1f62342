import json
import os

import numpy as np
import pytest

from rtsep.errors import FileError
from rtsep.files.events import EventLog
from rtsep.offline.findings import Findings
from rtsep.offline.separation import Separation
from rtsep.streaming.events import Announcer
from rtsep.streaming.keep import Keeper, choose
from rtsep.streaming.status import SourceStatus, Status


def status(*sources):
    """Each source is its level, or None while it is quiet, and its delay."""
    both = tuple(SourceStatus(level or -80, level is not None, delay, 1, None) for level, delay in sources)
    return Status("separating", both, None, None)


@pytest.mark.parametrize(
    ("keep", "delays", "kept"),
    [
        ("left", (0.1, 0.3), 1),
        ("right", (0.1, 0.3), 0),
        ("left", (0.0, 0.01), 0),  # microphones in one spot: the order, which is by level, decides
        ("right", (0.0, 0.01), 1),
        ("right", (0.03, None), 0),  # a lone talker nearly ahead is the user
        ("right", (0.4, None), 1),  # one far to the other side is not
        ("front", (0.3, -0.1), 1),
        ("front", (None, -0.4), 1),
        ("nearest", (0.3, -0.1), 1),
        ("nearest", (0.3, None), 0),
    ],
)
def test_the_voice_is_chosen_by_where_it_is(keep, delays, kept):
    assert choose(keep, delays, (-30, -24)) == kept


def kept(keeper, ticks, *sources):
    """The different choices over so many ticks of 50 ms."""
    return {keeper.update(0.05, status(*sources).sources) or tuple(keeper.shares) for _ in range(ticks)}


def test_the_nearest_voice_is_kept_through_its_pauses_and_a_shout_and_a_newcomer_is_heard_out():
    keeper = Keeper("nearest", 2)
    assert kept(keeper, 100, (None, None), (-20, -0.2)) == kept(keeper, 30, (-30, 0.2), (None, -0.2)) == {(1, 1)}
    assert kept(keeper, 20, (-30, 0.2), (None, -0.2)) == {(1, 1), (0, 1)}
    assert kept(keeper, 600, (-30, 0.2), (None, -0.2)) == kept(keeper, 4, (-12, 0.2), (None, -0.2)) == {(0, 1)}


@pytest.mark.parametrize("keep", ["nearest", "front"])
def test_two_who_fit_alike_are_both_kept(keep):
    assert kept(Keeper(keep, 2), 100, (-20, 0.2), (-21, -0.21)) == {(1, 1)}


def test_each_change_is_written_as_it_happens_and_open_turns_are_closed(tmp_path):
    path = tmp_path / "events"
    with EventLog(path) as log:
        announcer = Announcer(log.write)
        for time, delay in enumerate((0.2, 0.21, 0.4)):
            announcer.update(time, status((-20, delay), (None, None)))
        assert len(path.read_text().splitlines()) == 3
        announcer.update(3, status((None, 0.4), (-20, -0.1)))
        announcer.update(4, status((None, 0.4), (-20, -0.1)))
        announcer.close()
    events = [(e["time"], e["event"], e.get("source")) for e in map(json.loads, path.read_text().splitlines())]
    assert events == [
        (0, "state", None),
        (0, "start", 1),
        (2, "move", 1),
        (3, "stop", 1),
        (3, "start", 2),
        (4, "stop", 2),
    ]
    with pytest.raises(FileError, match="--overwrite"), EventLog(path):
        pass


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_listener_may_leave(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    listener = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    with EventLog(path) as log:
        log.write({"event": "start"})
        assert b'"start"' in os.read(listener, 1000)
        os.close(listener)
        log.write({"event": "stop"})


def test_a_turn_is_whole_across_the_pieces_of_a_long_file():
    findings = Findings(8000, 1)
    for spans, delay in (([(0.5, 1)], None), ([(0, 1)], 0.2), ([(0, 0.2), (0.9, 1)], 0.21), ([(0, 1)], -0.3)):
        findings.add(Separation(np.full((8000, 1), 0.1), None, None, 8000, [spans], [delay], []))
    turns = [(turn.start_s, turn.end_s, turn.delay_ms) for turn in findings.turns[0]]
    assert turns == [(0.5, 2.2, 0.2), (2.9, 3, 0.21), (3, 4, -0.3)]
    assert (findings.level_db(0), findings.place(0)[0]) == pytest.approx((-20, 0.2))
