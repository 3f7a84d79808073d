"""The benchmarks' inputs, made once and kept in build/bench."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import shapely
from osgeo import gdal, ogr, osr

gdal.UseExceptions()
FOLDER = Path(__file__).resolve().parent.parent / "build" / "bench"


class Missing(Exception):
    """What a benchmark needs and this machine lacks."""


def kept(name: str, make: Callable[[Path], object]) -> Path:
    """The path of an input, which `make` writes unless an earlier run finished doing so."""
    path, done = FOLDER / name, FOLDER / f"{name}.done"
    if not done.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        make(path)
        done.touch()
    return path


def existing(path: Path) -> Path:
    """The path, if it exists. Otherwise the benchmark is skipped."""
    if not path.exists():
        raise Missing(str(path))
    return path


def synthetic(data: Path, size: int = 8000) -> Path:
    """A folder with image.tif, landcover.shp, truth.tif, map.tif, objects.tif and blocks.gpkg."""
    script = existing(data.parent / "tools" / "make_scene.py")
    return kept(
        f"scene{size}", lambda path: subprocess.run([sys.executable, script, path, "--size", str(size)], check=True)
    )


def real_image(data: Path, size: int = 8000) -> Path:
    """A forest zone, mirrored out to size."""
    source = existing(data / "forest" / "flair-herault" / "0.6m" / "D034_2021_Z3_NF_image.tif")

    def make(path: Path) -> None:
        bands = gdal.Open(str(source)).ReadAsArray()[:, :size, :size]
        target = gdal.Translate(str(path), str(source), srcWin=[0, 0, size, size], creationOptions=["TILED=YES"])
        target.WriteArray(np.pad(bands, [(0, 0), *((0, size - side) for side in bands.shape[1:])], "symmetric"))

    return kept(f"real{size}.tif", make)


def repeated(path: Path, size: int, sheet: int = 2000) -> Path:
    """A VRT mosaic of this size, whose sheets are squares of the raster in turn."""

    def make(target: Path) -> None:
        source = gdal.Open(str(path))
        across, files = source.RasterXSize // sheet, []
        for index in range(across**2):
            files.append(target.with_suffix(f".{index}.tif"))
            window = [index % across * sheet, index // across * sheet, sheet, sheet]
            gdal.Translate(str(files[-1]), source, srcWin=window, creationOptions=["TILED=YES"])
        mosaic = gdal.GetDriverByName("VRT").Create(str(target), size, size, 0)
        mosaic.SetGeoTransform(source.GetGeoTransform())
        mosaic.SetProjection(source.GetProjection())
        places = [(top, left) for top in range(0, size, sheet) for left in range(0, size, sheet)]
        for number in range(1, source.RasterCount + 1):
            like = source.GetRasterBand(number)
            mosaic.AddBand(like.DataType)
            band = mosaic.GetRasterBand(number)
            band.SetDescription(like.GetDescription())
            for top, left in places:
                file = files[top // sheet % across * across + left // sheet % across]
                xml = (
                    f"<SimpleSource><SourceFilename>{file}</SourceFilename>"
                    f"<SourceBand>{number}</SourceBand><SrcRect xOff='0' yOff='0' xSize='{sheet}' ySize='{sheet}'/>"
                    f"<DstRect xOff='{left}' yOff='{top}' xSize='{sheet}' ySize='{sheet}'/></SimpleSource>"
                )
                band.SetMetadataItem("source_0", xml, "new_vrt_sources")

    return kept(f"{path.stem}_x{size}.vrt", make)


def write_polygons(path: Path, polygons: np.ndarray, **columns: np.ndarray) -> None:
    """Writes a GeoPackage or a shapefile in EPSG:5186, with a field for each column."""
    crs = osr.SpatialReference()
    crs.ImportFromEPSG(5186)
    dataset = ogr.GetDriverByName("GPKG" if path.suffix == ".gpkg" else "ESRI Shapefile").CreateDataSource(str(path))
    layer = dataset.CreateLayer(path.stem, crs, ogr.wkbPolygon)
    for name, values in columns.items():
        layer.CreateField(ogr.FieldDefn(name, ogr.OFTString if values.dtype.kind == "U" else ogr.OFTReal))
    layer.StartTransaction()
    feature = ogr.Feature(layer.GetLayerDefn())
    for wkb, *row in zip(shapely.to_wkb(polygons), *(values.tolist() for values in columns.values()), strict=True):
        feature.SetFID(-1)
        feature.SetGeometryDirectly(ogr.CreateGeometryFromWkb(wkb))
        for index, value in enumerate(row):
            feature.SetField(index, value)
        layer.CreateFeature(feature)
    layer.CommitTransaction()


def shifted_objects(scene: Path) -> Path:
    """The scene's 20,000 polygons, two metres off, as a map of them would be."""

    def make(path: Path) -> None:
        dataset = ogr.Open(str(scene / "landcover.shp"))
        rows = [(bytes(feature.GetGeometryRef().ExportToWkb()), feature["class"]) for feature in dataset.GetLayer()]
        shapes = shapely.transform(shapely.from_wkb([wkb for wkb, _ in rows]), lambda points: points + (1.7, -1.1))
        write_polygons(path, shapes, **{"class": np.array([value for _, value in rows])})

    return kept("objects.gpkg", make)


def egis_sheets() -> list[Path]:
    """A million level-3 polygons of 25 vertices in 100 sheets. One in 500 is a bow-tie, and five sheets come twice."""

    def make(folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        rng, (x, y) = np.random.default_rng(0), np.indices((100, 100)).reshape(2, -1) * 24.0
        cells = shapely.get_coordinates(shapely.segmentize(shapely.box(x, y, x + 24, y + 24), 4)).reshape(10_000, -1, 2)
        for number in range(100):
            rings = cells + (190_000 + number % 10 * 2400, 540_000 + number // 10 * 2400)
            rings += 1.5 * np.sin(rings[..., ::-1] / 7) * (np.abs(cells - 1200).max(2, keepdims=True) < 1200)
            rings[250::500, [3, 9]] = rings[250::500, [9, 3]]
            codes = rng.choice(["111", "112", "154", "311", "321", "423", "711"], 10_000)
            names = [f"{number}.shp"]
            if number < 5:
                names.append(f"{number}_again.shp")
            for name in names:
                write_polygons(folder / name, shapely.polygons(rings), L3_CODE=codes)

    return sorted(kept("sheets", make).glob("*.shp"))


def histograms(count: int) -> np.ndarray:
    """Blocks of 11 classes, from a dozen types that run into one another."""
    rng = np.random.default_rng(0)
    amounts = rng.gamma(12 * rng.dirichlet(np.ones(11), 12)[rng.integers(12, size=count)] + 0.05)
    return amounts / amounts.sum(1, keepdims=True)


def many_blocks(count: int) -> Path:
    """A layer of square blocks, a thousand to a column, with share_ fields."""

    def make(path: Path) -> None:
        x, y = np.array(np.divmod(np.arange(count), 1000)) * 4.8 + np.array([[240_000], [445_200]])
        write_polygons(
            path, shapely.box(x, y, x + 4, y + 4), **{f"share_{n}": c for n, c in enumerate(histograms(count).T, 1)}
        )

    return kept(f"blocks{count}.gpkg", make)
