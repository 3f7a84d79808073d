"""Outputs are written as drafts beside their targets, and take their names only when the whole run succeeds."""

from __future__ import annotations

import glob
import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import LandsightError

# The stem of every draft. Each lies in a hidden folder of its own beside its target.
DRAFT = "unfinished"
# A draft that nothing has touched for this long was left by a crash.
ABANDONED_AFTER_SECONDS = 24 * 3600
# Files of an earlier output that would describe the new one wrongly. {name} has the suffix, {stem} has not.
_RASTER_COMPANIONS = ("{name}.aux.xml", "{name}.ovr", "{name}.msk")
_COMPANIONS = {
    ".tif": _RASTER_COMPANIONS,
    ".tiff": _RASTER_COMPANIONS,
    ".vrt": _RASTER_COMPANIONS,
    ".gpkg": ("{name}-wal", "{name}-shm"),
    ".shp": ("{stem}.prj", "{stem}.qix", "{stem}.sbn", "{stem}.sbx"),
    ".onnx": ("{stem}.int8.onnx", "{stem}.fp16.onnx", "{stem}.safetensors"),
}


class Outputs:
    """The files that one run writes, as a context manager.

    Ask `draft` where to write each file. If the block ends without an error, the drafts replace their targets.
    Otherwise they are deleted, and earlier outputs stay as they were. None of `inputs` is ever overwritten.
    """

    def __init__(self, inputs: Iterable[str | Path] = ()) -> None:
        self._inputs = _identities(inputs)
        self._folders: dict[Path, Path] = {}  # the folder of drafts for each target

    def __enter__(self) -> Outputs:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                self._publish()
        finally:
            for folder in self._folders.values():
                shutil.rmtree(folder, ignore_errors=True)

    def protect(self, inputs: Iterable[str | Path]) -> None:
        """Adds inputs that only came to light during the run."""
        self._inputs |= _identities(inputs)
        for target in self._folders:
            self._refuse_input(target)

    def draft(self, target: str | Path) -> Path:
        """Returns the path to write instead of `target`. Files written beside it, with its stem, move with it."""
        target = Path(target).resolve()
        self._refuse_input(target)
        if target in self._folders:
            raise LandsightError(f"Two outputs are both set to {target}. Give each its own file.")
        if target.is_dir():
            raise LandsightError(f"The output {target} is a folder. Give a file name.")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            _remove_abandoned_drafts(target)
            folder = Path(tempfile.mkdtemp(suffix=".partial", prefix=_draft_prefix(target), dir=target.parent))
        except OSError as error:
            raise LandsightError(f"Cannot write in {target.parent}: {error.strerror}. Pick another folder.") from None
        self._folders[target] = folder
        return folder / (DRAFT + target.suffix)

    def _refuse_input(self, target: Path) -> None:
        if _identity(target) in self._inputs:
            raise LandsightError(f"The output {target} is also an input. Give the output another name.")

    def _publish(self) -> None:
        """Moves the drafts into place, once everything that can be checked beforehand has been."""
        moves = self._final_paths()
        for draft, final in moves.items():
            self._refuse_input(final)
            # A full disk may only show when the data are forced out.
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        for final in moves.values():
            with _replacing(final):
                if final.exists():
                    os.replace(final, final)  # Fails on Windows for a file in use, before anything has moved.
        for target in self._folders:
            self._remove_companions(target)
        for draft, final in moves.items():
            with _replacing(final):
                os.replace(draft, final)

    def _final_paths(self) -> dict[Path, Path]:
        """Where each written file goes. Shorter names come first, so a file precedes its sidecars."""
        moves = {}
        for target, folder in self._folders.items():
            for draft in sorted(folder.iterdir(), key=lambda path: len(path.name)):
                moves[draft] = target.with_name(target.stem + draft.name.removeprefix(DRAFT))
        return moves

    def _remove_companions(self, target: Path) -> None:
        for pattern in _COMPANIONS.get(target.suffix.lower(), ()):
            companion = target.with_name(pattern.format(name=target.name, stem=target.stem))
            with _replacing(companion):
                if _identity(companion) not in self._inputs:
                    companion.unlink(missing_ok=True)


@contextmanager
def _replacing(path: Path) -> Iterator[None]:
    """Turns a failure to replace or delete a file into a message for the user."""
    try:
        yield
    except OSError as error:
        raise LandsightError(
            f"Cannot replace {path}: {error.strerror}. If it is open in QGIS or another program, "
            "close it or choose another name."
        ) from None


def _draft_prefix(target: Path) -> str:
    """How the name of a target's folder of drafts begins.

    The suffix loses its dot, because GDAL takes a folder with .xlsx or .ods in its name for the archive itself.
    """
    return f".{target.name[:40].replace('.', '-')}-"


def _identity(path: Path) -> tuple[int, int] | None:
    """A key that is the same for every link to a file and every spelling of its name, or None if there is no file."""
    try:
        status = path.stat()
    except OSError:
        return None
    # Some file systems give every file the number 0.
    return status.st_dev, status.st_ino or hash(os.path.normcase(path.resolve()))


def _identities(paths: Iterable[str | Path]) -> set[tuple[int, int]]:
    identities = (_identity(Path(path)) for path in paths)
    return {identity for identity in identities if identity is not None}


def _remove_abandoned_drafts(target: Path) -> None:
    for folder in target.parent.glob(f"{glob.escape(_draft_prefix(target))}*.partial"):
        touched = max(path.stat().st_mtime for path in [folder, *folder.iterdir()])
        if time.time() - touched > ABANDONED_AFTER_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)
