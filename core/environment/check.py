"""Finds out what works on this machine, and says how to cure what does not."""

from __future__ import annotations

import platform
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..language import tr
from ..package import version
from ..progress import SILENT, Progress
from ..runtime.engine import cores, run_tasks
from ..runtime.imports import BASE_PACKAGES, RUNTIME_PACKAGES, TRAINING_PACKAGES
from ..runtime.paths import home, python_executable
from ..runtime.subprocesses import NO_CONSOLE
from .probe import Failure, TryInference, TryPackage, probe


@dataclass(frozen=True)
class Finding:
    """One row of the environment report."""

    subject: str
    found: str
    cure: str = ""  # empty when all is well


@dataclass(frozen=True)
class PackageStatus:
    """Whether Landsight can use a package, and the words that tell the user."""

    usable: bool
    found: str


def check(host: Sequence[Finding] = (), progress: Progress = SILENT) -> tuple[list[Finding], str]:
    """Checks the machine, the packages and the shipped model. `host` holds the findings about QGIS itself.

    Returns all findings, and the device that inference gets: "cuda", "cpu" or "none".
    """
    card = nvidia_card()
    findings = [
        Finding("Landsight", version()),
        *host,
        Finding("Python", f"{platform.python_version()} ({python_executable()})"),
        Finding("numpy", np.__version__),
        Finding(tr("System"), tr("{system}, {cores} cores", system=platform.platform(terse=True), cores=cores())),
        Finding("NVIDIA GPU", card or tr("none found; the CPU is used")),
        Finding(tr("Landsight's folder"), str(home())),
    ]
    findings += _check_packages(progress.part(0, 0.9))
    inference, device = _check_inference(bool(card), progress)
    return [*findings, inference], device


def nvidia_card() -> str:
    """The graphics card's name and driver version, or empty text if there is no NVIDIA card."""
    program = shutil.which("nvidia-smi")
    if program is None:
        return ""
    try:
        finished = subprocess.run(
            [program, "--query-gpu=name,driver_version", "--format=csv,noheader"],
            capture_output=True,
            text=True,
            timeout=20,
            check=True,
            creationflags=NO_CONSOLE,
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return "; ".join(finished.stdout.strip().splitlines())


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
        return Finding(package, status.found, cure="" if status.usable else cures[package])

    return [finding for _, finding in run_tasks(check_package, cures, progress)]


def _check_inference(has_card: bool, progress: Progress) -> tuple[Finding, str]:
    """Runs the shipped model. Returns the finding, and the device that it ran on."""
    subject = tr("Test inference")
    info = probe(TryInference(threads=cores()), None, progress)
    if isinstance(info, Failure):
        return Finding(subject, info.problem, _install_cure()), "none"
    found = tr(
        "works on the {device}, at {rate:.1f} megapixels a second in float32",
        device=info.device.upper(),
        rate=info.megapixels_per_second,
    )
    cure = ""
    if has_card and info.fallback:
        driver_cure = tr("The GPU is not used, because {reason}. Update the NVIDIA driver.", reason=info.fallback)
        cure = f"{driver_cure} {_install_cure()}"
    return Finding(subject, found, cure), info.device
