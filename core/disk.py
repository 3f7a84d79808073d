"""Asks the disk for room, and replaces several files as one step."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from .errors import LandsightError, cause_of
from .language import tr

# More than a block of any usual disk, so that it cannot fit into the unused end of a file's last block.
SOME_ROOM = 2**16
# The pauses between tries to rename a file. On Windows, a virus scanner holds each new file for a moment.
_RETRY_SECONDS = (0.05, 0.2, 0.75)


def files_in(folder: Path) -> list[Path]:
    """The files in a folder and in the folders below it."""
    return [path for path in folder.rglob("*") if path.is_file()]


def require_room(path: Path, size: int = SOME_ROOM) -> None:
    """Raises OSError unless a file can grow by `size` bytes. The file is left as it was, and need not exist.

    It really writes them, because the free space that a disk reports ignores quotas and limits on a file's size.
    """
    existed = path.exists()
    length = path.stat().st_size if existed else 0
    try:
        with path.open("ab") as file:
            noise = os.urandom(SOME_ROOM)  # Some disks compress zeros to nothing.
            for written in range(0, size, SOME_ROOM):
                file.write(noise[: size - written])
    finally:
        if existed:
            os.truncate(path, length)
        else:
            with suppress(OSError):
                path.unlink()


def require_room_in(folder: Path, size: int = SOME_ROOM) -> None:
    """Raises OSError unless the largest file in a folder of drafts can grow by `size` bytes."""
    require_room(max(files_in(folder), key=os.path.getsize, default=folder / "probe"), size)


def require_replaceable(path: Path) -> None:
    """Raises an error if a file exists and cannot be replaced, as on Windows while a program has it open."""
    for file in files_in(path) if path.is_dir() else [path]:
        if file.exists():
            _rename(file, file, shown=path)


def replace_all(moves: Mapping[Path, Path], stale: Iterable[Path], backup_of: Callable[[Path], Path]) -> None:
    """Renames each key of `moves` to its value and takes the `stale` files away, or else changes nothing.

    Each old file is left at `backup_of` its path, which must be on the same disk.
    """
    undoing: list[tuple[Path, Path]] = []  # the renamings that lead back, the first one last
    try:
        for path in stale:
            _rename(path, backup_of(path), shown=path)
            undoing.append((backup_of(path), path))
        for new, path in moves.items():
            backup = backup_of(path)
            is_linked = _link(path, backup)
            if path.exists() and not is_linked:
                _rename(path, backup, shown=path)
                undoing.append((backup, path))
            _rename(new, path, shown=path)
            if is_linked:
                undoing.append((backup, path))
            undoing.append((path, new))
    except BaseException:
        for source, destination in reversed(undoing):
            with suppress(LandsightError):
                _rename(source, destination, shown=source)
        raise


def _link(path: Path, second_name: Path) -> bool:
    """Gives a file a second name if it exists and its disk can. It then need never leave its place to be replaced."""
    try:
        os.link(path, second_name)
    except OSError:
        return False
    return True


def _rename(source: Path, destination: Path, shown: Path) -> None:
    """Renames a file, with patience. An error's message is about the file `shown`."""
    for pause in _RETRY_SECONDS:
        with suppress(OSError):
            os.replace(source, destination)
            return
        time.sleep(pause)
    try:
        os.replace(source, destination)
    except PermissionError:
        # Windows says "access is denied" for a file in use too, so the two cannot be told apart.
        raise LandsightError(
            tr(
                "Cannot replace {shown}: it is in use, or you do not have permission. If it is open in QGIS or "
                "another program, close it. Otherwise choose another name.",
                shown=shown,
            )
        ) from None
    except OSError as error:
        raise LandsightError(tr("Cannot replace {shown}: {cause}", shown=shown, cause=cause_of(error))) from None
