"""Loudspeakers that the microphones hear, simulated around the real callback."""

import numpy as np
import pytest
import scenes

from rtsep import Separator
from rtsep.live.feedback import FeedbackGuard
from rtsep.live.timing import without_device

RATE, BLOCK = 8000, 160


def listen(sound, loop_gain, saturation=10.0, delay_s=0.02):
    """When feedback was confirmed, for how long playback was muted before that, and the last block played."""
    engine, guard = without_device(Separator(RATE)), FeedbackGuard(RATE)
    room = np.pad(scenes.response(20, RATE, t60=0.4), ((round(delay_s * RATE), 0), (0, 0)))
    x, confirmed_s, muted_s = np.pad(sound, ((0, len(room) + BLOCK), (0, 0))).astype(np.float32), None, 0
    for start in range(0, len(sound), BLOCK):
        played = engine.call(x[start : start + BLOCK])
        guard.hear(x[start : start + BLOCK])
        engine.mixer.listen("muted" if guard.muting else "both")
        emitted = np.pad(np.clip(loop_gain * played.mean(1), -saturation, saturation), (0, len(room)))
        x[start + BLOCK : start + len(emitted)] += scenes.convolve(emitted, room)[BLOCK:]
        if not guard.confirmed:
            confirmed_s, muted_s = start / RATE, muted_s + guard.muting * BLOCK / RATE
    return confirmed_s if guard.confirmed else None, muted_s, played


def talk(seconds):
    return scenes.two_talkers(seconds, RATE)[0]


def note(seconds, hz, level=0.3):
    return level * np.sin(2 * np.pi * hz * np.arange(round(seconds * RATE)) / RATE)[:, None] * [1, 0.8]


@pytest.mark.parametrize(
    "loop",
    [
        {"loop_gain": 1.0},
        {"loop_gain": 4.0},
        {"loop_gain": 3.0, "delay_s": 0.15},
        {"loop_gain": 2.0, "saturation": 0.1},  # a small loudspeaker gives out long before the limiter acts
    ],
)
def test_a_howl_mutes_playback(loop):
    confirmed_s, _, played = listen(talk(8), **loop)
    assert confirmed_s is not None and confirmed_s < 7
    assert not played.any()


@pytest.mark.parametrize(("level", "loop_gain"), [(1, 0), (8, 0), (1, 0.2)])
def test_speech_is_never_muted(level, loop_gain):
    assert listen(level * talk(12), loop_gain)[:2] == (None, 0)


@pytest.mark.parametrize(
    "sound",
    [
        note(12, 440),
        np.concatenate([note(1.1, hz) for hz in (440, 494, 523, 587, 659, 587, 523, 494, 440, 392)]),
        np.random.default_rng(0).standard_normal((12 * RATE, 2)) * 0.3,
    ],
    ids=["held note", "melody", "roar"],
)
def test_a_loud_sound_in_the_room_costs_one_short_test(sound):
    confirmed_s, muted_s, played = listen(sound, 0)
    assert confirmed_s is None and muted_s < 0.7 and played.any()


def test_a_sound_that_went_on_is_tested_again_ever_more_rarely():
    guard, muting = FeedbackGuard(RATE), []
    for block in note(120, 440).reshape(-1, RATE // 10, 2):
        guard.hear(block)
        muting.append(guard.muting)
    assert np.flatnonzero(np.diff(np.int8(muting)) > 0) / 10 == pytest.approx([1, 16, 47, 108], abs=1)
