"""Benchmarks of very large inputs."""

from __future__ import annotations

from pathlib import Path

import scenes
from common import NDVI, OUT
from scenes import kept
from timing import judge, qgis


def mosaic(data: Path) -> None:
    """Time per pixel and memory must hardly grow from 8000² to 50000² pixels."""
    scene, costs = scenes.synthetic(data), {}
    table = kept("classes.csv", lambda path: path.write_text("code,class\n1,1\n2,2\n*,3\n"))
    for size, runs in ((8000, 3), (50_000, 1)):
        image, truth = (scenes.repeated(scene / name, size) for name in ("image.tif", "truth.tif"))
        costs["classifyndvi", size] = qgis("classifyndvi", runs, INPUT=image, **NDVI)
        costs["assess", size] = qgis("assess", runs, INPUT=NDVI["OUTPUT"], REFERENCE=truth, CLASS_MAP=table)
    for name in ("classifyndvi", "assess"):
        small, large = costs[name, 8000], costs[name, 50_000]
        judge(
            f"{name}: time per pixel, 50000² / 8000²",
            large.seconds / small.seconds * (8 / 50) ** 2,
            "x",
            f"{large.seconds:.1f} s",
            at_most=1.2,
        )
        judge(
            f"{name}: memory at 50000²",
            large.megabytes,
            "MB",
            f"{small.megabytes:.0f} MB at 8000²",
            at_most=1.1 * small.megabytes + 30,
        )


def million(data: Path) -> None:
    """The memory that a million blocks take."""
    blocks, cover = scenes.many_blocks(1_000_000), scenes.synthetic(data) / "objects.tif"
    for name, inputs in (
        ("hsbdkmeans", {"INPUT": blocks, "PRESET": "kurtz2012"}),
        ("blockhistograms", {"BLOCKS": blocks, "COVER": cover}),
    ):
        cost = qgis(name, OUTPUT=OUT / "million.gpkg", **inputs)
        judge(f"{name}: memory for a million blocks", cost.megabytes, "MB", f"{cost.seconds:.1f} s", at_most=2000)


BENCHMARKS = [mosaic, million]
