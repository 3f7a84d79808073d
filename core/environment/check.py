"""Finds out what works on this machine, and says how to cure what does not."""

from __future__ import annotations

import platform
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import Cancelled, LandsightError
from ..language import tr
from ..package import version
from ..progress import SILENT, Progress
from ..runtime.engine import cores, run_tasks
from ..runtime.imports import BASE_PACKAGES, RUNTIME_PACKAGES, TRAINING_PACKAGES
from ..runtime.paths import home, python_executable
from ..runtime.service import Service
from ..runtime.subprocesses import NO_CONSOLE, Message


@dataclass(frozen=True)
class Finding:
    subject: str
    found: str
    cure: str = ""  # empty when all is well


def nvidia_card() -> str:
    """The card's name and driver version; empty without one."""
    program = shutil.which("nvidia-smi")
    if program is None:
        return ""
    try:
        answer = subprocess.run(
            [program, "--query-gpu=name,driver_version", "--format=csv,noheader"],
            capture_output=True,
            text=True,
            timeout=20,
            check=True,
            creationflags=NO_CONSOLE,
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return "; ".join(answer.stdout.strip().splitlines())


def probe(request: str, folders: Sequence[Path] | None, progress: Progress, **given: object) -> Message:
    """In a fresh process each time. A failure comes back under 'problem'."""
    with Service("environment.probe", "test", folders) as service:
        try:
            return service.call(request, (), progress, threads=cores(), **given)[0]
        except Cancelled:
            raise
        except LandsightError as error:
            return {"problem": str(error)}


def check_package(
    package: str, cure: str, folders: Sequence[Path] | None = None, progress: Progress = SILENT
) -> Finding:
    answer = probe("package", folders, progress, package=package)
    if "problem" in answer:
        return Finding(package, tr("installed but broken: {error}", error=answer["problem"]), cure)
    if not answer["version"]:
        return Finding(package, tr("not installed"), cure)
    too_old = package == "shapely" and answer["version"].startswith("1.")
    return Finding(package, answer["version"] + (f" ({answer['detail']})" if answer["detail"] else ""), cure * too_old)


def check(host: Sequence[Finding] = (), progress: Progress = SILENT) -> tuple[list[Finding], str]:
    """The findings, after those of the host program, and the device that inference gets: cuda, cpu or none."""
    card, install = nvidia_card(), tr("Run Check environment again with INSTALL ticked.")
    by_hand = tr(
        "To install by hand, hold numpy at QGIS's version: pip install onnxruntime numpy=={version}",
        version=np.__version__,
    )
    training = tr("Needed only to train. Run Check environment again with INSTALL and TRAINING ticked.")
    findings = [
        Finding("Landsight", version()),
        *host,
        Finding("Python", f"{platform.python_version()} ({python_executable()})"),
        Finding("numpy", np.__version__),
        Finding(tr("System"), tr("{system}, {cores} cores", system=platform.platform(terse=True), cores=cores())),
        Finding("NVIDIA GPU", card or tr("none found; the CPU is used")),
        Finding(tr("Landsight's folder"), str(home())),
    ]
    cures = dict.fromkeys((*BASE_PACKAGES, *RUNTIME_PACKAGES), install) | dict.fromkeys(TRAINING_PACKAGES, training)
    cures["onnxruntime"] += " " + by_hand
    quiet = progress.quiet()
    checked = run_tasks(
        lambda package: check_package(package, cures[package], None, quiet), cures, progress.part(0, 0.9)
    )
    findings += [finding for _, finding in checked]
    answer, subject = probe("inference", None, progress), tr("Test inference")
    if "problem" in answer:
        return [*findings, Finding(subject, answer["problem"], install)], "none"
    result = tr(
        "works on the {device}, at {rate:.1f} megapixels a second in float32",
        device=answer["device"].upper(),
        rate=answer["rate"],
    )
    cure = ""
    if card and answer["fallback"]:
        cure = (
            tr("The GPU is not used, because {reason}. Update the NVIDIA driver.", reason=answer["fallback"])
            + " "
            + install
        )
    return [*findings, Finding(subject, result, cure)], answer["device"]
