"""Saving one small file, so that an earlier one stays whole if writing fails."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import BinaryIO

from rtsep.errors import FileError


@contextmanager
def saving(what: str, path: str | PathLike[str]) -> Iterator[BinaryIO]:
    partial = Path(f"{Path(path)}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise FileError(f"cannot save {what} to {path}: {error.strerror}") from error
