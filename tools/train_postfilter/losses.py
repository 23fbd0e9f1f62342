"""What the post-filter is trained for. All follows from powers and their products, so no waveform is touched.

Arrays end in (hop, band or bin, output, scene).
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy import fft
from torch import Tensor

from benchmarks.simulator.variety import RATE
from rtsep.dsp.guidance import BIN_HZ
from rtsep.postfilter.clip import CUES, SLOPED
from rtsep.postfilter.features import CENTRES_HZ, triangles
from rtsep.postfilter.gains import CAREFUL, CLEAN, ERROR, OVERSHOOT, QUICK, SLOPES, SPEECH
from rtsep.postfilter.stream import CAREFUL_DELAY_S, QUICK_DELAY_S, band_shapes
from tools.train_postfilter.examples import SAMPLED_BINS, Example

USES = 3  # the default, `suppress` and `denoise`
USE_WEIGHTS, COMPRESSED_WEIGHTS = (1.0, 0.5, 0.8), (0.02, 0.1, 0.3)


class Outcome(NamedTuple):
    """Of one use, in the bands."""

    power: Tensor
    error: Tensor
    products: Tensor  # of the sound that the gains acted on


def _smoothing(delay_s: float) -> Tensor:
    """(band, band): the gains that come out at the bands' centres, where the filters are this short."""
    delay = round(delay_s * RATE)
    responses = fft.rfft(np.roll(np.pad(band_shapes(RATE, delay), ((0, 0), (0, RATE - 2 * delay))), 1 - delay, 1))
    return torch.tensor(responses[:, CENTRES_HZ.round().astype(int)].real.T, dtype=torch.float32)


QUICK_SMOOTHING, CAREFUL_SMOOTHING = _smoothing(QUICK_DELAY_S), _smoothing(QUICK_DELAY_S + CAREFUL_DELAY_S)
SHAPES = torch.from_numpy(triangles(SAMPLED_BINS * BIN_HZ))  # (band, bin)


def _across(matrix: Tensor, values: Tensor) -> Tensor:
    """The matrix, applied along the frequencies."""
    return (matrix @ values.flatten(-2)).unflatten(-1, (2, -1))


def _gain(odds: Tensor) -> Tensor:
    """As in rtsep.postfilter.gains, with the slope of the plain sigmoid, so that a gain that is cut can still learn."""
    plain = torch.sigmoid(odds)
    return plain + ((1 + 2 * OVERSHOOT) * plain.detach() - OVERSHOOT).clamp(0, 1).sub(plain.detach())


def _shared_out(keeping: Tensor, taking: Tensor) -> tuple[Tensor, Tensor]:
    keep = _gain(keeping - taking.flip(-2))
    return keep, 1 - keep.flip(-2)


def _outcome(a: Tensor, b: Tensor, products: Tensor) -> Outcome:
    yy, yr, rr, ys, rs, ss = products
    power = (a * (a * yy + 2 * b * yr) + b * b * rr).clamp(min=0)
    return Outcome(power, (power - 2 * (a * ys + b * rs) + ss).clamp(min=0), products)


def stream_outcomes(results: Tensor, batch: Example) -> list[Outcome]:
    """The careful filters delay the sound by a hop and a half more, so their gains act on what came earlier."""
    rows, quick, careful = results.unbind(), batch.products[:, 2:], batch.products[:, :-2]
    uses = (
        (_shared_out(*rows[QUICK : QUICK + 2]), QUICK_SMOOTHING, quick),
        (_shared_out(*rows[CAREFUL : CAREFUL + 2]), CAREFUL_SMOOTHING, careful),
        (map(_gain, rows[CLEAN : CLEAN + 2]), CAREFUL_SMOOTHING, careful),
    )
    return [_outcome(*(_across(smoothing, each) for each in gains), sound) for gains, smoothing, sound in uses]


def clip_outcomes(results: Tensor, batch: Example) -> list[Outcome]:
    """One pair of bids serves two uses."""
    rows, products = list(_across(SHAPES.T, results).unbind()), batch.products[:, 1:-1]
    for index in range(len(SLOPED) * CUES):
        row = SLOPED[index // CUES]
        rows[row] = torch.addcmul(rows[row], rows[SLOPES + index], batch.cues[index % CUES])
    uses, banded = (
        (_shared_out(*rows[CAREFUL : CAREFUL + 2]), map(_gain, rows[CLEAN : CLEAN + 2])),
        _across(SHAPES, products),
    )
    shared, clean = (Outcome(*(_across(SHAPES, each) for each in _outcome(*use, products)[:2]), banded) for use in uses)
    return [shared, shared, clean]


def _heard(products: Tensor) -> Tensor:
    return (products[0] + 2 * products[1] + products[2]).clamp(min=0) + 1e-9


def _belief(odds: Tensor, power: Tensor, products: Tensor, counted: Tensor) -> Tensor:
    """It is a share of the microphone's power, so the loud bands must be right on average."""
    heard = _heard(products)
    weights = (heard / heard.mean((0, 1))) ** 0.8 * counted[:, None]
    return 0.5 * torch.nn.functional.binary_cross_entropy_with_logits(odds, (power / heard).clamp(max=1), weights)


def losses(results: Tensor, batch: Example, usual: Tensor, stream: bool) -> tuple[Tensor, Tensor]:
    """The loss, and the errors (use, output, scene), relative to each talker's power.

    `usual` holds the errors over the whole scenes: beside them a clip counts as it does in the SDR.
    """
    outcomes = (stream_outcomes if stream else clip_outcomes)(results, batch)
    both = batch.both[:, None]
    counted = both, both, torch.ones_like(both)  # a lone talker's sound is not shared out
    errors = torch.stack([(each.error.sum(1) * hops).mean(0) for each, hops in zip(outcomes, counted)])
    total = torch.log(errors + usual).mean((1, 2)) @ torch.tensor(USE_WEIGHTS)
    for weight, (power, _, products), hops in zip(COMPRESSED_WEIGHTS, outcomes, counted):
        heard = _heard(products).mean(0)  # compressed powers look after quiet sounds, which carry the words
        level = 0.3 * heard + 0.07 * heard.mean(0) + 1e-6
        apart = (power / level + 1e-4).sqrt().sqrt() - (products[5] / level + 1e-4).sqrt().sqrt()
        total = total + weight * torch.log((apart.square().mean(1) * hops).mean(0) + 2e-3).mean()
    _, error, products = outcomes[0]
    total = total + _belief(results[SPEECH], products[5], products, counted[2])
    if stream:
        total = total + _belief(results[ERROR], error.detach(), products, both)
    return total, errors.detach()
