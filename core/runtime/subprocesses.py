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


def write_message(stream: IO[bytes], message: Message, arrays: Sequence[np.ndarray] = ()) -> None:
    header = message | {"arrays": [[array.dtype.str, array.shape] for array in arrays]}
    stream.write(json.dumps(header).encode() + b"\n")
    for array in arrays:
        stream.write(np.ascontiguousarray(array).data)
    stream.flush()


def read_message(stream: IO[bytes]) -> tuple[Message, list[np.ndarray]] | None:
    """None once the other side has gone."""
    line = stream.readline()
    if not line.endswith(b"\n"):
        return None
    message = json.loads(line)
    arrays = [np.empty(shape, dtype) for dtype, shape in message.pop("arrays")]
    complete = all(stream.readinto(array.data) == array.nbytes for array in arrays)  # type: ignore[attr-defined]
    return (message, arrays) if complete else None


class Child:
    """The parent's side. The child's `main(requests, replies)` gets the two streams."""

    def __init__(self, module: str, folders: Sequence[Path] | None = None) -> None:
        folders = package_folders() if folders is None else folders
        self._process = subprocess.Popen(
            [
                python_executable(),
                str(Path(__file__).resolve().with_name("launch.py")),
                module,
                json.dumps(sys.path, default=str),
            ]
            + [str(folder) for folder in folders],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            creationflags=NO_CONSOLE,
            env=_HUGE_PAGES | dict(os.environ, PYTHONIOENCODING="utf-8"),
        )
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._requests, self._replies = self._process.stdin, self._process.stdout
        self._log: deque[bytes] = deque(maxlen=12)
        self._logger = threading.Thread(target=self._keep_log, args=[self._process.stderr], daemon=True)
        self._logger.start()
        self._sending = threading.Lock()

    def _keep_log(self, stream: IO[bytes]) -> None:
        with stream:
            self._log.extend(stream)

    def send(self, message: Message, arrays: Sequence[np.ndarray] = ()) -> None:
        # A child that has died shows in `receive`, with its last words.
        with self._sending, suppress(OSError, ValueError):
            write_message(self._requests, message, arrays)

    def receive(self) -> tuple[Message, list[np.ndarray]] | None:
        received = read_message(self._replies)
        if received is None:
            self._replies.close()
        return received

    def last_words(self) -> str:
        """How a child that has gone ended."""
        code = self._process.wait()
        self._logger.join(2)
        how = "was killed, probably for lack of memory" if code == -9 else f"ended with code {code}"
        text = b"".join(list(self._log)).decode("utf-8", "replace").strip()
        return f"It {how}." + (f" Its last output:\n{text}" if text else "")

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        with self._sending, suppress(OSError):
            self._requests.close()
