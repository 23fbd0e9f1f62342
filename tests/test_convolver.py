import numpy as np
import pytest

from rtsep.streaming.convolver import convolve, install, new_convolver, offer, room, spare_bank


def run(convolver, x, rng):
    y, done = np.empty_like(x), 0
    while done < len(x):
        span = slice(done, done := done + min(room(convolver), rng.integers(1, 200)))
        convolve(convolver, x[span], y[span])
    return y


def direct(taps, x):
    return np.transpose([sum(map(np.convolve, x.T.astype(float), row))[: len(x)] for row in taps])


@pytest.mark.parametrize("length", [1, 33, 700, 4096])
def test_any_block_pattern_equals_direct_convolution_before_and_after_a_change(length):
    rng = np.random.default_rng(length)
    x, banks = rng.standard_normal((12000, 2), np.float32), rng.standard_normal((3, 2, 2, length), np.float32)
    convolver = new_convolver(length)
    install(convolver, banks[0], 0)
    for index, taps in enumerate(banks):
        span = slice(4000 * index, 4000 * (index + 1))
        if index:
            install(convolver, taps, spare_bank(convolver.counters))
            offer(convolver.counters)
            assert spare_bank(convolver.counters) == -1
        settled = 600 if index else 0
        y = run(convolver, x[span], rng)
        np.testing.assert_allclose(y[settled:], direct(taps, x)[span][settled:], atol=1e-3)


def test_a_change_of_filters_makes_no_click():
    x = np.cos(2 * np.pi * np.arange(8000) / 400, dtype=np.float32)[:, None].repeat(2, 1)
    taps, rng = np.zeros((2, 2, 4096), np.float32), np.random.default_rng(0)
    taps[0, 0, 0] = taps[1, 1, 400] = 1  # one output by the head, and one by the tail
    convolver = new_convolver(4096)
    install(convolver, taps, 0)
    before = run(convolver, x[:4000], rng)
    install(convolver, -taps, spare_bank(convolver.counters))
    offer(convolver.counters)
    y = np.concatenate([before, run(convolver, x[4000:], rng)])
    np.testing.assert_allclose(y[-100:], -x[-100:], atol=1e-4)
    assert abs(np.diff(y[1000:], axis=0)).max() < 1.6 * abs(np.diff(x, axis=0)).max()
