"""Benchmarks of loading the plugin."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

from timing import judge


def startup(data: Path) -> None:
    """How long QGIS takes to load the plugin."""
    script = (
        "import time, os; from qgis.core import *; from qgis.analysis import *; a = "
        "QgsApplication([], False); a.initQgis();"
        "n = QgsNativeAlgorithms(); a.processingRegistry().addProvider(n); import qgis.utils; t = time.perf_counter();"
        "import landsight; landsight.classFactory(None).initGui(); "
        "print(time.perf_counter() - t, flush=True); os._exit(0)"
    )
    seconds = min(
        float(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout) for _ in range(3)
    )
    judge("loading the plugin", 1000 * seconds, "ms", at_most=50)


BENCHMARKS = [startup]
