"""Runs pip with QGIS's Python, with its progress shown and a way to cancel."""

from __future__ import annotations

import importlib.util
import os
import subprocess  # nosec B404 # pip supports no other way to run it.
import sys
import sysconfig
import tempfile
import threading
import zipfile
from collections import deque
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..errors import LandsightError
from ..language import tr
from ..progress import Progress
from ..runtime.children import NO_CONSOLE
from .probe import worker_python

_OPTIONS = (
    *("--only-binary", ":all:"),
    "--no-input",
    "--no-user",  # Debian's pip would otherwise clash with --target.
    "--disable-pip-version-check",
    "--no-warn-conflicts",
)
# The lines of pip's output that start with these words go to the user's log.
_PROGRESS_WORDS = ("Collecting", "Downloading", "Processing", "Installing", "Successfully")
_ERROR_LINES = 8
_POLL_SECONDS = 0.2


class PipFailed(LandsightError):
    """pip ended with an error. The text is the end of its output."""


def pip_install(requirements: list[str], folder: Path, progress: Progress, wheels: Path | None = None) -> None:
    """Installs wheels into `folder`: from the package index, or else only from the folder `wheels`."""
    python = worker_python(progress)
    with tempfile.TemporaryDirectory() as scratch:
        source = []
        if wheels:
            source = ["--no-index", "--find-links", wheels.absolute().as_uri(), str(_numpy_stand_in(Path(scratch)))]
        with subprocess.Popen(  # nosec B603 # It runs only when the user ticks INSTALL, and there is no shell.
            [python.program, *_pip_arguments(), "install", "--target", str(folder), *_OPTIONS, *source, *requirements],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            creationflags=NO_CONSOLE,
            env=python.environment(),
        ) as process:
            last_lines = _follow_output(process, progress)
    if process.returncode:
        raise PipFailed("\n".join(last_lines))


def _numpy_stand_in(folder: Path) -> Path:
    """Writes an empty wheel that stands for QGIS's numpy, so that a folder of wheels needs none of that version."""
    name = f"numpy-{np.__version__}"
    path = folder / f"{name}-py3-none-any.whl"
    files = {
        "METADATA": f"Metadata-Version: 2.1\nName: numpy\nVersion: {np.__version__}\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(path, "w") as archive:
        for file, text in files.items():
            archive.writestr(f"{name}.dist-info/{file}", text)
    return path


def _pip_arguments() -> list[str]:
    """The arguments that make Python run pip."""
    if importlib.util.find_spec("pip"):
        return ["-m", "pip"]
    # Some bundles have no pip installed, but do have the wheel that Python ships, which runs as it is.
    wheels = sorted(Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled").glob("pip-*.whl"))
    if wheels:
        return [str(wheels[0] / "pip")]
    if sys.platform == "win32":
        cure = tr("Install python3-pip with the OSGeo4W setup")
    elif sys.platform == "darwin" or "FLATPAK_ID" in os.environ:
        cure = tr("Update QGIS")
    else:
        cure = tr("Install python3-pip with your package manager")
    raise LandsightError(tr("This QGIS's Python has no pip. {cure}, and run this again.", cure=cure))


def _follow_output(process: subprocess.Popen[str], progress: Progress) -> Iterable[str]:
    """Logs pip's progress until it ends, and returns its last lines. Cancelling kills it."""
    unread: deque[str] = deque()
    last_lines: deque[str] = deque(maxlen=_ERROR_LINES)

    def read() -> None:
        for line in process.stdout or ():
            unread.append(line)

    # Reading blocks while pip is silent, so another thread does it, and this one can notice a cancel.
    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    try:
        while reader.is_alive() or unread:
            reader.join(_POLL_SECONDS)
            while unread:
                line = unread.popleft().strip()
                last_lines.append(line)
                if line.startswith(_PROGRESS_WORDS):
                    progress.info(line)
            progress.check()
    except BaseException:
        process.kill()
        reader.join()
        raise
    return last_lines
