"""The errors that users are meant to read."""

from __future__ import annotations

import errno
from pathlib import Path

from .language import tr, translatable

_IN_USE = translatable("it is in use. If it is open in QGIS or another program, close it.")
_NO_PERMISSION = translatable("you do not have permission. Change the permissions, or use another folder.")
_CAUSES = {
    errno.ENOSPC: translatable("the disk is full. Free some space, or use another disk."),
    errno.EDQUOT: translatable("your quota on the disk is full. Free some space, or use another disk."),
    errno.EFBIG: translatable(
        "the file is larger than this disk or your account allows. Use another disk, or a smaller area."
    ),
    errno.EACCES: _NO_PERMISSION,
    errno.EPERM: _NO_PERMISSION,
    errno.EROFS: translatable("the disk is read-only. Use another disk."),
    errno.ENOENT: translatable(
        "the file or its folder does not exist. Check the path, and that its drive is connected."
    ),
    errno.ENOTDIR: translatable("a part of the path is a file, not a folder. Check the path."),
    errno.EISDIR: translatable("it is a folder, not a file. Give a file name."),
    errno.ENAMETOOLONG: translatable("the name is too long. Use a shorter name or a shorter path."),
    errno.EILSEQ: translatable(
        'the name has a character that this disk forbids, such as ? * : or ". Use another name.'
    ),
    errno.EBUSY: _IN_USE,
    errno.ETXTBSY: _IN_USE,
    errno.EMFILE: translatable("too many files are open. Close some layers, or restart QGIS."),
    errno.ENOMEM: translatable("the computer ran out of memory. Close other programs, or work on a smaller area."),
    errno.EIO: translatable("the disk reported a fault (input/output error). Check the drive and its connection."),
}
# Windows's own error numbers, for the cases where Python's errno hides the cause.
_WINDOWS_ERRORS = {
    19: errno.EROFS,  # ERROR_WRITE_PROTECT
    32: errno.EBUSY,  # ERROR_SHARING_VIOLATION
    33: errno.EBUSY,  # ERROR_LOCK_VIOLATION
    39: errno.ENOSPC,  # ERROR_HANDLE_DISK_FULL
    123: errno.EILSEQ,  # ERROR_INVALID_NAME
    206: errno.ENAMETOOLONG,  # ERROR_FILENAME_EXCED_RANGE
    1224: errno.EBUSY,  # ERROR_USER_MAPPED_FILE
}


class LandsightError(Exception):
    """An error whose message names a cause and its remedy. It is shown as it is, without a traceback."""


class Cancelled(LandsightError):
    """The user stopped the run."""

    def __init__(self, message: str = "") -> None:
        super().__init__(message or tr("Cancelled. No output was written."))


class UnfitSystem(LandsightError):
    """The computer lacks something that Landsight cannot install, such as a Python that can load its packages."""


class WriteError(LandsightError):
    """A library such as GDAL could not write a file. Such errors seldom say why, so `Outputs` looks for the cause."""

    def __init__(self, path: Path, detail: str) -> None:
        super().__init__(path, detail)
        self.path = path
        self.detail = " ".join(detail.split()).rstrip(".")

    def __str__(self) -> str:
        return tr("Cannot write {name}: {reason}.", name=self.path, reason=self.detail)


def cause_of(error: OSError) -> str:
    """The cause of a failed file operation and its remedy, as the end of a sentence.

    >>> cause_of(OSError(errno.ENOSPC, "No space left on device"))
    'the disk is full. Free some space, or use another disk.'
    """
    number = _WINDOWS_ERRORS.get(getattr(error, "winerror", 0), error.errno)
    if number is not None and number in _CAUSES:
        return tr(_CAUSES[number])
    return f"{str(error.strerror or error).rstrip('.')}."


def explain(error: OSError) -> str:
    """A whole message for an error of the operating system, with the file that it concerns if that is known."""
    cause = cause_of(error)
    if error.filename is None:
        return cause[0].upper() + cause[1:]
    return tr("Cannot use {path}: {cause}", path=error.filename2 or error.filename, cause=cause)
