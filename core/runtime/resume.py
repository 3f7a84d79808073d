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

from ..package import version
from .paths import home

KEEP_DAYS = 30
_SYNC_SECONDS = 10
_HEADER = struct.Struct("<QI")  # length, checksum


def file_stamps(paths: Iterable[str]) -> list[object]:
    # QGIS rewrites .aux.xml whenever it computes statistics; what matters in it is in the raster's description.
    stats = ((path, os.stat(path)) for path in paths if not path.endswith(".aux.xml") and os.path.exists(path))
    return [(path, stat.st_size, stat.st_mtime_ns) for path, stat in stats]


def file_hash(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def work_folder(*identity: object) -> Path:
    """The same folder for the same inputs and settings. Old folders of other runs are cleared."""
    key = hashlib.sha256(json.dumps([version(), identity], default=repr).encode()).hexdigest()[:24]
    folder = home() / "resume" / key
    folder.mkdir(parents=True, exist_ok=True)
    folder.touch()
    for other in folder.parent.iterdir():
        try:
            touched = max(path.stat().st_mtime for path in [other, *other.iterdir()])
        except OSError:
            continue  # another run has just finished with it
        if time.time() - touched > KEEP_DAYS * 86400:
            shutil.rmtree(other, ignore_errors=True)
    return folder


class Journal:
    """Records in the order they were finished. A record torn by a crash ends the journal there."""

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
        """Must be read to its end before `add`."""
        end, size = 0, os.fstat(self._file.fileno()).st_size
        while len(header := self._file.read(_HEADER.size)) == _HEADER.size:
            length, checksum = _HEADER.unpack(header)
            record = self._file.read(min(length, size))
            if len(record) != length or zlib.crc32(record, 1) != checksum:
                break
            end = self._file.tell()
            yield record
        self._file.seek(end)

    def add(self, record: bytes) -> None:
        # The checksum starts from 1, so that a stretch of zeros is not a valid empty record.
        self._file.write(_HEADER.pack(len(record), zlib.crc32(record, 1)) + record)
        self._file.flush()
        if time.monotonic() - self._synced > _SYNC_SECONDS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()
