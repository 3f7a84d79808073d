"""The regions of a class raster, as polygons."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import shapely
from osgeo import gdal, ogr

from ..errors import LandsightError
from ..geo.features import Batch, Features
from ..geo.grid import Bounds
from ..geo.ground import transform_bounds
from ..geo.session import gdal_errors, open_raster
from ..progress import SILENT, Progress
from ..rasters.raster import Raster
from ..rasters.vectors import read_batches, reprojected
from .raster_reference import align_raster

MAX_REGIONS = 2_000_000


class Regions(Features):
    """The 4-connected regions of a class raster, with their value in the field 'class'."""

    kind = "polygon"

    def __init__(self, raster: Raster, as_codes: bool = True) -> None:
        self.aligned = align_raster(raster, raster, as_codes)
        self.name, self.crs, self.bounds = raster.name, raster.grid.crs, raster.grid.bounds()
        self.field_names, self.count, self.files = ["class"], 0, raster.files

    def batches(
        self,
        fields: Sequence[str],
        crs: str = "",
        near: Bounds | None = None,
        progress: Progress = SILENT,
        geometry: bool = True,
    ) -> Iterator[Batch]:
        raster, grid = self.aligned.raster, self.aligned.grid
        area = grid.whole
        if near and (rectangle := transform_bounds(near, crs or self.crs, self.crs)):
            if (covering := grid.covering(rectangle)) is None:
                return
            area = covering
        source = open_raster(raster.path)
        self.aligned.codes(progress.quiet())  # refuses images and fractions
        with gdal_errors(f"trace the regions of {raster.path}"):
            options = ["-of", "VRT", "-b", "1", "-srcwin", *map(str, (area.left, area.top, area.width, area.height))]
            mask = ["-mask", "mask,1"] if raster.bands[0].nodata is None else []
            # In pixel coordinates: the grid then places the corners, rotated or not.
            view = gdal.Translate("", source, options=options + mask)
            view.SetGeoTransform((area.left, 1, 0, area.top, 0, 1))
            store = gdal.GetDriverByName("MEM" if int(gdal.VersionInfo()) >= 3110000 else "Memory").Create(
                "", 0, 0, 0, 0
            )
            layer = store.CreateLayer(self.name, geom_type=ogr.wkbPolygon)
            layer.CreateField(ogr.FieldDefn("class", ogr.OFTInteger64))
            band = view.GetRasterBand(1)
            try:
                gdal.Polygonize(
                    band,
                    band.GetMaskBand(),
                    layer,
                    0,
                    callback=lambda *_: not progress.is_cancelled() and layer.GetFeatureCount() <= MAX_REGIONS,
                )
            finally:
                progress.check()
                if layer.GetFeatureCount() > MAX_REGIONS:
                    raise LandsightError(
                        f"{self.name} has more than {MAX_REGIONS:,} regions, which is the limit. Clip it, or remove "
                        "specks with GDAL's Sieve first."
                    )
            layer.ResetReading()
        for batch in read_batches(layer, ["class"], progress):
            values = np.array(batch.columns[0])
            kept = (values != 0) | (self.aligned.code_factor == 1)
            for low, high in raster.bands[0].hidden:
                kept &= (values < low) | (values > high)
            shapes = shapely.transform(batch.geometries[kept], lambda points: np.column_stack(grid.to_world(*points.T)))
            yield Batch(
                reprojected(shapes, self.crs, crs), [(values[kept] * self.aligned.code_factor).tolist()] * len(fields)
            )
