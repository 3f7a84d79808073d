"""Outputs are written as drafts beside their targets, and take their names only when the whole run succeeds."""

from __future__ import annotations

import errno
import glob
import os
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import TypeVar

from .companions import companions, parts, style_file
from .disk import files_in, replace_all, require_replaceable, require_room_in
from .errors import LandsightError, WriteError, cause_of
from .language import tr

# The stem of a draft. Each lies in a hidden folder of its own beside its target.
DRAFT = "unfinished"
# A draft that nothing has touched for this long was left by a crash.
ABANDONED_AFTER_SECONDS = 24 * 3600
# The first line of the styles that Landsight writes. QGIS drops it when the user saves a style.
STYLE_MARK = "<!-- Written by Landsight -->\n"
# After a failed write, a disk with less room than this is taken to be the cause.
_NEARLY_FULL_BYTES = 2**22
_OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

Value = TypeVar("Value")


@dataclass(frozen=True)
class _Claim:
    """One output, and where it is written meanwhile."""

    target: Path
    draft: Path

    @property
    def folder(self) -> Path:
        return self.draft.parent

    def moves(self) -> dict[Path, Path]:
        """Where each written file goes. Shorter names come first, so a file precedes its sidecars."""
        written = sorted(self.folder.iterdir(), key=lambda path: len(path.name))
        return {path: self.final_path(path) for path in written}

    def final_path(self, written: Path) -> Path:
        return self.target.with_name(self.target.stem + written.name.removeprefix(self.draft.stem))


class Outputs:
    """The files that one run writes, as a context manager.

    Ask `draft` where to write each file. If the block ends without an error, the drafts replace their targets.
    Otherwise they are deleted, and earlier outputs stay as they were. No file of `inputs` is ever replaced or deleted.
    """

    def __init__(self, inputs: Iterable[str | Path] = ()) -> None:
        self._inputs = _InputFiles()
        self._inputs.add(inputs)
        self._claims: list[_Claim] = []
        self._reserved: dict[Path, Path] = {}  # each file that will be written, and the target that it belongs to
        self.held = ExitStack()  # is closed once the outputs have their names

    def __enter__(self) -> Outputs:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            if error is None:
                with self.held:
                    self._publish()
            else:
                self.held.__exit__(kind, error, traceback)
                self._raise_true_cause(error)
        finally:
            for claim in self._claims:
                _owners.pop(claim.folder, None)
                shutil.rmtree(claim.folder, ignore_errors=True)

    def protect(self, inputs: Iterable[str | Path]) -> None:
        """Adds inputs that only came to light during the run."""
        self._inputs.add(inputs)
        for path, target in self._reserved.items():
            self.refuse_input(path, target)

    def draft(self, target: str | Path, *, named: bool = False, extra_parts: Iterable[str] = ()) -> Path:
        """Returns the path to write instead of `target`. Files written beside it, with its stem, move with it.

        With `named`, the draft has the target's own name, for formats that store it. `extra_parts` are the names of
        files that will be written beside it, other than those that its format always has.
        """
        with _writing(Path(target)):
            target = Path(os.path.realpath(target))
            if target.is_dir() and not _is_geodatabase(target):
                raise LandsightError(tr("The output {target} is a folder. Give a file name.", target=target))
            paths = [target, *parts(target), *map(target.with_name, extra_parts)]
            for path in paths:
                self._reserve(path, target)
            _make_folder(target.parent)
            _remove_abandoned_drafts(target)
            # Not tempfile.mkdtemp: on Windows, files made in its folders stay readable by their owner alone.
            folder = target.with_name(f"{_draft_prefix(target)}{secrets.token_hex(4)}.partial")
            folder.mkdir()
            claim = _Claim(target, folder / (target.name if named else DRAFT + target.suffix))
            self._claims.append(claim)
            _owners[folder] = self
            for path in paths:
                # This shows a name that is too long or forbidden now, rather than after the work.
                (folder / path.name).touch()
                (folder / path.name).unlink()
            for path in [*paths, *self._stale_files(target)]:
                require_replaceable(path)
        return claim.draft

    def withdraw(self, draft: Path) -> None:
        """Drops a draft, so that its target and the files beside that are left alone."""
        self._claims = [claim for claim in self._claims if claim.folder != draft.parent]
        _owners.pop(draft.parent, None)
        shutil.rmtree(draft.parent, ignore_errors=True)

    def refuse_input(self, path: Path, target: Path) -> None:
        """Raises an error if `path`, which is written for the output `target`, belongs to an input."""
        if not self._inputs.include(path):
            return
        if path == target:
            raise LandsightError(
                tr("The output {target} is also an input, or part of one. Give the output another name.", target=target)
            )
        raise LandsightError(
            tr(
                "The output {target} would replace {path}, which is also an input, or part of one. Give the output "
                "another name.",
                target=target,
                path=path.name,
            )
        )

    def _reserve(self, path: Path, target: Path) -> None:
        self.refuse_input(path, target)
        if path in self._reserved:
            raise LandsightError(tr("Two outputs would both write {path}. Give each its own name.", path=path))
        self._reserved[path] = target

    def _stale_files(self, target: Path) -> list[Path]:
        """The files of an earlier output that must not stay beside the new one."""
        found = [path for path in companions(target) if os.path.lexists(path)]
        others = {path for path, owner in self._reserved.items() if owner != target}
        return [path for path in found if path not in others and not self._inputs.include(path)]

    def _publish(self) -> None:
        """Moves the drafts into place, once everything that can be checked beforehand has been."""
        moves: dict[Path, Path] = {}
        stale: list[Path] = []
        for claim in self._claims:
            with _writing(claim.target):
                stale += self._settle_style(claim)
                _force_to_disk(claim.folder)
                moves |= claim.moves()
                stale += self._stale_files(claim.target)
        stale = [path for path in dict.fromkeys(stale) if path not in moves.values()]
        folders = {claim.target.parent: claim.folder for claim in self._claims}
        names = {path: f"old-{number}" for number, path in enumerate([*stale, *moves.values()])}
        try:
            for path in names:
                self.refuse_input(path, path)
                require_replaceable(path)
            replace_all(moves, stale, backup_of=lambda path: folders[path.parent] / names[path])
        except LandsightError as error:
            kept = tr(" and ").join(map(str, self._keep_drafts(moves)))
            raise LandsightError(tr("{error} The finished work is kept in {kept}.", error=error, kept=kept)) from None

    def _settle_style(self, claim: _Claim) -> list[Path]:
        """Drops a drafted style whose place belongs to another layer. Returns the earlier output's style, if stale."""
        drafted, final = style_file(claim.draft), style_file(claim.target)
        namesakes = [other for other in self._claims if other != claim and style_file(other.target) == final]
        is_shared = self._inputs.include(final) or any(_is_raster(other.target) for other in namesakes)
        is_ours = _is_our_style(final)
        # A style that the user saved for the earlier output is replaced with it. Any other is not ours to touch.
        is_foreign = final.exists() and not is_ours and not claim.target.exists()
        if is_shared or is_foreign:
            drafted.unlink(missing_ok=True)
            return []
        return [final] if is_ours and claim.target.exists() else []

    def _keep_drafts(self, moves: dict[Path, Path]) -> list[Path]:
        """Turns the folders of finished drafts into ordinary ones, and returns them."""
        kept = []
        while self._claims:
            claim = self._claims.pop(0)
            del _owners[claim.folder]
            folder = claim.folder
            with suppress(OSError):
                for draft, final in moves.items():
                    if draft.parent == folder and draft.exists():
                        draft.rename(folder / final.name)
                _remove_spare_links(folder)
                folder = folder.rename(folder.with_name(f"{folder.stem.lstrip('.')}-finished"))
            kept.append(folder)
        return kept

    def _raise_true_cause(self, error: BaseException) -> None:
        """Words a failure to write a draft as one about its target, and asks the disk whether it is full."""
        if not isinstance(error, WriteError | OSError):
            return
        path = error.path if isinstance(error, WriteError) else error.filename
        for claim in self._claims:
            is_concerned = isinstance(path, str | Path) and claim.folder in Path(path).parents
            # An OSError from writing to an open file does not name the file.
            may_be_concerned = path is None and getattr(error, "errno", None) in _OUT_OF_ROOM
            if isinstance(error, OSError) and is_concerned:
                raise WriteError(claim.target, cause_of(error)) from None
            if is_concerned or may_be_concerned:
                with _writing(claim.target):
                    require_room_in(claim.folder, _NEARLY_FULL_BYTES)
            if isinstance(error, WriteError) and is_concerned:
                raise WriteError(claim.target, error.detail.replace(str(claim.draft), claim.target.name)) from None


# The outputs that each folder of drafts belongs to, while their run lasts.
_owners: dict[Path, Outputs] = {}


@contextmanager
def until_published(draft: Path, manager: AbstractContextManager[Value]) -> Iterator[Value]:
    """Enters a context manager, and leaves it only once `draft` has its name or has failed to get it.

    So what is kept for resuming outlives a failed rename. For a path that is no draft, this is a plain `with`.
    """
    if draft.parent in _owners:
        yield _owners[draft.parent].held.enter_context(manager)
    else:
        with manager as value:
            yield value


def delete_when_published(draft: Path, folder: Path) -> None:
    """Deletes a folder of resumable work once `draft` has its name. It is kept if the run still fails."""

    @contextmanager
    def deleting() -> Iterator[None]:
        yield
        shutil.rmtree(folder, ignore_errors=True)

    with until_published(draft, deleting()):
        pass


class _InputFiles:
    """The files of a run's inputs, under any of their names."""

    def __init__(self) -> None:
        self._identities: set[tuple[int, int]] = set()
        # The places of companions, which would become part of an input even where they do not exist yet.
        self._places: set[Path] = set()
        self._geodatabases: set[Path] = set()  # the folders of that format that are an input or hold one

    def add(self, paths: Iterable[str | Path]) -> None:
        for given in paths:
            path = Path(os.path.realpath(Path(given).parent), Path(given).name)
            if not path.name:
                continue
            beside = [*companions(path), style_file(path)]
            self._places.update(map(_with_small_suffix, beside))
            self._identities.update(filter(None, map(_identity, [path, *beside])))
            self._geodatabases.update(folder for folder in [path, *path.parents] if folder.suffix.lower() == ".gdb")

    def include(self, path: Path) -> bool:
        """Whether writing at this path would change an input."""
        in_geodatabase = not self._geodatabases.isdisjoint([path, *path.parents])
        return in_geodatabase or _with_small_suffix(path) in self._places or _identity(path) in self._identities


def _with_small_suffix(path: Path) -> Path:
    """GDAL reads a companion with its suffix in capitals or in small letters, so the two count as one place."""
    return path.with_name(path.stem + path.suffix.lower())


def _identity(path: Path) -> tuple[int, int] | None:
    """A key that is the same for every link to a file and every spelling of its name, or None if there is no file."""
    try:
        status = path.stat()
    except OSError:
        return None
    # Some file systems give every file the number 0.
    return status.st_dev, status.st_ino or hash(os.path.normcase(path.resolve()))


@contextmanager
def _writing(target: Path) -> Iterator[None]:
    """Turns an error of the operating system into a message about an output."""
    try:
        yield
    except OSError as error:
        raise WriteError(target, cause_of(error)) from None


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError:
        raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR)) from None


def _force_to_disk(folder: Path) -> None:
    """A full disk may only show when the data are forced out."""
    for path in files_in(folder):
        with path.open("rb+") as file:
            os.fsync(file.fileno())


def _is_geodatabase(folder: Path) -> bool:
    """Whether a folder is an ESRI file geodatabase, the one kind of folder that an output may replace."""
    return folder.suffix.lower() == ".gdb" and (folder / "gdb").is_file()


def _is_raster(path: Path) -> bool:
    return path.suffix.lower() in (".tif", ".tiff", ".vrt")


def _is_our_style(path: Path) -> bool:
    try:
        with path.open(encoding="utf-8", errors="replace") as file:
            return file.readline() == STYLE_MARK
    except OSError:
        return False


def _remove_spare_links(folder: Path) -> None:
    """Deletes the backups of old files that are also still in their places."""
    for path in folder.glob("old-*"):
        if path.is_file() and path.stat().st_nlink > 1:
            path.unlink()


def _draft_prefix(target: Path) -> str:
    """How the name of a target's folder of drafts begins.

    The suffix loses its dot, because GDAL takes a folder with .xlsx or .ods in its name for the archive itself.
    """
    return f".{target.name[:40].replace('.', '-')}-"


def _remove_abandoned_drafts(target: Path) -> None:
    for folder in target.parent.glob(f"{glob.escape(_draft_prefix(target))}*.partial"):
        with suppress(OSError):  # Another run may be finishing with the folder, or another user may own it.
            touched = max(path.stat().st_mtime for path in [folder, *folder.iterdir()])
            if time.time() - touched > ABANDONED_AFTER_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)
