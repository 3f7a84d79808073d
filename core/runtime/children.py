"""Runs a module of this package in a Python process of its own, and exchanges messages with it.

A message is a line of JSON followed by the bytes of the arrays that it lists.
"""

from __future__ import annotations

import json
import subprocess  # nosec B404 # Workers are processes, so that their crashes spare QGIS.
import sys
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from ..errors import UnfitSystem
from ..language import tr
from ..progress import Progress
from . import launch
from .pythons import Python, candidates, cure

Message = dict[str, Any]
# Keeps Windows from opening a console window for a child.
NO_CONSOLE: int = getattr(subprocess, "CREATE_NO_WINDOW", 0)
# Weights and tensors fill gigabytes, which Linux otherwise hands out four kilobytes at a time.
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
# How much of a child's output is kept, to be shown if it dies.
_LOG_LINES = 12
# The exit code after SIGKILL, which is what Linux sends when memory runs out.
_KILLED = -9
# On Windows, exit codes from this one up are those of crashes, which are known by their hexadecimal form.
_WINDOWS_CRASHES = 0xC0000000
# How long to wait for a child before looking for a cancel.
POLL_SECONDS = 0.1

# The Python that last loaded each set of packages. It is tried first the next time.
_last_working: dict[tuple[str, ...], Python] = {}


def write_message(stream: IO[bytes], message: Message, arrays: Sequence[np.ndarray] = ()) -> None:
    """Writes a message and its arrays. The key "arrays" is reserved for their types and shapes."""
    header = message | {"arrays": [[array.dtype.str, array.shape] for array in arrays]}
    stream.write(json.dumps(header).encode() + b"\n")
    for array in arrays:
        stream.write(np.ascontiguousarray(array).data)
    stream.flush()


def read_message(stream: IO[bytes]) -> tuple[Message, list[np.ndarray]] | None:
    """Waits for the next message and its arrays. Returns None once the other side has gone."""
    line = stream.readline()
    if not line.endswith(b"\n"):
        return None
    message = json.loads(line)
    arrays = [np.empty(shape, dtype) for dtype, shape in message.pop("arrays")]
    for array in arrays:
        if stream.readinto(array.data) != array.nbytes:  # type: ignore[attr-defined]
            return None
    return message, arrays


class Child:
    """A child process, as its parent sees it.

    `module` is named from `core` down, and its `main(requests, replies)` gets the two streams. The child first loads
    `packages`, and searches `folders` for them before Python's own.
    """

    def __init__(self, python: Python, module: str, packages: Sequence[str], folders: Sequence[Path]) -> None:
        self.python = python
        options = [] if python.has_own_packages else ["-S"]
        arguments: list[str | Path] = [module, json.dumps(packages), json.dumps(sys.path, default=str), *folders]
        self._process = subprocess.Popen(  # nosec B603 # Python runs our own script, and there is no shell.
            [python.program, *options, Path(launch.__file__).resolve(), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            creationflags=NO_CONSOLE,
            env=_HUGE_PAGES | python.environment(),
        )
        # None of the streams is None, as each is a pipe.
        self._requests = cast(IO[bytes], self._process.stdin)
        self._replies = cast(IO[bytes], self._process.stdout)
        self._log: deque[bytes] = deque(maxlen=_LOG_LINES)
        self._logger = threading.Thread(target=self._keep_log, args=[self._process.stderr], daemon=True)
        self._logger.start()
        self._sending = threading.Lock()

    def _keep_log(self, stream: IO[bytes]) -> None:
        with stream:
            self._log.extend(stream)

    def wait_until_ready(self, progress: Progress) -> bool:
        """Waits while the child loads its packages. Returns False if it ended instead. Cancelling stops it."""
        ready = threading.Event()

        def listen() -> None:
            # A wrapper script or a start-up file may print something first.
            if any(line.endswith(launch.READY) for line in self._replies):
                ready.set()
            else:
                self._replies.close()

        listener = threading.Thread(target=listen, daemon=True)
        listener.start()
        try:
            while listener.is_alive():
                listener.join(POLL_SECONDS)
                progress.check()
        except BaseException:
            self.stop()
            raise
        return ready.is_set()

    def send(self, message: Message, arrays: Sequence[np.ndarray] = ()) -> None:
        """Sends a message, from any thread. It does not fail if the child has died: that shows in `receive`."""
        with self._sending, suppress(OSError, ValueError):
            write_message(self._requests, message, arrays)

    def receive(self) -> tuple[Message, list[np.ndarray]] | None:
        """Waits for the child's next message. Returns None once the child has gone."""
        received = read_message(self._replies)
        if received is None:
            self._replies.close()
        return received

    def last_words(self) -> str:
        """Tells the user how a child that has gone ended, and what it printed last."""
        code = self._process.wait()
        self._logger.join(timeout=2)
        ending = tr("It ended with code {code}.", code=hex(code) if code >= _WINDOWS_CRASHES else code)
        if code == _KILLED:
            ending = tr("It was killed, probably for lack of memory.")
        # The list is a snapshot, in case the logger is still reading.
        output = b"".join(list(self._log)).decode("utf-8", "replace").strip()
        return tr("{ending} Its last output:\n{output}", ending=ending, output=output) if output else ending

    def stop(self) -> None:
        """Kills the child, and waits until it has gone."""
        self._process.kill()
        self._process.wait()
        with self._sending, suppress(OSError):
            self._requests.close()


def start_child(module: str, packages: tuple[str, ...], folders: Sequence[Path], progress: Progress) -> Child:
    """Starts a child in the first Python that loads `module` and `packages`.

    If none loads the packages, the child gets the first Python that starts. Its requests then say what is wrong.
    """
    problems: dict[Path, str] = {}
    for python in sorted(candidates(), key=lambda python: python != _last_working.get(packages)):
        try:
            child = Child(python, module, packages, folders)
        except OSError as error:
            problems.setdefault(python.program, f"{error.strerror}.")
            continue
        if child.wait_until_ready(progress):
            _last_working[packages] = python
            return child
        problems.setdefault(python.program, child.last_words())
        child.stop()
    if packages:
        return start_child(module, (), folders, progress)
    tried = [f"{program}: {problem}" for program, problem in problems.items()] or [
        tr("None is under {folder}.", folder=sys.exec_prefix)
    ]
    raise UnfitSystem(
        "\n".join([tr("Landsight cannot start a Python for its worker processes. {cure}", cure=cure()), *tried])
    )
