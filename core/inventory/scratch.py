"""A temporary file for arrays that grow with the raster, so that memory does not."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np

_ITEM_BYTES = 4


class Scratch:
    """One long list of int32 values on disk. Use it from one thread only."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._length = 0

    def append(self, values: np.ndarray) -> int:
        """Stores an array of any shape, and returns the position of its first value."""
        position = self._length
        self._file.seek(position * _ITEM_BYTES)
        self._file.write(values.astype(np.int32, copy=False).tobytes())
        self._length += values.size
        return position

    def read(self, position: int, count: int) -> np.ndarray:
        """Reads `count` values, as a flat array that cannot be changed."""
        self._file.seek(int(position) * _ITEM_BYTES)
        return np.frombuffer(self._file.read(int(count) * _ITEM_BYTES), np.int32)


@contextmanager
def open_scratch() -> Iterator[Scratch]:
    """A scratch file in the system's temporary folder. It is deleted on leaving, and also after a crash."""
    with tempfile.TemporaryFile(prefix="landsight") as file:
        yield Scratch(file)
