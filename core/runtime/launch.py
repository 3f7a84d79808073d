"""The script that starts a child process: launch.py MODULE PARENT_PATH_AS_JSON [PACKAGE_FOLDER ...]."""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import sys
from contextlib import suppress
from pathlib import Path


def main() -> None:
    module, parent_path, *folders = sys.argv[1:]
    # Installed packages come first, so that a broken system copy cannot hide them. They never include numpy.
    sys.path[:] = [*folders, *sys.path[1:], *json.loads(parent_path)]
    # Replies get the real standard output; whatever libraries print goes to the log.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    if sys.platform == "linux":
        import fcntl

        # Tiles are megabytes, and the usual 64 KB pipe would halve the speed of a GPU.
        with suppress(OSError):
            for stream in (sys.stdin, replies):
                fcntl.fcntl(stream, fcntl.F_SETPIPE_SZ, 1 << 20)
    # By path, because the plugin's folder may have any name and need not be on the module path.
    spec = importlib.util.spec_from_file_location("landsight", Path(__file__).resolve().parents[2] / "__init__.py")
    assert spec is not None
    sys.modules["landsight"] = importlib.util.module_from_spec(spec)
    importlib.import_module(f"landsight.core.{module}").main(os.fdopen(os.dup(0), "rb"), replies)
    os._exit(0)


if __name__ == "__main__":
    main()
