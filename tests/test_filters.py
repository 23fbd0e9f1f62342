import tracemalloc
import zipfile

import numpy as np
import pytest
from scipy.signal import lfilter

from rtsep import Filters, RtsepError, Separator
from rtsep.dsp.demixing import Demixing
from rtsep.dsp.samples import high_passed


def random_filters(seed=0, length=300):
    rng = np.random.default_rng(seed)
    learned = Demixing(*(rng.standard_normal((2, 2, 2, 65)) + 1j).astype(np.complex64))
    return Filters(rng.standard_normal((2, 2, length)).astype(np.float32), 16000, length // 3, learned)


@pytest.mark.parametrize("frames", [1, 299, 40000])
def test_apply_equals_direct_convolution(frames):
    filters, x = random_filters(), np.random.default_rng(1).standard_normal((frames, 2)).astype(np.float32)
    rows = [sum(map(np.convolve, high_passed(x, 6 / 16000).T, row)) for row in filters.taps]
    np.testing.assert_allclose(filters.apply(x), np.transpose(rows)[100 : 100 + frames], atol=1e-3)


def test_apply_has_the_high_pass_of_its_format():
    x = np.random.default_rng(0).standard_normal((32000, 2)) + 3
    y = Filters(np.eye(2, dtype=np.float32)[..., None], 16000, 0).apply(x)
    np.testing.assert_allclose(y[16000:], lfilter([1, -1], [1, 6 / 16000 - 1], x - x[0], axis=0)[16000:], atol=1e-3)


def test_one_huge_sample_leaves_no_trace():
    x = 0.03 * np.random.default_rng(0).standard_normal((8000, 2))
    x[2000, 0] = 1e6
    assert abs(Filters(np.eye(2, dtype=np.float32)[..., None], 8000, 0).apply(x)[2001:]).max() < 0.3


def test_saved_filters_come_back_whole(tmp_path):
    filters = random_filters()
    filters.save(tmp_path / "rig.filters")
    loaded = Filters.load(tmp_path / "rig.filters")
    assert (loaded.samplerate, loaded.lookahead) == (16000, 100)
    assert np.array_equal(loaded.taps, filters.taps)
    assert np.array_equal(loaded.demixing.matrices, filters.demixing.matrices)
    assert np.array_equal(loaded.demixing.covariance, filters.demixing.covariance)


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-40], lambda data: data[:500] + b"\xff" * 9 + data[509:]]
)
def test_damaged_filters_are_refused(tmp_path, damage):
    path = tmp_path / "rig.npz"
    random_filters().save(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(RtsepError, match="damaged"):
        Filters.load(path)


def contents(filters):
    learned = filters.demixing
    arrays = [filters.taps, *([learned.matrices, learned.covariance, np.array(learned.present)] if learned else [])]
    return filters.samplerate, filters.lookahead, [(array.shape, array.tobytes()) for array in arrays]


@pytest.mark.parametrize("compressed", [False, True])
def test_any_damage_is_refused_or_changes_nothing(tmp_path, compressed):
    path, rng, filters = tmp_path / "rig.npz", np.random.default_rng(0), random_filters()
    filters.save(path)
    if compressed:
        with np.load(path) as stored:
            members = dict(stored)
        np.savez_compressed(path, **members)
    whole = np.fromfile(path, np.uint8)
    with zipfile.ZipFile(path) as archive:
        starts, directory = [member.header_offset for member in archive.infolist()], archive.start_dir
    headers = rng.choice(starts, 1000) + rng.integers(150, size=1000)
    for place in [*range(directory, len(whole))] * 3 + [*headers, *rng.integers(len(whole), size=100)]:
        data = whole.copy()
        data[place] ^= 1 << rng.integers(8) if rng.random() < 0.7 else rng.integers(256, dtype=np.uint8)
        data.tofile(path)
        try:
            assert contents(Filters.load(path)) == contents(filters), place
        except RtsepError as error:
            assert "rig.npz" in str(error)


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"taps": np.zeros((2, 2, 10**7), np.int8)}, "unpacks to more"),
        ({"taps": np.zeros((2, 2, 10**6), np.int8)}, "at most 20 s"),
        ({"taps": np.zeros((2, 2, 9), complex)}, "damaged"),
        ({"taps": np.full((2, 2, 9), np.nan)}, "finite"),
        ({"covariance": np.ones((2, 2, 5))}, "damaged"),
        ({"matrices": np.ones((2, 2, 5)), "covariance": np.ones((2, 2, 5)), "present": np.ones(10**6)}, "damaged"),
    ],
)
def test_what_no_learner_makes_is_refused_in_little_memory(tmp_path, members, words):
    usual = {"version": 1, "samplerate": 16000, "lookahead": 0, "taps": np.ones((2, 2, 9))}
    np.savez_compressed(tmp_path / "rig.npz", **usual | members)
    tracemalloc.start()
    with pytest.raises(RtsepError, match=words):
        Filters.load(tmp_path / "rig.npz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    np.savez(tmp_path / "rig.npz", version=99)
    with pytest.raises(RtsepError, match="upgrade"):
        Filters.load(tmp_path / "rig.npz")


def test_format_version_1_opens_whole(tmp_path):
    """Written out member by member, so that a change to `save` cannot hide a change to the format."""
    taps, learned = np.arange(12, dtype=np.float32).reshape(2, 2, 3), np.full((2, 2, 2, 5), 1j, np.complex64)
    members = {"taps": taps, "matrices": learned[0], "covariance": 2 * learned[1], "present": [True, False]}
    np.savez(tmp_path / "rig.npz", version=1, samplerate=48000, lookahead=1, **members)
    loaded = Filters.load(tmp_path / "rig.npz")
    assert (loaded.samplerate, loaded.lookahead, loaded.demixing.present) == (48000, 1, (True, False))
    assert np.array_equal(loaded.taps, taps)
    assert np.array_equal([loaded.demixing.matrices, loaded.demixing.covariance / 2], learned)


def test_filters_hold_any_number_of_microphones_and_sources(tmp_path):
    matrices = np.arange(60, dtype=np.complex64).reshape(3, 4, 5)
    learned = Demixing(matrices, np.ones((4, 4, 5), np.complex64), (True, True, False)).ordered([2, 0, 1])
    Filters(np.ones((3, 4, 8), np.float32), 16000, 0, learned).save(tmp_path / "rig.npz")
    loaded = Filters.load(tmp_path / "rig.npz")
    assert loaded.demixing.present == (False, True, True)
    assert np.array_equal(loaded.demixing.matrices, matrices[[2, 0, 1]])
    with pytest.raises(RtsepError, match="2 microphones"):
        Separator(16000, filters=loaded)


@pytest.mark.parametrize(
    ("matrices", "covariance", "present"),
    [
        ((3, 2, 5), (4, 4, 5), ()),
        ((3, 4, 5), (3, 3, 5), ()),
        ((3, 4, 5), (4, 4, 6), ()),
        ((3, 4, 5), (4, 4, 5), (True,)),
    ],
)
def test_shapes_that_disagree_are_refused(matrices, covariance, present):
    with pytest.raises(RtsepError, match="shape"):
        Filters(np.ones((3, 4, 8)), 16000, 0, Demixing(np.ones(matrices), np.ones(covariance), present))
