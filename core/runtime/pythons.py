"""The Python programs that a worker may run in, and what to do on each system when none works."""

from __future__ import annotations

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from ..language import tr, translatable

VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
# QGIS sets these for its own Python, and they would lead another one to the wrong standard library.
_QGIS_SETTINGS = ("PYTHONHOME", "PYTHONPATH")
# Where python.org's installer, Homebrew and MacPorts put Python. A program started from the Dock has none on its PATH.
_MACOS_FOLDERS = (
    f"/Library/Frameworks/Python.framework/Versions/{VERSION}/bin",
    "/opt/homebrew/bin",
    "/usr/local/bin",
    "/opt/local/bin",
)
_SETTING = translatable("the environment variable LANDSIGHT_PYTHON, under Settings > Options > System")


@dataclass(frozen=True)
class Python:
    """A Python program, and how to start it."""

    program: Path
    is_separate: bool = False  # it does not belong to QGIS
    # Whether it sees the packages that are installed in it. Without them, it takes QGIS's, numpy among them.
    has_own_packages: bool = True

    def environment(self) -> dict[str, str]:
        """The environment variables to start it with. It writes UTF-8, whatever the computer's code page."""
        left_out = _QGIS_SETTINGS if self.is_separate else ()
        return {name: value for name, value in os.environ.items() if name not in left_out} | {
            "PYTHONIOENCODING": "utf-8"
        }


def candidates() -> list[Python]:
    """The Pythons to try, best first: the one that LANDSIGHT_PYTHON names, or else QGIS's own and then others."""
    if named := os.environ.get("LANDSIGHT_PYTHON", "").strip('" '):  # Explorer's "Copy as path" adds quotes.
        return [Python(Path(named)), Python(Path(named), is_separate=True)]
    own = [Python(program) for program in _own_programs()]
    others = [Python(program, is_separate=True, has_own_packages=False) for program in _other_programs()]
    distinct: dict[str, Python] = {}
    for python in [*own, *others]:
        if os.path.isfile(python.program):
            distinct.setdefault(os.path.realpath(python.program), python)
    return list(distinct.values())


def _own_programs() -> list[Path]:
    """The places where this QGIS may have its Python. Inside QGIS, `sys.executable` may be QGIS itself."""
    executable, prefix = Path(sys.executable), Path(sys.exec_prefix)
    running = [executable] if executable.name.lower().startswith("python") else []
    if sys.platform == "win32":
        # OSGeo4W has one in apps/Python312 and one in bin. The second starts with the old C++ runtime beside it.
        return [prefix / "python.exe", *running, executable.parent / "python.exe"]
    # The macOS bundles have a wrapper that sets PYTHONHOME. Elsewhere, these two names may be any version.
    wrappers = [executable.parent / "python", executable.parent / "bin" / "python3"] if sys.platform == "darwin" else []
    return [*running, *wrappers, prefix / "bin" / f"python{VERSION}", executable.parent / f"python{VERSION}"]


def _other_programs() -> list[Path]:
    """Pythons of the same version, which can therefore load QGIS's packages and those that Landsight installed."""
    if sys.platform == "win32":
        return []  # The name on the PATH is often a link that opens the Microsoft Store.
    folders = _MACOS_FOLDERS if sys.platform == "darwin" else ()
    on_path = shutil.which(f"python{VERSION}")
    return [*(Path(folder, f"python{VERSION}") for folder in folders), *([Path(on_path)] if on_path else [])]


def cure() -> str:
    """What the user of this system can do when no Python starts."""
    if os.environ.get("LANDSIGHT_PYTHON"):
        return tr(
            "Correct or remove {setting}. It must name a Python {version} program.",
            setting=tr(_SETTING),
            version=VERSION,
        )
    if sys.platform == "darwin":
        return macos_cure()
    if sys.platform == "win32":
        repair = tr("Reinstall QGIS, or its package python3-core, and check that your antivirus lets python.exe run.")
    elif "FLATPAK_ID" in os.environ:
        repair = tr("A Flatpak can use only the Python inside it. Run flatpak update and flatpak repair.")
    else:
        repair = tr("Install Python {version} and its numpy with your package manager.", version=VERSION)
    return tr(
        "{repair} You can also name a Python {version} program in {setting}.",
        repair=repair,
        version=VERSION,
        setting=tr(_SETTING),
    )


def macos_cure() -> str:
    """How to get a Python on macOS that may load the packages."""
    return tr(
        "Install Python {version} from python.org or with Homebrew, and try again. Landsight finds it by itself. You "
        "can also name it in {setting}.",
        version=VERSION,
        setting=tr(_SETTING),
    )
