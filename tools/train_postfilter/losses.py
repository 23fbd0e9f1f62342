"""What the post-filter is trained for. All follows from band powers and their products, so no waveform is touched."""

import numpy as np
import torch
from scipy import fft
from torch import Tensor

from rtsep.postfilter.features import CENTRES_HZ
from rtsep.postfilter.gains import CAREFUL, CLEAN, ERROR, OVERSHOOT, QUICK, SPEECH
from rtsep.postfilter.stream import CAREFUL_DELAY_S, QUICK_DELAY_S, band_shapes
from tools.train_postfilter.examples import RATE


def _smoothing(delay_s: float) -> Tensor:
    """(band, band): the gains that come out at the bands' centres, where the filters are this short."""
    delay = round(delay_s * RATE)
    responses = fft.rfft(np.roll(np.pad(band_shapes(RATE, delay), ((0, 0), (0, RATE - 2 * delay))), 1 - delay, 1))
    return torch.tensor(responses[:, CENTRES_HZ.round().astype(int)].real, dtype=torch.float32)


QUICK_SMOOTHING, CAREFUL_SMOOTHING = _smoothing(QUICK_DELAY_S), _smoothing(QUICK_DELAY_S + CAREFUL_DELAY_S)


def gain(odds: Tensor) -> Tensor:
    """As in rtsep.postfilter.gains, with the slope of the plain sigmoid, so that a gain that is cut can still learn."""
    plain = torch.sigmoid(odds)
    return plain + (((1 + 2 * OVERSHOOT) * plain - OVERSHOOT).clamp(0, 1) - plain).detach()


def shared_out(results: Tensor, bids: int) -> tuple[Tensor, Tensor]:
    """The gains of y and r, from (hop, scene, output, band, result)."""
    keep = gain(results[..., bids] - results[..., bids + 1].flip(2))
    return keep, 1 - keep.flip(2)


def outcome(gains: tuple[Tensor, Tensor], products: Tensor) -> tuple[Tensor, Tensor]:
    """The power of the output, and of its error."""
    (a, b), (yy, yr, rr, ys, rs, ss) = gains, products
    power = (a * (a * yy + 2 * b * yr) + b * b * rr).clamp(min=0)
    return power, (power - 2 * (a * ys + b * rs) + ss).clamp(min=0)


def losses(results: Tensor, products: Tensor, counted: Tensor, usual: Tensor, stream: bool) -> tuple[Tensor, Tensor]:
    """The loss, and the errors (use, scene, output) of the three uses, relative to each talker's power.

    `products` are (product, hop, scene, output, band), with a hop more at either end, and `counted` is (use, hop,
    scene, 1). `usual` holds the errors over the whole scenes: beside them a clip counts as it does in the SDR.
    """
    # The careful filters delay the sound by a hop and a half more, so their gains act on what came earlier.
    now = products[:, 1:-1]
    quick, careful = (products[:, 2:], products[:, :-2]) if stream else (now, now)
    short, long = (QUICK_SMOOTHING, CAREFUL_SMOOTHING) if stream else (torch.eye(len(CENTRES_HZ)),) * 2
    keep, take = (each @ short for each in shared_out(results, QUICK))
    uses = [
        outcome((keep, take), quick),
        outcome(tuple(each @ long for each in shared_out(results, CAREFUL)), careful),
        outcome(tuple(gain(results[..., CLEAN + part]) @ long for part in range(2)), careful),
    ]
    errors = torch.stack([(error.sum(-1) * hops).mean(0) for (_, error), hops in zip(uses, counted)])
    total = (torch.log(errors + usual).mean((1, 2)) * torch.tensor([1.0, 0.5, 0.7])).sum()

    # Compressed powers look after quiet sounds, which carry the words.
    heard = (careful[0] + 2 * careful[1] + careful[2]).clamp(min=0)
    level = 0.3 * heard.mean(0) + 0.07 * heard.mean((0, 3))[..., None] + 1e-6
    for weight, (power, _), hops in zip((0.1, 0.3), uses[1:], counted[1:]):
        apart = (power / level + 1e-4) ** 0.2 - (careful[5] / level + 1e-4) ** 0.2
        total = total + weight * torch.log((apart.square().mean(-1) * hops).mean(0) + 2e-3).mean()

    # The beliefs are shares of the microphone's power, so the loud bands must be right on average.
    heard = (now[0] + 2 * now[1] + now[2]).clamp(min=0) + 1e-9
    weights = (heard / heard.mean((0, 3), keepdim=True)) ** 0.8
    wrong = outcome((keep.detach(), take.detach()), now)[1]
    for row, power, hops in (SPEECH, now[5], counted[2]), (ERROR, wrong, counted[0]):
        entropy = torch.nn.functional.binary_cross_entropy_with_logits(
            results[..., row], (power / heard).clamp(max=1), weights * hops[..., None]
        )
        total = total + 0.5 * entropy
    return total, errors.detach()
