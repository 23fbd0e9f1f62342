"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS = {
    "error_model": "numpy",  # raising ZeroDivisionError would take the interpreter lock
    "fastmath": {"reassoc", "contract", "arcp", "nsz", "afn"},  # sums vectorise; tests for NaN still work
}


def kernel(function: Function) -> Function:
    """Compile on first use, release the interpreter lock, and keep the machine code on disk where possible."""
    try:
        return numba.njit(function, nogil=True, cache=True, **OPTIONS)
    except RuntimeError:  # neither the installation nor the home folder is writable
        return numba.njit(function, nogil=True, **OPTIONS)
