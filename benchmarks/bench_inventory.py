"""Benchmarks of stands and changes."""

from __future__ import annotations

import math
import time
from pathlib import Path

import scenes
import shapely
from common import OUT, same_share
from osgeo import gdal, ogr
from timing import faster, judge, qgis

MINIMUM_PIXELS = math.ceil(1000 / 0.6**2)  # 0.1 ha


def stands(data: Path) -> None:
    """`stands` against QGIS's own steps, and against GDAL's bare sieve and polygonize."""
    speckled = scenes.synthetic(data) / "map.tif"
    ours = qgis("stands", INPUT=speckled, OUTPUT=OUT / "stands.gpkg", RASTER=OUT / "stands.tif")
    sieved, traced, smooth = OUT / "sieved.tif", OUT / "traced.gpkg", OUT / "smooth.gpkg"
    hectares = {"FIELD_NAME": "area_ha", "FORMULA": "area(@geometry) / 10000"}
    steps = [
        qgis("gdal:sieve", INPUT=speckled, THRESHOLD=MINIMUM_PIXELS, OUTPUT=sieved),
        qgis("gdal:polygonize", INPUT=sieved, FIELD="class", OUTPUT=traced),
        qgis("native:coveragesimplify", INPUT=traced, TOLERANCE=1, PRESERVE_BOUNDARY="true", OUTPUT=smooth),
        qgis("native:zonalhistogram", INPUT_VECTOR=smooth, INPUT_RASTER=speckled, OUTPUT=OUT / "shares.gpkg"),
        qgis("native:fieldcalculator", INPUT=OUT / "shares.gpkg", OUTPUT=OUT / "native.gpkg", **hectares),
    ]
    faster("stands / QGIS's own steps", ours.seconds, sum(step.seconds for step in steps), 2)
    bare = _bare_gdal_seconds(speckled)
    detail = f"{ours.seconds:.2f} s against {bare:.2f} s"
    judge("stands: time / GDAL's sieve and polygonize", ours.seconds / bare, "x", detail, at_most=3)
    print(f"       the two agree on {same_share(OUT / 'stands.tif', sieved):.1%} of the pixels")
    for name in ("stands", "native"):
        dataset = ogr.Open(str(OUT / f"{name}.gpkg"))
        shapes = shapely.from_wkb([bytes(feature.GetGeometryRef().ExportToWkb()) for feature in dataset.GetLayer()])
        small, invalid = (shapely.area(shapes) < 1000).sum(), (~shapely.is_valid(shapes)).sum()
        print(f"       {name}: {len(shapes)} polygons, {small} under 0.1 ha, {invalid} invalid")


def _bare_gdal_seconds(path: Path) -> float:
    start = time.perf_counter()
    raster = gdal.GetDriverByName("MEM").CreateCopy("", gdal.Open(str(path)))
    band = raster.GetRasterBand(1)
    gdal.SieveFilter(band, None, band, MINIMUM_PIXELS, 4)
    dataset = ogr.GetDriverByName("GPKG").CreateDataSource(str(OUT / "bare.gpkg"))
    layer = dataset.CreateLayer("bare", raster.GetSpatialRef(), ogr.wkbPolygon)
    layer.CreateField(ogr.FieldDefn("class", ogr.OFTInteger))
    layer.StartTransaction()
    gdal.Polygonize(band, None, layer, 0)
    layer.CommitTransaction()
    dataset.Close()
    return time.perf_counter() - start


def stands_mosaic(data: Path) -> None:
    """The memory that `stands` takes for a speckled mosaic of 30000² pixels."""
    speckled = scenes.repeated(scenes.synthetic(data) / "map.tif", 30_000)
    cost = qgis("stands", INPUT=speckled, OUTPUT=OUT / "stands.gpkg")
    judge("stands: memory at 30000²", cost.megabytes, "MB", f"{cost.seconds:.1f} s", at_most=2000)


def changes_mosaic(data: Path) -> None:
    """The memory that `changes` takes for two such mosaics. One is moved by 30 m, so that much of it changes."""
    scene = scenes.synthetic(data)
    before, after = scenes.repeated(scene / "truth.tif", 30_000), scenes.repeated(scene / "map.tif", 30_000)
    moved = OUT / "moved.vrt"
    gdal.Translate(str(moved), str(after)).Close()
    with gdal.Open(str(moved), gdal.GA_Update) as dataset:
        left, *rest = dataset.GetGeoTransform()
        dataset.SetGeoTransform((left + 30, *rest))
    cost = qgis("changes", BEFORE=before, AFTER=moved, OUTPUT=OUT / "changes.gpkg", REPORT=OUT / "changes.html")
    judge("changes: memory at 30000²", cost.megabytes, "MB", f"{cost.seconds:.1f} s", at_most=2000)


BENCHMARKS = [stands, stands_mosaic, changes_mosaic]
