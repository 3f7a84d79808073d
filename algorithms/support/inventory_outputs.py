"""The layers and tables that `stands` and `changes` write."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from qgis.core import Qgis, QgsCoordinateReferenceSystem, QgsFeature, QgsField, QgsFieldConstraints

from ...core.geo.grid import Grid
from ...core.inventory.changes import Changes
from ...core.inventory.review import Review
from ...core.inventory.stands import Stands
from ...core.language import tr
from ...core.legend import Legend
from ...core.options import SHARE_PREFIX
from ...core.reports.changes import transition_legend
from ...core.reports.page import translated
from . import styles, tables
from .inventory_styles import class_categories, over_imagery, without_fill
from .layer_features import LayerFeatures
from .tables import Table

_DECIMALS = 6  # of a hectare, this is a square decimetre
# QGIS expressions that give each feature its category.
_TRANSITION = "concat(from_class, '>', to_class)"
_SEVERITY = "CASE WHEN differs >= 0.5 THEN 'most' WHEN differs >= 0.2 THEN 'much' WHEN differs > 0 THEN 'some' END"


def rounded(columns: list[np.ndarray]) -> list[np.ndarray]:
    """Columns whose hectares and shares are short enough to read in an attribute table."""
    return [column.round(_DECIMALS) if column.dtype.kind == "f" else column for column in columns]


def stands_table(stands: Stands, with_confidence: bool) -> Table:
    """The stands, each with its class, hectares and shares, and if asked its mean confidence."""
    aliases = {f"{SHARE_PREFIX}{value}": entry.name for value, entry in translated(stands.pixel_legend).items()}
    fields = tables.fields(class_=int, name=str, area_ha=float)
    fields += [tables.field(name, float, alias) for name, alias in aliases.items()]
    if with_confidence:
        fields.append(tables.field("confidence", float))

    def features() -> Iterator[QgsFeature]:
        for batch in stands.batches():
            columns = [batch.classes, _names(stands.legend, batch.classes), batch.hectares, *batch.shares.T]
            if with_confidence:
                columns.append(batch.confidence)
            yield from tables.features(tables.rows_of(*rounded(columns)), tables.multipolygons(batch.polygons))

    colours = over_imagery("class", class_categories(stands.legend))
    return _polygon_table(fields, features(), stands.regions.grid, styles.with_aliases(colours, aliases))


def changes_table(changes: Changes) -> Table:
    """The change polygons, coloured by their kind."""
    legend = changes.comparison.legend
    fields = tables.fields(from_class=int, to_class=int, from_name=str, to_name=str, area_ha=float)

    def features() -> Iterator[QgsFeature]:
        for batch in changes.batches():
            names = _names(legend, batch.from_classes), _names(legend, batch.to_classes)
            rows = tables.rows_of(*rounded([batch.from_classes, batch.to_classes, *names, batch.hectares]))
            yield from tables.features(rows, tables.multipolygons(batch.polygons))

    values = list(legend)
    categories: list[styles.Category] = [
        (f"{values[row]}>{values[column]}", entry.name, entry.colour)
        for (row, column), entry in transition_legend(changes).items()
    ]
    return _polygon_table(fields, features(), changes.regions.grid, over_imagery(_TRANSITION, categories))


def transition_table(changes: Changes) -> Table:
    """A row for each class before, with its hectares in each class after."""
    legend = changes.comparison.legend
    fields = tables.fields(from_class=int, from_name=str)
    aliases = {f"to_{value}": f"→ {entry.name}" for value, entry in translated(legend).items()}
    fields += [tables.field(name, float, alias) for name, alias in aliases.items()]
    fields.append(tables.field("total_ha", float))
    values = np.array(list(legend))
    rows = tables.rows_of(*rounded([values, _names(legend, values), *changes.matrix.T, changes.matrix.sum(axis=1)]))
    return Table(fields, tables.features(rows), style=styles.with_aliases(lambda _: None, aliases))


def review_table(official: LayerFeatures, review: Review, legend: Legend) -> Table:
    """The official polygons that were compared, with their own attributes. The most contradicted come first."""
    new_fields = tables.fields(rank=int, differs=float, differs_ha=float, checked_ha=float, new_class=int, new_name=str)
    is_ranked = review.ranks > 0
    columns = [
        tables.null_unless(is_ranked, review.ranks),
        review.shares,
        review.contradicted,
        review.compared,
        tables.null_unless(is_ranked, review.other_classes),
        tables.null_unless(is_ranked, _names(legend, review.other_classes)),
    ]
    columns = rounded(columns)
    kept_fields = tables.kept_fields(official, new_fields)
    for field in kept_fields:
        # As the output's key, the layer's own key would put the polygons back in their old order.
        field.setConstraints(QgsFieldConstraints())
    rank_column, share_column = len(kept_fields), len(kept_fields) + 1

    def features() -> Iterator[QgsFeature]:
        # Two passes, so that only the contradicted polygons are held in memory to be sorted.
        ranked = [feature for feature in tables.annotated(official, columns) if feature[rank_column]]
        yield from sorted(ranked, key=lambda feature: feature[rank_column])
        yield from (
            feature
            for feature in tables.annotated(official, columns)
            if not feature[rank_column] and feature[share_column] == 0
        )

    categories: list[styles.Category] = [
        ("most", tr("Half or more contradicted"), "#d7191c"),
        ("much", tr("20 to 50 % contradicted"), "#fd8d3c"),
        ("some", tr("Under 20 % contradicted"), "#fee08b"),
        ("", tr("Not contradicted"), without_fill("#ffffff")),
    ]
    return Table(
        fields=kept_fields + new_fields,
        features=features(),
        wkb_type=official.wkb_type,
        crs=official.qgis_crs,
        style=over_imagery(_SEVERITY, categories),
    )


def _names(legend: Legend, classes: np.ndarray) -> np.ndarray:
    return np.array([legend[value].name for value in classes.tolist()], object)


def _polygon_table(fields: list[QgsField], features: Iterator[QgsFeature], grid: Grid, style: styles.Style) -> Table:
    crs = QgsCoordinateReferenceSystem.fromWkt(grid.crs)
    return Table(fields=fields, features=features, wkb_type=Qgis.WkbType.MultiPolygon, crs=crs, style=style)
