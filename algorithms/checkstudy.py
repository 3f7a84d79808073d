"""The algorithm landsight:checkstudy."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from qgis.core import Qgis

from .support import parameters
from .support.base import Algorithm
from .support.extent import add_extent, add_web_pixel_size
from .support.form import ONNX_FILES, Form

if TYPE_CHECKING:
    from .support.run import Run


class CheckStudy(Algorithm):
    """The first step of the workflow Forest study. It is offered in the Modeler only."""

    title = "Check a forest study"
    section = "preparation"
    keywords = "forest,study,workflow,bands,check"
    summary = (
        "Checks that an image, a reference and a model suit each other, before any map is made.",
        "It is the first step of Forest study. Give the bands once, for NDVI or for the network, and it returns them "
        "for both.",
    )

    def flags(self) -> Any:
        """QGIS calls this to learn where to offer the algorithm."""
        return super().flags() | Qgis.ProcessingAlgorithmFlag.HideFromToolbox

    def define(self, form: Form) -> None:
        form.raster("INPUT", "Image", "Imagery with a red and a near-infrared band.")
        form.layer(
            "REFERENCE",
            "Reference",
            "A class raster or land-cover polygons, such as an EGIS sheet, that cover some of the image.",
        )
        parameters.class_field(form)
        parameters.class_map(form)
        form.file("MODEL", "Model", "The network of the study. Leave it empty for the shipped model.", ONNX_FILES)
        parameters.model_bands(form)
        add_extent(form)
        form.advanced()
        add_web_pixel_size(form)
        form.band("RED_BAND", "Red band", "Leave it unset where the image names its bands, or BANDS is set.")
        form.band("NIR_BAND", "Near-infrared band", "Leave it unset where the image names its bands, or BANDS is set.")
        form.returns(float, RED_BAND="Red band", NIR_BAND="Near-infrared band")
        form.returns(str, BANDS="Bands, in the model's order")

    def work(self, run: Run) -> dict[str, Any]:
        from ..core.inference.predictor import ModelSettings
        from ..core.inference.study import StudyBands, check_study
        from ..core.labels.reference import open_reference

        image, table = run.raster(), run.class_map()
        reference = open_reference(run.layer("REFERENCE"), image, run.text("FIELD"), run.progress.part(0, 0.3))
        codes = reference.codes(run.progress.part(0.3, 0.6))
        given = StudyBands(run.optional_integer("RED_BAND"), run.optional_integer("NIR_BAND"), run.integers("BANDS"))
        bands = check_study(image, codes, table, ModelSettings(model=run.path("MODEL")), given, run.progress)
        return {"RED_BAND": bands.red, "NIR_BAND": bands.nir, "BANDS": ",".join(map(str, bands.network)) or None}
