"""The algorithm landsight:assess."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .support import parameters, report_image
from .support.base import Algorithm
from .support.form import Form, Source

if TYPE_CHECKING:
    from .support.run import Run


class Assess(Algorithm):
    """Scores one class map against a reference."""

    title = "Assess a map"
    section = "accuracy"
    keywords = "accuracy,confusion,error matrix,kappa,iou,giou,validation,egis"
    summary = (
        "Scores a class map against a reference: error matrix, accuracies, kappa, IoU, GIoU and areas, side by side.",
        "A raster or polygons are compared on every pixel and on random points, which give 95 % intervals. Labelled "
        "points are weighted by area: by their own design if they come from 'Draw sample "
        "points', otherwise by map class.",
        "Classes are paired by their names, in English or Korean, and else by their numbers. EGIS sheets and Korea's "
        "forest-type map are recognised. Ground that the map's model learnt from is not scored.",
    )

    def define(self, form: Form) -> None:
        form.raster("INPUT", "Map", "The class raster to assess.")
        parameters.assessment_inputs(form)
        parameters.scheduler(form)
        report_image.declare(form)
        form.report("One self-contained page with the matrices, the figures and what was left out.")
        parameters.assessment_tables(form)
        form.sink(
            "SAMPLE",
            "Sample points",
            "The points, with their class on the map and in the reference.",
            Source.VectorPoint,
            optional=True,
        )
        form.raster_output(
            "DISAGREEMENT",
            "Disagreement",
            "1 where the map differs from the reference, and 0 where they agree.",
            optional=True,
        )
        form.returns(
            float,
            OVERALL_ACCURACY="Overall accuracy",
            KAPPA="Kappa",
            MEAN_IOU="Mean IoU",
            MEAN_GIOU="Mean GIoU",
            POINT_ACCURACY="Share of the points that agree",
            AREA_WEIGHTED_ACCURACY="Overall accuracy from the points, weighted by area",
        )

    def work(self, run: Run) -> dict[str, Any]:
        from ..core.accuracy.assessment import assess
        from .support.accuracy_outputs import write_assessment

        settings = parameters.read_assessment(run)
        image = report_image.read(run, [run.raster()], run.raster().grid)
        disagreement = run.destinations.optional_draft("DISAGREEMENT")
        with run.cluster() as cluster:
            assessment = assess([run.raster()], run.layer("REFERENCE"), settings, disagreement, run.progress, cluster)
        write_assessment(run, assessment, image)
        return assessment.headline()
