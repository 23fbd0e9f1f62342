"""What `Separator` promises, whatever the scene."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scenes
import soxr
from streams import power_db, stream

import rtsep
from rtsep.streaming import adaptation, chain

X, IMAGES = scenes.two_talkers(10)
RATE = 16000


@pytest.mark.parametrize("rate", [8000, 16000, 22050, 48000, 96000])
def test_it_separates_at_any_rate_with_the_stated_delay(rate):
    x, images = scenes.two_talkers(7, rate)
    assert rtsep.Separator(rate).latency == int(0.004 * rate)
    assert scenes.gain_db(images, stream(x, rate)[0], rate, begin=4) > 10


@pytest.mark.parametrize("suppress", [False, True])
def test_any_block_pattern_gives_the_same_output(suppress):
    x, whole = X[: 5 * RATE], rtsep.Separator(RATE, suppress=suppress)
    cuts = np.sort(np.random.default_rng(suppress).integers(len(x), size=600))
    pieces = map(rtsep.Separator(RATE, suppress=suppress).process, np.split(x, [0, *cuts, cuts[-1] + 1]))
    np.testing.assert_allclose(np.concatenate(list(pieces)), whole.process(x), atol=1e-5)


@pytest.mark.parametrize(
    "change",
    [lambda x: x * 1e-12, lambda x: x * 1e20, lambda x: np.asfortranarray(x + np.array([0.3, -0.1]))],
    ids=["tiny", "huge", "DC"],
)
def test_level_offset_and_memory_order_change_nothing(change):
    x = change(X)
    y = stream(x)[0] * (X.std() / x.std(0, dtype=float).mean())
    assert scenes.gain_db(IMAGES, y, begin=6) == pytest.approx(scenes.gain_db(IMAGES, stream(X)[0], begin=6), abs=0.7)


def test_integers_are_scaled_to_full_scale():
    whole = (X[:RATE] * 32768).astype(np.int16)
    np.testing.assert_allclose(stream(whole)[0], stream(whole / 32768)[0], atol=1e-6)


@pytest.mark.parametrize("shape", [(100,), (2, 100), (100, 3), (1, 100, 2)])
def test_a_wrong_shape_is_named_beside_the_right_one(shape):
    with pytest.raises(rtsep.RtsepError) as error:
        rtsep.Separator(RATE).process(np.zeros(shape))
    assert "(frames, 2)" in str(error.value) and str(shape) in str(error.value)


@pytest.mark.parametrize(
    "options", [{"samplerate": 44.1}, {"method": "t-abcd"}, {"lookahead_ms": -1}, {"spacing": float("nan")}]
)
def test_absurd_options_are_refused(options):
    with pytest.raises(rtsep.RtsepError):
        rtsep.Separator(**{"samplerate": RATE} | options)


def disturbances():
    time = np.arange(12 * RATE)[:, None] / RATE
    spike, holes = X[:RATE].copy(), X[:RATE].copy()
    spike[8000, 0], holes[::100, 0], holes[::77, 1] = 1e25, np.nan, np.inf
    return {
        "silence": np.zeros((30 * RATE, 2)),
        "constant": np.full((12 * RATE, 2), 0.05),
        "huge sample": spike,
        "not numbers": holes,
        "hum": 0.1 * np.sin(2 * np.pi * 50 * time + [0, 1]) + scenes.mix([0 * time + [0, 0]]),
        "clipping": np.clip(100 * X[: 3 * RATE], -0.2, 0.2),
        "dead channel": X * [1, 0],
        "same signal twice": X[:, [0, 0]],
    }


@pytest.mark.parametrize("name", disturbances())
@pytest.mark.parametrize("learned_s", [0, 10], ids=["first", "in between"])
def test_what_is_not_speech_leaves_no_trace(name, learned_s):
    before, (after, images) = X[: learned_s * RATE], scenes.two_talkers(7, seed=1)
    y = stream(np.concatenate([before, disturbances()[name], after]))[0]
    undisturbed = stream(np.concatenate([before, after]))[0]
    assert np.isfinite(y).all()
    gains = [scenes.gain_db(images, output[-len(after) :], begin=2 if learned_s else 4) for output in (y, undisturbed)]
    assert gains[0] > gains[1] - 2.5


@pytest.mark.parametrize("seed", range(12))
def test_any_finite_input_gives_finite_and_bounded_output(seed):
    rng, parts = np.random.default_rng(seed), []
    for _ in range(8):
        frames = rng.integers(1, RATE)
        time = np.arange(frames)[:, None]
        kinds = [
            X[rng.integers(8 * RATE) :][:frames],
            rng.standard_normal((frames, 2)),
            np.sign(np.sin(time * rng.random(2))),
            np.sin(time * rng.random() + rng.random(2)),
            np.hstack([X[3 : frames + 3, :1], X[:frames, :1]]),
            rng.random((frames, 2)) < 0.001,
        ]
        parts.append(
            kinds[rng.integers(len(kinds))] @ rng.choice([-1, 0, 0, 1e-4, 1], (2, 2)) * 10 ** rng.uniform(-6, 0)
        )
    x = np.concatenate(parts) * 10 ** rng.uniform(-20, 20)
    assert abs(stream(x, suppress=seed % 2)[0]).max() <= 4 * abs(x).max()


def test_saved_filters_start_separated_at_any_rate_and_can_be_frozen(tmp_path):
    teacher = rtsep.Separator(RATE)
    teacher.process(X)
    teacher.filters.save(tmp_path / "rig.npz")
    x, images = scenes.two_talkers(3, seed=1)
    for rate, frozen in ((RATE, False), (RATE, True), (48000, False)):
        separator = rtsep.Separator(rate, filters=rtsep.Filters.load(tmp_path / "rig.npz"))
        separator.frozen, start = frozen, separator.filters.taps
        y = soxr.resample(stream(soxr.resample(x, RATE, rate), rate, separator)[0], rate, RATE)
        assert scenes.gain_db(images, y, end=1) > 9 and scenes.gain_db(images, y, begin=1) > 11
        assert np.array_equal(separator.filters.taps, start) == frozen


def test_a_copy_goes_its_own_way():
    original = rtsep.Separator(RATE)
    original.process(X[: 4 * RATE + 7])
    twin = copy.deepcopy(original)
    np.testing.assert_array_equal(twin.process(X[4 * RATE :]), original.process(X[4 * RATE :]))


def test_swap_and_reset():
    separator = rtsep.Separator(RATE)
    separator.process(X[: 5 * RATE])
    separator.swap()
    assert scenes.gain_db(IMAGES[::-1, 5 * RATE :], stream(X[5 * RATE :], separator=separator)[0], begin=0.5) > 10
    separator.reset()
    assert separator.status.state == "listening"
    assert scenes.gain_db(IMAGES, stream(X, separator=separator)[0], begin=5) > 10


def test_a_swap_only_exchanges_the_outputs():
    plain, swapped = rtsep.Separator(RATE), rtsep.Separator(RATE)
    for separator in plain, swapped:
        separator.process(X[: 5 * RATE])
    swapped.swap()
    faded = RATE // 50
    assert np.array_equal(swapped.process(X[5 * RATE :])[faded:], plain.process(X[5 * RATE :])[faded:, ::-1])
    assert swapped.status.sources == plain.status.sources[::-1]


def test_a_reset_leaves_nothing_behind():
    used, new, pause = rtsep.Separator(RATE), rtsep.Separator(RATE), np.zeros((32 * 512, 2))
    used.process(30 * X[: 128 * 512, ::-1])
    used.swap()
    used.reset()
    expected, y = (separator.process(np.vstack([pause, X]))[len(pause) :] for separator in (new, used))
    assert power_db(y - expected) < power_db(expected) - 24


def test_suppress_leaks_less_at_little_cost_and_within_ten_milliseconds():
    plain, strong = (
        rtsep.metrics.bss_eval(IMAGES[:, 4 * RATE :], stream(X, suppress=s)[0][4 * RATE :], RATE) for s in (False, True)
    )
    assert rtsep.Separator(RATE, suppress=True).latency <= 0.01 * RATE
    assert strong.sir.mean() > plain.sir.mean() + 2 and strong.sdr.mean() > plain.sdr.mean() - 1


def test_switching_suppress_makes_no_click():
    tone = 0.1 * np.sin(np.arange(RATE)[:, None] * [0.05, 0.07])
    separator, blocks = rtsep.Separator(RATE), []
    for block in np.split(tone, 16):
        blocks.append(separator.process(block))
        separator.suppress = len(blocks) in (3, 4, 5, 6, 10)
    y = np.concatenate(blocks)
    assert abs(np.diff(y, axis=0)).max() < 1.1 * abs(np.diff(tone, axis=0)).max()
    assert power_db(y[-1000:] - tone[-1064:-64]) < power_db(tone) - 30


def test_filters_that_are_not_finite_are_never_played_and_the_learner_starts_again(monkeypatch, caplog):
    taps = np.array([[[1, 0, 0], [0, 0, -1]], [[0, 0, -1], [1, 0, 0]]], np.float32)
    separator, fit = rtsep.Separator(RATE, filters=rtsep.Filters(taps, RATE, 0)), adaptation.fit
    assert np.isfinite(separator.process(X[:RATE])).all()
    separator.reset()
    monkeypatch.setattr(adaptation, "fit", lambda *arguments: fit(*arguments) * np.nan)
    assert np.isfinite(separator.process(X[: 3 * RATE])).all()
    assert separator.failures > 0 and "Learning failed" in caplog.text
    monkeypatch.undo()
    assert scenes.gain_db(IMAGES, stream(X, separator=separator)[0], begin=5) > 10


def test_filters_may_be_given_as_their_file(tmp_path):
    rtsep.separate(X, RATE).filters.save(tmp_path / "rig.npz")
    assert rtsep.Separator(RATE, filters=str(tmp_path / "rig.npz")).status.state == "separating"


def test_a_read_only_block_compiles_nothing_new():
    separator = rtsep.Separator(RATE)
    separator.process(X[:RATE])
    before = len(chain.render_at.signatures)
    separator.process(np.frombuffer(X[:RATE].tobytes(), np.float32).reshape(-1, 2))
    assert len(chain.render_at.signatures) == before


def test_a_second_thread_in_process_is_refused(monkeypatch):
    separator = rtsep.Separator(RATE)
    with ThreadPoolExecutor(1) as other:
        monkeypatch.setattr(separator, "_take", lambda _: other.submit(separator.process, X[:10]).result())
        with pytest.raises(rtsep.RtsepError, match="two threads"):
            separator.process(X[:10])
