"""A cache of arrays in a temporary file, for what is slow to compute and too large for memory."""

from __future__ import annotations

import shutil
import tempfile
import threading
import weakref
from collections import OrderedDict
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

import numpy as np

MAX_BYTES = 4 * 2**30
_SHARE_OF_FREE_SPACE = 0.25  # The outputs may be on the same disk.


@dataclass(frozen=True)
class _Stored:
    """Where an array is in the file, and what it takes to read it back."""

    position: int  # counts all the bytes ever written, so it keeps rising when the file starts over
    shape: tuple[int, ...]
    dtype: np.dtype


class DiskCache:
    """Holds (rows, columns) arrays by key, for all threads. When it is full, the oldest are overwritten.

    The file is made on first use, in the system's temporary folder. It has no name, and goes when the cache does, or
    when the process ends. A disk that fails or fills up only makes the cache forget.

    >>> cache = DiskCache()
    >>> cache.put("a", np.array([[1, 2], [3, 4]]))
    >>> cache.get("a", slice(1, 2)).tolist(), cache.get("b", slice(1, 2))
    ([[3, 4]], None)
    """

    def __init__(self) -> None:
        try:
            free = shutil.disk_usage(tempfile.gettempdir()).free
        except OSError:
            free = 0
        self.capacity = min(int(free * _SHARE_OF_FREE_SPACE), MAX_BYTES)
        self._stored: OrderedDict[Hashable, _Stored] = OrderedDict()  # the oldest first
        self._end = 0
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._stored

    def put(self, key: Hashable, array: np.ndarray) -> None:
        """Stores an array, unless it would fill the whole cache."""
        array = np.ascontiguousarray(array)
        with self._lock:
            if array.nbytes >= self.capacity:
                return
            self._stored.pop(key, None)
            position = self._make_room(array.nbytes)
            try:
                self._file_at(position).write(array.data)
            except OSError:
                self._give_up()
            else:
                self._stored[key] = _Stored(position, array.shape, array.dtype)

    def get(self, key: Hashable, rows: slice) -> np.ndarray | None:
        """Reads some rows of an array. Returns None if the cache does not hold it."""
        with self._lock:
            stored = self._stored.get(key)
            if stored is None:
                return None
            array = np.empty((rows.stop - rows.start, stored.shape[1]), stored.dtype)
            try:
                file = self._file_at(stored.position + rows.start * stored.shape[1] * array.itemsize)
                file.readinto(array.data)  # type: ignore[attr-defined]
            except OSError:  # A buffered write may fail only now.
                self._give_up()
                return None
        return array

    def _make_room(self, size: int) -> int:
        """Forgets the arrays that the next `size` bytes will overwrite, and returns where those go."""
        left_in_file = self.capacity - self._end % self.capacity
        position = self._end if size <= left_in_file else self._end + left_in_file
        self._end = position + size
        while self._stored and next(iter(self._stored.values())).position < self._end - self.capacity:
            self._stored.popitem(last=False)
        return position

    def _file_at(self, position: int) -> IO[bytes]:
        if self._file is None:
            self._file = tempfile.TemporaryFile(prefix="landsight")  # noqa: SIM115
            self._close = weakref.finalize(self, _discard, self._file)
        self._file.seek(position % self.capacity)
        return self._file

    def _give_up(self) -> None:
        """Gives the disk's space back, and stores nothing from now on."""
        self.capacity = 0
        self._stored.clear()
        if self._file is not None:
            self._close()


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # What is still in its buffer is not needed.
        file.close()
