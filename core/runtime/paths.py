"""Where Landsight keeps installed packages and unfinished work."""

from __future__ import annotations

import os
import sys
import sysconfig
from pathlib import Path

_home: Path | None = None


def use_home(folder: Path) -> None:
    """Sets Landsight's own folder. The plugin points it into the QGIS profile."""
    global _home
    _home = folder


def home() -> Path:
    """Landsight's own folder. The environment variable LANDSIGHT_HOME overrules any other choice."""
    if "LANDSIGHT_HOME" in os.environ:
        return Path(os.environ["LANDSIGHT_HOME"])
    return _home or Path.home() / ".cache" / "landsight"


def group_folder(group: str) -> Path:
    """The folder for the installations of a group of packages: base, runtime or training.

    It is named by Python version and platform, as compiled packages do not survive a QGIS upgrade that changes either.
    """
    return home() / "packages" / f"{sys.implementation.cache_tag}-{sysconfig.get_platform()}" / group


def installed_folder(group: str) -> Path | None:
    """A group's installation in use, if any. A small pointer file names it, so that switching is one atomic step."""
    folder = group_folder(group)
    pointer = folder / "current"
    if not pointer.is_file():
        return None
    return folder / pointer.read_text(encoding="utf-8").strip()


def package_folders(groups: tuple[str, ...] = ("runtime", "training", "base")) -> list[Path]:
    """The installations of those groups that have one, in the order given.

    The order matters: the runtime and PyTorch each bring CUDA libraries, and must find their own first.
    """
    folders = (installed_folder(group) for group in groups)
    return [folder for folder in folders if folder is not None]


def use_base_packages() -> None:
    """Puts the base packages at the front of the module path.

    Only what QGIS itself lacks is ever installed there, so nothing that it uses is shadowed.
    """
    for folder in package_folders(("base",)):
        if str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
