"""A QGIS vector layer as the core's `Features`, which a background thread may read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsFeatureRequest,
    QgsGeometry,
    QgsMapLayer,
    QgsMapLayerStyle,
    QgsProcessingContext,
    QgsProcessingFeatureSource,
    QgsProviderRegistry,
    QgsRectangle,
    QgsVectorLayer,
    QgsVectorLayerFeatureSource,
    QgsWkbTypes,
)
from qgis.PyQt.QtCore import QVariant

from ...core.errors import LandsightError
from ...core.geo.features import BATCH, CHUNK, Batch, Features
from ...core.geo.grid import Bounds
from ...core.geo.ground import same_crs
from ...core.geo.session import gdal_failures
from ...core.input_files import Watch
from ...core.language import tr, translatable
from ...core.progress import SILENT, Progress
from ...core.rasters.damage import damaged
from ...core.rasters.plain_file import PLAIN_DRIVERS, SHAPEFILE, PlainFile
from ...core.rasters.vectors import stored_style, vector_files

if TYPE_CHECKING:
    import numpy as np

_KINDS = {
    Qgis.GeometryType.Point: translatable("point"),
    Qgis.GeometryType.Line: translatable("line"),
    Qgis.GeometryType.Null: translatable("table"),
}
# Smaller layers are read whole: a spatial filter would hide features without a geometry from the count.
_FILTER_ABOVE = 5000
# Up to this many features are held for `read_again`, rather than read twice.
_KEEP_UP_TO = 100_000
_DATABASES = (".gpkg", ".sqlite")
# Any other part of a layer's source, such as a geometry type or an open option, changes what QGIS reads.
_PLAIN_SOURCE = ("path", "layerName")


def crs_as_wkt(crs: QgsCoordinateReferenceSystem) -> str:
    """The CRS as the core holds it: WKT for GDAL, or "" where there is none."""
    return crs.toWkt(Qgis.CrsWktVariant.PreferredGdal) if crs.isValid() else ""


def style_in_qgis(layer: QgsMapLayer, context: QgsProcessingContext) -> str | None:
    """The layer's style as QML. None for a file that Processing opened by itself, which it does without its style."""
    if layer.providerType() in ("ogr", "gdal") and context.temporaryLayerStore().mapLayer(layer.id()) is not None:
        return None
    style = QgsMapLayerStyle()
    style.readFromLayer(layer)
    return style.xmlData()


class LayerFeatures(Features):
    """A snapshot of a vector layer with its filter and unsaved edits, or a Processing source with its selection.

    Make it on QGIS's main thread. Set `is_written_back` where the features will be copied to an output, so that
    `batches` keeps them for `read_again`. It is already set for a Processing source. Pass `is_whole=False` if the
    source may have a selection, a filter or a limit of its own.
    """

    def __init__(
        self,
        layer: QgsVectorLayer,
        context: QgsProcessingContext,
        source: QgsProcessingFeatureSource | None = None,
        is_whole: bool = True,
    ) -> None:
        self._source = source or QgsVectorLayerFeatureSource(layer)
        self._plain_file = plain_file_of(layer) if is_whole else None
        self._transforms = context.transformContext()
        self.name = layer.name()
        self.qgis_crs = layer.crs()
        self.crs = crs_as_wkt(self.qgis_crs)
        self.fields = layer.fields()
        self.field_names = self.fields.names()
        self.wkb_type = layer.wkbType()
        self.kind = _KINDS.get(layer.geometryType(), "polygon")

        selection = source or layer
        self.count = max(selection.featureCount(), 0)  # QGIS gives -1 for an unknown count.
        self.bounds = as_bounds(selection.sourceExtent())

        uri = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
        self.files = _files_of(layer)
        # SQLite keeps its own readers safe, and QGIS rewrites such a file when it only opens or closes it.
        self._watch = Watch(file for file in self.files if not file.lower().endswith(_DATABASES))
        self.table = uri.get("layerName")
        self.qml = style_in_qgis(layer, context) or stored_style(uri.get("path", ""), self.table)

        self.is_written_back = source is not None
        self._ids_read: list[int] = []
        self._kept: list[QgsFeature] = []

    def batches(
        self,
        fields: Sequence[str],
        crs: str = "",
        near: Bounds | None = None,
        progress: Progress = SILENT,
        geometry: bool = True,
    ) -> Iterator[Batch]:
        """Reads the geometries and the values of `fields`, a batch at a time.

        Geometries are reprojected to `crs` if it is given. Features that lie outside `near` may be skipped.
        """
        reproject = bool(crs) and not same_crs(crs, self.crs)
        rectangle = near if near and self._is_worth_filtering(near, reproject) else None
        # Only QGIS knows which transformation the user has chosen.
        file = None if reproject else self._plain_file
        if file and geometry and file.reads_alike(fields):
            batches = self._from_file(file, fields, rectangle)
        else:
            keep_whole = self.is_written_back and self.count <= _KEEP_UP_TO and geometry and not near and not reproject
            batches = self._from_qgis(fields, crs if reproject else "", rectangle, geometry, keep_whole)

        self._ids_read = []
        self._kept = []
        for ids, batch in batches:
            self._ids_read += ids
            yield batch
            progress.report(min(len(self._ids_read) / max(self.count, 1), 1))

    def _from_qgis(
        self, fields: Sequence[str], crs: str, rectangle: Bounds | None, geometry: bool, keep_whole: bool
    ) -> Iterator[tuple[list[int], Batch]]:
        """Yields each batch after its features' ids. With `keep_whole`, the features are held for `read_again`."""
        columns = [self.fields.indexOf(name) for name in fields]
        request = QgsFeatureRequest()
        if not keep_whole:
            request.setSubsetOfAttributes(columns)
        if not geometry:
            request.setFlags(request.flags() | Qgis.FeatureRequestFlag.NoGeometry)
        if crs:
            request.setDestinationCrs(QgsCoordinateReferenceSystem.fromWkt(crs), self._transforms)
        if rectangle:
            request.setFilterRect(QgsRectangle(*rectangle))
        for chunk in self._chunks(request):
            if keep_whole:
                self._kept += chunk
            ids = [feature.id() for feature in chunk]
            yield ids, Batch(self._geometries(chunk, geometry), _values(chunk, columns))

    def _from_file(
        self, file: PlainFile, fields: Sequence[str], rectangle: Bounds | None
    ) -> Iterator[tuple[list[int], Batch]]:
        """Yields the same as `_from_qgis`, but faster."""
        for ids, batch in file.batches(fields, rectangle):
            self._watch.require_unchanged()
            columns = [self._as_shown(name, ids, values) for name, values in zip(fields, batch.columns, strict=True)]
            yield ids, Batch(batch.geometries, columns)
        self._watch.require_unchanged()

    def _as_shown(self, field: str, ids: list[int], values: list[Any]) -> list[Any]:
        """Turns the bytes among a field's values into text.

        The user can set a layer's encoding. So for each distinct text that is not ASCII, QGIS reads one feature.
        """
        id_of_text = {value: own for own, value in zip(ids, values, strict=True) if type(value) is bytes}
        shown = {text: text.decode() for text in id_of_text if text.isascii()}
        text_of_id = {own: text for text, own in id_of_text.items() if text not in shown}
        if text_of_id:
            column = self.fields.indexOf(field)
            request = QgsFeatureRequest().setFilterFids(list(text_of_id)).setSubsetOfAttributes([column])
            request.setFlags(request.flags() | Qgis.FeatureRequestFlag.NoGeometry)
            for chunk in self._chunks(request):
                shown.update((text_of_id[feature.id()], feature.attribute(column)) for feature in chunk)
        return [shown.get(value, value) for value in values]

    def read_again(self) -> Iterator[tuple[int, QgsFeature]]:
        """Yields the whole features, each with the position that it had in the last call of `batches`.

        A database may return them in another order the second time.
        """
        if self._kept:
            yield from enumerate(self._kept)
            return
        # This stays empty for as long as the order is the same.
        position_of_id: dict[int, int] = {}
        for position, feature in enumerate(chain.from_iterable(self._chunks(QgsFeatureRequest(), CHUNK))):
            if not position_of_id:
                if position < len(self._ids_read) and self._ids_read[position] == feature.id():
                    yield position, feature
                    continue
                position_of_id = {feature_id: index for index, feature_id in enumerate(self._ids_read)}
            if feature.id() not in position_of_id:
                raise LandsightError(
                    tr("{name} changed while it was being read. Run the algorithm again.", name=self.name)
                )
            yield position_of_id[feature.id()], feature

    def _chunks(self, request: QgsFeatureRequest, size: int = BATCH) -> Iterator[list[QgsFeature]]:
        """Reads features a batch at a time. Where a file is cut short, QGIS just stops, so GDAL is listened to."""
        features = self._features(request)
        while True:
            with gdal_failures() as failures:
                chunk = list(islice(features, size))
            self._watch.require_unchanged()
            if failures:
                raise damaged(
                    self.files[0] if self.files else self.name, tr("GDAL says '{failure}'", failure=failures[0].strip())
                )
            if not chunk:
                return
            yield chunk

    def _features(self, request: QgsFeatureRequest) -> Iterator[QgsFeature]:
        if isinstance(self._source, QgsProcessingFeatureSource):
            # Processing's own validity check raises inside the iterator, which crashes QGIS later.
            return iter(self._source.getFeatures(request, Qgis.ProcessingFeatureSourceFlag.SkipGeometryValidityChecks))
        return iter(self._source.getFeatures(request))

    def _is_worth_filtering(self, near: Bounds, reproject: bool) -> bool:
        """Whether the layer is large and may reach beyond `near`."""
        if self.count <= _FILTER_ABOVE:
            return False
        if reproject:
            return True  # The layer's bounds are in another CRS, so they cannot be compared.
        layer_bounds = self.bounds or near
        return not QgsRectangle(*near).contains(QgsRectangle(*layer_bounds))

    def _geometries(self, chunk: list[QgsFeature], wanted: bool) -> np.ndarray:
        """One shapely geometry for each feature, or None where it is missing, unreadable or not wanted."""
        import shapely

        if not wanted:
            return shapely.from_wkb([None] * len(chunk), on_invalid="ignore")
        shapes = [feature.geometry() for feature in chunk]
        if _may_hold_curves(self.wkb_type):
            # shapely has no arcs, so they become short straight lines.
            shapes = [shape if shape.isNull() else QgsGeometry(shape.constGet().segmentize()) for shape in shapes]
        return shapely.from_wkb([shape.asWkb().data() or None for shape in shapes], on_invalid="ignore")


def plain_file_of(layer: QgsVectorLayer) -> PlainFile | None:
    """The layer's file, or None if QGIS may show anything but the features in it."""
    if layer.providerType() != "ogr" or layer.storageType() not in PLAIN_DRIVERS:
        return None
    source = QgsProviderRegistry.instance().decodeUri("ogr", layer.source())
    has_options = any(value for key, value in source.items() if key not in _PLAIN_SOURCE)
    names = layer.fields().names()
    has_own_fields = names != layer.dataProvider().fields().names()
    if has_options or has_own_fields or layer.subsetString() or layer.isEditable():
        return None
    if layer.storageType() == SHAPEFILE and not all(name.isascii() for name in names):
        return None  # Only QGIS knows how to decode them.
    return PlainFile(
        path=source["path"],
        table=source.get("layerName") or None,
        driver=layer.storageType(),
        count=layer.featureCount(),
    )


def _files_of(layer: QgsVectorLayer) -> list[str]:
    """The files of a layer, and of those that it is joined to or made from."""
    path = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source()).get("path")
    files = vector_files(path) if path else []
    others = [join.joinLayer() for join in layer.vectorJoins()]
    if layer.providerType() == "virtual" and (project := layer.project()):
        others += [project.mapLayer(dependency.layerId()) for dependency in layer.dependencies()]
    for other in others:
        if isinstance(other, QgsVectorLayer):
            files += _files_of(other)
    return files


def as_bounds(extent: QgsRectangle) -> Bounds | None:
    """A rectangle as the core holds it, or None for QGIS's null one."""
    if extent.isNull():
        return None
    return extent.xMinimum(), extent.yMinimum(), extent.xMaximum(), extent.yMaximum()


def _may_hold_curves(wkb_type: Qgis.WkbType) -> bool:
    return bool(QgsWkbTypes.isCurvedType(wkb_type) or QgsWkbTypes.flatType(wkb_type) == Qgis.WkbType.Unknown)


def _values(chunk: list[QgsFeature], columns: list[int]) -> list[list[Any]]:
    """For each column, the features' values. NULL, which QGIS gives as a QVariant, becomes None."""
    if not columns:
        return []
    rows = [feature.attributes() for feature in chunk]
    result = []
    for column in columns:
        values = [row[column] for row in rows]
        result.append([None if type(value) is QVariant else value for value in values])
    return result
