"""Reads vector files through OGR, and stores a style in a GeoPackage."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from osgeo import gdal, ogr

from ..errors import LandsightError
from ..geo.features import BATCH, Batch, Features
from ..geo.grid import Bounds
from ..geo.ground import same_crs, transform_bounds, transform_points
from ..geo.session import gdal_errors
from ..input_files import Watch, with_companions
from ..language import tr, translatable
from ..progress import SILENT, Progress
from ..qml import qml_beside
from .damage import require_whole

# Words in OGR's names of geometry types, and the kind of layer that each means.
_KINDS = {"Polygon": translatable("polygon"), "Surface": "polygon", "Point": "point", "Line": "line", "Curve": "line"}
# QGIS's table of styles, and its fields.
_STYLE_TABLE = "layer_styles"
_STYLE_FIELDS = {
    "f_table_catalog": ogr.OFTString,
    "f_table_schema": ogr.OFTString,
    "f_table_name": ogr.OFTString,
    "f_geometry_column": ogr.OFTString,
    "styleName": ogr.OFTString,
    "styleQML": ogr.OFTString,
    "useAsDefault": ogr.OFTInteger,
    "styleSLD": ogr.OFTString,
    "description": ogr.OFTString,
    "owner": ogr.OFTString,
    "ui": ogr.OFTString,
    "update_time": ogr.OFTDateTime,
}


def reprojected(geometries: np.ndarray, source: str, target: str) -> np.ndarray:
    """Transforms geometries into the CRS `target`. An empty target leaves them as they are."""
    if not target or same_crs(source, target):
        return geometries
    return shapely.transform(geometries, lambda points: transform_points(points, source, target))


def read_batches(layer: ogr.Layer, fields: Sequence[str], progress: Progress, geometry: bool = True) -> Iterator[Batch]:
    """Yields the features of an OGR layer in batches. Without `geometry`, the geometries are None."""
    for _, batch in raw_batches(layer, fields, progress, geometry):
        yield Batch(batch.geometries, [decoded(column) for column in batch.columns])


def raw_batches(
    layer: ogr.Layer, fields: Sequence[str], progress: Progress, geometry: bool = True
) -> Iterator[tuple[list[int], Batch]]:
    """As `read_batches`, but with text as bytes, and each batch after its features' ids if the format has any.

    It reads Arrow arrays, which is ten times as fast as reading feature by feature.
    """
    doing = tr("read {path}", path=layer.GetName())
    id_column = layer.GetFIDColumn() or "OGC_FID"
    geometry_column = layer.GetGeometryColumn() or "wkb_geometry"
    maybe_curved = ogr.GT_IsNonLinear(layer.GetGeomType()) or layer.GetGeomType() == ogr.wkbUnknown
    with gdal_errors(doing):
        stream = layer.GetArrowStreamAsNumPy([f"MAX_FEATURES_IN_BATCH={BATCH}"])
    with stream:
        while True:
            progress.check()
            with gdal_errors(doing):
                arrays = stream.GetNextRecordBatch()
                if arrays is None:
                    return
                ids = arrays[id_column].tolist() if id_column in arrays else []
                if geometry and geometry_column in arrays:
                    geometries = _geometries(arrays[geometry_column].tolist(), maybe_curved)
                else:
                    geometries = np.full(len(next(iter(arrays.values()))), None, object)
            yield ids, Batch(geometries, [arrays[name].tolist() for name in fields])


def _geometries(shapes: list[bytes | None], maybe_curved: bool) -> np.ndarray:
    """Turns WKB into shapely geometries, with None for those that are missing or unreadable."""
    if maybe_curved:
        shapes = [_straightened(shape) if shape else None for shape in shapes]
    geometries = shapely.from_wkb([shape or None for shape in shapes], on_invalid="ignore")
    for index in np.flatnonzero(shapely.is_missing(geometries)).tolist():
        if shape := shapes[index]:
            geometries[index] = shapely.from_wkb(_closed(shape), on_invalid="ignore")
    return np.asarray(geometries)


def _straightened(wkb: bytes) -> bytes:
    """Replaces a geometry's arcs, which shapely cannot read, with short straight lines."""
    return bytes(ogr.CreateGeometryFromWkb(wkb).GetLinearGeometry().ExportToWkb())


def _closed(wkb: bytes) -> bytes:
    """Closes a geometry's open rings, as QGIS does. shapely refuses them."""
    geometry = ogr.CreateGeometryFromWkb(wkb)
    geometry.CloseRings()
    return bytes(geometry.ExportToWkb())


def decoded(values: list[Any]) -> list[Any]:
    """A column of `raw_batches` with its text decoded from UTF-8."""
    return [value.decode(errors="replace") if type(value) is bytes else value for value in values]


def _layer_kind(layer: ogr.Layer, has_extent: bool) -> str:
    """Polygon, point, line or table. A layer with geometries of no declared type is taken for polygons."""
    type_name = ogr.GeometryTypeToName(layer.GetGeomType())
    for word, kind in _KINDS.items():
        if word in type_name:
            return kind
    return "polygon" if has_extent else "table"


class VectorFile(Features):
    """One layer of a file, by default the first. It is open only while it is read, so there can be thousands."""

    def __init__(self, path: str | Path, index: int = 0) -> None:
        self.path = str(path)
        self._index = index
        with gdal_errors(tr("open {path} as a vector layer", path=path)):
            dataset = gdal.OpenEx(self.path, gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR)
            self.files = with_companions([self.path, *(dataset.GetFileList() or ())])
            require_whole(self.files)
            self.layer_count = dataset.GetLayerCount()
            if not self.layer_count:
                raise LandsightError(tr("{path} holds no vector layer. Give a file with polygons.", path=path))
            layer = dataset.GetLayer(index)
            has_others = self.layer_count - (dataset.GetLayerByName(_STYLE_TABLE) is not None) > 1
            self.name = layer.GetName() if has_others else Path(path).stem
            crs = layer.GetSpatialRef()
            extent = layer.GetExtent(can_return_null=True)  # x min, x max, y min, y max
            self.crs = crs.ExportToWkt() if crs else ""
            self.bounds = (extent[0], extent[2], extent[1], extent[3]) if extent else None
            self.field_names = [field.name for field in layer.schema]
            self.count = layer.GetFeatureCount()
            self.kind = _layer_kind(layer, has_extent=bool(extent))
            self.qml = stored_style(self.path, layer.GetName())
        self._watch = Watch(self.files)

    def batches(
        self,
        fields: Sequence[str],
        crs: str = "",
        near: Bounds | None = None,
        progress: Progress = SILENT,
        geometry: bool = True,
    ) -> Iterator[Batch]:
        """Yields the features as `Features.batches` describes."""
        with gdal_errors(tr("read {path}", path=self.path)):
            dataset = gdal.OpenEx(self.path, gdal.OF_VECTOR)
            layer = dataset.GetLayer(self._index)
            ignored = [name for name in self.field_names if name not in fields]
            layer.SetIgnoredFields(ignored if geometry or near else [*ignored, "OGR_GEOMETRY"])
            rectangle = transform_bounds(near, crs or self.crs, self.crs) if near else None
            if rectangle:
                layer.SetSpatialFilterRect(*rectangle)
        for batch in read_batches(layer, fields, progress, geometry):
            yield Batch(reprojected(batch.geometries, self.crs, crs), batch.columns)
        self._watch.require_unchanged()


def polygon_layers(path: str) -> list[VectorFile]:
    """Every layer of a file that may hold polygons. A file without one gives its first layer, to be refused later."""
    first = VectorFile(path)
    layers = [first, *(VectorFile(path, index) for index in range(1, first.layer_count))]
    return [layer for layer in layers if layer.kind == "polygon"] or [first]


def vector_files(path: str) -> list[str]:
    """Every file on disk that belongs to a vector layer. Only for a VRT does that take opening it."""
    sources: list[str] = []
    if path.lower().endswith(".vrt"):
        with gdal_errors(tr("list the files of {path}", path=path)):
            sources = gdal.OpenEx(path, gdal.OF_VECTOR).GetFileList() or []
    return with_companions([path, *sources])


def stored_style(path: str, table: str | None) -> str:
    """The QML that QGIS would load with a layer: a GeoPackage's default style, or else the .qml beside the file."""
    if not path.lower().endswith(".gpkg"):
        return qml_beside(path)
    with gdal_errors(tr("read the style in {path}", path=path)):
        dataset = gdal.OpenEx(path, gdal.OF_VECTOR)
        table = table or dataset.GetLayer(0).GetName()
        styles = [row for row in dataset.GetLayerByName(_STYLE_TABLE) or () if row["f_table_name"] == table]
        # Without a default style, QGIS takes the latest.
        styles.sort(key=lambda row: (bool(row["useAsDefault"]), row["update_time"] or ""))
        return str(styles[-1]["styleQML"] or "") if styles else qml_beside(path)


def store_style(path: Path, qml: str) -> None:
    """Makes this the default style of a GeoPackage's one layer, in the table where QGIS looks for it."""
    # The file is a draft, which is flushed to the disk once when it is complete. The option holds in this thread only.
    no_flushing = gdal.config_option("OGR_SQLITE_SYNCHRONOUS", "OFF")
    with gdal_errors(tr("store the layer's style (is the disk full?)")), no_flushing:
        dataset = gdal.OpenEx(str(path), gdal.OF_VECTOR | gdal.OF_UPDATE)
        styled = dataset.GetLayer(0)
        row = {
            "f_table_catalog": "",
            "f_table_schema": "",
            "f_table_name": styled.GetName(),
            "f_geometry_column": styled.GetGeometryColumn(),
            "styleName": "Landsight",
            "styleQML": qml,
            "useAsDefault": True,
            "styleSLD": "",
            "description": "",
            "owner": "",
            "ui": "",
        }
        dataset.StartTransaction()
        styles = _create_style_table(dataset)
        feature = ogr.Feature(styles.GetLayerDefn())
        for name, value in row.items():
            feature[name] = value
        styles.CreateFeature(feature)
        dataset.CommitTransaction()
        dataset.Close()


def _create_style_table(dataset: gdal.Dataset) -> ogr.Layer:
    styles = dataset.CreateLayer(_STYLE_TABLE, geom_type=ogr.wkbNone, options=["FID=id"])
    for name, field_type in _STYLE_FIELDS.items():
        field = ogr.FieldDefn(name, field_type)
        if name == "useAsDefault":
            field.SetSubType(ogr.OFSTBoolean)
        styles.CreateField(field)
    return styles
