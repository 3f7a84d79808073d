"""Benchmarks of block histograms and block types."""

from __future__ import annotations

import time
from pathlib import Path

import numpy as np
import scenes
from common import OUT
from osgeo import gdal
from timing import faster, qgis


def histograms(data: Path) -> None:
    """`blockhistograms` against QGIS's zonal histogram."""
    scene = scenes.synthetic(data)
    ours = qgis(
        "blockhistograms", 2, BLOCKS=scene / "blocks.gpkg", COVER=scene / "objects.tif", OUTPUT=OUT / "shares.gpkg"
    )
    theirs = qgis(
        "native:zonalhistogram",
        INPUT_VECTOR=scene / "blocks.gpkg",
        INPUT_RASTER=scene / "objects.tif",
        OUTPUT=OUT / "zonal.gpkg",
    )
    faster("blockhistograms / native:zonalhistogram", ours.seconds, theirs.seconds, 6)
    tables = []
    for name, column in (("shares", "round(share_{} * pixels)"), ("zonal", "HISTO_{}")):
        dataset = gdal.OpenEx(str(OUT / f"{name}.gpkg"))
        with dataset.ExecuteSQL(
            f"select {', '.join(map(column.format, range(1, 12)))} from {name} order by block"
        ) as rows:
            tables.append(np.array([[row[index] for index in range(11)] for row in rows], float))
    print(f"       the counts are the same in {(tables[0] == tables[1]).all(1).sum()} of {len(tables[0])} blocks")


def kmeans(data: Path) -> None:
    """HSBD K-means against scikit-learn's K-means, each timed on its second run."""
    from sklearn.cluster import KMeans

    from landsight.core.blocks.dissimilarity import preset
    from landsight.core.blocks.hsbd import Dendrogram
    from landsight.core.blocks.kmeans import canonical_order, cluster

    shares, embedding = scenes.histograms(100_000), Dendrogram.of(preset("kurtz2012", []).matrix).embedding(range(11))
    times = []
    for fit in (
        lambda: cluster(shares[canonical_order(shares)] @ embedding, 10, 10, 0),
        lambda: KMeans(10, n_init=10, random_state=0).fit(shares),
    ):
        fit()
        start = time.perf_counter()
        fit()
        times.append(time.perf_counter() - start)
    faster("HSBD K-means / scikit-learn's KMeans", *times, 1)


BENCHMARKS = [histograms, kmeans]
