"""The workflow that maps a forest by each method that suits the image, and compares the maps."""

from __future__ import annotations

from qgis.core import QgsApplication
from workflow_builder import Builder

_STEP = "landsight:comparemethods"
_INPUTS = (
    "INPUT", "REFERENCE", "FIELD", "CLASS_MAP", "RED_BAND", "NIR_BAND", "MODEL", "BANDS", "EXTENT", "WEB_PIXEL_SIZE",
)  # fmt: skip
_OUTPUTS = ("NDVI_MAP", "DEEPLAB_MAP", "LEARN_MAP", "REPORT", "METRICS")


def build() -> Builder:
    flow = Builder(
        "Forest study",
        "The study of Choi et al. 2019, on any imagery: maps forest types by NDVI, by DeepLab and by learning from the "
        "reference, and compares the maps on ground that none of them learnt from. A method that does not suit the "
        "image is left out, and the report says why.",
    )
    algorithm = QgsApplication.processingRegistry().algorithmById(_STEP)
    definitions = [algorithm.parameterDefinition(name) for name in _OUTPUTS]
    keep = {each.name(): (each.name().lower(), each.description(), each.help()) for each in definitions}
    flow.step("study", _STEP, keep, **flow.borrow(_STEP, *_INPUTS))
    return flow
