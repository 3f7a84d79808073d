"""Benchmarks of accuracy assessment."""

from __future__ import annotations

from pathlib import Path

import scenes
from common import OUT, require_orfeo
from timing import faster, orfeo, qgis


def assess(data: Path) -> None:
    """`assess` against Orfeo's confusion matrix, with a raster and with polygons."""
    require_orfeo()
    large, scene, report = scenes.synthetic(data, 16_000), scenes.synthetic(data), OUT / "report.html"
    ours = qgis("assess", 5, INPUT=large / "map.tif", REFERENCE=large / "truth.tif", REPORT=report)
    theirs = orfeo(
        "ComputeConfusionMatrix",
        "-in",
        large / "map.tif",
        "-ref",
        "raster",
        "-ref.raster.in",
        large / "truth.tif",
        "-out",
        OUT / "otb.csv",
    )
    faster("assess, raster 16000² / ComputeConfusionMatrix", ours.seconds, theirs.seconds, 6)
    ours = qgis("assess", 5, INPUT=scene / "map.tif", REFERENCE=scene / "landcover.shp", FIELD="class", REPORT=report)
    reference = ["-ref", "vector", "-ref.vector.in", scene / "landcover.shp", "-ref.vector.field", "class"]
    theirs = orfeo("ComputeConfusionMatrix", "-in", scene / "map.tif", *reference, "-out", OUT / "otb.csv")
    faster("assess, polygons 8000² / ComputeConfusionMatrix", ours.seconds, theirs.seconds, 5)


def objects(data: Path) -> None:
    """`objectiou` against QGIS's intersection."""
    truth = scenes.synthetic(data) / "landcover.shp"
    mapped = scenes.shifted_objects(truth.parent)
    ours = qgis(
        "objectiou", 2, INPUT=mapped, REFERENCE=truth, INPUT_FIELD="class", FIELD="class", OUTPUT=OUT / "objects.gpkg"
    )
    theirs = qgis("native:intersection", INPUT=mapped, OVERLAY=truth, OUTPUT=OUT / "intersection.gpkg")
    faster("objectiou / native:intersection", ours.seconds, theirs.seconds, 5)


BENCHMARKS = [assess, objects]
