"""The benchmarks' inputs, made once and kept in build/bench."""

from __future__ import annotations

import itertools
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import shapely
from osgeo import gdal, ogr, osr

gdal.UseExceptions()
FOLDER = Path(__file__).resolve().parent.parent / "build" / "bench"

_SHIFT = (1.7, -1.1)  # metres east and north, between the objects of a map and of its reference

# The artificial EGIS map is a square of sheets, and each sheet is a square of cells.
_EGIS_CORNER = np.array([190_000, 540_000])
_EGIS_CODES = ["111", "112", "154", "311", "321", "423", "711"]
_SHEETS_ACROSS = 10
_REPEATED_SHEETS = 5
_CELLS_ACROSS = 100
_CELL_SIDE = 24.0  # metres
_SHEET_SIDE = _CELLS_ACROSS * _CELL_SIDE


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

    def make(folder: Path) -> None:
        subprocess.run([sys.executable, script, folder, "--size", str(size)], check=True)

    return kept(f"scene{size}", make)


def upper_half(path: Path) -> Path:
    """The upper half of a tiled raster."""

    def make(target: Path) -> None:
        source = gdal.Open(str(path))
        window = [0, 0, source.RasterXSize, source.RasterYSize // 2]
        gdal.Translate(str(target), source, srcWin=window, creationOptions=["TILED=YES"]).Close()

    return kept(f"{path.parent.name}_{path.stem}_half.tif", make)


def real_image(data: Path, size: int = 8000) -> Path:
    """A square image of this size: a real forest zone, and its mirror images to the right and below."""
    source = existing(data / "forest" / "flair-herault" / "0.6m" / "D034_2021_Z3_NF_image.tif")

    def make(path: Path) -> None:
        bands = gdal.Open(str(source)).ReadAsArray()[:, :size, :size]
        _, height, width = bands.shape
        mirrored = np.pad(bands, [(0, 0), (0, size - height), (0, size - width)], "symmetric")
        target = gdal.Translate(str(path), str(source), srcWin=[0, 0, size, size], creationOptions=["TILED=YES"])
        target.WriteArray(mirrored)

    return kept(f"real{size}.tif", make)


def repeated(path: Path, size: int, sheet: int = 2000) -> Path:
    """A square VRT mosaic of this size, which repeats a square raster. Its sheets have a side of `sheet` pixels."""

    def make(target: Path) -> None:
        source = gdal.Open(str(path))
        files = _cut_into_sheets(source, sheet, target)
        mosaic = gdal.GetDriverByName("VRT").Create(str(target), size, size, 0)
        mosaic.SetGeoTransform(source.GetGeoTransform())
        mosaic.SetProjection(source.GetProjection())
        for number in range(1, source.RasterCount + 1):
            source_band = source.GetRasterBand(number)
            mosaic.AddBand(source_band.DataType)
            band = mosaic.GetRasterBand(number)
            band.SetDescription(source_band.GetDescription())
            for top, left in itertools.product(range(0, size, sheet), repeat=2):
                row, column = top // sheet % len(files), left // sheet % len(files)
                xml = _vrt_source(files[row][column], number, top, left, sheet)
                band.SetMetadataItem("source_0", xml, "new_vrt_sources")  # GDAL's way to append a source

    return kept(f"{path.stem}_x{size}.vrt", make)


def _cut_into_sheets(source: gdal.Dataset, side: int, mosaic: Path) -> list[list[Path]]:
    """Writes the sheets of a square raster beside a mosaic, and returns their files by row and column."""
    count = source.RasterXSize // side
    files = [[mosaic.with_suffix(f".{row * count + column}.tif") for column in range(count)] for row in range(count)]
    for row, column in itertools.product(range(count), repeat=2):
        window = [column * side, row * side, side, side]
        gdal.Translate(str(files[row][column]), source, srcWin=window, creationOptions=["TILED=YES"])
    return files


def _vrt_source(file: Path, band: int, top: int, left: int, side: int) -> str:
    """The XML that places one band of a square sheet in a VRT."""
    return (
        f"<SimpleSource><SourceFilename>{file}</SourceFilename><SourceBand>{band}</SourceBand>"
        f"<SrcRect xOff='0' yOff='0' xSize='{side}' ySize='{side}'/>"
        f"<DstRect xOff='{left}' yOff='{top}' xSize='{side}' ySize='{side}'/></SimpleSource>"
    )


def write_polygons(path: Path, polygons: np.ndarray, **columns: np.ndarray) -> None:
    """Writes a GeoPackage or a shapefile in EPSG:5186, with a field for each column."""
    crs = osr.SpatialReference()
    crs.ImportFromEPSG(5186)
    driver = ogr.GetDriverByName("GPKG" if path.suffix == ".gpkg" else "ESRI Shapefile")
    dataset = driver.CreateDataSource(str(path))
    has_parts = (shapely.get_type_id(polygons) == shapely.GeometryType.MULTIPOLYGON).all()
    layer = dataset.CreateLayer(path.stem, crs, ogr.wkbMultiPolygon if has_parts else ogr.wkbPolygon)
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
        shapes, classes = [], []
        for feature in dataset.GetLayer():
            shapes.append(bytes(feature.GetGeometryRef().ExportToWkb()))
            classes.append(feature["class"])
        shifted = shapely.transform(shapely.from_wkb(shapes), lambda points: points + _SHIFT)
        write_polygons(path, shifted, **{"class": np.array(classes)})

    return kept("objects.gpkg", make)


def egis_sheets() -> list[Path]:
    """A million level-3 polygons of 25 vertices in 100 sheets. One in 500 is a bow-tie, and five sheets come twice."""

    def make(folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        rng = np.random.default_rng(0)
        for number in range(_SHEETS_ACROSS**2):
            row, column = divmod(number, _SHEETS_ACROSS)
            polygons = _sheet_polygons(_EGIS_CORNER + np.array([column, row]) * _SHEET_SIDE)
            codes = rng.choice(_EGIS_CODES, len(polygons))
            write_polygons(folder / f"{number}.shp", polygons, L3_CODE=codes)
            if number < _REPEATED_SHEETS:
                write_polygons(folder / f"{number}_again.shp", polygons, L3_CODE=codes)

    return sorted(kept("sheets", make).glob("*.shp"))


def _sheet_polygons(corner: np.ndarray) -> np.ndarray:
    """Squares with wavy sides, which fill the sheet that has this south-west corner."""
    x, y = np.indices((_CELLS_ACROSS, _CELLS_ACROSS)).reshape(2, -1) * _CELL_SIDE
    squares = shapely.segmentize(shapely.box(x, y, x + _CELL_SIDE, y + _CELL_SIDE), _CELL_SIDE / 6)
    from_corner = shapely.get_coordinates(squares).reshape(len(squares), -1, 2)  # polygon, vertex, x and y
    rings = from_corner + corner

    # A vertex moves by its position alone, so neighbours still share their sides. The sheet's edge stays straight.
    is_inner = ((from_corner > 0) & (from_corner < _SHEET_SIDE)).all(2, keepdims=True)
    waves = 1.5 * np.sin(rings[..., ::-1] / 7)
    rings += waves * is_inner

    # Exchanging two vertices makes a ring cross itself.
    bow_ties = rings[250::500]
    bow_ties[:, [3, 9]] = bow_ties[:, [9, 3]]
    return shapely.polygons(rings)


def histograms(count: int) -> np.ndarray:
    """The (count, 11) class shares of blocks, from a dozen types that run into one another."""
    class_count, type_count = 11, 12
    rng = np.random.default_rng(0)
    type_shares = rng.dirichlet(np.ones(class_count), type_count)
    types = rng.integers(type_count, size=count)
    # Gamma draws divided by their sum follow a Dirichlet distribution. A higher factor keeps them nearer their type.
    amounts = rng.gamma(12 * type_shares[types] + 0.05)
    return amounts / amounts.sum(1, keepdims=True)


def many_blocks(count: int) -> Path:
    """A layer of square blocks, a thousand to a column, with share_ fields."""
    side, spacing = 4, 4.8  # metres, so that a million blocks cover the synthetic scene
    west, south = 240_000, 445_200

    def make(path: Path) -> None:
        column, row = np.divmod(np.arange(count), 1000)
        x, y = west + column * spacing, south + row * spacing
        fields = {f"share_{value}": shares for value, shares in enumerate(histograms(count).T, 1)}
        write_polygons(path, shapely.box(x, y, x + side, y + side), **fields)

    return kept(f"blocks{count}.gpkg", make)
