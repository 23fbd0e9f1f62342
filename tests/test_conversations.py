"""What people do in front of the live engine, and what it says about them."""

import numpy as np
import pytest
import scenes
import soxr
from scenes import gain_db, image, mix
from streams import power_db, stream

RATE = 16000


@pytest.fixture(params=range(3))
def talk(request):
    """Two talkers' images, with each of several pairs of voices."""

    def images(seconds, first=None, second=None, angles=(40, -35)):
        return np.array([image(images.voices[k], angles[k], seconds, spans=s) for k, s in enumerate((first, second))])

    images.voices = 10 * request.param, 10 * request.param + 1
    return images


@pytest.mark.parametrize("angles", [(40, -35), (65, 15), (-10, -60)])
@pytest.mark.parametrize("starts", [(0, 0), (0, 4), (4, 0)])
def test_source_1_is_on_the_first_microphones_side_unless_a_lone_talker_would_have_to_give_way(talk, angles, starts):
    images, first = talk(10, [(starts[0], 10)], [(starts[1], 10)], angles), starts.index(0)
    crossed = max(starts) and (angles[first] < 0) != first
    assert gain_db(images[:: -1 if crossed else 1], stream(mix(images))[0], begin=7) > 5  # the other order is below 0


def test_talkers_keep_their_outputs_through_turns_a_monologue_and_silence(talk):
    images = talk(75, [(0, 3), (6, 9), (12, 45), (72, 75)], [(3, 6), (9, 12), (45, 47), (72, 75)])
    y = stream(mix(images))[0]
    assert gain_db(images, y, begin=6, end=12) > 15
    assert gain_db(images, y, begin=43, end=47) > 15
    assert gain_db(images, y, begin=72) > 10
    assert power_db(y[20 * RATE : 44 * RATE, 1]) < power_db(y[20 * RATE : 44 * RATE, 0]) - 25


@pytest.mark.parametrize("angle, output", [(40, 0), (-35, 1)])
@pytest.mark.parametrize("snr_db", [50, 20])
def test_a_lone_talker_comes_out_whole_and_the_other_output_is_quiet(angle, output, snr_db):
    alone = image(0, angle, 8)
    y, statuses = stream(mix([alone], snr_db))
    assert scenes.snr_db(alone[2 * RATE :], y[2 * RATE :, output]) > min(snr_db - 2, 28)
    assert power_db(y[2 * RATE :, 1 - output]) < power_db(alone) - 28
    assert statuses[-1].state == "one source" and statuses[-1].separation_db is None
    assert statuses[-1].sources[1 - output].delay_ms is None
    assert not any(status.sources[1 - output].active for status in statuses[8:])


def test_a_late_joiner_is_picked_up_as_fast_as_from_a_cold_start(talk):
    images = talk(36, second=[(30, 36)])
    late, cold = stream(mix(images))[0][30 * RATE :], stream(mix(images)[30 * RATE :])[0]
    assert gain_db(images[:, 30 * RATE :], late, begin=3) > gain_db(images[:, 30 * RATE :], cold, begin=3) - 1.5


def test_a_room_that_was_empty_at_first_costs_nothing(talk):
    images = talk(26, [(20, 26)], [(20, 26)])
    x = mix([*images, 0.001 * scenes.diffuse(0, 26 * RATE)])
    y, statuses = stream(x)
    assert statuses[70].state == "listening"
    assert gain_db(images, y, begin=23) > gain_db(images[:, 20 * RATE :], stream(x[20 * RATE :])[0], begin=3) - 1


@pytest.mark.parametrize("new_angle", [0, 80])
def test_a_talker_who_moves_keeps_their_output_and_so_does_the_other(talk, new_angle):
    images = talk(18, second=[(0, 12)], angles=(30, -35))
    images[1] += image(talk.voices[1], new_angle, 18, spans=[(12, 18)])
    assert gain_db(images, stream(mix(images))[0], begin=15) > 9


def test_a_talker_who_is_silent_while_the_other_moves_is_not_lost(talk):
    images = talk(22, [(0, 10), (20, 22)], [(0, 10)])
    images[1] += image(talk.voices[1], -70, 22, spans=[(10, 22)])
    assert gain_db(images, stream(mix(images))[0], begin=20) > 10


@pytest.mark.parametrize("event", ["cough", "knock", "louder", "quieter", "third talker"])
def test_what_was_learned_survives(talk, event):
    images = talk(18)
    x, gain = mix(images), np.ones((18 * RATE, 1))
    if event == "cough":
        x += 4 * image(7, 5, 18, spans=[(10, 10.5)])
    elif event == "knock":
        x[10 * RATE :][:800] += np.random.default_rng(0).uniform(-0.9, 0.9, (800, 2))
    elif event == "third talker":  # for long enough to take an output over, which must be rolled back
        images = talk(18, second=[(0, 8), (12, 18)])
        x = mix([*images, image(7, 0, 18, spans=[(8, 12)])])
    else:
        gain[10 * RATE :] = 30 if event == "louder" else 0.01
    undisturbed = gain_db(images, stream(mix(images))[0], begin=15)  # a rollback takes up to 2 s
    assert gain_db(images, stream(x * gain)[0] / gain, begin=15) > undisturbed - 3


def test_someone_far_off_in_a_pause_takes_nobodys_place(talk):
    images = talk(35, *[[(0, 10), (30, 35)]] * 2)
    y = stream(mix([*images, 0.05 * image(7, 0, 35, spans=[(10, 30)])]))[0]
    assert gain_db(images, y, begin=30, end=32) > 5  # in order at once; as clean as before within 2 s
    assert gain_db(images, y, begin=32) > gain_db(images, stream(mix(images))[0], begin=32) - 3


def test_learning_goes_on_after_the_input_is_turned_down(talk):
    images = talk(20, second=[(14, 20)])
    gain = np.where(np.arange(20 * RATE) < 8 * RATE, 1, 0.01)[:, None]
    steady = gain_db(images, stream(mix(images))[0], begin=17)
    assert gain_db(images, stream(mix(images) * gain)[0] / gain, begin=17) > steady - 2 > 5


def test_with_three_talkers_or_two_in_one_direction_it_is_no_worse_than_the_microphones(talk):
    three = np.array([image(k, angle, 12) for k, angle in enumerate((50, -50, 0))])
    y = stream(mix(three))[0][4 * RATE :]
    for output in y.T:
        best = max(scenes.snr_db(talker[4 * RATE :], output) for talker in three)
        assert best > max(scenes.snr_db(talker[4 * RATE :], mix(three)[4 * RATE :, 0]) for talker in three)
    together = talk(12, angles=(30, 30))
    y = stream(mix(together))[0]
    assert (
        scenes.snr_db(together.sum(0)[2 * RATE :], y[2 * RATE :, 0]) > 20
    )  # they cannot be told apart: nothing is cut


def test_diffuse_noise_passes_through():
    swell = 1 + 0.8 * np.sin(2 * np.pi * 2 * np.arange(12 * RATE) / RATE)[:, None]
    x = 0.03 * swell * scenes.diffuse(0, 12 * RATE)
    y, statuses = stream(x)
    assert power_db((y - x)[4 * RATE :]) < power_db(x) - 25 and power_db(y) < power_db(x) + 0.5
    assert statuses[-1].state == "struggling"


def test_when_a_channel_dies_the_other_passes_through(talk):
    x = mix(talk(10))
    x[6 * RATE :, 1] = 0
    y, statuses = stream(x)
    assert power_db((y - x)[7 * RATE :, 0]) < power_db(x) - 30
    assert (statuses[27].state, statuses[27].fault) == ("struggling", "dead channel")


@pytest.mark.parametrize("ppm", [0, 20, -200])
def test_clock_drift_is_named_and_does_no_harm(talk, ppm):
    images = talk(28)
    images[..., 1] = soxr.resample(np.pad(images[..., 1].T, ((0, 200), (0, 0))), 1, 1 + ppm / 1e6)[: 28 * RATE].T
    y, statuses = stream(mix(images))
    assert statuses[-1].fault == ("clock drift" if ppm else None)
    assert gain_db(images, y, begin=22) > -0.2


def test_a_muted_microphone_is_called_silent(talk):
    statuses = stream(np.pad(mix(talk(2)) + 0.01, ((0, 2 * RATE), (0, 0))))[1]
    assert {status.fault for status in statuses} == {None, "silent"}


def test_the_status_tells_who_speaks_from_where_and_how_well_they_are_separated(talk):
    images = talk(14, [(0, 10)], [(0, 7), (10, 14)])
    y, statuses = stream(mix(images), spacing=0.15)
    last = statuses[-1]
    assert last.state == "separating" and last.fault is None
    assert [source.angle_deg for source in last.sources] == pytest.approx([40, -35], abs=3)
    assert min(source.confidence for source in last.sources) > 0.6
    assert statuses[27].separation_db == pytest.approx(gain_db(images, y, begin=4, end=7), abs=4)
    for k, span in enumerate((statuses[31:40], statuses[43:])):
        assert np.mean([status.sources[k].active for status in span]) > 0.7
        assert not any(status.sources[1 - k].active for status in span)
        level = np.mean([10 ** (status.sources[k].level_db / 10) for status in span])
        assert 10 * np.log10(level) == pytest.approx(power_db(y[(7 + 3 * k) * RATE :][: 3 * RATE, k]), abs=3)
    assert stream(mix(images)[: 3 * RATE])[1][-1].sources[0].angle_deg is None
