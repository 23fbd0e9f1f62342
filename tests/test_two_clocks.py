"""The bridge between an input and an output device, under simulated clocks."""

import numba
import numpy as np
import pytest

from rtsep.live.bridge import BREAKS, new_bridge, receive, send

HZ, AMPLITUDE = 400, 0.25  # a whole number of cycles in each second


@numba.njit
def simulate(bridge, tone, ppm, sent_size, received_size, seconds, jitter_s, pause):
    """For each second: the delay, the breaks so far, and the largest step that a pure tone cannot explain.

    `pause` is a side (0 sends, 1 receives), when it stops calling, and for how long."""
    np.random.seed(0)
    rates, out = bridge.rates, np.zeros((received_size + 2, 2), np.float32)
    periods = sent_size / rates[0] / (1 + ppm * 1e-6), received_size / rates[1]
    due, late, sent, log = np.zeros(2), np.zeros(2), 0, np.zeros((seconds, 3))
    turn = 2 * np.cos(2 * np.pi * HZ / rates[1])
    while min(due[0] + late[0], due[1] + late[1]) < seconds:
        side = int(due[1] + late[1] < due[0] + late[0])
        now = due[side] + late[side]
        if side == pause[0] and pause[1] <= now < pause[1] + pause[2]:
            pass
        elif side == 0:
            send(bridge, tone[sent : sent + sent_size], int(now * 1e9), sent_size)
            sent = (sent + sent_size) % int(rates[0])
        else:
            receive(bridge, out[2:], int(now * 1e9))
            row = log[int(now)]
            row[0] = (bridge.ring.cursors[0] - bridge.servo[0]) / rates[0]
            row[1] = bridge.counts[BREAKS]
            for n in range(received_size):
                row[2] = max(row[2], abs(out[n, 0] - turn * out[n + 1, 0] + out[n + 2, 0]))
            out[0, 0], out[1, 0] = out[received_size, 0], out[received_size + 1, 0]
        due[side] += periods[side]
        late[side] = np.random.random() * jitter_s
    return log, out


def run(rates, sizes, ppm, seconds, jitter_s=0.001, pause=(0, 0, 0)):
    tone = AMPLITUDE * np.sin(2 * np.pi * HZ * np.arange(2 * rates[0]) / rates[0], dtype=float)
    stereo = np.repeat(tone[:, None], 2, 1).astype(np.float32)
    log, last = simulate(new_bridge(*rates), stereo, ppm, *sizes, seconds, jitter_s, np.array(pause, float))
    assert last[2:].std() == pytest.approx(AMPLITUDE / np.sqrt(2), rel=0.1)
    return log.T


CLICK = AMPLITUDE / 500  # one frame lost or repeated leaves 25 times as much at 48 kHz


@pytest.mark.parametrize("ppm", [-200, 200])
def test_an_hour_of_drift_leaves_no_click_and_no_growing_delay(ppm):
    delays_s, breaks, steps = run((8000, 8000), (80, 80), ppm, 3600)
    assert not breaks.any()
    assert steps[1:].max() < CLICK
    assert delays_s.max() < 0.025  # uncorrected, it would move by 0.72 s


@pytest.mark.parametrize(
    ("rates", "sizes"), [((44100, 48000), (441, 128)), ((96000, 44100), (64, 1024)), ((8000, 48000), (100, 480))]
)
def test_devices_may_differ_in_rate_and_block_size(rates, sizes):
    _, breaks, steps = run(rates, sizes, 150, 20)
    assert not breaks.any()
    assert steps[1:].max() < CLICK


def test_the_delay_grows_until_it_covers_heavy_jitter():
    delays_s, breaks, _ = run((16000, 16000), (128, 128), -100, 120, jitter_s=0.02)
    assert breaks[-1] == breaks[30] <= 3
    assert delays_s.max() < 0.08


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("pause_s", [0.3, 3])
def test_a_pause_of_either_device_is_counted_and_leaves_no_delay(side, pause_s):
    delays_s, breaks, steps = run((16000, 16000), (128, 128), 0, 15, pause=(side, 5, pause_s))
    assert 1 <= breaks[-1] <= 2
    assert steps[1:].max() > CLICK > steps[10:].max()
    assert delays_s[10:].max() < 0.03
