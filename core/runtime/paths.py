"""Where Python is, and where Landsight keeps installed packages and unfinished work."""

from __future__ import annotations

import os
import sys
import sysconfig
from pathlib import Path

from ..errors import LandsightError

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


def _is_python(executable: Path) -> bool:
    return executable.name.lower().startswith("python")


def python_candidates(executable: Path, prefix: Path, version: str) -> list[Path]:
    """The places where the Python program may be, best first. Inside QGIS, `executable` may be QGIS itself."""
    own = [executable] if _is_python(executable) else []
    return [
        *own,
        prefix / "python.exe",  # OSGeo4W (apps/Python312) and conda on Windows
        executable.parent / "python",  # the macOS bundle's wrapper, which sets PYTHONHOME
        prefix / "bin" / f"python{version}",  # Linux, conda, and the older macOS bundle
        executable.parent / "bin" / "python3",
        executable.parent / f"python{version}",
    ]


def python_executable() -> str:
    """The Python program that belongs to this QGIS, or the one that LANDSIGHT_PYTHON names."""
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    candidates = python_candidates(Path(sys.executable), Path(sys.exec_prefix), version)
    # A bare `python` beside QGIS is only its own on macOS; in /usr/bin it may be any version.
    if sys.platform != "darwin" and not _is_python(Path(sys.executable)):
        candidates = [path for path in candidates if path.name != "python"]
    found = os.environ.get("LANDSIGHT_PYTHON") or next((str(path) for path in candidates if path.is_file()), None)
    if found is None:
        raise LandsightError(
            f"Cannot find the Python {version} program that belongs to this QGIS (looked under {sys.exec_prefix}). "
            "Set the environment variable LANDSIGHT_PYTHON to it, under Settings > Options > System."
        )
    return found
