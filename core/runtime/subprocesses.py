"""Runs a module of this package in a Python process of its own, and exchanges messages with it.

A message is a line of JSON followed by the bytes of the arrays that it lists.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from .paths import package_folders, python_executable

Message = dict[str, Any]
# Keeps Windows from opening a console window for a child.
NO_CONSOLE: int = getattr(subprocess, "CREATE_NO_WINDOW", 0)
# Weights and tensors fill gigabytes, which Linux otherwise hands out four kilobytes at a time.
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
# How much of a child's output is kept, to be shown if it dies.
_LOG_LINES = 12
# The exit code after SIGKILL, which is what Linux sends when memory runs out.
_KILLED = -9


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

    `module` is named from `core` down, and its `main(requests, replies)` gets the two streams. `folders` are searched
    for packages first; the default is all that Landsight has installed.
    """

    def __init__(self, module: str, folders: Sequence[Path] | None = None) -> None:
        if folders is None:
            folders = package_folders()
        launcher = Path(__file__).resolve().with_name("launch.py")
        parent_path = json.dumps(sys.path, default=str)
        self._process = subprocess.Popen(
            [python_executable(), str(launcher), module, parent_path, *map(str, folders)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            creationflags=NO_CONSOLE,
            env=_HUGE_PAGES | dict(os.environ, PYTHONIOENCODING="utf-8"),
        )
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._requests = self._process.stdin
        self._replies = self._process.stdout
        self._log: deque[bytes] = deque(maxlen=_LOG_LINES)
        self._logger = threading.Thread(target=self._keep_log, args=[self._process.stderr], daemon=True)
        self._logger.start()
        self._sending = threading.Lock()

    def _keep_log(self, stream: IO[bytes]) -> None:
        with stream:
            self._log.extend(stream)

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
        ending = "It was killed, probably for lack of memory." if code == _KILLED else f"It ended with code {code}."
        # The list is a snapshot, in case the logger is still reading.
        output = b"".join(list(self._log)).decode("utf-8", "replace").strip()
        return f"{ending} Its last output:\n{output}" if output else ending

    def stop(self) -> None:
        """Kills the child, and waits until it has gone."""
        self._process.kill()
        self._process.wait()
        with self._sending, suppress(OSError):
            self._requests.close()
