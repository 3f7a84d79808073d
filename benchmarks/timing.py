"""Times whole commands, and judges ratios against their targets."""

from __future__ import annotations

import os
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import psutil

from landsight.tools.headless import command

missed: list[str] = []


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float  # the peak, over the process and its children


def measure(arguments: list, runs: int = 1, env: dict | None = None) -> Cost:
    """The quickest of some runs."""
    costs = []
    for _ in range(runs):
        with tempfile.TemporaryFile() as log:
            start, peak = time.perf_counter(), 0
            process = subprocess.Popen(list(map(str, arguments)), stdout=log, stderr=log, env=env)
            family, looks = [psutil.Process(process.pid)], 0
            while process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    # Finding the children is the costly part.
                    family = family[:1] + family[0].children(recursive=True) if looks % 20 == 0 else family
                    peak = max(peak, sum(member.memory_info().rss for member in family))
                looks += 1
                time.sleep(0.02)
            costs.append(Cost(time.perf_counter() - start, peak / 1e6))
            if process.returncode:
                log.seek(0)
                raise SystemExit(f"{arguments} failed:\n{log.read().decode(errors='replace')[-2000:]}")
    return min(costs, key=lambda cost: cost.seconds)


@cache
def idle() -> Cost:
    """qgis_process starting, doing nothing and ending."""
    return measure(command("native:raisewarning", MESSAGE="idle"), 5)


def qgis(name: str, runs: int = 1, **parameters: object) -> Cost:
    """Through qgis_process, less its start-up."""
    cost = measure(command(name, **parameters), runs)
    return Cost(cost.seconds - idle().seconds, cost.megabytes - idle().megabytes)


def orfeo(application: str, *arguments: object, runs: int = 2) -> Cost:
    # With the system's own libraries, not QGIS's.
    path = os.pathsep.join(part for part in os.environ["PATH"].split(os.pathsep) if "conda" not in part)
    return measure([f"otbcli_{application}", *arguments], runs, {"PATH": path})


def judge(title: str, value: float, unit: str, detail: str = "", at_least: float = 0, at_most: float = 0) -> None:
    met = value >= at_least if at_least else value <= at_most
    missed.extend([title] * (not met))
    target = f">= {at_least:g}" if at_least else f"<= {at_most:g}"
    print(
        f"{'ok    ' if met else 'MISSED'} {title:52} "
        f"{value:8.{0 if unit == 'MB' else 2}f} {unit:3} ({target:7}) {detail}",
        flush=True,
    )


def faster(title: str, ours: float, theirs: float, at_least: float) -> None:
    judge(title, theirs / ours, "x", f"{ours:.2f} s against {theirs:.2f} s", at_least)
