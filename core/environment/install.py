"""Installs optional packages into Landsight's own folder. QGIS's Python is never changed."""

from __future__ import annotations

import importlib.util
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import threading
from collections import deque
from pathlib import Path

import numpy as np

from ..errors import LandsightError
from ..progress import SILENT, Progress
from ..runtime.imports import BASE_PACKAGES, RUNTIME_PACKAGES, TRAINING_PACKAGES
from ..runtime.paths import group_folder, installed_folder, package_folders, python_executable
from ..runtime.subprocesses import NO_CONSOLE
from .check import check_package, nvidia_card, probe

_REQUIREMENTS = {"shapely": "shapely>=2", "onnxruntime": "onnxruntime>=1.21", "torch": "torch>=2.5"}


def requirements_for(packages: tuple[str, ...], has_card: bool, platform: str = sysconfig.get_platform()) -> list[str]:
    """numpy is held at QGIS's version, so that pip picks packages built for it."""
    cuda = has_card and platform in ("linux-x86_64", "win-amd64")
    wanted = _REQUIREMENTS | ({"onnxruntime": "onnxruntime-gpu[cuda,cudnn]>=1.21"} if cuda else {})
    return [*(wanted.get(package, package) for package in packages), f"numpy=={np.__version__}"]


def install(with_training: bool, progress: Progress = SILENT) -> None:
    own = ()  # no folders: what QGIS itself has
    lacking = tuple(package for package in BASE_PACKAGES if check_package(package, "lacking", own, progress).cure)
    groups = {"base": lacking, "runtime": RUNTIME_PACKAGES, "training": TRAINING_PACKAGES * with_training}
    for index, (group, packages) in enumerate(groups.items()):
        if packages:
            _install_group(group, packages, progress)
        progress.report((index + 1) / len(groups))


def _install_group(group: str, packages: tuple[str, ...], progress: Progress) -> None:
    """Into a new folder, which replaces the one in use only once it has been seen to work."""
    parent, earlier = group_folder(group), installed_folder(group)
    parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="", dir=parent))
    try:
        requirements = requirements_for(packages, bool(nvidia_card()))
        progress.status(f"Installing {', '.join(requirements[:-1])}")
        _pip(["install", "--target", str(folder), "--only-binary", ":all:", "--no-input", *requirements], progress)
        for path in [*folder.glob("numpy"), *folder.glob("numpy.libs"), *folder.glob("numpy-*")]:
            shutil.rmtree(path)
        folders = [folder, *(other for other in package_folders() if other != earlier)]
        problems = [
            f"{f.subject}: {f.found}"
            for name in packages
            if (f := check_package(name, "broken", folders, progress)).cure
        ]
        if group == "runtime" and not problems:
            problems = [answer["problem"]] if "problem" in (answer := probe("inference", folders, progress)) else []
        if problems:
            raise LandsightError(f"The new packages do not work here, so nothing was changed. {'; '.join(problems)}")
        (folder / "current").write_text(folder.name, encoding="utf-8")
        (folder / "current").replace(parent / "current")
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    # QGIS may have the base packages loaded, and imports parts of them later.
    if earlier and str(earlier) not in sys.path:
        shutil.rmtree(earlier, ignore_errors=True)
    progress.info(f"Installed into {folder}.")


def pip_command() -> list[str]:
    if importlib.util.find_spec("pip"):
        return [python_executable(), "-m", "pip"]
    # Some bundles have no pip installed, but do have the wheel that Python ships, which runs as it is.
    for wheel in sorted(Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled").glob("pip-*.whl")):
        return [python_executable(), str(wheel / "pip")]
    raise LandsightError(
        "This QGIS's Python has no pip. Install python3-pip with your package manager "
        "(on Windows, with the OSGeo4W setup), and run this again."
    )


def _pip(arguments: list[str], progress: Progress) -> None:
    last: deque[str] = deque(maxlen=8)
    with subprocess.Popen(
        # --no-user: Debian's pip would otherwise clash with --target.
        [*pip_command(), *arguments, "--no-user", "--disable-pip-version-check", "--no-warn-conflicts"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        creationflags=NO_CONSOLE,
    ) as process:
        lines: deque[str] = deque()
        reader = threading.Thread(target=lambda: any(map(lines.append, process.stdout or ())), daemon=True)
        reader.start()
        try:
            while reader.is_alive() or lines:
                reader.join(0.2)
                while lines:
                    last.append(lines.popleft().strip())
                    if last[-1].startswith(("Collecting", "Downloading", "Installing", "Successfully")):
                        progress.info(last[-1])
                progress.check()
        except BaseException:
            process.kill()
            reader.join()
            raise
    if process.returncode:
        raise LandsightError(
            "The installation failed, and any earlier one is still in use. Check the internet connection, the proxy "
            "(HTTPS_PROXY) and the free disk space. pip says:\n" + "\n".join(last)
        )
