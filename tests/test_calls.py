"""The kept voice is the user's, and while that is in doubt the user is not the one who is muted."""

import json

import numpy as np
import pytest
import scenes
import soundfile as sf
from commands import RATE, refused, wav
from commands import rtsep as command
from jack_rig import PATIENCE_S, rig
from jack_rig import rtsep as started
from streams import power_db, stream

import rtsep


def call(seed, user=5, other=-50, **room):
    """A loud colleague speaks first. The user speaks from 3 s to 6 s, and the colleague again from 6.5 s."""
    mine = scenes.image(2 * seed, user, 9, spans=((3, 6),), room=seed, **room)
    theirs = 2 * scenes.image(2 * seed + 1, other, 9, spans=((0, 2.7), (6.5, 9)), room=seed, **room)
    return scenes.mix([mine, theirs])


def alone(seed, angle=10, seconds=3, **room):
    return scenes.mix([scenes.image(20 + seed, angle, seconds, room=seed, **room)])


def seat_from(x):
    separator = rtsep.Separator(RATE, microphones=x.shape[1])
    separator.process(x)
    return separator.seat([source.delay_ms is None for source in separator.status.sources].index(False))


def passed_db(voice, x, begin, end):
    span = slice(round(begin * RATE), round(end * RATE))
    return power_db(voice[span]) - power_db(x[span])


@pytest.mark.parametrize(("seed", "microphones"), [(0, 2), (1, 2), (2, 2), (3, 2), (4, 4)])
def test_a_remembered_user_is_heard_and_a_colleague_who_speaks_first_is_not(seed, microphones):
    x, seat = call(seed, microphones=microphones), seat_from(alone(seed, microphones=microphones))
    voice, _ = stream(x, keep=seat, microphones=microphones)
    assert passed_db(voice, x, 1, 2.7) < -30 and passed_db(voice, x, 7, 9) < -15
    assert passed_db(voice, x, 3, 3.7) > -6 and passed_db(voice, x, 3.7, 6) > -3


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("keep", ["nearest", "front", "left"])
def test_the_first_words_of_a_user_who_speaks_second_are_heard(keep, seed):
    x = call(seed)
    voice, _ = stream(x, keep=keep)
    assert passed_db(voice, x, 3, 3.7) > -6 and passed_db(voice, x, 3.7, 4.7) > -3


@pytest.mark.parametrize("seed", range(3))
def test_a_loudspeaker_that_is_louder_but_far_is_not_the_nearest(seed):
    room = {"t60": 0.5, "room": seed}
    near, far = scenes.image(seed, 20, 9, **room), 2 * scenes.image(9, -40, 9, distance=1.8, **room)
    _, statuses = stream(scenes.mix([near, far]), keep="nearest")
    assert all(status.sources[0].kept for status in statuses[4:])


@pytest.mark.parametrize("keep", ["left", "right"])
def test_a_dead_microphone_does_not_mute_the_user(keep):
    x = alone(0)
    for gains in [1, 0], [0, 1]:
        assert passed_db(stream(x * gains, keep=keep)[0], x, 1, 3) > -3


def test_a_pick_overrules_the_rule_follows_a_swap_and_ends_with_a_reset():
    x, images = scenes.two_talkers(12)
    separator = rtsep.Separator(RATE, keep="left")

    def kept_in(second):
        span = slice(second * RATE, (second + 1) * RATE)
        voice = separator.process(x[span])[separator.latency :, 0]
        return [k for k in (0, 1) if scenes.snr_db(images[k, span][: len(voice)], voice) > 6]

    separator.process(x[: 4 * RATE])
    assert kept_in(4) == [0]
    separator.pick(1)
    assert kept_in(5) == [1]
    separator.swap()
    assert kept_in(6) == [1] and [source.kept for source in separator.status.sources] == [True, False]
    separator.reset()
    separator.process(x[7 * RATE : 11 * RATE])
    assert kept_in(11) == [0]


def test_the_voice_and_the_events_do_not_depend_on_the_blocks():
    x, events = call(0), ([], [])
    with (
        rtsep.Separator(RATE, keep="front", on_event=events[0].append) as whole,
        rtsep.Separator(RATE, keep="front", on_event=events[1].append) as cut,
    ):
        np.testing.assert_allclose(
            np.vstack(list(map(cut.process, np.array_split(x, 777)))), whole.process(x), atol=1e-5
        )
    assert [(e["time"], e["event"]) for e in events[0]] == [(e["time"], e["event"]) for e in events[1]] != []


def test_a_recording_keeps_the_voice_and_gives_the_events_that_the_command_does(tmp_path):
    x, events = call(0), tmp_path / "events"
    result = rtsep.separate(x, RATE, keep="right", spacing=0.15)
    command(
        "separate", wav(tmp_path / "a.wav", x), "-o", tmp_path, "--keep=right", "--spacing=0.15", "--events", events
    )
    assert result.kept == 1 and passed_db(result.sources, x, 3.2, 6) < -15
    np.testing.assert_allclose(result.sources[:, 0], sf.read(tmp_path / "a.right.wav")[0], atol=1e-5)
    assert [event | {"file": "a"} for event in result.events] == list(map(json.loads, events.read_text().splitlines()))
    with pytest.raises(rtsep.RtsepError, match="voice to keep"):
        rtsep.separate(x, RATE, keep="loudest")


def test_one_command_remembers_the_user_for_those_microphones(tmp_path):
    x, live = call(0), ("live", "--input", "mics", "--keep", "me", "--json")
    (tmp_path / "first").mkdir()
    with rig(tmp_path / "first", alone(0, seconds=9)) as jack:
        environment = jack.environment | {"XDG_CONFIG_HOME": str(tmp_path)}
        with started(environment, *live) as unknown:
            assert "run `rtsep me`" in unknown.communicate(timeout=PATIENCE_S)[1]
        with started(environment, "me", "--input", "mics") as me:
            assert "Remembered" in me.communicate(timeout=PATIENCE_S)[1]
    assert [path.name for path in (tmp_path / "rtsep").iterdir()] == ["mics.1-2.json"]
    with rig(tmp_path, x), started(environment, *live, "--duration", 6, "--record", tmp_path / "takes") as run:
        out, err = run.communicate(timeout=PATIENCE_S)
    voice = sf.read(next((tmp_path / "takes").glob("*.me.wav")))[0]
    assert passed_db(voice, x, 1.5, 2.7) < -30 and passed_db(voice, x, 4, 6) > -3
    assert "kept: nobody; muted: source 2" in err and "kept: source 1; muted: source 2" in err
    assert json.loads(out)["kept"] == [1]


@pytest.mark.parametrize(
    ("x", "words"), [(scenes.two_talkers(3)[0], "several places"), (alone(0)[:RATE], "nobody was")]
)
def test_no_seat_is_remembered_unless_one_talker_is_heard_for_long_enough(tmp_path, x, words):
    done = command("me", "--file", wav(tmp_path / "a.wav", x), "--save", tmp_path / "me.json", "--quiet")
    assert refused(done, words) and not (tmp_path / "me.json").exists()


def test_a_seat_is_saved_whole_and_a_damaged_or_unfit_one_is_refused(tmp_path):
    seat, path = seat_from(alone(0)), tmp_path / "me.json"
    seat.save(path)
    assert rtsep.Seat.load(path) == seat and rtsep.Separator(48000, keep=str(path)).keep == "me"
    with pytest.raises(rtsep.RtsepError, match="for 2 microphones, not 3"):
        rtsep.Separator(RATE, microphones=3, keep=path)
    good = json.loads(path.read_text())
    changes = {"reach": [[0, 0]]}, {"place": [[float("nan"), 0]]}, {"place": []}, {"microphones": "two"}, {"place": 1}
    for text in "", "[]", "[" * 9999, *(json.dumps(good | change) for change in changes):
        path.write_text(text)
        with pytest.raises(rtsep.RtsepError, match="damaged"):
            rtsep.Separator(RATE, keep=path)
