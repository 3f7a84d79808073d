"""The script that starts a child process: launch.py MODULE PARENT_PATH_AS_JSON [PACKAGE_FOLDER ...]."""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

# Tiles are megabytes, and the usual 64 KB pipe would halve the speed of a GPU.
_PIPE_BYTES = 2**20
_STDIN, _STDOUT, _STDERR = 0, 1, 2


def main() -> None:
    """Calls `main(requests, replies)` of the named module of the core, with the pipes from and to the parent."""
    module, parent_path, *folders = sys.argv[1:]
    # Installed packages come first, so that a broken system copy cannot hide them. They never include numpy.
    sys.path[:] = [*folders, *sys.path[1:], *json.loads(parent_path)]
    # Replies get the real standard output; whatever libraries print goes to the log.
    replies = os.fdopen(os.dup(_STDOUT), "wb")
    os.dup2(_STDERR, _STDOUT)
    _enlarge_pipes(replies)
    _register_package()
    child = importlib.import_module(f"landsight.core.{module}")
    requests = os.fdopen(os.dup(_STDIN), "rb")
    child.main(requests, replies)
    os._exit(0)


def _enlarge_pipes(replies: BinaryIO) -> None:
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            for stream in (sys.stdin, replies):
                fcntl.fcntl(stream, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def _register_package() -> None:
    """Makes `landsight` importable by its path: the plugin's folder may have any name, and be off the module path."""
    spec = importlib.util.spec_from_file_location("landsight", Path(__file__).resolve().parents[2] / "__init__.py")
    assert spec is not None
    sys.modules["landsight"] = importlib.util.module_from_spec(spec)


if __name__ == "__main__":
    main()
