"""Where Python is, and where Landsight keeps installed packages and unfinished work."""

from __future__ import annotations

import os
import sys
import sysconfig
from pathlib import Path

from ..errors import LandsightError

_home: list[Path] = []


def use_home(folder: Path) -> None:
    """The plugin points this into the QGIS profile."""
    _home[:] = [folder]


def home() -> Path:
    if "LANDSIGHT_HOME" in os.environ:
        return Path(os.environ["LANDSIGHT_HOME"])
    return _home[0] if _home else Path.home() / ".cache" / "landsight"


def group_folder(group: str) -> Path:
    """By Python version and platform: compiled packages do not survive a QGIS upgrade that changes either."""
    return home() / "packages" / f"{sys.implementation.cache_tag}-{sysconfig.get_platform()}" / group


def installed_folder(group: str) -> Path | None:
    """The installation in use. A small pointer file names it, so that switching is one atomic step."""
    pointer = group_folder(group) / "current"
    return group_folder(group) / pointer.read_text(encoding="utf-8").strip() if pointer.is_file() else None


def package_folders(groups: tuple[str, ...] = ("runtime", "training", "base")) -> list[Path]:
    """In this order: the runtime and PyTorch each bring CUDA libraries, and must find their own first."""
    return [folder for group in groups if (folder := installed_folder(group))]


def use_base_packages() -> None:
    """Only what QGIS itself lacks is ever installed there, so nothing that it uses is shadowed."""
    sys.path[:0] = [str(folder) for folder in package_folders(("base",)) if str(folder) not in sys.path]


def python_candidates(executable: Path, prefix: Path, version: str) -> list[Path]:
    """Inside QGIS, `sys.executable` may be QGIS itself."""
    own = [executable] if executable.name.lower().startswith("python") else []
    return [
        *own,
        prefix / "python.exe",  # OSGeo4W (apps/Python312) and conda on Windows
        executable.parent / "python",  # the macOS bundle's wrapper, which sets PYTHONHOME
        prefix / "bin" / f"python{version}",  # Linux, conda, and the older macOS bundle
        executable.parent / "bin" / "python3",
        executable.parent / f"python{version}",
    ]


def python_executable() -> str:
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    candidates = python_candidates(Path(sys.executable), Path(sys.exec_prefix), version)
    # A bare `python` beside QGIS is only its own on macOS; in /usr/bin it may be any version.
    if sys.platform != "darwin" and not Path(sys.executable).name.lower().startswith("python"):
        candidates = [path for path in candidates if path.name != "python"]
    found = os.environ.get("LANDSIGHT_PYTHON") or next((str(path) for path in candidates if path.is_file()), None)
    if found is None:
        raise LandsightError(
            f"Cannot find the Python {version} program that belongs to this QGIS (looked under {sys.exec_prefix}). "
            "Set the environment variable LANDSIGHT_PYTHON to it, under Settings > Options > System."
        )
    return found
