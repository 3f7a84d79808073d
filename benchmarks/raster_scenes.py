"""Imagery and class maps of any size and of awkward kinds, made from one real forest zone."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from osgeo import gdal, gdal_array
from scenes import existing, kept, write_polygons

MAP_KINDS = ("speckled", "noise", "many classes", "float", "mostly nodata")
_WEST, _NORTH = 200_000, 550_000
_STEP = 512  # rows that are written at a time
_ZONE_SIDE = 100  # pixels
_LABEL_SIDE = 10  # pixels
_LABELS_OF_A_CLASS = 10


@dataclass(frozen=True)
class Scene:
    """A grid that the zone and its mirror images fill, pixel for pixel."""

    data: Path
    height: int
    width: int
    pixel: float = 0.6  # metres

    def hectares(self, pixels: int) -> float:
        """The area of so many pixels."""
        return pixels * self.pixel**2 / 10_000

    def image(self, dtype: type = np.uint8, with_gaps: bool = False) -> Path:
        """Red, green, blue and NIR. The gaps are diagonal bands of NaN, which take half of the image."""

        def make(path: Path) -> None:
            zone = self._zone()
            gain = {np.uint8: 1, np.uint16: 30, np.float32: 0.002}[dtype]

            def rows_of(rows: np.ndarray) -> np.ndarray:
                values = self._mirrored(zone, rows).astype(dtype) * dtype(gain)
                if with_gaps:
                    values[:, self._in_gaps(rows, 0.5)] = np.nan
                return values

            self._write(path, rows_of, names=("red", "green", "blue", "nir"))

        return kept(f"{self._name}_{np.dtype(dtype).name}{'_gaps' if with_gaps else ''}.tif", make)

    def class_map(self, kind: str, shift: int = 0) -> Path:
        """A "patchy" map, or one of MAP_KINDS. It is moved to the right by `shift` pixels."""

        def make(path: Path) -> None:
            random = np.random.default_rng(shift)
            classes = self._classes(200 if kind == "many classes" else 3, smoothing=15 if kind == "patchy" else 3)

            def rows_of(rows: np.ndarray) -> np.ndarray:
                values = np.roll(self._mirrored(classes[None], rows), shift, 2)
                if kind == "noise":
                    return random.integers(1, 5, values.shape, np.uint8)
                if kind == "mostly nodata":
                    values[:, self._in_gaps(rows, 0.8)] = 0
                return values.astype({"float": np.float32, "many classes": np.uint16}.get(kind, np.uint8))

            self._write(path, rows_of, nodata=0)

        return kept(f"{self._name}_{kind.replace(' ', '_')}{shift}.tif", make)

    def zones(self) -> Path:
        """Squares that cover the grid."""
        rows, columns = np.mgrid[: self.height : _ZONE_SIDE, : self.width : _ZONE_SIDE].reshape(2, -1)
        squares = self._squares(rows, columns, _ZONE_SIDE)
        return kept(f"{self._name}_zones.gpkg", lambda path: write_polygons(path, squares))

    def labels(self) -> Path:
        """A few small squares for each class of the patchy map, from all over the grid."""

        def make(path: Path) -> None:
            classes = self._classes(3, smoothing=15)
            rows, columns = np.random.default_rng(0).integers(0, (self.height, self.width), (1000, 2)).T
            found = classes[_reflected(rows, classes.shape[0]), _reflected(columns, classes.shape[1])]
            chosen = np.concatenate([np.flatnonzero(found == value)[:_LABELS_OF_A_CLASS] for value in (1, 2, 3)])
            side = max(_LABEL_SIDE, 3 / self.pixel)
            write_polygons(path, self._squares(rows[chosen], columns[chosen], side), **{"class": found[chosen]})

        return kept(f"{self._name}_labels.gpkg", make)

    @property
    def _name(self) -> str:
        return f"zone{self.height}x{self.width}_{round(100 * self.pixel)}cm"

    def _zone(self) -> np.ndarray:
        path = existing(self.data / "forest" / "flair-herault" / "0.6m" / "D034_2021_Z2_AA_image.tif")
        with gdal.Open(str(path)) as dataset:
            names = [dataset.GetRasterBand(number).GetDescription().lower() for number in range(1, 5)]
            return dataset.ReadAsArray(band_list=[names.index(name) + 1 for name in ("red", "green", "blue", "nir")])

    def _classes(self, count: int, smoothing: int) -> np.ndarray:
        """Classes of equal area, from the zone's NDVI over squares of this side."""
        from scipy import ndimage

        red, _, _, nir = self._zone().astype(np.float32) + 1
        index = ndimage.uniform_filter((nir - red) / (nir + red), smoothing)
        return np.searchsorted(np.quantile(index, np.arange(1, count) / count), index).astype(np.uint8) + 1

    def _mirrored(self, zone: np.ndarray, rows: np.ndarray) -> np.ndarray:
        columns = _reflected(np.arange(self.width), zone.shape[2])
        return zone.take(_reflected(rows, zone.shape[1]), 1).take(columns, 2)

    def _in_gaps(self, rows: np.ndarray, share: float) -> np.ndarray:
        return (rows[:, None] + np.arange(self.width)) % 500 < 500 * share

    def _squares(self, rows: np.ndarray, columns: np.ndarray, side: float) -> np.ndarray:
        x, y = _WEST + columns * self.pixel, _NORTH - rows * self.pixel
        return shapely.box(x, y - side * self.pixel, x + side * self.pixel, y)

    def _write(
        self, path: Path, rows_of: Callable[[np.ndarray], np.ndarray], names: tuple = (), nodata: int | None = None
    ) -> None:
        """Writes a tiled GeoTIFF, given a function from row numbers to their (bands, rows, columns) values."""
        first = rows_of(np.arange(1))
        kind = gdal_array.NumericTypeCodeToGDALTypeCode(first.dtype)
        options = ["TILED=YES", "PHOTOMETRIC=MINISBLACK"]
        with gdal.GetDriverByName("GTiff").Create(
            str(path), self.width, self.height, len(first), kind, options
        ) as file:
            file.SetGeoTransform((_WEST, self.pixel, 0, _NORTH, 0, -self.pixel))
            file.SetProjection("EPSG:5186")
            for number, name in enumerate(names, 1):
                file.GetRasterBand(number).SetDescription(name)
            if nodata is not None:
                file.GetRasterBand(1).SetNoDataValue(nodata)
            for top in range(0, self.height, _STEP):
                values = rows_of(np.arange(top, min(top + _STEP, self.height)))
                file.WriteArray(values if len(values) > 1 else values[0], 0, top)


def _reflected(indices: np.ndarray, length: int) -> np.ndarray:
    """Folds indices back and forth into a length, as mirror images do."""
    folded = indices % (2 * length)
    return np.minimum(folded, 2 * length - 1 - folded)
