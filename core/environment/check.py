"""Finds out what works on this machine, and says how to cure what does not."""

from __future__ import annotations

import platform
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import UnfitSystem
from ..language import tr
from ..package import version
from ..progress import SILENT, Progress
from ..runtime.cards import Card, find_card
from ..runtime.cpp_runtime import is_new_enough, newest_runtime
from ..runtime.engine import cores, run_tasks
from ..runtime.imports import BASE_PACKAGES, RUNTIME_PACKAGES, TRAINING_PACKAGES
from ..runtime.paths import home
from .probe import Failure, TryPackage, probe, try_inference, worker_python
from .requirements import download_command


@dataclass(frozen=True)
class Finding:
    """One row of the environment report."""

    subject: str
    found: str
    cure: str = ""  # empty when all is well
    is_optional: bool = False  # the cure is advice that most users do not need


@dataclass(frozen=True)
class PackageStatus:
    """Whether Landsight can use a package, and the words that tell the user."""

    usable: bool
    found: str


def check(host: Sequence[Finding] = (), progress: Progress = SILENT) -> tuple[list[Finding], str]:
    """Checks the machine, the packages and the shipped model. `host` holds the findings about QGIS itself.

    Returns all findings, and the device that inference gets: "cuda", "cpu" or "none".
    """
    card = find_card()
    findings = [
        Finding("Landsight", version()),
        *host,
        _python_finding(progress),
        *_cpp_findings(),
        Finding("numpy", np.__version__),
        Finding(tr("System"), tr("{system}, {cores} cores", system=platform.platform(terse=True), cores=cores())),
        Finding("NVIDIA GPU", _card_text(card)),
        Finding(tr("Landsight's folder"), str(home())),
    ]
    packages = _check_packages(progress.part(0, 0.9))
    inference, device = _check_inference(card, progress)
    return [*findings, *packages, inference, *_offline_findings(packages, card)], device


def package_status(package: str, folders: Sequence[Path] | None = None, progress: Progress = SILENT) -> PackageStatus:
    """Imports a package in a fresh process, which looks in `folders` first (by default, in all of Landsight's)."""
    info = probe(TryPackage(package), folders, progress)
    if isinstance(info, Failure):
        return PackageStatus(usable=False, found=tr("installed but broken: {error}", error=info.problem))
    if not info.version:
        return PackageStatus(usable=False, found=tr("not installed"))
    too_old = package == "shapely" and info.version.startswith("1.")
    found = f"{info.version} ({info.devices})" if info.devices else info.version
    return PackageStatus(usable=not too_old, found=found)


def _python_finding(progress: Progress) -> Finding:
    """The Python that networks run in."""
    try:
        program = worker_python(progress, ("onnxruntime",)).program
    except UnfitSystem as error:
        return Finding("Python", platform.python_version(), str(error))
    return Finding("Python", f"{platform.python_version()} ({program})")


def _cpp_findings() -> list[Finding]:
    """The Visual C++ runtime that workers get, on Windows."""
    if sys.platform != "win32":
        return []
    runtime = newest_runtime()
    cure = tr("Install the latest Microsoft Visual C++ Redistributable (vc_redist.x64.exe) from Microsoft's website.")
    return [Finding("Visual C++", str(runtime or tr("not installed")), "" if is_new_enough(runtime) else cure)]


def _install_cure() -> str:
    return tr("Run Check environment again with INSTALL ticked.")


def _check_packages(progress: Progress) -> list[Finding]:
    """Tries every optional package, several at a time."""
    training_cure = tr("Needed only to train. Run Check environment again with INSTALL and TRAINING ticked.")
    cures = dict.fromkeys((*BASE_PACKAGES, *RUNTIME_PACKAGES), _install_cure())
    cures |= dict.fromkeys(TRAINING_PACKAGES, training_cure)
    cures["onnxruntime"] += " " + tr(
        "To install by hand, hold numpy at QGIS's version: pip install onnxruntime numpy=={version}",
        version=np.__version__,
    )

    def check_package(package: str) -> Finding:
        status = package_status(package, progress=progress.quiet())
        cure = "" if status.usable else cures[package]
        return Finding(package, status.found, cure, is_optional=package in TRAINING_PACKAGES)

    return [finding for _, finding in run_tasks(check_package, cures, progress)]


def _check_inference(card: Card | None, progress: Progress) -> tuple[Finding, str]:
    """Runs the shipped model. Returns the finding, and the device that it ran on."""
    subject = tr("Test inference")
    info = try_inference(None, progress)
    if isinstance(info, Failure):
        return Finding(subject, info.problem, _install_cure()), "none"
    found = tr(
        "works on the {device}, at {rate:.1f} megapixels a second in float32",
        device=info.device.upper(),
        rate=info.megapixels_per_second,
    )
    if card is None or card.is_too_old or not info.fallback:
        return Finding(subject, found), info.device
    cures = [tr("The GPU is not used, because {reason}.", reason=info.fallback), _install_cure()]
    if card.cuda is None:
        cures.insert(1, tr("First update the NVIDIA driver."))
    return Finding(subject, found, " ".join(cures)), info.device


def _card_text(card: Card | None) -> str:
    if card is None:
        return tr("none found; the CPU is used")
    return tr("{card}; too old for CUDA, so the CPU is used", card=card) if card.is_too_old else str(card)


def _offline_findings(packages: Sequence[Finding], card: Card | None) -> list[Finding]:
    """How to get the missing packages onto a computer without internet, if any that are needed are missing."""
    wanted = [finding.subject for finding in packages if finding.cure and not finding.is_optional]
    if not wanted:
        return []
    # INSTALL always renews the packages that run networks.
    command = download_command(list(dict.fromkeys([*wanted, *RUNTIME_PACKAGES])), card)
    cure = tr("Run this command on a computer with internet, copy its folder here, and choose it as WHEELS.")
    return [Finding(tr("Without internet"), command, cure, is_optional=True)]
