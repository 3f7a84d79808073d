"""Writes the Modeler workflows in models/. They can also be opened and changed in the Modeler itself."""

from __future__ import annotations

import sys
from typing import Any

from headless import start_qgis
from qgis.core import (
    Qgis,
    QgsApplication,
    QgsExpression,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProcessingModelOutput,
    QgsProcessingModelParameter,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterExpression,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterNumber,
)
from qgis.PyQt.QtCore import QPointF

from landsight.core.package import MODELS

Source = QgsProcessingModelChildParameterSource
given, result, formula = Source.fromModelParameter, Source.fromChildOutput, Source.fromExpression
FOOTPATHS = "'footway', 'path', 'steps', 'cycleway', 'trail', 'track', 'service', 'corridor', 'platform', 'elevator'"


class Builder:
    def __init__(self, title: str, summary: str) -> None:
        self.model, self._help = QgsProcessingModelAlgorithm(title, "Workflows"), {"ALG_DESC": summary}
        self._order: list[str] = []

    def take(self, definition: QgsProcessingParameterDefinition, help_text: str) -> None:
        component = QgsProcessingModelParameter(definition.name())
        component.setPosition(QPointF(130, 60 + 80 * len(self.model.parameterComponents())))
        self.model.addModelParameter(definition, component)
        self._order.append(definition.name())
        self._help[definition.name()] = help_text

    def borrow(self, algorithm: str, *names: str, help_text: str = "") -> dict[str, Source]:
        """Inputs that are just an algorithm's own."""
        for name in names:
            definition = QgsApplication.processingRegistry().algorithmById(algorithm).parameterDefinition(name).clone()
            if help_text:
                definition.setFlags(definition.flags() & ~Qgis.ProcessingParameterFlag.Optional)
            self.take(definition, help_text or definition.help())
        return {name: given(name) for name in names}

    def step(
        self, name: str, algorithm: str, keep: dict[str, tuple[str, str, str]] | None = None, **values: Any
    ) -> Source:
        """`keep` makes outputs of the step outputs of the workflow: a name, a title and help for each."""
        child, row = QgsProcessingModelChildAlgorithm(algorithm), len(self.model.childAlgorithms())
        child.setChildId(name)
        child.setDescription(name.capitalize())
        child.setPosition(QPointF(500, 80 + 150 * row))
        for key, value in values.items():
            items = value if isinstance(value, list) else [value]
            child.addParameterSources(key, [v if isinstance(v, Source) else Source.fromStaticValue(v) for v in items])
        outputs = {}
        for index, (key, (output_name, title, help_text)) in enumerate((keep or {}).items()):
            output = outputs[output_name] = QgsProcessingModelOutput(output_name, title)
            output.setChildId(name)
            output.setChildOutputName(key)
            output.setPosition(QPointF(820, 110 + 150 * row + 60 * index))
            self._help[output_name] = help_text
        child.setModelOutputs(outputs)
        self.model.addChildAlgorithm(child)
        return result(name, "OUTPUT")

    def save(self, name: str) -> None:
        self.model.setParameterOrder(self._order)
        self.model.updateDestinationParameters()
        self.model.setHelpContent(self._help)
        valid, problems = self.model.validate()
        if not valid or not self.model.toFile(str(MODELS / f"{name}.model3")):
            sys.exit(f"{name}: {problems}")


def forest_study() -> None:
    flow = Builder(
        "Forest study: NDVI against DeepLab",
        "The study of Choi et al. 2019: maps forest types by NDVI and by DeepLab, and compares the two maps. The NDVI "
        "thresholds are fitted on one colour of a checkerboard over the image, and both maps are scored on the other.",
    )
    image = flow.borrow("landsight:segment", "INPUT")
    truth = flow.borrow(
        "landsight:classifyndvi",
        "REFERENCE",
        help_text="A class raster or land-cover polygons, such as an EGIS sheet, that cover some of the image.",
    )
    flow.model.parameterDefinition("REFERENCE").setDescription("Reference")
    truth |= flow.borrow("landsight:classifyndvi", "FIELD", "CLASS_MAP")
    bands = flow.borrow("landsight:classifyndvi", "RED_BAND", "NIR_BAND")
    network = flow.borrow("landsight:segment", "MODEL", "BANDS")
    about = "A class raster on the image's grid, with its colours and class names."
    ndvi = flow.step(
        "ndvi",
        "landsight:classifyndvi",
        {"OUTPUT": ("ndvi_map", "NDVI map", about)},
        PART="fitting",
        **image,
        **truth,
        **bands,
    )
    deeplab = flow.step(
        "deeplab", "landsight:segment", {"OUTPUT": ("deeplab_map", "DeepLab map", about)}, **image, **network
    )
    keep = {
        "REPORT": ("report", "Report", "One self-contained page with the matrices, the figures and what was left out."),
        "METRICS": (
            "metrics",
            "Metrics",
            "Every figure of the report, one to a row, with its standard error and 95 % interval where it has them.",
        ),
    }
    flow.step(
        "compare", "landsight:comparemaps", keep, MAPS=[ndvi, deeplab], NAMES="NDVI,DeepLab", PART="scoring", **truth
    )
    flow.save("foreststudy")


def streets_to_blocks() -> None:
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
    flow.save("streetstoblocks")


def block_types() -> None:
    flow = Builder(
        "Blocks and land cover to block types",
        "Counts the land cover in each block, and sorts the blocks into types by HSBD K-means.",
    )
    cover = flow.borrow("landsight:blockhistograms", "BLOCKS", "COVER", "FIELD", "CLASS_MAP")
    settings = flow.borrow("landsight:hsbdkmeans", "DISSIMILARITY", "PRESET", "CLUSTERS", "SEED")
    histograms = flow.step("histograms", "landsight:blockhistograms", **cover)
    keep = {
        "OUTPUT": ("block_types", "Block types", "The blocks with their cluster and their distance to its centre."),
        "REPORT": ("report", "Report", "The map, each cluster's composition and size, the dendrogram and any scores."),
    }
    flow.step("types", "landsight:hsbdkmeans", keep, INPUT=histograms, **settings)
    flow.save("blocktypes")


if __name__ == "__main__":
    application = start_qgis()
    forest_study()
    streets_to_blocks()
    block_types()
