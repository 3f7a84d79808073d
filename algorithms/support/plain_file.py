"""Reads a QGIS layer's polygons straight from its file, which is several times as fast as asking QGIS.

That is done only where the layer shows the file as it is. Everything else is left to `layer_features.py`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from osgeo import gdal, ogr
from qgis.core import QgsProviderRegistry, QgsVectorLayer

from ...core.errors import LandsightError
from ...core.geo.features import Batch
from ...core.geo.grid import Bounds
from ...core.geo.session import gdal_errors
from ...core.language import tr
from ...core.progress import SILENT
from ...core.rasters.damage import damaged
from ...core.rasters.vectors import raw_batches

_SHAPEFILE = "ESRI Shapefile"
_DRIVERS = ("GPKG", _SHAPEFILE)
# Any other part of a layer's source, such as a geometry type or an open option, changes what QGIS reads.
_PLAIN_SOURCE = ("path", "layerName")
# QGIS and GDAL give the same values for these types, unless a subtype makes them booleans, JSON or the like.
_PLAIN_TYPES = (ogr.OFTInteger, ogr.OFTInteger64, ogr.OFTReal, ogr.OFTString)


@dataclass(frozen=True)
class PlainFile:
    """The GeoPackage or shapefile of a layer that has no filter, no unsaved edits and no fields of its own."""

    path: str
    table: str | None  # None for the file's first layer
    driver: str
    count: int  # of the features that QGIS sees

    @classmethod
    def of(cls, layer: QgsVectorLayer) -> PlainFile | None:
        """The layer's file, or None if QGIS may show anything but its features. Call it on the main thread."""
        if layer.providerType() != "ogr" or layer.storageType() not in _DRIVERS:
            return None
        source = QgsProviderRegistry.instance().decodeUri("ogr", layer.source())
        has_options = any(value for key, value in source.items() if key not in _PLAIN_SOURCE)
        names = layer.fields().names()
        has_own_fields = names != layer.dataProvider().fields().names()
        if has_options or has_own_fields or layer.subsetString() or layer.isEditable():
            return None
        if layer.storageType() == _SHAPEFILE and not all(name.isascii() for name in names):
            return None  # Only QGIS knows how to decode them.
        return cls(source["path"], source.get("layerName") or None, layer.storageType(), layer.featureCount())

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
                has_ids = self.driver == _SHAPEFILE or bool(layer.GetFIDColumn())  # A GeoPackage's view may have none.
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
        options = ["ENCODING="] if self.driver == _SHAPEFILE else []  # This leaves a shapefile's text as it is stored.
        dataset = gdal.OpenEx(self.path, gdal.OF_VECTOR, allowed_drivers=[self.driver], open_options=options)
        return dataset, dataset.GetLayerByName(self.table) if self.table else dataset.GetLayer(0)
