"""Projection back: from demixing matrices of any scale to filters that give a source as a microphone hears it.

Responses are spectra (..., bin) of two-sided filters. Taps have lag 0 in the middle.
"""

from dataclasses import replace

import numpy as np
from scipy import fft

from rtsep.dsp.demixing import Demixing, inverse
from rtsep.dsp.spectrogram import power, spread
from rtsep.dsp.windows import tukey

NOTCH = 0.01  # a bin whose squared determinant is this share of its neighbours' is half trusted
NOTCH_BINS = 8  # reach of those neighbours
PARALLEL = 1e-5  # the same for the squared sine between the rows, which bounds the gain at 44 dB
FLAT = 0.7  # share of a long filter that is not faded
CLEARLY_LOUDER = 2.0  # in power
DEAF = 0.02  # bounds the gain from one microphone to another where the first hardly hears the source
RIDGE = 1e-4  # of the outputs' power, for filters with an empty output


def as_taps(responses: np.ndarray, length: int, flat: float = 0.5) -> np.ndarray:
    """Faded at both ends, and cut or padded to `length`."""
    whole = fft.fftshift(fft.irfft(responses), -1)
    middle = whole.shape[-1] // 2
    half = min(middle, length // 2)
    taps = np.zeros((*whole.shape[:-1], length), np.float32)
    taps[..., length // 2 - half : length // 2 + half] = whole[..., middle - half : middle + half] * tukey(
        2 * half, flat
    )
    return taps


def as_responses(taps: np.ndarray) -> np.ndarray:
    return fft.rfft(fft.ifftshift(taps, -1))


def first_image(matrices: np.ndarray, notch: float = NOTCH) -> np.ndarray:
    """Source 1's image, (microphone, input, bin). Source 2's is the rest of the input.

    Where the sources sound alike to the microphones, no filter can part them and trying only makes it ring. There each
    microphone goes to the outputs in the shares that are usual nearby.
    """
    (a, b), (c, d) = matrices
    determinant = a * d - b * c
    volume, lengths = power(determinant), power(matrices).sum(1).prod(0)
    doubt = notch * spread(volume[:, None], NOTCH_BINS)[:, 0] + PARALLEL * lengths + 1e-30
    image = np.array([d, -c])[:, None] * matrices[0] * determinant.conj()
    image[(0, 1), (0, 1)] += doubt / 2
    return image / (volume + doubt)


def both_images(first: np.ndarray) -> np.ndarray:
    """The responses (source, microphone, input, bin)."""
    return np.array([first, np.eye(2, dtype=np.float32)[..., None] - first])


def image_taps(matrices: np.ndarray) -> np.ndarray:
    """Centred taps (source, microphone, input, tap). The inverse is taken on a finer grid, so that it does not wrap."""
    length = 2 * matrices.shape[2] - 2
    fine = as_responses(as_taps(matrices, 2 * length, 0.99))
    return as_taps(both_images(first_image(fine)), length, FLAT)


def own_images(matrices: np.ndarray) -> np.ndarray:
    """Source k at microphone k, (source, input, bin): the minimal distortion principle, with no guard on the gain."""
    return np.einsum("kkf,kmf->kmf", inverse(matrices), matrices)


def fitted_images(matrices: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The least-squares fit of any number of outputs to the microphones: (source, microphone, input, bin)."""
    rows = np.moveaxis(matrices, 2, 0)
    shared = rows @ _loaded(np.moveaxis(covariance, 2, 0), 1e-9)
    outputs = _loaded(shared @ rows.conj().mT, 1e-20)
    return np.einsum("fkm,fki->kmif", np.linalg.solve(outputs, shared).conj(), rows)


def steering_of(demixing: Demixing) -> np.ndarray:
    """(microphone, source, bin), at any scale: what each output by itself has in common with the microphones."""
    return np.einsum("mif,kif->mkf", demixing.covariance, demixing.matrices.conj())


def transfers(steering: np.ndarray, references: np.ndarray) -> np.ndarray:
    """From each source at its microphone in `references` to all of them, (microphone, source, bin)."""
    heard = steering[references, range(len(references))]
    return (1 + DEAF) * steering * heard.conj() / (power(heard) + DEAF * power(steering) + 1e-30)


def projected(demixing: Demixing, references: np.ndarray) -> Demixing:
    """With each row by itself scaled to fit its microphone in `references` best."""
    rows, steering = demixing.matrices, steering_of(demixing).astype(complex)
    scales = steering[references, range(len(rows))] / (abs(np.einsum("kmf,mkf->kf", rows, steering)) + 1e-300)
    return replace(demixing, matrices=(rows * scales[:, None]).astype(np.complex64))


def _loaded(covariance: np.ndarray, floor: float) -> np.ndarray:
    """(bin, channel, channel), made safe to invert."""
    load = RIDGE * np.trace(covariance, axis1=1, axis2=2) + floor
    return covariance + load[:, None, None] * np.eye(covariance.shape[1])


def nearer_microphones(images: np.ndarray, usual: np.ndarray | None = None) -> np.ndarray:
    """For each of the images (source, frames, microphone), its `usual` microphone unless another is clearly louder."""
    sources = np.arange(len(images))
    energies = np.einsum("knm,knm->km", images, images)
    usual = np.minimum(sources, images.shape[2] - 1) if usual is None else usual
    energies[sources, usual] = CLEARLY_LOUDER * energies[sources, usual] + 1e-30
    return energies.argmax(1)
