"""When each source sounds, and from where."""

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d

from rtsep.dsp.direction import GROUP_HZ, SPEECH_HZ, audibility, locate_pooled
from rtsep.nlw_scng.bandwise.frames import analyse
from rtsep.offline.separation import PAUSE_S, Span, block_powers, bridged, loudness
from rtsep.postfilter.gains import SPEAKING

BLOCK_S = 0.05
SHORTEST_S = 0.15  # of a turn
# For methods that go without the tracker:
FEWEST_BLOCKS = 3  # in which a source has a third of the power; with fewer, its sound is a click or crosstalk
OVER_NOISE = 4.0  # in power, over the quietest tenth of the blocks
RANGE = 1e-3  # under a recording's loud blocks, in power, what is left is echo
CROSSTALK = 0.01  # of the other sources' power


def _spans(active: np.ndarray, step_s: float) -> list[Span]:
    edges = np.flatnonzero(np.diff(active, prepend=False, append=False)) * step_s
    return bridged([(a, b) for a, b in edges.reshape(-1, 2).tolist()], PAUSE_S)


def spoken_spans(spoken: np.ndarray, heard: np.ndarray, frame_s: float) -> list[Span]:
    """From the post-filter's belief: a talker's own power, and that of their microphone, in each of its frames."""
    spoken, heard = (uniform_filter1d(each, round(BLOCK_S / frame_s)) for each in (spoken, heard))
    active = (spoken > SPEAKING * heard) & (spoken > RANGE * loudness(heard, frame_s))
    return [(begin, end) for begin, end in _spans(active, frame_s) if end - begin > SHORTEST_S]


def find_activity(images: np.ndarray, samplerate: int) -> list[list[Span]]:
    """By the images' power alone."""
    block = round(BLOCK_S * samplerate)
    powers = block_powers(images, block)
    total, loud = powers.sum(0), loudness(powers, BLOCK_S)
    noise = OVER_NOISE * np.quantile(total[total > 0], 0.1) if total.any() else 0
    if np.count_nonzero(loud) > 1 or loud.max() > noise:  # else there is nothing but steady noise
        noise = np.minimum(noise, loud[:, None] / 10)  # a source that never pauses is no noise
    active = powers > np.maximum(np.maximum(noise, RANGE * loud.max()), CROSSTALK * (total - powers))
    leading = 2 * powers > total - powers
    spans = (_spans(each, block / samplerate) for each in active)
    return [
        [span for span in each if own[slice(*(round(s / BLOCK_S) for s in span))].sum() >= FEWEST_BLOCKS]
        for each, own in zip(spans, active & leading)
    ]


def find_delay(image: np.ndarray, samplerate: int) -> float | None:
    """In milliseconds, from a source's image at the first two microphones."""
    size = 2 * fft.next_fast_len(round(samplerate / GROUP_HZ / 2), real=True)
    bin_hz = samplerate / size
    frames = analyse(image[:, :2], size, size, round(min(SPEECH_HZ, samplerate / 2) / bin_hz))
    power = frames[:, 0] + frames[:, 1]
    if not power.any():
        return None
    weights = audibility(power.mean(1))[:, None] / (power + 0.1 * power.mean(1, keepdims=True) + 1e-30)
    first, second, real, imaginary = np.einsum("fit,ft->if", frames, weights) / power.shape[1]
    points = np.stack([2 * real, 2 * imaginary, first - second], axis=1)
    return float(locate_pooled(np.stack([points, points], axis=1), bin_hz, bin_hz)[0].delays_ms[0])
