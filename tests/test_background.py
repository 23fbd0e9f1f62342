"""`Separator(background=True)`: `process` never learns and never waits, and the thread ends with its separator."""

import copy
import threading
import time

import numpy as np
import pytest
import scenes

import rtsep
from rtsep.streaming.ring import waiting

RATE = 16000
X, IMAGES = scenes.two_talkers(7)


def paced(separator, x):
    """In blocks of 50 ms, no faster than the learner takes them."""
    blocks = []
    for block in x.reshape(-1, RATE // 20, 2):
        blocks.append(separator.process(block))
        while waiting(separator._ring):
            time.sleep(0.001)
    return np.concatenate(blocks)[separator.latency :]


def test_it_learns_and_tells_on_another_thread_and_goes_on_filtering_once_closed():
    before, events = set(threading.enumerate()), []
    with rtsep.Separator(RATE, background=True, on_event=lambda e: events.append((threading.current_thread(), e))) as s:
        (learner,) = set(threading.enumerate()) - before
        assert scenes.gain_db(IMAGES, paced(s, X), begin=4, end=6.9) > 8
        assert {thread for thread, _ in events} == {learner}
    assert not learner.is_alive() and s.status.state == "separating" and s.filters.separating
    kinds = [event["event"] for _, event in events]
    assert kinds.count("start") == kinds.count("stop") >= 2
    updates = s.updates
    assert scenes.gain_db(IMAGES, s.process(X)[s.latency :], begin=1, end=6.9) > 8 and s.updates == updates


def test_one_voice_is_kept():
    with rtsep.Separator(RATE, keep="right", background=True) as separator:
        voice = paced(separator, X)
    assert voice.shape[1] == 1
    assert scenes.snr_db(IMAGES[1, 4 * RATE : len(voice)], voice[4 * RATE :, 0]) > 8


def test_a_learner_that_hangs_holds_up_neither_the_sound_nor_the_status():
    unlearned, hanging, freed = rtsep.Separator(RATE), threading.Event(), threading.Event()
    unlearned.frozen = True
    with rtsep.Separator(RATE, background=True) as separator:
        separator._adaptation.step = lambda *_: (hanging.set(), freed.wait())
        try:
            first = separator.process(X[:RATE])
            assert hanging.wait(60)
            rest = [separator.process(block) for block in np.split(X[RATE:], 60)]  # more than the ring holds
            assert separator.status.state == "listening"
        finally:
            freed.set()
    assert scenes.snr_db(unlearned.process(X)[:, :1], np.concatenate([first, *rest])[:, 0]) > 20


def test_a_separator_that_is_dropped_takes_its_thread_along_and_none_is_copied():
    before, separator = set(threading.enumerate()), rtsep.Separator(RATE, background=True)
    (learner,) = set(threading.enumerate()) - before
    with pytest.raises(rtsep.RtsepError, match="cannot be copied"):
        copy.deepcopy(separator)
    separator.process(X[:RATE])
    del separator
    learner.join(60)
    assert not learner.is_alive()
