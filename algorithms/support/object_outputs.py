"""The layer and the table that `objectiou` writes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import astuple
from itertools import chain

import shapely
from qgis.core import Qgis, QgsCoordinateReferenceSystem, QgsFeature

from ...core.accuracy.object_job import ObjectScores
from ...core.geo.features import Features
from ...core.labels.classmap import LOWEST_CLASS
from ...core.language import tr
from ...core.rasters.raster import Raster
from . import styles, tables
from .destinations import Table
from .layers import LayerFeatures

_CATEGORY = "if(status = 'matched', if(iou >= 0.9, 'high', if(iou >= 0.75, 'middle', 'low')), status)"


def objects_table(source: Raster | Features, scores: ObjectScores) -> Table:
    new = tables.fields(status=str, obj_class=int, iou=float, giou=float)
    classes = tables.null_unless(scores.mapped.classes >= LOWEST_CLASS, scores.mapped.classes)
    columns = [scores.status, classes, *scores.map_side.scores.T]
    if isinstance(source, LayerFeatures):
        kept, crs = tables.kept_fields(source, new), source.qgis_crs
        mapped = _as_flat_multipolygons(tables.annotated(source, columns))
    else:
        assert isinstance(source, Raster)
        kept, crs = [], QgsCoordinateReferenceSystem.fromWkt(source.grid.crs)
        shown = ~shapely.is_missing(scores.mapped.shapes)
        mapped = tables.features(
            tables.rows_of(*(column[shown] for column in columns)), tables.multipolygons(scores.mapped.shapes[shown])
        )
    values = tables.rows_of(scores.actual.classes[scores.missed], *scores.reference_side.scores[scores.missed].T)
    missed = tables.features(
        ([*[None] * len(kept), "missed", *row] for row in values),
        tables.multipolygons(scores.actual.shapes[scores.missed]),
    )
    categories: list[styles.Category] = [
        ("high", tr("Matched, IoU of 0.9 or more"), "#17466b"),
        ("middle", tr("Matched, IoU of 0.75 to 0.9"), "#4f93c4"),
        ("low", tr("Matched, IoU under 0.75"), "#b5d5ec"),
        ("false", tr("False: only on the map"), "#b3e07b1a"),
        ("missed", tr("Missed: only in the reference"), "#b3c51b7d"),
    ]
    style = styles.categorised(_CATEGORY, categories, tr("Not scored") * bool((scores.status == "ignored").any()))
    return Table(kept + new, chain(mapped, missed), Qgis.WkbType.MultiPolygon, crs, style)


def _as_flat_multipolygons(features: Iterator[QgsFeature]) -> Iterator[QgsFeature]:
    """They share a layer with objects from the reference."""
    for feature in features:
        geometry = feature.geometry()
        if geometry.wkbType() == Qgis.WkbType.Polygon:
            geometry.convertToMultiType()
            feature.setGeometry(geometry)
        elif feature.hasGeometry() and geometry.wkbType() != Qgis.WkbType.MultiPolygon:
            for flat in geometry.coerceToType(Qgis.WkbType.MultiPolygon):
                feature.setGeometry(flat)
        yield feature


def metrics_table(scores: ObjectScores) -> Table:
    fields = tables.fields(
        class_=int, name=str, matched=int, false=int, missed=int, mean_iou=float, rq=float, pq=float, mean_giou=float
    )
    rows = (
        [value, scores.legend[value].name, *(None if math.isnan(figure) else figure for figure in astuple(quality))]
        for value, quality in scores.by_class.items()
    )
    return Table(fields, tables.features(rows))
