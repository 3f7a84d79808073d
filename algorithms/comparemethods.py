"""The algorithm landsight:comparemethods."""

from __future__ import annotations

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qgis.core import Qgis

from ..core.language import tr
from .support import parameters
from .support.base import Algorithm
from .support.extent import add_extent, add_web_pixel_size
from .support.form import ONNX_FILES, Form

if TYPE_CHECKING:
    from .support.run import Run


class CompareMethods(Algorithm):
    """The work of the workflow Forest study. It is offered in the Modeler only.

    It is one step, because the Modeler cannot join branches of which any may be left out.
    """

    title = "Compare mapping methods"
    section = "mapping"
    keywords = "forest,study,workflow,ndvi,deeplab,learn,compare"
    summary = (
        "Maps forest types by NDVI, by a network and by learning from the reference, and compares the maps.",
        "A method that does not suit the image is left out, and the report says why. NDVI and learning see the "
        "reference on one colour of a checkerboard over the image, and all the maps are scored on the other.",
    )

    def flags(self) -> Any:
        """QGIS calls this to learn where to offer the algorithm."""
        return super().flags() | Qgis.ProcessingAlgorithmFlag.HideFromToolbox

    def define(self, form: Form) -> None:
        form.raster("INPUT", "Image", "The imagery to map, with any bands and any pixel size.")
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
        about = "A class raster on the image's grid, with its colours and class names."
        only_if = "A class raster. It is written only if this method suits the image."
        form.raster_output("NDVI_MAP", "NDVI map", only_if)
        form.raster_output("DEEPLAB_MAP", "DeepLab map", only_if)
        form.raster_output("LEARN_MAP", "Learn map", about, optional=True)
        self.parameterDefinition("LEARN_MAP").setCreateByDefault(True)
        form.report("One self-contained page with the matrices, the figures and what was left out.")
        parameters.assessment_tables(form)

    def work(self, run: Run) -> dict[str, Any]:
        from ..core.geo.session import close_handles
        from ..core.learning.study import LEARN, NDVI, NETWORK, Study, run_study
        from .support.accuracy_outputs import write_assessment

        study = Study(
            image=run.raster(),
            reference=run.layer("REFERENCE"),
            field=run.text("FIELD"),
            class_map=run.class_map(),
            model=run.path("MODEL"),
            bands=run.integers("BANDS"),
            red=run.optional_integer("RED_BAND"),
            nir=run.optional_integer("NIR_BAND"),
        )
        outputs = {NDVI: "NDVI_MAP", NETWORK: "DEEPLAB_MAP", LEARN: "LEARN_MAP"}
        destinations = run.destinations
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            stack.callback(close_handles)  # Windows cannot delete an open file.
            maps = {key: destinations.optional_draft(name) or folder / f"{key}.tif" for key, name in outputs.items()}
            assessment = run_study(study, maps, folder, run.progress)
            write_assessment(run, assessment, study.image)
        for method in outputs.keys() - {result.name for result in assessment.maps}:
            destinations.withdraw(outputs[method])
        for index, result in enumerate(assessment.maps if assessment.legend else ()):
            run.progress.info(
                tr("{name}: mean IoU {iou:.3f}.", name=result.name, iou=assessment.headline(index)["MEAN_IOU"])
            )
        return {}
