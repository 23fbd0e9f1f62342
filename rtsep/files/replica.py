"""A file like another in all but its sound, so that an editing program takes it for the original."""

import io
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

import numpy as np
import soundfile as sf

from rtsep.files.reader import open_file, raw_layout
from rtsep.files.recording import Recording
from rtsep.files.writer import AudioWriter, cannot_write

STREAMINFO, SEEKTABLE, LAST = 0, 3, 0x80  # FLAC's blocks that describe the coded sound, and the flag of the last one


class Replica:
    """Uncompressed files keep every byte but the samples, and FLAC its tags. Others would lose by being coded again."""

    def __init__(self, original: Path) -> None:
        self._original, self._layout, self._flac_subtype, self._start = original, None, "", 0
        with open_file(original) as file, suppress(sf.LibsndfileError), sf.SoundFile(file) as sound:
            self._layout, self._start = raw_layout(sound), file.tell()
            self._flac_subtype = sound.subtype * (sound.format == "FLAC")

    @property
    def faithful(self) -> bool:
        """If not, it is a float WAV file."""
        return bool(self._layout or self._flac_subtype)

    def write(self, draft: Path, shown: Path, recording: Recording, blocks: Iterable[np.ndarray]) -> None:
        """The `blocks` stand for those of the original's `recording`."""
        try:
            if self._layout:
                shutil.copyfile(self._original, draft)
                with draft.open("r+b") as file:
                    file.seek(self._start)
                    for block in blocks:
                        with sf.SoundFile(raw := io.BytesIO(), "w", **self._layout) as coder:
                            coder.write(block)
                        file.write(raw.getvalue())
                return
            shape, flac = (recording.samplerate, recording.channels), bool(self._flac_subtype)
            with AudioWriter(draft, *shape, self._flac_subtype or "FLOAT", flac=flac, shown=shown) as writer:
                for block in blocks:
                    writer.write(block)
            if flac:
                self._copy_tags(draft)
        except OSError as error:
            raise cannot_write(shown, error.errno) from error

    def _copy_tags(self, draft: Path) -> None:
        with self._original.open("rb") as original, draft.open("r+b") as file, TemporaryFile(dir=draft.parent) as sound:
            tags = [block for block in _flac_blocks(original) if block[0] not in (STREAMINFO, SEEKTABLE)]
            blocks = [_flac_blocks(file)[0], *tags]
            shutil.copyfileobj(file, sound)
            blocks[-1][0] |= LAST
            file.seek(0)
            sound.seek(0)
            file.write(b"".join([b"fLaC", *blocks]))
            shutil.copyfileobj(sound, file)
            file.truncate()


def _flac_blocks(file: BinaryIO) -> list[bytearray]:
    """The metadata, each block with its header, and none marked as the last. The file is left at the sound."""
    blocks, last = [], file.read(4) != b"fLaC"
    while not last and len(header := bytearray(file.read(4))) == 4:
        last, header[0] = bool(header[0] & LAST), header[0] & ~LAST
        blocks.append(header + file.read(int.from_bytes(header[1:])))
    return blocks
