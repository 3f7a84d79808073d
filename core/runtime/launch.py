"""The script that starts a child process: launch.py MODULE PACKAGES_AS_JSON PARENT_PATH_AS_JSON [FOLDER ...]."""

from __future__ import annotations

import importlib
import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import BinaryIO

# The child's first words, once it has loaded all that it needs.
READY = b"Landsight's worker is ready.\n"
# Tiles are megabytes, and the usual 64 KB pipe would halve the speed of a GPU.
_PIPE_BYTES = 2**20
_STDIN, _STDOUT, _STDERR = 0, 1, 2


def main() -> None:
    """Loads the packages, and calls `main(requests, replies)` of the named module of the core with the parent's pipes.

    If a package is there but does not load, the process ends, and the parent tries another Python.
    """
    module, packages, parent_path, *folders = sys.argv[1:]
    own_path = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]
    # Installed packages come first, so that a broken system copy cannot hide them. They never include numpy.
    sys.path[:] = [*folders, *own_path, *json.loads(parent_path)]
    requests, replies = _take_pipes()
    _register_package()
    _core("runtime.cpp_runtime").load_runtime()
    child = _core(module)
    for package in json.loads(packages):
        _core("runtime.imports").import_if_installed(package)
    replies.write(READY)
    replies.flush()
    child.main(requests, replies)
    os._exit(0)


def _take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Moves the pipes from and to the parent away from the standard streams, where libraries would meet them."""
    requests = os.fdopen(os.dup(_STDIN), "rb")
    replies = os.fdopen(os.dup(_STDOUT), "wb")
    # On Windows, a DLL that looks at the standard input as it loads would wait for the thread that is reading it.
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), _STDIN)
    os.dup2(_STDERR, _STDOUT)  # Whatever libraries print goes to the log.
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            for stream in (requests, replies):
                fcntl.fcntl(stream, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return requests, replies


def _register_package() -> None:
    """Makes `landsight` importable by its path: the plugin's folder may have any name, and be off the module path."""
    package = sys.modules["landsight"] = ModuleType("landsight")
    package.__path__ = [str(Path(__file__).resolve().parents[2])]


def _core(module: str) -> ModuleType:
    return importlib.import_module(f"landsight.core.{module}")


if __name__ == "__main__":
    main()
