"""The algorithm landsight:comparemaps."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..core.errors import LandsightError
from ..core.language import tr
from .support import parameters, report_image
from .support.base import Algorithm
from .support.form import Form, Source

if TYPE_CHECKING:
    from .support.run import Run


class CompareMaps(Algorithm):
    """Scores several class maps against one reference, and tests their differences."""

    title = "Compare maps"
    section = "accuracy"
    keywords = "accuracy,comparison,mcnemar,iou,giou,error matrix"
    summary = (
        "Scores several maps on the same pixels and the same points, and tests whether their differences are real.",
        "It gives areas and accuracies by method and class, like Tables 1 and 2 of Choi et al. 2019. Classes are "
        "paired by their names. The maps are compared on the first one's grid, where all of them have data and none "
        "of their models learnt.",
    )

    def define(self, form: Form) -> None:
        form.layers(
            "MAPS", "Maps", "Two or more class rasters. The report calls them by their layer names.", Source.Raster
        )
        parameters.assessment_inputs(form)
        form.text(
            "NAMES", "Names of the maps", "Names to use in the report instead of the layer names, separated by commas."
        )
        report_image.declare(form)
        form.report("One self-contained page with the matrices, the figures and what was left out.")
        parameters.assessment_tables(form)

    def work(self, run: Run) -> dict[str, Any]:
        from dataclasses import replace

        from ..core.accuracy.assessment import assess
        from .support.accuracy_outputs import write_assessment

        maps = run.rasters("MAPS")
        names = run.names("NAMES", known=())
        if len(maps) < 2:
            raise LandsightError(tr("MAPS needs two maps or more. For one, use 'Assess a map' (landsight:assess)."))
        if names and len(names) != len(maps):
            raise LandsightError(
                tr(
                    "There are {maps} MAPS and {names} different NAMES. Give one name for each.",
                    maps=len(maps),
                    names=len(names),
                )
            )
        if names:
            maps = [replace(raster, name=name) for raster, name in zip(maps, names, strict=True)]

        image = report_image.read(run, maps, maps[0].grid)
        assessment = assess(maps, run.layer("REFERENCE"), parameters.read_assessment(run), progress=run.progress)
        write_assessment(run, assessment, image)
        for index, result in enumerate(assessment.maps if assessment.legend else ()):
            figures = assessment.headline(index)
            run.progress.info(
                tr(
                    "{name}: overall accuracy {accuracy:.3f}, mean IoU {iou:.3f}.",
                    name=result.name,
                    accuracy=figures["OVERALL_ACCURACY"],
                    iou=figures["MEAN_IOU"],
                )
            )
        return {}
