"""The regions of a class raster, as polygons."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import shapely
from osgeo import gdal, ogr

from ..errors import LandsightError
from ..geo.features import Batch, Features
from ..geo.grid import Bounds, Window
from ..geo.ground import transform_bounds
from ..geo.session import gdal_errors, open_raster
from ..language import tr
from ..progress import SILENT, Progress
from ..rasters.masks import valid_pixels
from ..rasters.raster import Raster
from ..rasters.vectors import read_batches, reprojected
from .raster_reference import align_raster

MAX_REGIONS = 2_000_000  # all regions are held in memory while they are traced
REGION_FIELD = "class"
_GDAL_3_11 = 3110000  # from this version on, the driver Memory is part of MEM


class Regions(Features):
    """The 4-connected regions of a class raster, as features with their value in the field 'class'.

    With `as_codes`, a level-1 EGIS sheet gives 100 to 700 rather than its stored 1 to 7.
    """

    kind = "polygon"

    def __init__(self, raster: Raster, as_codes: bool = True) -> None:
        self.aligned = align_raster(raster, raster, as_codes)
        self.name = raster.name
        self.crs = raster.grid.crs
        self.bounds = raster.grid.bounds()
        self.field_names = [REGION_FIELD]
        self.count = 0  # not known before the regions are traced
        self.files = raster.files

    def batches(
        self,
        fields: Sequence[str],
        crs: str = "",
        near: Bounds | None = None,
        progress: Progress = SILENT,
        geometry: bool = True,
    ) -> Iterator[Batch]:
        """Traces the regions and gives them in `crs`. With `near`, only that rectangle of the raster is traced."""
        area = self._area_near(near, crs or self.crs)
        if area is None:
            return
        raster = self.aligned.raster
        source = open_raster(raster.path)
        self.aligned.require_codes(progress.quiet())
        with (
            gdal_errors(tr("trace the regions of {label}", label=raster.label)),
            valid_pixels(raster, area, progress) as mask,
        ):
            view = self._view_in_pixels(source, area)
            store = _memory_dataset()  # the layer lives only as long as this does
            layer = store.CreateLayer(self.name, geom_type=ogr.wkbPolygon)
            layer.CreateField(ogr.FieldDefn(REGION_FIELD, ogr.OFTInteger64))
            self._trace(view.GetRasterBand(1), mask, layer, progress)
        for batch in read_batches(layer, [REGION_FIELD], progress):
            values = np.array(batch.columns[0])
            kept = self._is_data(values)
            polygons = shapely.transform(batch.geometries[kept], self._to_world)
            codes = (values[kept] * self.aligned.code_factor).tolist()
            yield Batch(reprojected(polygons, self.crs, crs), columns=[codes for _ in fields])

    def _area_near(self, near: Bounds | None, crs: str) -> Window | None:
        """The pixels under a rectangle in `crs`. They are all the pixels if there is no rectangle to go by."""
        grid = self.aligned.grid
        rectangle = transform_bounds(near, crs, self.crs) if near else None
        return grid.covering(rectangle) if rectangle else grid.whole

    def _view_in_pixels(self, source: gdal.Dataset, area: Window) -> gdal.Dataset:
        """An area of the first band, in pixel coordinates. The grid then places the corners, rotated or not."""
        options = ["-of", "VRT", "-b", "1", "-srcwin", *map(str, (area.left, area.top, area.width, area.height))]
        view = gdal.Translate("", source, options=options)
        view.SetGeoTransform((area.left, 1, 0, area.top, 0, 1))
        return view

    def _trace(self, band: gdal.Band, mask: gdal.Band, layer: ogr.Layer, progress: Progress) -> None:
        """Fills the layer with the band's regions, ready for reading."""

        def may_go_on(*_: object) -> bool:
            return not progress.is_cancelled() and layer.GetFeatureCount() <= MAX_REGIONS

        value_field = 0
        try:
            gdal.Polygonize(band, mask, layer, value_field, callback=may_go_on)
        finally:
            # When the callback stops GDAL, its error does not say why. These errors take its place.
            progress.check()
            if layer.GetFeatureCount() > MAX_REGIONS:
                raise LandsightError(
                    tr(
                        "{name} has more than {max_regions:,} regions, which is the limit. Clip it, or remove specks "
                        "with GDAL's Sieve first.",
                        name=self.name,
                        max_regions=MAX_REGIONS,
                    )
                )
        layer.ResetReading()

    def _is_data(self, values: np.ndarray) -> np.ndarray:
        """Which regions to keep: not those with a value that the user hid, nor the empty margin of a level-1 sheet."""
        is_data = np.ones(len(values), bool)
        if self.aligned.code_factor != 1:
            is_data &= values != 0
        for low, high in self.aligned.raster.bands[0].hidden:
            is_data &= (values < low) | (values > high)
        style = self.aligned.raster.style
        return is_data & ~np.isin(values, [value for value in np.unique(values).tolist() if style.hides(value)])

    def _to_world(self, points: np.ndarray) -> np.ndarray:
        """Turns (n, 2) columns and rows into (n, 2) map coordinates."""
        return np.column_stack(self.aligned.grid.to_world(*points.T))


def _memory_dataset() -> gdal.Dataset:
    """An empty dataset in memory, with no pixels, that can hold vector layers."""
    driver = "MEM" if int(gdal.VersionInfo()) >= _GDAL_3_11 else "Memory"
    return gdal.GetDriverByName(driver).Create("", 0, 0, 0, gdal.GDT_Unknown)
