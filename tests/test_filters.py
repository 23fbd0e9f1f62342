import numpy as np
import pytest

from rtsep import Filters, RtsepError, Separator
from rtsep.dsp.demixing import Demixing
from rtsep.dsp.samples import cleaned


def random_filters(seed=0, length=300):
    rng = np.random.default_rng(seed)
    learned = Demixing(*(rng.standard_normal((2, 2, 2, 65)) + 1j).astype(np.complex64))
    return Filters(rng.standard_normal((2, 2, length)).astype(np.float32), 16000, length // 3, learned)


@pytest.mark.parametrize("frames", [1, 299, 40000])
def test_apply_equals_direct_convolution(frames):
    filters, x = random_filters(), np.random.default_rng(1).standard_normal((frames, 2)).astype(np.float32)
    rows = [sum(map(np.convolve, cleaned(x, 16000).T, row)) for row in filters.taps]
    np.testing.assert_allclose(filters.apply(x), np.transpose(rows)[100 : 100 + frames], atol=1e-3)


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
