"""The settings and checks that several benchmarks share."""

from __future__ import annotations

import shutil
from pathlib import Path

import numpy as np
from osgeo import gdal
from scenes import FOLDER, Missing
from timing import Cost, judge

OUT = FOLDER / "out"
NDVI = {"THRESHOLDS": "0.2,0.5", "OUTPUT": OUT / "ndvi.tif"}
TEN_TIMES = 25_300  # pixels a side


def require_orfeo() -> None:
    """Skips the benchmark on a machine without Orfeo ToolBox."""
    if not shutil.which("otbcli_BandMath"):
        raise Missing("Orfeo ToolBox (Debian's otb-bin)")


def same_share(first: Path, second: Path) -> float:
    """The share of pixels on which two rasters agree."""
    return float(np.mean(gdal.Open(str(first)).ReadAsArray() == gdal.Open(str(second)).ReadAsArray()))


def flat(title: str, small: Cost, large: Cost, most: float) -> None:
    """Judges that memory stays under `most` megabytes, and hardly grows with the area."""
    judge(f"{title}: memory at 8000²", small.megabytes, "MB", at_most=most)
    judge(
        f"{title}: memory at ten times the area",
        large.megabytes,
        "MB",
        f"{large.seconds:.1f} s",
        at_most=min(most, 1.1 * small.megabytes + 30),
    )


def linear(title: str, small: Cost, large: Cost) -> None:
    """Judges that four times the data take at most five times as long."""
    detail = f"{large.seconds:.2f} s against {small.seconds:.2f} s"
    if large.megabytes:
        detail += f", {large.megabytes:.0f} MB"
    judge(f"{title}: time on 4 times the data", large.seconds / small.seconds, "x", detail, at_most=5)
