"""What the post-filter is trained for. Arrays end in (hop, band or bin, output, scene)."""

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
COMPRESSED_WEIGHTS = 0.02, 0.2, 0.3  # within each use


class Outcome(NamedTuple):
    """Of one use, in the bands."""

    power: Tensor
    error: Tensor
    heard: Tensor  # the power of the microphone, where the gains acted
    spoken: Tensor  # and of what was wanted


def _smoothing(delay_s: float) -> Tensor:
    """(band, band): the gains that come out at the bands' centres, where the filters are this short."""
    delay = round(delay_s * RATE)
    responses = fft.rfft(np.roll(np.pad(band_shapes(RATE, delay), ((0, 0), (0, RATE - 2 * delay))), 1 - delay, 1))
    return torch.tensor(responses[:, CENTRES_HZ.round().astype(int)].real.T, dtype=torch.float32)


QUICK_SMOOTHING, CAREFUL_SMOOTHING = _smoothing(QUICK_DELAY_S), _smoothing(QUICK_DELAY_S + CAREFUL_DELAY_S)
SHAPES = torch.from_numpy(triangles(SAMPLED_BINS * BIN_HZ))  # (band, bin)


def _across(matrix: Tensor, values: Tensor) -> Tensor:
    """The matrix, applied along the frequencies."""
    return (matrix @ values.flatten(-2)).unflatten(-1, values.shape[-2:])


def _gain(odds: Tensor) -> Tensor:
    """As in rtsep.postfilter.gains, with the slope of the plain sigmoid, so that a gain that is cut can still learn."""
    plain = torch.sigmoid(odds)
    return plain + ((1 + 2 * OVERSHOOT) * plain.detach() - OVERSHOOT).clamp(0, 1).sub(plain.detach())


def _rivals(bids: Tensor, present: Tensor) -> Tensor:
    """The highest bid of the others."""
    if bids.shape[-2] == 2:
        return bids.flip(-2)
    bids = bids + 30 * (present[:, None] - 1)
    return torch.stack([bids.roll(shift, -2) for shift in range(1, bids.shape[-2])]).amax(0)


def _shared_out(keeping: Tensor, taking: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
    return _gain(keeping - _rivals(taking, present)), _gain(taking - _rivals(keeping, present))


def _powers(sounds: Tensor) -> tuple[Tensor, Tensor]:
    y1, r1, r2, s1, s2, s3 = sounds
    return (y1 + r1) ** 2 + r2**2 + 1e-9, s1**2 + s2**2 + s3**2


def _result(keep: Tensor, take: Tensor, sounds: Tensor) -> tuple[Tensor, Tensor]:
    """Its power, and that of its error."""
    y1, r1, r2, s1, s2, s3 = sounds
    first, second = keep * y1 + take * r1, take * r2
    return first.square() + second.square(), (first - s1).square() + (second - s2).square() + s3**2


def stream_outcomes(results: Tensor, batch: Example) -> list[Outcome]:
    """The careful filters delay the sound by a hop and a half more, so their gains act on what came earlier."""
    rows, powers = results.unbind(), _powers(batch.sounds)
    uses = (
        (_shared_out(*rows[QUICK : QUICK + 2], batch.present), QUICK_SMOOTHING, slice(2, None)),
        (_shared_out(*rows[CAREFUL : CAREFUL + 2], batch.present), CAREFUL_SMOOTHING, slice(-2)),
        (map(_gain, rows[CLEAN : CLEAN + 2]), CAREFUL_SMOOTHING, slice(-2)),
    )
    return [
        Outcome(
            *_result(*(_across(smoothing, each) for each in gains), batch.sounds[:, hops]), *(p[hops] for p in powers)
        )
        for gains, smoothing, hops in uses
    ]


def clip_outcomes(results: Tensor, batch: Example) -> list[Outcome]:
    """One pair of bids serves two uses."""
    rows, sounds = list(_across(SHAPES.T, results).unbind()), batch.sounds[:, 1:-1]
    for index in range(len(SLOPED) * CUES):
        row = SLOPED[index // CUES]
        rows[row] = torch.addcmul(rows[row], rows[SLOPES + index], batch.cues[index % CUES])
    uses = _shared_out(*rows[CAREFUL : CAREFUL + 2], batch.present), map(_gain, rows[CLEAN : CLEAN + 2])
    powers = [_across(SHAPES, each) for each in _powers(sounds)]
    shared, clean = (Outcome(*(_across(SHAPES, each) for each in _result(*use, sounds)), *powers) for use in uses)
    return [shared, shared, clean]


def _belief(odds: Tensor, power: Tensor, heard: Tensor, counted: Tensor) -> Tensor:
    """It is a share of the microphone's power, so the loud bands must be right on average."""
    weights = (heard / heard.mean((0, 1))) ** 0.8 * counted[:, None]
    return 0.5 * torch.nn.functional.binary_cross_entropy_with_logits(odds, (power / heard).clamp(max=1), weights)


def losses(
    results: Tensor, batch: Example, usual: Tensor, stream: bool, uses: tuple[float, ...]
) -> tuple[Tensor, Tensor]:
    """The loss, and the errors (use, output, scene), relative to each talker's power.

    `usual` holds the errors over the whole scenes: beside them a clip counts as it does in the SDR.
    """
    outcomes = (stream_outcomes if stream else clip_outcomes)(results, batch)
    shared = batch.present * (batch.present.sum(1, keepdim=True) > 1)
    counted = shared, shared, torch.ones_like(shared)  # a lone talker's sound is not shared out
    errors = torch.stack([(each.error.sum(1) * hops).mean(0) for each, hops in zip(outcomes, counted)])
    total = torch.log(errors + usual).mean((1, 2)) @ torch.tensor(uses).float()
    for weight, (power, _, heard, spoken), hops in zip(
        np.multiply(uses, COMPRESSED_WEIGHTS).tolist(), outcomes, counted
    ):
        level = 0.3 * heard.mean(0) + 0.07 * heard.mean((0, 1)) + 1e-6  # compressed powers look after quiet sounds
        apart = (power / level + 1e-4).sqrt().sqrt() - (spoken / level + 1e-4).sqrt().sqrt()
        total = total + weight * torch.log((apart.square().mean(1) * hops).mean(0) + 2e-3).mean()
    _, error, heard, spoken = outcomes[0]
    total = total + _belief(results[SPEECH], spoken, heard, counted[2])
    if stream:
        total = total + _belief(results[ERROR], error.detach(), heard, shared)
    return total, errors.detach()
