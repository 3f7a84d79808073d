"""Runs pip with QGIS's Python, with its progress shown and a way to cancel."""

from __future__ import annotations

import importlib.util
import subprocess
import sysconfig
import threading
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from ..errors import LandsightError
from ..progress import Progress
from ..runtime.paths import python_executable
from ..runtime.subprocesses import NO_CONSOLE

_OPTIONS = (
    *("--only-binary", ":all:"),
    "--no-input",
    "--no-user",  # Debian's pip would otherwise clash with --target.
    "--disable-pip-version-check",
    "--no-warn-conflicts",
)
# The lines of pip's output that start with these words go to the user's log.
_PROGRESS_WORDS = ("Collecting", "Downloading", "Installing", "Successfully")
_ERROR_LINES = 8
_POLL_SECONDS = 0.2


def pip_install(requirements: list[str], folder: Path, progress: Progress) -> None:
    """Installs wheels into `folder`. If pip fails, the error quotes the end of its output."""
    with subprocess.Popen(
        [*_pip_command(), "install", "--target", str(folder), *_OPTIONS, *requirements],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        creationflags=NO_CONSOLE,
    ) as process:
        last_lines = _follow_output(process, progress)
    if process.returncode:
        raise LandsightError(
            "The installation failed, and any earlier one is still in use. Check the internet connection, the proxy "
            "(HTTPS_PROXY) and the free disk space. pip says:\n" + "\n".join(last_lines)
        )


def _pip_command() -> list[str]:
    if importlib.util.find_spec("pip"):
        return [python_executable(), "-m", "pip"]
    # Some bundles have no pip installed, but do have the wheel that Python ships, which runs as it is.
    wheels = sorted(Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled").glob("pip-*.whl"))
    if wheels:
        return [python_executable(), str(wheels[0] / "pip")]
    raise LandsightError(
        "This QGIS's Python has no pip. Install python3-pip with your package manager "
        "(on Windows, with the OSGeo4W setup), and run this again."
    )


def _follow_output(process: subprocess.Popen[str], progress: Progress) -> Iterable[str]:
    """Logs pip's progress until it ends, and returns its last lines. Cancelling kills it."""
    unread: deque[str] = deque()
    last_lines: deque[str] = deque(maxlen=_ERROR_LINES)

    def read() -> None:
        assert process.stdout
        for line in process.stdout:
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
