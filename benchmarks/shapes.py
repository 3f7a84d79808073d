"""Polygons of the awkward shapes that real layers have, and ordinary layers of the same ground.

All lie on a square whose side is given in metres, which are also its pixels. Twice the side gives four times the data.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
import shapely
from osgeo import gdal, ogr, osr
from scenes import kept, write_polygons
from scipy import ndimage

_CORNER = np.array([200_000, 500_000])  # south-west, in EPSG:5186
_EPSG = 5186
_EGIS_CODES = np.array(["310", "320"])  # for the classes 1 and 2
_SHIFT = (0.7, -0.4)  # metres, between a layer and its shifted copy

Polygons = tuple[np.ndarray, np.ndarray]  # and the class of each, 1 or 2


def _grid(side: int, spacing: float) -> tuple[np.ndarray, np.ndarray]:
    """The x and y of the south-west corners of squares that fill the ground."""
    x, y = np.indices((int(side / spacing),) * 2).reshape(2, -1) * spacing
    return x, y


def _any_classes(polygons: np.ndarray) -> Polygons:
    return polygons, np.random.default_rng(0).integers(1, 3, len(polygons))


def _noise_classes(side: int, grain: float, seed: int) -> np.ndarray:
    """A map on which class 2 lies in specks of about `grain` pixels, and class 1 runs through all of it."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal((side, side), np.float32), grain)
    return (1 + (noise > 0.5 * noise.std())).astype(np.uint8)


def _write_raster(path: Path | str, bands: np.ndarray, driver: str = "GTiff") -> gdal.Dataset:
    count, side, _ = bands.shape
    options = ["TILED=YES"] if driver == "GTiff" else []
    dataset = gdal.GetDriverByName(driver).Create(str(path), side, side, count, gdal.GDT_Byte, options)
    dataset.SetGeoTransform((_CORNER[0], 1, 0, _CORNER[1] + side, 0, -1))
    dataset.SetProjection(f"EPSG:{_EPSG}")
    dataset.WriteArray(bands)
    return dataset


def speckled(side: int) -> Polygons:
    """The regions of a speckled map, with the stairs of its pixels. One of them runs through the whole map."""
    source = _write_raster("", _noise_classes(side, grain=4, seed=1)[None], "MEM")
    store = gdal.GetDriverByName("GPKG").Create("/vsimem/speckled.gpkg", 0, 0, 0, gdal.GDT_Unknown)
    layer = store.CreateLayer("regions", geom_type=ogr.wkbPolygon)
    layer.CreateField(ogr.FieldDefn("class", ogr.OFTInteger))
    gdal.Polygonize(source.GetRasterBand(1), None, layer, 0)
    rows = [(bytes(feature.GetGeometryRef().ExportToWkb()), feature["class"]) for feature in layer]
    store.Close()
    gdal.Unlink("/vsimem/speckled.gpkg")
    polygons = shapely.from_wkb([wkb for wkb, _ in rows])
    classes = np.array([value for _, value in rows])
    is_kept = (classes == 1) | (np.arange(len(rows)) % 4 > 0)  # so that some ground is left for other layers
    return shapely.transform(polygons[is_kept], lambda points: points - _CORNER), classes[is_kept]


def huge(side: int) -> Polygons:
    """One polygon with a long, winding coast and many lakes, and an island in every tenth lake."""
    angles = np.linspace(0, 2 * np.pi, side**2 // 20, endpoint=False)
    radii = side * (0.47 + 0.02 * np.sin(angles * (side // 10))) + np.sin(angles * (side**2 // 400))
    coast = shapely.linearrings(side / 2 + radii * np.cos(angles), side / 2 + radii * np.sin(angles))
    x, y = _grid(side, 14)
    centres = shapely.points(x, y)[np.hypot(x - side / 2, y - side / 2) < 0.44 * side]
    land = shapely.Polygon(coast, shapely.get_exterior_ring(shapely.buffer(centres, 4, quad_segs=3)))
    islands = shapely.buffer(centres[::10], 3, quad_segs=3)
    return np.array([land, *islands]), np.array([1] + [2] * len(islands))


def tiny(side: int) -> Polygons:
    """Very many squares of a few pixels."""
    x, y = _grid(side, 8)
    return _any_classes(shapely.box(x + 1, y + 1, x + 4.5, y + 4.5))


def diagonal(side: int) -> Polygons:
    """Thin strips that cross the whole ground from corner to corner, as fields do along a valley."""
    x = np.arange(-side + 10.0, side - 10, 8)
    corners = [(x, 0 * x), (x + 6, 0 * x), (x + 6 + side, 0 * x + side), (x + side, 0 * x + side)]
    strips = shapely.polygons(np.transpose(corners, (2, 0, 1)))
    return _any_classes(shapely.intersection(strips, shapely.box(0, 0, side, side)))


def scattered(side: int) -> Polygons:
    """Multipolygons whose five parts lie anywhere on the ground, as an owner's parcels do."""
    x, y = _grid(side, 16)
    parcels = np.random.default_rng(0).permutation(shapely.box(x + 1, y + 1, x + 13, y + 13))
    return _any_classes(shapely.multipolygons(parcels, indices=np.arange(len(parcels)) // 5))


def parcels(side: int) -> Polygons:
    """Ordinary polygons: squares with gaps between them."""
    x, y = _grid(side, 25)
    return _any_classes(shapely.box(x + 0.3, y + 0.3, x + 21.3, y + 21.3))


def layer(shape: Callable[[int], Polygons], side: int, shifted: bool = False) -> Path:
    """A GeoPackage of one of the shapes above, with the fields class and L2_CODE."""

    def make(path: Path) -> None:
        polygons, classes = shape(side)
        offset = _CORNER + np.array(_SHIFT if shifted else 0)
        placed = shapely.transform(polygons, lambda points: points + offset)
        write_polygons(path, placed, **{"class": classes, "L2_CODE": _EGIS_CODES[classes - 1]})

    return kept(f"{shape.__name__}{side}{'_shifted' if shifted else ''}.gpkg", make)


def class_map(side: int, grain: float = 20, seed: int = 2) -> Path:
    """A class raster with patches of about `grain` pixels."""
    return kept(
        f"patches{side}_{grain}_{seed}.tif", lambda path: _write_raster(path, _noise_classes(side, grain, seed)[None])
    )


def image(side: int) -> Path:
    """Three bands of noise."""

    def make(path: Path) -> None:
        _write_raster(path, np.random.default_rng(0).integers(1, 255, (3, side, side), np.uint8))

    return kept(f"noise{side}.tif", make)


def streets(side: int) -> Path:
    """A grid of streets, 50 m apart."""

    def make(path: Path) -> None:
        crs = osr.SpatialReference()
        crs.ImportFromEPSG(_EPSG)
        dataset = ogr.GetDriverByName("GPKG").CreateDataSource(str(path))
        lines = dataset.CreateLayer(path.stem, crs, ogr.wkbLineString)
        for place in range(0, side + 1, 50):
            for ends in ([(place, 0), (place, side)], [(0, place), (side, place)]):
                feature = ogr.Feature(lines.GetLayerDefn())
                feature.SetGeometry(ogr.CreateGeometryFromWkb(shapely.LineString(ends + _CORNER).wkb))
                lines.CreateFeature(feature)

    return kept(f"streets{side}.gpkg", make)
