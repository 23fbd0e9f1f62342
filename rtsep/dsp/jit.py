"""How every kernel is compiled."""

import ast
import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS = {
    "error_model": "numpy",  # raising ZeroDivisionError would take the interpreter lock
    "fastmath": {"reassoc", "contract", "arcp", "nsz", "afn"},  # sums vectorise; tests for NaN still work
}


@cache
def _fingerprint(module: str) -> bytes:
    """Of a module's source, and of all that it imports from its own package, directly or not."""
    source = Path(str(sys.modules[module].__file__)).read_bytes()
    digest = hashlib.sha256(source)
    for node in ast.parse(source).body:
        if isinstance(node, ast.ImportFrom) and str(node.module).split(".")[0] == module.split(".")[0]:
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                digest.update(_fingerprint(submodule if submodule in sys.modules else node.module))
    return digest.digest()


def kernel(function: Function) -> Function:
    """Compile on first use, release the interpreter lock, and keep the machine code on disk where possible."""
    try:
        compiled = numba.njit(function, nogil=True, cache=True, **OPTIONS)
    except RuntimeError:  # neither the installation nor the home folder is writable
        return numba.njit(function, nogil=True, **OPTIONS)
    # The machine code includes callees and constants from other files, but numba watches only the kernel's own.
    compiled._cache._cache_file._source_stamp = _fingerprint(function.__module__)
    return compiled


def realtime(function: Function) -> Function:
    """A part of the audible chain, for kernels to call. It is compiled without numba's runtime, so it cannot allocate.

    It gets no entry from Python, which would take longer to compile than the function itself.
    """
    return numba.njit(function, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)
