"""The algorithm landsight:changes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..core.errors import LandsightError
from ..core.language import tr
from .support import inventory_parameters, parameters, report_image
from .support.base import Algorithm
from .support.form import Form, Source

if TYPE_CHECKING:
    from .support.layer_features import LayerFeatures
    from .support.run import Run


class Changes(Algorithm):
    """Finds where the class has changed between two maps, or between an official layer and a map."""

    title = "Changes between two maps"
    section = "inventory"
    keywords = "change,change detection,transition,from-to,loss,gain,deforestation,update,area,hectares,변화,면적,갱신"
    summary = (
        "Finds where the class has changed between two maps, or between an official layer and a new map.",
        "It gives from-to polygons and a transition table in hectares. Slivers that a small shift between the layers "
        "makes are no change, and nor is anything below the minimum area.",
        "An error in either layer looks like a change too. Check the polygons against the imagery.",
    )

    def define(self, form: Form) -> None:
        form.layer("BEFORE", "Before", "The earlier map: a class raster, or polygons such as an EGIS sheet or 임상도.")
        parameters.class_field(form, "BEFORE_FIELD", "Class field of the earlier map")
        form.layer("AFTER", "After", "The later map: a class raster or polygons, in any CRS.")
        parameters.class_field(form, "AFTER_FIELD", "Class field of the later map")
        parameters.class_map(form)
        inventory_parameters.minimum_area(
            form, "A smaller change is ignored, and a smaller hole in a change is filled."
        )
        form.advanced()
        form.number(
            "TOLERANCE",
            "Shift to ignore (m)",
            "How far apart the two layers may lie. Unset, it is one pixel of the coarser map, and at least 2 m. "
            "Raise it if thin changes follow the borders.",
            default=None,
            least=0.0,
        )
        inventory_parameters.smoothing(form)
        report_image.declare(form)
        form.sink(
            "OUTPUT",
            "Changes",
            "Polygons with from_class, to_class, from_name, to_name and area_ha.",
            Source.VectorPolygon,
        )
        form.sink(
            "MATRIX",
            "Transition table",
            "Hectares, with a row for each class before, and a to_ field for each class after.",
            Source.Vector,
            optional=True,
        )
        form.sink(
            "REVIEW",
            "Polygons to review",
            "The official polygons, ranked by the share of each that the other map contradicts. "
            "It needs a layer of polygons as one of the maps.",
            Source.VectorPolygon,
            optional=True,
        )
        form.report("One self-contained page with a summary, a map of the changes and the transition table.")
        form.returns(float, CHANGES="Number of changes", CHANGED_HA="Changed hectares", COMPARED_HA="Compared hectares")

    def work(self, run: Run) -> dict[str, Any]:
        from ..core.inventory.changes import ChangeSettings, find_changes
        from ..core.inventory.comparison import compare
        from ..core.inventory.review import review_polygons
        from ..core.inventory.scratch import open_scratch
        from ..core.rasters.raster import Raster
        from ..core.reports.changes import write_changes_report
        from .support.inventory_outputs import changes_table, review_table, transition_table

        before, after = run.layer("BEFORE"), run.layer("AFTER")
        official = _official_layer(run) if run.destinations.wanted("REVIEW") else None
        settings = ChangeSettings(
            minimum_hectares=run.numbers("MINIMUM_AREA")[0],
            tolerance=run.number("TOLERANCE"),
            smoothing=run.numbers("SMOOTHING")[0],
        )
        fields = run.text("BEFORE_FIELD"), run.text("AFTER_FIELD")
        comparison = compare(before, after, fields, run.class_map(), run.progress.part(0, 0.1))
        maps = [layer for layer in (before, after) if isinstance(layer, Raster)]
        image = report_image.read(run, maps[::-1], comparison.grid)  # The later image is preferred.
        for note in comparison.notes:
            run.progress.info(note)
        with open_scratch() as scratch:
            changes = find_changes(comparison, settings, scratch, run.progress.part(0.1, 0.75))
            if official:
                review = review_polygons(changes, official, int(official is before), run.progress.part(0.75, 0.9))
                run.destinations.write("REVIEW", review_table(official, review, comparison.legend))
            if path := run.destinations.optional_draft("REPORT"):
                write_changes_report(changes, path, run.progress.quiet(), maps, image)
        run.destinations.write("OUTPUT", changes_table(changes))
        run.destinations.write("MATRIX", transition_table(changes))
        return {
            "CHANGES": changes.counts.sum(),
            "CHANGED_HA": changes.changed_hectares,
            "COMPARED_HA": changes.matrix.sum(),
        }


def _official_layer(run: Run) -> LayerFeatures:
    """The layer whose polygons are reviewed: BEFORE, or else AFTER."""
    from .support.layer_features import LayerFeatures

    for layer in (run.layer("BEFORE"), run.layer("AFTER")):
        if isinstance(layer, LayerFeatures):
            layer.is_written_back = True
            return layer
    raise LandsightError(
        tr(
            "REVIEW ranks the polygons of an official layer, but BEFORE and AFTER are both rasters. Give polygons as "
            "BEFORE, or leave REVIEW empty."
        )
    )
