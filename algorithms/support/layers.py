"""Takes from QGIS layers what a background thread needs, as the core's rasters and features."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsFeatureRequest,
    QgsGeometry,
    QgsMapLayer,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeatureSource,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingParameterDefinition,
    QgsProcessingUtils,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsRectangle,
    QgsVectorLayer,
    QgsVectorLayerFeatureSource,
    QgsWkbTypes,
)
from qgis.PyQt.QtCore import QVariant

from ...core.errors import LandsightError
from ...core.geo.features import BATCH, Batch, Features
from ...core.geo.grid import Bounds
from ...core.geo.ground import same_crs
from ...core.geo.session import is_raster_file
from ...core.progress import SILENT, Progress
from ...core.rasters.raster import Raster, describe
from .form import Sheets, flattened

if TYPE_CHECKING:
    Layer = Raster | Features | Path

_KINDS = {Qgis.GeometryType.Point: "point", Qgis.GeometryType.Line: "line", Qgis.GeometryType.Null: "table"}
# Smaller layers are read whole: a spatial filter would hide features without a geometry from the count.
_FILTER_ABOVE = 5000
# Up to this many features are held for `again`, rather than read twice.
_KEEP_UP_TO = 100_000


def wkt(crs: QgsCoordinateReferenceSystem) -> str:
    return crs.toWkt(Qgis.CrsWktVariant.PreferredGdal) if crs.isValid() else ""


class LayerFeatures(Features):
    """A snapshot of a vector layer with its filter and unsaved edits, or a Processing source with its selection."""

    def __init__(
        self, layer: QgsVectorLayer, context: QgsProcessingContext, source: QgsProcessingFeatureSource | None = None
    ) -> None:
        self._source = source or QgsVectorLayerFeatureSource(layer)
        self._transforms = context.transformContext()
        self.qgis_crs, self.fields, self.wkb_type = layer.crs(), layer.fields(), layer.wkbType()
        self.name, self.crs, self.field_names = layer.name(), wkt(self.qgis_crs), self.fields.names()
        self.kind = _KINDS.get(layer.geometryType(), "polygon")
        self.count = max((source or layer).featureCount(), 0)
        extent = (source or layer).sourceExtent()
        self.bounds = (
            None if extent.isNull() else (extent.xMinimum(), extent.yMinimum(), extent.xMaximum(), extent.yMaximum())
        )
        parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
        self.files, self.table = [parts["path"]] if parts.get("path") else [], parts.get("layerName")
        self.is_written_back = source is not None
        self._ids: list[int] = []
        self._kept: list[QgsFeature] = []

    def _features(self, request: QgsFeatureRequest) -> Iterator[QgsFeature]:
        if isinstance(self._source, QgsProcessingFeatureSource):
            # Processing's own validity check raises inside the iterator, which crashes QGIS later.
            return iter(self._source.getFeatures(request, Qgis.ProcessingFeatureSourceFlag.SkipGeometryValidityChecks))
        return iter(self._source.getFeatures(request))

    def batches(
        self,
        fields: Sequence[str],
        crs: str = "",
        near: Bounds | None = None,
        progress: Progress = SILENT,
        geometry: bool = True,
    ) -> Iterator[Batch]:
        import shapely

        columns = [self.fields.indexOf(name) for name in fields]
        keep = self.is_written_back and self.count <= _KEEP_UP_TO and geometry and not near
        request = QgsFeatureRequest() if keep else QgsFeatureRequest().setSubsetOfAttributes(columns)
        if not geometry:
            request.setFlags(request.flags() | Qgis.FeatureRequestFlag.NoGeometry)
        moved = bool(crs) and not same_crs(crs, self.crs)
        if moved:
            request.setDestinationCrs(QgsCoordinateReferenceSystem.fromWkt(crs), self._transforms)
        if (
            near
            and self.count > _FILTER_ABOVE
            and (moved or not QgsRectangle(*near).contains(QgsRectangle(*self.bounds or near)))
        ):
            request.setFilterRect(QgsRectangle(*near))
        straight = (
            not QgsWkbTypes.isCurvedType(self.wkb_type) and QgsWkbTypes.flatType(self.wkb_type) != Qgis.WkbType.Unknown
        )
        features, self._ids, self._kept = self._features(request), [], []
        while chunk := list(islice(features, BATCH)):
            self._ids += [feature.id() for feature in chunk]
            self._kept += chunk if keep and not moved else ()
            shapes = [feature.geometry() for feature in chunk] if geometry else []
            if not straight:
                shapes = [shape if shape.isNull() else QgsGeometry(shape.constGet().segmentize()) for shape in shapes]
            rows = [feature.attributes() for feature in chunk] if columns else []
            yield Batch(
                shapely.from_wkb(
                    [shape.asWkb().data() or None for shape in shapes] or [None] * len(chunk), on_invalid="ignore"
                ),
                [[None if type(value := row[column]) is QVariant else value for row in rows] for column in columns],
            )
            progress.report(min(len(self._ids) / max(self.count, 1), 1))

    def again(self) -> Iterator[tuple[int, QgsFeature]]:
        """Whole features, each with its position in the last reading. A database may return them in another order."""
        if self._kept:
            yield from enumerate(self._kept)
            return
        positions: dict[int, int] = {}
        for position, feature in enumerate(self._features(QgsFeatureRequest())):
            if not positions and position < len(self._ids) and self._ids[position] == feature.id():
                yield position, feature
                continue
            positions = positions or {number: position for position, number in enumerate(self._ids)}
            if feature.id() not in positions:
                raise LandsightError(f"{self.name} changed while it was being read. Run the algorithm again.")
            yield positions[feature.id()], feature


def _as_raster(layer: QgsRasterLayer) -> Raster:
    from dataclasses import replace

    if layer.providerType() != "gdal":
        raise LandsightError(f"{layer.name()} is not a raster file. Export the area that you need to a GeoTIFF first.")
    raster, provider = describe(layer.source().split("|")[0], layer.name()), layer.dataProvider()
    if layer.crs().isValid() and layer.crs() != provider.crs():
        raster = raster.with_crs(wkt(layer.crs()))
    bands = []
    for number, band in enumerate(raster.bands, 1):
        # QGIS holds these in scaled values.
        ranges = [
            [(end - band.offset) / band.scale for end in (r.min(), r.max())] for r in provider.userNoDataValues(number)
        ]
        bands.append(replace(band, hidden=tuple((round(min(ends), 6), round(max(ends), 6)) for ends in ranges)))
    return replace(raster, bands=tuple(bands))


def _take(layer: QgsMapLayer | None, name: str, value: object, context: QgsProcessingContext) -> Raster | Features:
    if isinstance(layer, QgsRasterLayer) and layer.isValid():
        return _as_raster(layer)
    if isinstance(layer, QgsVectorLayer) and layer.isValid():
        return LayerFeatures(layer, context)
    raise LandsightError(f"{name}: '{value}' cannot be opened as a raster or vector layer. Check its path and format.")


def take_layers(
    algorithm: QgsProcessingAlgorithm, parameters: dict[Any, Any], context: QgsProcessingContext
) -> dict[str, list[Layer]]:
    """For each layer parameter that is set."""
    layers: dict[str, list[Layer]] = {}
    for definition in algorithm.parameterDefinitions():
        name, kind = definition.name(), definition.type()
        value = parameters.get(name)
        if value is None or type(value) is QVariant or (isinstance(value, str) and not value):
            continue
        if kind in ("raster", "layer", "multilayer"):
            layers[name] = [
                layer for item in flattened(value) for layer in _take_item(algorithm, definition, item, context)
            ]
        elif kind == "source":
            source = algorithm.parameterAsSource(parameters, name, context)
            whole = value.source if isinstance(value, QgsProcessingFeatureSourceDefinition) else value
            layer = algorithm.parameterAsVectorLayer({name: whole}, name, context)
            if source is None or layer is None:
                raise LandsightError(algorithm.invalidSourceError(parameters, name))
            layers[name] = [LayerFeatures(layer, context, source)]
    return layers


def _take_item(
    algorithm: QgsProcessingAlgorithm,
    definition: QgsProcessingParameterDefinition,
    item: Any,
    context: QgsProcessingContext,
) -> list[Layer]:
    """A raster file goes straight to GDAL, for the reason given in `form._accepts`."""
    name, kind = definition.name(), definition.type()
    if _is_unloaded_path(item, context):
        if isinstance(definition, Sheets):
            return [Path(item)]
        if kind == "raster" or (is_raster_file(item) and not item.lower().endswith(".gpkg")):
            return [describe(item)]
    if kind == "multilayer":
        found = algorithm.parameterAsLayerList({name: [item]}, name, context) or [None]
    else:
        load = algorithm.parameterAsRasterLayer if kind == "raster" else algorithm.parameterAsLayer
        found = [load({name: item}, name, context)]
    return [_take(layer, name, item, context) for layer in found]


def _is_unloaded_path(item: object, context: QgsProcessingContext) -> bool:
    """A file that is also a layer of the project may have a filter or edits, and is read as that layer."""
    return (
        isinstance(item, str)
        and os.path.exists(item)
        and QgsProcessingUtils.mapLayerFromString(item, context, False) is None
    )
