"""Vector files through OGR."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import shapely
from osgeo import gdal, ogr

from ..geo.features import BATCH, Batch, Features
from ..geo.grid import Bounds
from ..geo.ground import same_crs, transform_bounds, transform_points
from ..geo.session import gdal_errors
from ..progress import SILENT, Progress

_KINDS = {"Polygon": "polygon", "Surface": "polygon", "Point": "point", "Line": "line", "Curve": "line"}


def reprojected(geometries: np.ndarray, source: str, target: str) -> np.ndarray:
    if not target or same_crs(source, target):
        return geometries
    return shapely.transform(geometries, lambda points: transform_points(points, source, target))


def read_batches(layer: ogr.Layer, fields: Sequence[str], progress: Progress) -> Iterator[Batch]:
    """By Arrow arrays, which is ten times as fast as feature by feature."""
    doing, column = f"read {layer.GetName()}", layer.GetGeometryColumn() or "wkb_geometry"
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
                shapes = arrays[column].tolist()
                if maybe_curved:
                    shapes = [
                        s and bytes(ogr.CreateGeometryFromWkb(s).GetLinearGeometry().ExportToWkb()) for s in shapes
                    ]
            columns = [
                [v.decode(errors="replace") if type(v) is bytes else v for v in arrays[name].tolist()]
                for name in fields
            ]
            yield Batch(shapely.from_wkb([shape or None for shape in shapes], on_invalid="ignore"), columns)


class VectorFile(Features):
    """The first layer of a file. It is open only while it is read, so there can be thousands."""

    def __init__(self, path: str | Path) -> None:
        self.path, self.name = str(path), Path(path).stem
        with gdal_errors(f"open {path} as a vector layer"):
            dataset = gdal.OpenEx(self.path, gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR)
            layer = dataset.GetLayer(0)
            crs, extent = layer.GetSpatialRef(), layer.GetExtent(can_return_null=True)
            self.crs = crs.ExportToWkt() if crs else ""
            self.bounds = extent and (extent[0], extent[2], extent[1], extent[3])
            self.field_names = [field.name for field in layer.schema]
            self.count = layer.GetFeatureCount()
            self.files = dataset.GetFileList() or []
            geometry = ogr.GeometryTypeToName(layer.GetGeomType())
            self.kind = next(
                (kind for word, kind in _KINDS.items() if word in geometry), "polygon" if extent else "table"
            )

    def batches(
        self,
        fields: Sequence[str],
        crs: str = "",
        near: Bounds | None = None,
        progress: Progress = SILENT,
        geometry: bool = True,
    ) -> Iterator[Batch]:
        with gdal_errors(f"read {self.path}"):
            dataset = gdal.OpenEx(self.path, gdal.OF_VECTOR)
            layer = dataset.GetLayer(0)
            layer.SetIgnoredFields([name for name in self.field_names if name not in fields])
            if near and (rectangle := transform_bounds(near, crs or self.crs, self.crs)):
                layer.SetSpatialFilterRect(*rectangle)
        for batch in read_batches(layer, fields, progress):
            yield Batch(reprojected(batch.geometries, self.crs, crs), batch.columns)


def files_within(path: Path, suffixes: tuple[str, ...]) -> list[str]:
    """Paths that GDAL can open for the files in a folder or a zip, with zips inside either opened too."""

    def walk(root: str) -> Iterator[str]:
        for name in sorted(gdal.ReadDirRecursive(root) or ()):
            if Path(name).name.startswith("._"):  # macOS's shadow files
                continue
            if name.lower().endswith(".zip"):
                yield from walk(f"/vsizip/{{{root}/{name}}}")
            elif name.lower().endswith(suffixes):
                yield f"{root}/{name}"

    with gdal_errors(f"list {path}"):
        return list(walk(str(path) if path.is_dir() else f"/vsizip/{{{path}}}"))


def store_style(path: Path, qml: str) -> None:
    """Makes this the default style of a GeoPackage's one layer, in the table where QGIS looks for it."""
    with gdal_errors("store the layer's style (is the disk full?)"):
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
        } | dict.fromkeys(("styleSLD", "description", "owner", "ui"), "")
        dataset.StartTransaction()
        styles = dataset.CreateLayer("layer_styles", geom_type=ogr.wkbNone, options=["FID=id"])
        for name in (*row, "update_time"):
            field = ogr.FieldDefn(
                name, {"useAsDefault": ogr.OFTInteger, "update_time": ogr.OFTDateTime}.get(name, ogr.OFTString)
            )
            field.SetSubType(ogr.OFSTBoolean if name == "useAsDefault" else ogr.OFSTNone)
            styles.CreateField(field)
        feature = ogr.Feature(styles.GetLayerDefn())
        for name, value in row.items():
            feature[name] = value
        styles.CreateFeature(feature)
        dataset.CommitTransaction()
        dataset.Close()
