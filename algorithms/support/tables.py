"""Builds vector outputs from plain values."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np
from qgis.core import Qgis, QgsCoordinateReferenceSystem, QgsFeature, QgsField, QgsGeometry, QgsPointXY
from qgis.PyQt.QtCore import QMetaType

from ...core.geo.features import BATCH
from .destinations import Style, Table
from .layers import LayerFeatures

_TYPES = {int: QMetaType.Type.LongLong, float: QMetaType.Type.Double, str: QMetaType.Type.QString}


def field(name: str, kind: type, alias: str = "") -> QgsField:
    made = QgsField(name, _TYPES[kind])
    made.setAlias(alias)
    return made


def fields(**kinds: type) -> list[QgsField]:
    """A trailing _ is dropped, for names such as class."""
    return [field(name.rstrip("_"), kind) for name, kind in kinds.items()]


def rows_of(*columns: np.ndarray) -> Iterator[tuple[Any, ...]]:
    """Plain Python values with None for NaN, a batch at a time."""
    for start in range(0, len(columns[0]), BATCH):
        parts = (column[start : start + BATCH] for column in columns)
        yield from zip(*(_with_nulls(part) for part in parts), strict=True)


def null_unless(known: np.ndarray, values: np.ndarray) -> np.ndarray:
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
    for row, geometry in zip(rows, geometries, strict=False):
        feature = QgsFeature()
        feature.setAttributes(list(row))
        if geometry is not None:
            feature.setGeometry(geometry)
        yield feature


def multipolygons(shapes: np.ndarray) -> Iterator[QgsGeometry]:
    import shapely

    for start in range(0, len(shapes), BATCH):
        for wkb in shapely.to_wkb(shapes[start : start + BATCH], output_dimension=2):
            geometry = QgsGeometry()
            if wkb:
                geometry.fromWkb(wkb)
                geometry.convertToMultiType()
            yield geometry


def point_table(
    new: list[QgsField], rows: Iterable[Sequence[Any]], x: np.ndarray, y: np.ndarray, crs: str, style: Style
) -> Table:
    points = (QgsGeometry.fromPointXY(QgsPointXY(*place)) for place in rows_of(x, y))
    return Table(new, features(rows, points), Qgis.WkbType.Point, QgsCoordinateReferenceSystem.fromWkt(crs), style)


def kept_fields(layer: LayerFeatures, new: list[QgsField]) -> list[QgsField]:
    """The layer's own. One whose name a new field takes is kept as old_<name>."""
    taken, kept = {each.name().lower() for each in new}, [QgsField(each) for each in layer.fields]
    names = {each.name().lower() for each in kept} | taken
    for each in kept:
        if each.name().lower() in taken:
            while each.name().lower() in names:
                each.setName(f"old_{each.name()}")
            each.setAlias("")
    return kept


def annotated(layer: LayerFeatures, columns: Sequence[np.ndarray]) -> Iterator[QgsFeature]:
    """The layer's features, each with its value from every column added."""
    rows, expected = rows_of(*columns), 0
    for position, feature in layer.again():
        if position != expected:
            rows, expected = rows_of(*(column[position : position + 1] for column in columns)), -1
        feature.setAttributes([*feature.attributes(), *next(rows)])
        expected += expected >= 0
        yield feature


def annotated_table(layer: LayerFeatures, new: list[QgsField], columns: Sequence[np.ndarray], style: Style) -> Table:
    return Table(kept_fields(layer, new) + new, annotated(layer, columns), layer.wkb_type, layer.qgis_crs, style)
