"""Builds vector outputs from plain values."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, repeat
from typing import Any

import numpy as np
from qgis.core import Qgis, QgsCoordinateReferenceSystem, QgsFeature, QgsField, QgsFields, QgsGeometry, QgsPointXY
from qgis.PyQt.QtCore import QMetaType

from ...core.geo.features import CHUNK
from ...core.progress import Progress
from .layer_features import LayerFeatures
from .styles import Style

_TYPES = {int: QMetaType.Type.LongLong, float: QMetaType.Type.Double, str: QMetaType.Type.QString}


@dataclasses.dataclass(frozen=True)
class Table:
    """A vector output, with or without geometries. Its `features` are read once, so they may be a generator."""

    fields: list[QgsField]
    features: Iterable[QgsFeature]
    wkb_type: Qgis.WkbType = Qgis.WkbType.NoGeometry
    crs: QgsCoordinateReferenceSystem = dataclasses.field(default_factory=QgsCoordinateReferenceSystem)
    style: Style | None = None

    def chunks(self, progress: Progress) -> Iterator[list[QgsFeature]]:
        """Yields the features a chunk at a time, and stops the run between chunks if it has been cancelled."""
        remaining = iter(self.features)
        while chunk := list(islice(remaining, CHUNK)):
            progress.check()
            yield chunk


def field(name: str, kind: type, alias: str = "") -> QgsField:
    """A field for values of the Python type int, float or str."""
    result = QgsField(name, _TYPES[kind])
    result.setAlias(alias)
    return result


def as_qgis_fields(listed: list[QgsField]) -> QgsFields:
    """The fields in the container that QGIS's writers take."""
    result = QgsFields()
    for each in listed:
        result.append(each)
    return result


def fields(**kinds: type) -> list[QgsField]:
    """Fields with the given names and Python types. A trailing _ is dropped, for names such as class."""
    return [field(name.rstrip("_"), kind) for name, kind in kinds.items()]


def rows_of(*columns: np.ndarray) -> Iterator[tuple[Any, ...]]:
    """Turns columns of equal length into rows of plain Python values, with None for NaN.

    >>> list(rows_of(np.array([1, 2]), np.array([0.5, np.nan])))
    [(1, 0.5), (2, None)]
    """
    for start in range(0, len(columns[0]), CHUNK):
        parts = (column[start : start + CHUNK] for column in columns)
        yield from zip(*(_with_nulls(part) for part in parts), strict=True)


def null_unless(known: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A column with `values` where `known` is true, and None elsewhere.

    >>> null_unless(np.array([True, False]), np.array([7, 0])).tolist()
    [7, None]
    """
    column = values.astype(object)
    column[~known] = None
    return column


def _with_nulls(values: np.ndarray) -> list[Any]:
    if values.dtype.kind == "f" and np.isnan(values).any():
        values = null_unless(~np.isnan(values), values)
    return list(values.tolist())


def features(
    rows: Iterable[Sequence[Any]], geometries: Iterable[QgsGeometry | None] = repeat(None)
) -> Iterator[QgsFeature]:
    """Yields one feature for each row of values, with its geometry if there are any."""
    for row, geometry in zip(rows, geometries, strict=False):
        feature = QgsFeature()
        feature.setAttributes(list(row))
        if geometry is not None:
            feature.setGeometry(geometry)
        yield feature


def multipolygons(shapes: np.ndarray) -> Iterator[QgsGeometry]:
    """Turns an array of shapely polygons into 2D QGIS multipolygons. None becomes a null geometry."""
    import shapely

    for start in range(0, len(shapes), CHUNK):
        for wkb in shapely.to_wkb(shapes[start : start + CHUNK], output_dimension=2):
            geometry = QgsGeometry()
            if wkb:
                geometry.fromWkb(wkb)
                geometry.convertToMultiType()
            yield geometry


def point_table(
    point_fields: list[QgsField], rows: Iterable[Sequence[Any]], x: np.ndarray, y: np.ndarray, crs: str, style: Style
) -> Table:
    """A point layer with one point for each row. `x` and `y` are in the units of `crs`, which is WKT."""
    points = (QgsGeometry.fromPointXY(QgsPointXY(*place)) for place in rows_of(x, y))
    return Table(
        fields=point_fields,
        features=features(rows, points),
        wkb_type=Qgis.WkbType.Point,
        crs=QgsCoordinateReferenceSystem.fromWkt(crs),
        style=style,
    )


def kept_fields(layer: LayerFeatures, new_fields: list[QgsField]) -> list[QgsField]:
    """Copies of the layer's own fields. One whose name a new field takes is kept as old_<name>."""
    kept = [QgsField(each) for each in layer.fields]
    new_names = {each.name().lower() for each in new_fields}
    all_names = new_names | {each.name().lower() for each in kept}
    for each in kept:
        if each.name().lower() in new_names:
            while each.name().lower() in all_names:
                each.setName(f"old_{each.name()}")
            each.setAlias("")
    return kept


def annotated(layer: LayerFeatures, columns: Sequence[np.ndarray]) -> Iterator[QgsFeature]:
    """The layer's features, each with its value from every column added.

    Each column has shape (features,), in the order in which the layer was last read.
    """
    rows = rows_of(*columns)
    in_order = True
    for count, (position, feature) in enumerate(layer.read_again()):
        in_order = in_order and position == count
        if not in_order:
            # From here on each row is looked up by itself, which is slower.
            rows = rows_of(*(column[position : position + 1] for column in columns))
        feature.setAttributes([*feature.attributes(), *next(rows)])
        yield feature


def annotated_table(
    layer: LayerFeatures, new_fields: list[QgsField], columns: Sequence[np.ndarray], style: Style
) -> Table:
    """A copy of the layer with `new_fields` added, which hold the values of `columns`."""
    return Table(
        fields=kept_fields(layer, new_fields) + new_fields,
        features=annotated(layer, columns),
        wkb_type=layer.wkb_type,
        crs=layer.qgis_crs,
        style=style,
    )
