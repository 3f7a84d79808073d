"""The algorithm landsight:samplepoints."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..core.options import DEFAULT_POINTS, DESIGNS, MAX_POINTS
from .support import parameters
from .support.base import Algorithm
from .support.form import Form, Source

if TYPE_CHECKING:
    from .support.run import Run


class SamplePoints(Algorithm):
    """Draws random points on a class map, for the user to label."""

    title = "Draw sample points"
    section = "accuracy"
    keywords = "sample,stratified,random,points,accuracy,olofsson"
    summary = (
        "Draws random points on a class map for you to label, as a reference for 'Assess a map'.",
        "Then choose Plugins > Landsight > Label sample points, and press one key for each point. The points carry "
        "their design, so the assessment weights them rightly. They come in random order, so you may stop early.",
    )

    def define(self, form: Form) -> None:
        form.raster("INPUT", "Map", "The class raster to sample.")
        form.number(
            "POINTS",
            "Points",
            "How many points to draw, at most one to a pixel.",
            default=DEFAULT_POINTS,
            least=1,
            most=MAX_POINTS,
        )
        form.choice(
            "DESIGN",
            "Design",
            "'stratified' shares the points among the map's classes by area, with a minimum for rare "
            "ones. 'simple' treats all pixels alike.",
            DESIGNS,
        )
        form.advanced()
        form.number(
            "STANDARD_ERROR",
            "Target standard error",
            "Of overall accuracy, such as 0.01. If set, it decides the number of points.",
            default=None,
            least=0.0001,
            most=0.5,
        )
        form.text(
            "EXPECTED_ACCURACY",
            "Expected user's accuracy",
            "For the target standard error: one value, or one for each class in rising order. The default is 0.8.",
        )
        form.number(
            "MINIMUM",
            "Fewest points in a class",
            "The default is 50, or fewer where there are not enough points for that.",
            default=None,
            least=2,
            most=MAX_POINTS,
        )
        parameters.seed(form)
        form.sink(
            "OUTPUT",
            "Points to label",
            "Points with an empty label field. Save them to a GeoPackage to keep the form.",
            Source.VectorPoint,
        )
        form.returns(float, POINTS="Points")

    def work(self, run: Run) -> dict[str, Any]:
        from ..core.accuracy import points
        from ..core.accuracy.points import Plan, draw_points
        from ..core.geo.ground import pixel_size
        from .support import tables
        from .support.labelling_style import labelling_style

        raster = run.raster()
        plan = Plan(
            standard_error=run.number("STANDARD_ERROR"),
            expected_accuracy=run.numbers("EXPECTED_ACCURACY") or Plan.expected_accuracy,
            design=run.text("DESIGN"),
            points=run.integer("POINTS"),
            minimum=run.optional_integer("MINIMUM"),
            seed=run.integer("SEED"),
        )
        drawn = draw_points(raster, plan, run.progress)

        fields = tables.fields(**{points.NUMBER: int, points.LABEL: int, points.UNSURE: int, points.DESIGN: str})
        fields += tables.fields(**{points.STRATUM: int, points.STRATUM_SHARE: float, points.PIXEL: str})
        numbered = enumerate(tables.rows_of(drawn.x, drawn.y, drawn.strata, drawn.shares), 1)
        # The label is left empty, for the user to fill in.
        rows = (
            [number, None, 0, plan.design, stratum, share, points.pixel_outline(x, y, raster.grid)]
            for number, (x, y, stratum, share) in numbered
        )
        style = labelling_style(drawn.legend, pixel_metres=max(pixel_size(raster.grid) or [0]))
        run.destinations.write("OUTPUT", tables.point_table(fields, rows, drawn.x, drawn.y, raster.grid.crs, style))
        return {"POINTS": len(drawn.x)}
