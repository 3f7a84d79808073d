"""A real Dask cluster of two one-thread worker processes on loopback, for tests and benchmarks."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from distributed import Client

WORKERS = 2
_START_SECONDS = 90  # enough for a busy machine


@contextmanager
def local_cluster() -> Iterator[Client]:
    """Starts a scheduler and its workers, gives a client of them, and ends them afterwards."""
    with tempfile.TemporaryDirectory() as folder:
        # The scheduler takes any free port, and writes its address to this file.
        address_file = Path(folder, "scheduler.json")
        scheduler = _start_dask(["scheduler", "--port", "0"], address_file)
        workers = _start_dask(["worker", "--nworkers", str(WORKERS), "--nthreads", "1"], address_file)
        try:
            with Client(scheduler_file=str(address_file), set_as_default=False, timeout=_START_SECONDS) as client:
                client.wait_for_workers(WORKERS, timeout=_START_SECONDS)
                yield client
        finally:
            _end(scheduler)
            _end(workers)


def _start_dask(arguments: list[str], address_file: Path) -> psutil.Popen:
    """Starts a Dask command that listens only on this machine."""
    command = [sys.executable, "-m", "dask", *arguments]
    command += ["--host", "127.0.0.1", "--scheduler-file", str(address_file)]
    # Dask serves HTTP at this address even without a dashboard.
    command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    return psutil.Popen(command, cwd=address_file.parent, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def _end(process: psutil.Popen) -> None:
    """Ends a process and all that it has started."""
    for member in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()
