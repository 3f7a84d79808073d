"""Installs optional packages into Landsight's own folder. QGIS's Python is never changed."""

from __future__ import annotations

import platform
import secrets
import shutil
import sys
from pathlib import Path

from ..errors import LandsightError, UnfitSystem
from ..language import tr
from ..progress import SILENT, Progress
from ..runtime.cards import Card, find_card
from ..runtime.cpp_runtime import newest_runtime, require_new_enough
from ..runtime.imports import BASE_PACKAGES, RUNTIME_PACKAGES, TRAINING_PACKAGES
from ..runtime.paths import group_folder, installed_folder, package_folders
from .check import package_status
from .pip import PipFailed, pip_install
from .probe import Failure, try_inference
from .requirements import download_command, has_cuda_runtime, requirements_for


def install(with_training: bool, progress: Progress = SILENT, wheels: Path | None = None) -> None:
    """Installs the base packages that QGIS lacks, the packages that run models, and perhaps those that train.

    With `wheels`, they come from that folder, and the network is not used.
    """
    _refuse_unfit_system(with_training)
    # Without any of Landsight's folders, the probe sees only what QGIS itself has.
    lacking = tuple(name for name in BASE_PACKAGES if not package_status(name, folders=(), progress=progress).usable)
    groups = {"base": lacking, "runtime": RUNTIME_PACKAGES, "training": TRAINING_PACKAGES if with_training else ()}
    card = find_card()
    command = download_command([package for packages in groups.values() for package in packages], card)
    offline_remedy = tr(
        "run this on a computer with internet and the same operating system:\n{command}\n", command=command
    )
    if wheels and not any(wheels.glob("*.whl")):
        raise LandsightError(
            tr(
                "There are no .whl files in {wheels}. To fill a folder with them, {offline_remedy}",
                wheels=wheels,
                offline_remedy=offline_remedy,
            )
        )
    if wheels and not has_cuda_runtime(wheels):
        card = None  # The user has brought the packages for the CPU.
    for index, (group, packages) in enumerate(groups.items()):
        try:
            if packages:
                _install_group(group, packages, progress, card, wheels)
        except PipFailed as error:
            if wheels:
                remedy = tr(
                    "Check the free disk space. If {wheels} lacks a package for this QGIS, {offline_remedy}",
                    wheels=wheels,
                    offline_remedy=offline_remedy,
                )
            else:
                remedy = tr(
                    "Check the internet connection, the proxy (HTTPS_PROXY) and the free disk space. To install "
                    "without internet, {offline_remedy}Then copy the folder here, and choose it as WHEELS.\n",
                    offline_remedy=offline_remedy,
                )
            raise LandsightError(
                tr(
                    "The installation failed, and any earlier one is still in use. {remedy}pip says:\n{error}",
                    remedy=remedy,
                    error=error,
                )
            ) from None
        progress.report((index + 1) / len(groups))


def _refuse_unfit_system(with_training: bool) -> None:
    """Raises an error before any download if the packages could not work on this computer."""
    require_new_enough(newest_runtime())
    if with_training and sys.platform == "darwin" and platform.machine() == "x86_64":
        raise UnfitSystem(
            tr(
                "Training needs PyTorch 2.5 or later, and the last PyTorch for Intel Macs is 2.2. Untick TRAINING, "
                "and train on another computer. If this Mac has an Apple chip, use a QGIS that is built for it."
            )
        )


def _install_group(
    group: str, packages: tuple[str, ...], progress: Progress, card: Card | None = None, wheels: Path | None = None
) -> None:
    """Installs into a new folder, which replaces the one in use only once it has been seen to work."""
    parent = group_folder(group)
    earlier = installed_folder(group)
    # Not tempfile.mkdtemp: on Windows, what is put in its folders can be read by its owner alone.
    folder = parent / secrets.token_hex(4)
    folder.mkdir(parents=True)
    try:
        requirements = requirements_for(packages, card)
        progress.status(tr("Installing {requirements}", requirements=", ".join(requirements[:-1])))
        pip_install(requirements, folder, progress, wheels)
        _remove_numpy(folder)
        other_groups = [other for other in package_folders() if other != earlier]
        problems = _problems(group, packages, [folder, *other_groups], progress)
        if problems:
            raise LandsightError(
                tr(
                    "The new packages do not work here, so nothing was changed. {problems}",
                    problems="; ".join(problems),
                )
            )
        _make_current(folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    # QGIS may have the base packages loaded, and imports parts of them later.
    if earlier and str(earlier) not in sys.path:
        shutil.rmtree(earlier, ignore_errors=True)
    progress.info(tr("Installed into {folder}.", folder=folder))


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
        inference = try_inference(folders, progress)
        if isinstance(inference, Failure):
            problems.append(inference.problem)
    return problems


def _make_current(folder: Path) -> None:
    """Names `folder` in its group's file "current". That is done by a rename, so the file is never half written."""
    draft = folder / "current"
    draft.write_text(folder.name, encoding="utf-8")
    draft.replace(folder.parent / "current")
