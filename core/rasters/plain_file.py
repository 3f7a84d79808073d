"""Reads a QGIS layer's polygons straight from its file, which is several times as fast as asking QGIS.

That is done only where the layer shows the file as it is. Everything else is left to QGIS.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from osgeo import gdal, ogr

from ..errors import LandsightError
from ..geo.features import Batch
from ..geo.grid import Bounds
from ..geo.session import gdal_errors
from ..language import tr
from ..progress import SILENT
from .damage import damaged
from .vectors import raw_batches

SHAPEFILE = "ESRI Shapefile"
PLAIN_DRIVERS = ("GPKG", SHAPEFILE)
# QGIS and GDAL give the same values for these types, unless a subtype makes them booleans, JSON or the like.
_PLAIN_TYPES = (ogr.OFTInteger, ogr.OFTInteger64, ogr.OFTReal, ogr.OFTString)


@dataclass(frozen=True)
class PlainFile:
    """The GeoPackage or shapefile of a layer that has no filter, no unsaved edits and no fields of its own."""

    path: str
    table: str | None  # None for the file's first layer
    driver: str
    count: int  # of the features that QGIS sees

    def reads_alike(self, fields: Sequence[str]) -> bool:
        """Whether GDAL gives the same polygons as QGIS does, and the same values of these fields."""
        try:
            with gdal_errors(tr("read {path}", path=self.path)):
                _dataset, layer = self._open()  # The layer lives only as long as its dataset.
                if layer is None or layer.GetFeatureCount() != self.count:
                    return False
                plain_fields = {
                    field.name
                    for field in layer.schema
                    if field.GetType() in _PLAIN_TYPES and field.GetSubType() == ogr.OFSTNone
                }
                has_polygons = ogr.GT_Flatten(layer.GetGeomType()) in (ogr.wkbPolygon, ogr.wkbMultiPolygon)
                has_ids = self.driver == SHAPEFILE or bool(layer.GetFIDColumn())  # A GeoPackage's view may have none.
                return has_polygons and has_ids and plain_fields.issuperset(fields)
        except LandsightError:
            return False  # QGIS may still have the file open, or else says what is wrong with it.

    def batches(self, fields: Sequence[str], rectangle: Bounds | None) -> Iterator[tuple[list[int], Batch]]:
        """Yields the features that meet the rectangle, if there is one, as `raw_batches` does."""
        with gdal_errors(tr("read {path}", path=self.path)):
            _dataset, layer = self._open()
            layer.SetIgnoredFields([field.name for field in layer.schema if field.name not in fields])
            if rectangle:
                layer.SetSpatialFilterRect(*rectangle)
        try:
            yield from raw_batches(layer, fields, SILENT)
        except LandsightError as error:
            raise damaged(self.path, tr("GDAL says '{failure}'", failure=error.__context__ or error)) from None

    def _open(self) -> tuple[gdal.Dataset, ogr.Layer]:
        options = ["ENCODING="] if self.driver == SHAPEFILE else []  # This leaves a shapefile's text as it is stored.
        dataset = gdal.OpenEx(self.path, gdal.OF_VECTOR, allowed_drivers=[self.driver], open_options=options)
        return dataset, dataset.GetLayerByName(self.table) if self.table else dataset.GetLayer(0)
