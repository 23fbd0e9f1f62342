"""How every kernel is compiled."""

import ast
import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

OPTIONS = {
    "error_model": "numpy",  # raising ZeroDivisionError would take the interpreter lock
    "fastmath": {"reassoc", "contract", "arcp", "nsz", "afn"},  # sums vectorise; tests for NaN still work
}
TOOLCHAIN = " ".join(map(version, ("numba", "llvmlite", "numpy", "rocket-fft"))).encode()  # all shape the machine code


@cache
def _fingerprint(module: str) -> bytes:
    """Of a module's source, and of all that it imports eagerly from its own package, directly or not."""
    source = Path(str(sys.modules[module].__file__)).read_bytes()
    digest, package = hashlib.sha256(source), module.split(".")[0]
    for node in ast.parse(source).body:
        if isinstance(node, ast.ImportFrom) and not node.is_lazy and str(node.module).split(".")[0] == package:
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                digest.update(_fingerprint(submodule if submodule in sys.modules else node.module))
    return digest.digest()


class _SealedFiles:
    """A file for each signature of a kernel. One digest tells both stale and damaged code, before any of it runs."""

    def __init__(self, stem: Path, stamp: bytes) -> None:
        self._stem, self._stamp = stem, stamp

    def load(self, key: Any) -> Any:
        try:
            seal, _, code = self._path(key).read_bytes().partition(b"\n")
        except OSError:
            return None
        return pickle.loads(code) if seal == self._seal(code) else None

    def save(self, key: Any, compiled: Any) -> None:
        code = dumps(compiled)
        self._path(key).write_bytes(self._seal(code) + b"\n" + code)

    def _path(self, key: Any) -> Path:
        return Path(f"{self._stem}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc")

    def _seal(self, code: bytes) -> bytes:
        return hashlib.sha256(self._stamp + code).hexdigest().encode()


class _Cache(FunctionCache):
    """Whatever cannot be loaded or kept is compiled again."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # The machine code includes callees and constants from other files, but numba watches only the kernel's own.
        stamp = TOOLCHAIN + _fingerprint(function.__module__)
        self._cache_file = _SealedFiles(Path(self.cache_path, self._impl.filename_base), stamp)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, release the interpreter lock, and keep the machine code on disk where possible."""
    compiled = numba.njit(function, nogil=True, **OPTIONS)
    with suppress(RuntimeError):  # neither the installation nor the home folder is writable
        compiled._cache = _Cache(function)
    return compiled


def realtime[Function: Callable[..., Any]](function: Function) -> Function:
    """A part of the audible chain, for kernels to call. It is compiled without numba's runtime, so it cannot allocate.

    It gets no entry from Python, which would take longer to compile than the function itself.
    """
    return numba.njit(function, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `realtime`, for a few operations inside a loop, which a call would keep from vectorising."""
    return numba.njit(function, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **OPTIONS)
