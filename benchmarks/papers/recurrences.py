"""The recurrences that Yu and Xin compare, on raw frames in their order in time, from a first tap at lag 0.

Each takes a step in place, and returns the variables that the paper plots.
"""

from collections.abc import Callable

import numpy as np
from scipy.signal import fftconvolve

from rtsep import Filters
from rtsep.methods import settle
from rtsep.nlw_scng.fullband.recurrence import Recurrence, advance, gradient, new_recurrence

RATE, STEP, PLACES = 10_000, 100, ("az_p000", "az_p060")
MU = 0.2
DEAD = 1e-9  # a burst in W can drive σ1 and σ2 below this in one step, which ends all learning


def scaled_gradient(state: Recurrence, x: np.ndarray) -> list[float]:
    """The baseline, eqs. 2.3 to 2.6."""
    w, lags = state.filters, state.filters.shape[2] - 1
    seen = x[:, 0, lags : 2 * lags + state.frame]
    signs = np.sign(fftconvolve(seen[None], w, axes=2).sum(1)[:, lags:-lags])
    f = fftconvolve(seen[None], signs[:, None, ::-1], axes=2)[..., state.frame - 1 : state.frame + lags][..., ::-1]
    g = fftconvolve(f[:, None] / state.frame, w[None, :, :, ::-1], axes=3).sum(2)
    d = abs(g).sum() / 2
    w[:] = (1 + MU) / d * w - MU / d**2 * gradient(state, x)[0][..., : lags + 1]
    return [d]


def unguarded(state: Recurrence, x: np.ndarray) -> list[float]:
    """Eqs. 2.8 to 2.10 exactly as printed."""
    w, (sigma1, sigma2) = state.filters, state.sigmas
    h = gradient(state, x)[0][..., : w.shape[2]]
    controls = (sigma1 * abs(w) + sigma2 * abs(h)).sum((1, 2)) - [state.c1, state.c2 - sigma2 * state.e]
    w += sigma1 * np.apply_along_axis(np.convolve, 2, w, state.hat, "same") - sigma2 * h
    state.sigmas[:] *= np.exp(-state.nu * controls)
    return [*state.sigmas, *controls]


def guarded(state: Recurrence, x: np.ndarray) -> list[float]:
    """The same with rtsep's two guards, and nothing else changed."""
    advance(state, x)
    return [*state.sigmas, *state.controls]


def follow(
    step: Callable, x: np.ndarray, level: float = 1.0, steps: int | None = None, frame_ms: float = 1000
) -> tuple[Filters | None, np.ndarray]:
    """The last filters, or None after a blow-up, and the trace (variable, step). One pass unless `steps` is given."""
    state = new_recurrence(RATE, settle("nlw-scng", {"first_tap_ms": 0, "frame_ms": frame_ms}))
    lags = state.filters.shape[2] - 1
    padded = np.pad(x.T * np.float32(level / x.std()), ((0, 0), (2 * lags, state.span)))
    starts, trace = range(0, len(x) - state.frame + 1, STEP), []
    with np.errstate(all="ignore"):
        for start in np.resize(starts, steps or len(starts)):
            trace.append(step(state, np.ascontiguousarray(padded[:, None, start : start + state.span])))
            if not (np.isfinite(state.filters).all() and state.sigmas.min() > DEAD):
                return None, np.transpose(trace)
    return Filters(state.filters / abs(state.filters).max(), RATE, 0), np.transpose(trace)
