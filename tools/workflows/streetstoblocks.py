"""The workflow that cuts blocks from street centre lines."""

from __future__ import annotations

from qgis.core import (
    Qgis,
    QgsExpression,
    QgsProcessingParameterExpression,
    QgsProcessingParameterFeatureSource,
)
from workflow_builder import Builder, formula, given

FOOTPATHS = "'footway', 'path', 'steps', 'cycleway', 'trail', 'track', 'service', 'corridor', 'platform', 'elevator'"


def build() -> Builder:
    flow = Builder(
        "Streets to blocks",
        "Cuts blocks from street centre lines: the areas that streets, railways and water enclose.",
    )
    flow.take(
        QgsProcessingParameterFeatureSource("STREETS", "Streets", [Qgis.ProcessingSourceType.VectorLine]),
        "Street centre lines, in any CRS.",
    )
    flow.take(
        QgsProcessingParameterExpression(
            "FILTER", "Streets that bound blocks", f"coalesce(attribute('highway'), '') NOT IN ({FOOTPATHS})", "STREETS"
        ),
        "The default leaves out OpenStreetMap's footpaths and service roads, and keeps every line of other data.",
    )
    others = flow.borrow("landsight:cutblocks", "BOUNDARY", "RAILWAYS", "WATER", "WIDTH", "MIN_AREA", "MIN_WIDTH")
    # QGIS passes no default to a step when a script leaves an input out.
    quoted = QgsExpression.quotedString(flow.model.parameterDefinition("FILTER").defaultValue())
    layer = flow.step(
        "streets",
        "native:extractbyexpression",
        INPUT=given("STREETS"),
        EXPRESSION=formula(f"coalesce(@FILTER, {quoted})"),
    )
    keep = {"OUTPUT": ("blocks", "Blocks", "Numbered block polygons, in the streets' CRS.")}
    flow.step("cut", "landsight:cutblocks", keep, STREETS=layer, **others)
    return flow
