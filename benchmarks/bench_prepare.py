"""Benchmarks of preparing data."""

from __future__ import annotations

from pathlib import Path

import scenes
from common import OUT
from timing import faster, judge, qgis


def egis(data: Path) -> None:
    """`prepareegis` against three QGIS steps that do the same."""
    sheets = scenes.egis_sheets()
    ours = qgis("prepareegis", LAYERS=sheets, OUTPUT=OUT / "egis.gpkg")
    steps = [
        qgis("native:mergevectorlayers", LAYERS=sheets, OUTPUT=OUT / "merged.gpkg"),
        qgis("native:fixgeometries", INPUT=OUT / "merged.gpkg", OUTPUT=OUT / "fixed.gpkg"),
        qgis("native:deleteduplicategeometries", INPUT=OUT / "fixed.gpkg", OUTPUT=OUT / "single.gpkg"),
    ]
    faster("prepareegis / merge, fix, delete duplicates", ours.seconds, sum(step.seconds for step in steps), 2)
    judge("prepareegis: memory for a million polygons", ours.megabytes, "MB", at_most=1000)


BENCHMARKS = [egis]
