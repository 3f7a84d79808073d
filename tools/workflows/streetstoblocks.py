"""The workflow that cuts blocks from street centre lines."""

from __future__ import annotations

from qgis.core import (
    Qgis,
    QgsExpression,
    QgsProcessingParameterExpression,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterNumber,
)
from workflow_builder import Builder, formula, given

FOOTPATHS = "'footway', 'path', 'steps', 'cycleway', 'trail', 'track', 'service', 'corridor', 'platform', 'elevator'"


def build() -> Builder:
    flow = Builder(
        "Streets to blocks",
        "Cuts blocks from street centre lines: the areas that streets enclose, less half a street's width.",
    )
    number = Qgis.ProcessingNumberParameterType.Double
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
    flow.take(
        QgsProcessingParameterNumber("WIDTH", "Street width (m)", number, 8, minValue=0),
        "Half of this is taken off every side of a block.",
    )
    flow.take(
        QgsProcessingParameterNumber("MIN_AREA", "Smallest block (m²)", number, 200, minValue=0),
        "Smaller pieces, such as traffic islands, are dropped.",
    )
    # QGIS passes no default to a step when a script leaves an input out.
    quoted = QgsExpression.quotedString(flow.model.parameterDefinition("FILTER").defaultValue())
    layer = flow.step(
        "streets",
        "native:extractbyexpression",
        INPUT=given("STREETS"),
        EXPRESSION=formula(f"coalesce(@FILTER, {quoted})"),
    )
    layer = flow.step("enclosed", "native:polygonize", INPUT=layer, KEEP_FIELDS=False)
    # Widths and areas are in metres whatever the streets' CRS, so the work is done in their UTM zone.
    layer = flow.step("degrees", "native:reprojectlayer", INPUT=layer, TARGET_CRS="EPSG:4326")
    zone = "'EPSG:' || coalesce(try(32601 + floor((@Degrees_OUTPUT_minx + 180) / 6) % 60), 32601)"
    layer = flow.step("metres", "native:reprojectlayer", INPUT=layer, TARGET_CRS=formula(zone))
    layer = flow.step("inset", "native:buffer", INPUT=layer, DISTANCE=formula("-coalesce(@WIDTH, 8) / 2"), JOIN_STYLE=1)
    layer = flow.step("parts", "native:multiparttosingleparts", INPUT=layer)
    layer = flow.step(
        "large",
        "native:extractbyexpression",
        INPUT=layer,
        EXPRESSION=formula("'area(@geometry) > ' || coalesce(@MIN_AREA, 200)"),
    )
    layer = flow.step("back", "native:reprojectlayer", INPUT=layer, TARGET_CRS=given("STREETS"))
    keep = {"OUTPUT": ("blocks", "Blocks", "Numbered block polygons, in the streets' CRS.")}
    flow.step("numbered", "native:addautoincrementalfield", keep, INPUT=layer, FIELD_NAME="block", START=1)
    return flow
