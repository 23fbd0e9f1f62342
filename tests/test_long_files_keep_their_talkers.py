"""Recordings of several segments: no seam, no change of order, bounded memory."""

import os
import threading
from itertools import pairwise

import numpy as np
import pytest
import scenes

import rtsep
from rtsep.errors import AudioError
from rtsep.offline import separate_blocks
from rtsep.offline.pipeline import pipelined

RATE = 8000


def worst_db(images, y, spans):
    """The lowest signal to error ratio of any output in any of the spans."""
    cuts = [slice(round(begin * RATE), round(end * RATE)) for begin, end in spans]
    return min(scenes.snr_db(image[cut], output[cut]) for cut in cuts for image, output in zip(images, y.T))


def test_blocks_of_any_length_give_the_same_seamless_pieces():
    x, images = scenes.two_talkers(60, RATE)
    blocks = np.split(x, np.sort(np.random.default_rng(0).integers(len(x), size=50)))
    pieces, whole = list(separate_blocks(blocks, RATE)), rtsep.separate(x, RATE)
    assert len(pieces) == 2 and np.allclose(np.concatenate([p.sources for p in pieces]), whole.sources, atol=1e-5)
    assert whole.images.shape == images.shape and whole.activity[0][-1][1] > 59
    error = np.square(whole.images - images).sum((0, 2)).reshape(-1, RATE // 4).sum(1)
    seam = len(pieces[0].sources) // (RATE // 4)
    assert error[seam - 1 : seam + 3].max() < np.quantile(error[4:-4], 0.99) * 1.5


@pytest.mark.parametrize("there", [-5, 75], ids=["nearer", "past the other talker"])
def test_a_talker_who_moves_is_followed_and_keeps_their_output(there):
    mover = scenes.image(1, -50, 30, RATE, spans=((0, 14),)) + scenes.image(1, there, 30, RATE, spans=((14, 30),))
    images = np.array([scenes.image(0, 30, 30, RATE), mover])
    assert worst_db(images, rtsep.separate(scenes.mix(images), RATE).sources, [(0, 13.5), (14.5, 30)]) > 17


def test_talkers_keep_their_outputs_through_monologues_and_silence():
    """Both sit on microphone 2's side, and the second says one word in the middle of the first one's monologue."""
    first = scenes.image(0, -10, 190, RATE, spans=((0, 100), (185, 190)))
    second = scenes.image(1, -60, 190, RATE, spans=((0, 15), (60, 61), (160, 185)))
    x = scenes.mix([first, second])
    x[101 * RATE : 159 * RATE] = 0
    y = rtsep.separate(x, RATE).sources
    assert worst_db([first, second], y, [(0, 15), (60, 61), (150, 190)]) > 15
    assert worst_db([first], y, pairwise(range(20, 101, 10))) > 25


def test_a_talker_who_joins_late_takes_the_free_output():
    images = np.array([scenes.image(0, 45, 70, RATE, spans=((50, 70),)), scenes.image(1, -40, 70, RATE)])
    y = rtsep.separate(scenes.mix(images), RATE).sources
    assert worst_db(images, y, [(50, 70)]) > 17 and scenes.snr_db(images[1, : 49 * RATE], y[: 49 * RATE, 1]) > 25


def test_a_fault_in_part_of_a_file_is_passed_through_and_in_all_of_it_refused():
    x, images = scenes.two_talkers(60, RATE)
    x[: 31 * RATE, 1] = 0
    result = rtsep.separate(x, RATE)
    assert scenes.snr_db(x[: 28 * RATE], result.sources[: 28 * RATE, 0]) > 35
    assert worst_db(images, result.sources, [(32, 60)]) > 15 and "channel 2 is silent" in result.warnings[0]
    with pytest.raises(AudioError, match="channel 2 is silent"):
        rtsep.separate(np.concatenate([x * [1, 0], x * 0]), RATE)
    with pytest.raises(AudioError, match="too short"):
        list(separate_blocks([], RATE))


def test_an_endless_stream_is_read_only_a_little_ahead():
    x, read = scenes.two_talkers(10, RATE)[0], []

    def endless():
        while True:
            read.append(len(x))
            yield x

    pieces = separate_blocks(endless(), RATE)
    done = sum(len(next(pieces).sources) for _ in range(3))
    assert sum(read) - done <= 140 * RATE


def test_one_core_gives_what_several_do(monkeypatch):
    x = scenes.two_talkers(130, RATE)[0]
    monkeypatch.setattr(os, "process_cpu_count", lambda: 4)
    together = rtsep.separate(x, RATE)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 1)
    alone = rtsep.separate(x, RATE)
    assert np.array_equal(together.sources, alone.sources) and together.activity == alone.activity


def test_stages_run_at_once_and_an_error_in_one_reaches_the_caller(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)
    meeting = threading.Barrier(2, timeout=30)

    def meet(item, at):
        if item == at:
            meeting.wait()
        return item

    results = pipelined([2, 1, 0], lambda item: meet(item, 1), lambda item: 2 // meet(item, 2))
    assert [next(results), next(results)] == [1, 2]
    with pytest.raises(ZeroDivisionError):
        next(results)
