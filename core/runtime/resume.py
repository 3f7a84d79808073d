"""Keeps a long run's finished work in Landsight's own folder, so that the same run can carry on later."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import struct
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..input_files import data_files
from ..package import version
from .paths import home

KEEP_DAYS = 30
_SECONDS_PER_DAY = 24 * 3600
_HASH_CHUNK_BYTES = 2**20
# The journal is forced to disk at most this often, because doing so is slow.
_SYNC_SECONDS = 10
_HEADER = struct.Struct("<QI")  # length, checksum


def file_stamps(paths: Iterable[str]) -> list[object]:
    """The path, size and times of each file with data, to tell later whether an input has changed.

    The second time tells of a replacement that kept the first, as unpacking an archive does.
    """
    stamps: list[object] = []
    for path in data_files(paths):
        status = os.stat(path)
        stamps.append((path, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return stamps


def file_hash(path: Path) -> str:
    """The SHA-256 of a file, in hexadecimal."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(_HASH_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


def work_folder(*identity: object) -> Path:
    """Makes the folder for a run's unfinished work, which is the same for the same inputs and settings.

    Old folders of other runs are cleared.
    """
    key = hashlib.sha256(json.dumps([version(), identity], default=repr).encode()).hexdigest()[:24]
    folder = home() / "resume" / key
    folder.mkdir(parents=True, exist_ok=True)
    folder.touch()
    _remove_old_folders(folder.parent)
    return folder


def _remove_old_folders(parent: Path) -> None:
    for folder in parent.iterdir():
        try:
            touched = max(path.stat().st_mtime for path in [folder, *folder.iterdir()])
        except OSError:
            continue  # Another run has just finished with it.
        if time.time() - touched > KEEP_DAYS * _SECONDS_PER_DAY:
            shutil.rmtree(folder, ignore_errors=True)


def _checksum(record: bytes) -> int:
    """A CRC that starts from 1, so that a stretch of zeros is not a valid empty record."""
    return zlib.crc32(record, 1)


class Journal:
    """A file of records in the order they were finished. A record torn by a crash ends the journal there.

    As a context manager, it deletes its whole folder when the block ends without an error.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        (folder / "journal").touch()
        self._file = (folder / "journal").open("r+b")
        self._synced = time.monotonic()

    def __enter__(self) -> Journal:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._file.close()
        if kind is None:
            shutil.rmtree(self._folder, ignore_errors=True)

    def replay(self) -> Iterator[bytes]:
        """Yields the records of an earlier run. It must be read to its end before `add` is called."""
        end = 0  # of the last whole record
        size = os.fstat(self._file.fileno()).st_size
        while len(header := self._file.read(_HEADER.size)) == _HEADER.size:
            length, checksum = _HEADER.unpack(header)
            record = self._file.read(min(length, size))  # A torn header may hold any length.
            if len(record) != length or _checksum(record) != checksum:
                break
            end = self._file.tell()
            yield record
        self._file.seek(end)

    def add(self, record: bytes) -> None:
        """Appends a record."""
        self._file.write(_HEADER.pack(len(record), _checksum(record)) + record)
        self._file.flush()
        if time.monotonic() - self._synced > _SYNC_SECONDS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()
