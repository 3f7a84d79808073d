"""A real Dask cluster of two one-thread worker processes on loopback, for tests and benchmarks."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil
from distributed import Client


@contextmanager
def local_cluster() -> Iterator[Client]:
    """Starts a scheduler and its workers, gives a client of them, and ends them afterwards."""
    with tempfile.TemporaryDirectory() as folder:
        contact = f"{folder}/scheduler.json"
        common = [
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
            "--scheduler-file",
            contact,
        ]
        processes = [
            psutil.Popen(
                [sys.executable, "-m", "dask", *role, *common],
                cwd=folder,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            for role in (["scheduler", "--port", "0"], ["worker", "--nworkers", "2", "--nthreads", "1"])
        ]
        try:
            with Client(scheduler_file=contact, set_as_default=False, timeout=90) as client:
                client.wait_for_workers(2, 90)
                yield client
        finally:
            for process in processes:
                for member in [process, *process.children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
                process.wait()
