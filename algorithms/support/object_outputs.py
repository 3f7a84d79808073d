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
from .layer_features import LayerFeatures
from .tables import Table

# A QGIS expression that gives each object one of the categories in `_style`.
_CATEGORY = "if(status = 'matched', if(iou >= 0.9, 'high', if(iou >= 0.75, 'middle', 'low')), status)"


def objects_table(source: Raster | Features, scores: ObjectScores) -> Table:
    """The map's objects with their scores, followed by the reference's objects that the map missed.

    `source` is the map. If it is a vector layer, its objects keep their attributes.
    """
    new_fields = tables.fields(status=str, obj_class=int, iou=float, giou=float)
    classes = tables.null_unless(scores.mapped.classes >= LOWEST_CLASS, scores.mapped.classes)
    columns = [scores.status, classes, *scores.map_side.scores.T]
    if isinstance(source, LayerFeatures):
        kept_fields = tables.kept_fields(source, new_fields)
        crs = source.qgis_crs
        mapped = _as_flat_multipolygons(tables.annotated(source, columns))
    else:
        kept_fields = []
        crs = QgsCoordinateReferenceSystem.fromWkt(source.grid.crs if isinstance(source, Raster) else source.crs)
        has_shape = ~shapely.is_missing(scores.mapped.shapes)
        rows = tables.rows_of(*(column[has_shape] for column in columns))
        mapped = tables.features(rows, tables.multipolygons(scores.mapped.shapes[has_shape]))
    return Table(
        fields=kept_fields + new_fields,
        features=chain(mapped, _missed_features(scores, len(kept_fields))),
        wkb_type=Qgis.WkbType.MultiPolygon,
        crs=crs,
        style=_style(scores),
    )


def _missed_features(scores: ObjectScores, kept_field_count: int) -> Iterator[QgsFeature]:
    """The reference's objects without a match. They have NULL in the fields that come from the map."""
    nulls = [None] * kept_field_count
    values = tables.rows_of(scores.actual.classes[scores.missed], *scores.reference_side.scores[scores.missed].T)
    rows = ([*nulls, "missed", *row] for row in values)
    return tables.features(rows, tables.multipolygons(scores.actual.shapes[scores.missed]))


def _style(scores: ObjectScores) -> styles.Style:
    """Matched objects are blue, and darker for a higher IoU. The others are translucent (#AARRGGBB)."""
    categories: list[styles.Category] = [
        ("high", tr("Matched, IoU of 0.9 or more"), "#17466b"),
        ("middle", tr("Matched, IoU of 0.75 to 0.9"), "#4f93c4"),
        ("low", tr("Matched, IoU under 0.75"), "#b5d5ec"),
        ("false", tr("False: only on the map"), "#b3e07b1a"),
        ("missed", tr("Missed: only in the reference"), "#b3c51b7d"),
    ]
    any_ignored = (scores.status == "ignored").any()
    return styles.categorised(_CATEGORY, categories, others=tr("Not scored") if any_ignored else "")


def _as_flat_multipolygons(features: Iterator[QgsFeature]) -> Iterator[QgsFeature]:
    """Makes each geometry a 2D multipolygon, because the features share a layer with objects from the reference."""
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
    """One row of counts and scores for each class. An undefined score is NULL."""
    fields = tables.fields(
        class_=int, name=str, matched=int, false=int, missed=int, mean_iou=float, rq=float, pq=float, mean_giou=float
    )
    rows = []
    for value, quality in scores.by_class.items():
        figures = [None if math.isnan(figure) else figure for figure in astuple(quality)]
        rows.append([value, scores.legend[value].name, *figures])
    return Table(fields, tables.features(rows))
