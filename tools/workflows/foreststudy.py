"""The workflow that maps a forest by NDVI and by DeepLab, and compares the maps."""

from __future__ import annotations

from qgis.core import QgsProcessingModelChildDependency
from workflow_builder import Builder, result


def build() -> Builder:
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
    bands = flow.borrow("landsight:checkstudy", "RED_BAND", "NIR_BAND")
    model = flow.borrow("landsight:segment", "MODEL")
    bands |= flow.borrow("landsight:segment", "BANDS")
    image |= flow.borrow("landsight:segment", "EXTENT", "WEB_PIXEL_SIZE")
    flow.step("check", "landsight:checkstudy", **image, **truth, **model, **bands)
    about = "A class raster on the image's grid, with its colours and class names."
    ndvi = flow.step(
        "ndvi",
        "landsight:classifyndvi",
        {"OUTPUT": ("ndvi_map", "NDVI map", about)},
        PART="fitting",
        RED_BAND=result("check", "RED_BAND"),
        NIR_BAND=result("check", "NIR_BAND"),
        **image,
        **truth,
    )
    deeplab = flow.step(
        "deeplab",
        "landsight:segment",
        {"OUTPUT": ("deeplab_map", "DeepLab map", about)},
        BANDS=result("check", "BANDS"),
        **image,
        **model,
    )
    # The network takes longest, so it runs only once the fitting has succeeded.
    flow.model.childAlgorithm("deeplab").setDependencies([QgsProcessingModelChildDependency("ndvi")])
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
    return flow
