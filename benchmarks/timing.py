"""Times whole commands, and judges ratios against their targets."""

from __future__ import annotations

import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import psutil
from qgis.core import QgsProcessingContext, QgsProcessingFeedback

from landsight.tools.headless import command, start_qgis

_ENOUGH_SECONDS = 1.5  # A job that has taken this long is not run again.
_started_qgis = cache(start_qgis)
missed: list[str] = []
# As for users, Python may keep its compiled modules.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@dataclass(frozen=True)
class Cost:
    """What one run of a command took."""

    seconds: float
    megabytes: float  # the peak, over the process and its children


def _peak_megabytes(process: subprocess.Popen) -> float:
    peak = 0
    while process.returncode is None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(process.pid)
            peak = max(peak, sum(member.memory_info().rss for member in [parent, *parent.children(recursive=True)]))
        time.sleep(0.1)
    return peak / 1e6


def measure(arguments: list, runs: int = 1, env: dict | None = None) -> Cost:
    """Runs a command several times, and gives the cost of the quickest run."""
    costs = []
    for _ in range(runs):
        with tempfile.TemporaryFile() as log, ThreadPoolExecutor(1) as watcher:
            start = time.perf_counter()
            process = subprocess.Popen(list(map(str, arguments)), stdout=log, stderr=log, env=env)
            peak = watcher.submit(_peak_megabytes, process)
            process.wait()
            costs.append(Cost(time.perf_counter() - start, peak.result()))
            if process.returncode:
                log.seek(0)
                raise SystemExit(f"{arguments} failed:\n{log.read().decode(errors='replace')[-2000:]}")
    return min(costs, key=lambda cost: cost.seconds)


@cache
def idle() -> Cost:
    """qgis_process starting, doing nothing and ending."""
    return measure(command("native:raisewarning", MESSAGE="idle"), 5)


def qgis(name: str, runs: int = 1, **parameters: object) -> Cost:
    """The cost of an algorithm through qgis_process, less its start-up."""
    cost = measure(command(name, **parameters), runs)
    return Cost(cost.seconds - idle().seconds, cost.megabytes - idle().megabytes)


def in_this_process(name: str, **parameters: object) -> Cost:
    """The time of one of Landsight's algorithms, without its memory.

    It is for jobs that take less time than the start-up of qgis_process varies. Quick ones run three times.
    """
    registry = _started_qgis().processingRegistry()
    values = {key: str(value) for key, value in parameters.items()}
    times: list[float] = []
    while len(times) < 3 and sum(times) < _ENOUGH_SECONDS:
        algorithm, context = registry.createAlgorithmById(f"landsight:{name}"), QgsProcessingContext()
        start = time.perf_counter()
        algorithm.run(values, context, QgsProcessingFeedback(), catchExceptions=False)
        times.append(time.perf_counter() - start)
    return Cost(min(times), megabytes=0)


def orfeo(application: str, *arguments: object, runs: int = 2) -> Cost:
    # With the system's own libraries, not QGIS's.
    """The cost of an Orfeo ToolBox application."""
    path = os.pathsep.join(part for part in os.environ["PATH"].split(os.pathsep) if "conda" not in part)
    return measure([f"otbcli_{application}", *arguments], runs, {"PATH": path})


def judge(title: str, value: float, unit: str, detail: str = "", at_least: float = 0, at_most: float = 0) -> None:
    """Prints a figure beside its target, and notes a miss. Give `at_least` or `at_most`."""
    if at_least:
        met, target = value >= at_least, f">= {at_least:g}"
    else:
        met, target = value <= at_most, f"<= {at_most:g}"
    if not met:
        missed.append(title)
    verdict = "ok" if met else "MISSED"
    decimals = 0 if unit == "MB" else 2
    print(f"{verdict:6} {title:52} {value:8.{decimals}f} {unit:3} ({target:7}) {detail}", flush=True)


def faster(title: str, ours: float, theirs: float, at_least: float) -> None:
    """Judges how many times faster than the peer Landsight is, from the seconds of each."""
    judge(title, theirs / ours, "x", f"{ours:.2f} s against {theirs:.2f} s", at_least)
