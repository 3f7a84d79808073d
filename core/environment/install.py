"""Installs optional packages into Landsight's own folder. QGIS's Python is never changed."""

from __future__ import annotations

import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

from ..errors import LandsightError
from ..progress import SILENT, Progress
from ..runtime.engine import cores
from ..runtime.imports import BASE_PACKAGES, RUNTIME_PACKAGES, TRAINING_PACKAGES
from ..runtime.paths import group_folder, installed_folder, package_folders
from .check import nvidia_card, package_status
from .pip import pip_install
from .probe import Failure, TryInference, probe

_REQUIREMENTS = {"shapely": "shapely>=2", "onnxruntime": "onnxruntime>=1.21", "torch": "torch>=2.5"}
_CUDA_RUNTIME = "onnxruntime-gpu[cuda,cudnn]>=1.21"
_CUDA_PLATFORMS = ("linux-x86_64", "win-amd64")


def install(with_training: bool, progress: Progress = SILENT) -> None:
    """Installs the base packages that QGIS lacks, the packages that run models, and perhaps those that train."""
    # Without any of Landsight's folders, the probe sees only what QGIS itself has.
    lacking = tuple(name for name in BASE_PACKAGES if not package_status(name, folders=(), progress=progress).usable)
    groups = {"base": lacking, "runtime": RUNTIME_PACKAGES, "training": TRAINING_PACKAGES if with_training else ()}
    for index, (group, packages) in enumerate(groups.items()):
        if packages:
            _install_group(group, packages, progress)
        progress.report((index + 1) / len(groups))


def requirements_for(packages: tuple[str, ...], has_card: bool, platform: str = sysconfig.get_platform()) -> list[str]:
    """What to ask pip for. The last entry holds numpy at QGIS's version, so that pip picks packages built for it."""
    special = dict(_REQUIREMENTS)
    if has_card and platform in _CUDA_PLATFORMS:
        special["onnxruntime"] = _CUDA_RUNTIME
    requirements = [special.get(package, package) for package in packages]
    return [*requirements, f"numpy=={np.__version__}"]


def _install_group(group: str, packages: tuple[str, ...], progress: Progress) -> None:
    """Installs into a new folder, which replaces the one in use only once it has been seen to work."""
    parent = group_folder(group)
    earlier = installed_folder(group)
    parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="", dir=parent))
    try:
        requirements = requirements_for(packages, has_card=bool(nvidia_card()))
        progress.status(f"Installing {', '.join(requirements[:-1])}")
        pip_install(requirements, folder, progress)
        _remove_numpy(folder)
        other_groups = [other for other in package_folders() if other != earlier]
        problems = _problems(group, packages, [folder, *other_groups], progress)
        if problems:
            raise LandsightError(f"The new packages do not work here, so nothing was changed. {'; '.join(problems)}")
        _make_current(folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    # QGIS may have the base packages loaded, and imports parts of them later.
    if earlier and str(earlier) not in sys.path:
        shutil.rmtree(earlier, ignore_errors=True)
    progress.info(f"Installed into {folder}.")


def _remove_numpy(folder: Path) -> None:
    """Deletes the copy of numpy that pip added, which would hide QGIS's own."""
    for path in [*folder.glob("numpy"), *folder.glob("numpy.libs"), *folder.glob("numpy-*")]:
        shutil.rmtree(path)


def _problems(group: str, packages: tuple[str, ...], folders: list[Path], progress: Progress) -> list[str]:
    """Tries a group's packages from `folders`, and lists what is wrong with them."""
    problems = []
    for package in packages:
        status = package_status(package, folders, progress)
        if not status.usable:
            problems.append(f"{package}: {status.found}")
    if group == "runtime" and not problems:
        inference = probe(TryInference(threads=cores()), folders, progress)
        if isinstance(inference, Failure):
            problems.append(inference.problem)
    return problems


def _make_current(folder: Path) -> None:
    """Names `folder` in its group's file "current". That is done by a rename, so the file is never half written."""
    draft = folder / "current"
    draft.write_text(folder.name, encoding="utf-8")
    draft.replace(folder.parent / "current")
