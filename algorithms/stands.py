"""The algorithm landsight:stands."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .support import inventory_parameters
from .support.base import Algorithm
from .support.form import Form, Source
from .support.parameter_types import RasterInput

if TYPE_CHECKING:
    from .support.run import Run


class Stands(Algorithm):
    """Turns a class raster into clean polygons of a minimum area."""

    title = "Stands from a map"
    section = "inventory"
    keywords = (
        "stand,area,hectares,polygons,polygonize,vectorize,sieve,smooth,minimum mapping unit,mixed forest,inventory,"
        "임분,면적,혼효림,임상도"
    )
    summary = (
        "Turns a class raster into stands: clean polygons with their class, hectares and class shares.",
        "Regions below the minimum area join the class with which they share the longest border. Shared borders are "
        "smoothed together, so the stands cover the map with no gap and no overlap.",
    )

    def define(self, form: Form) -> None:
        form.raster("INPUT", "Map", "A class raster of any size, such as a map of forest types.")
        inventory_parameters.minimum_area(
            form, "A smaller region joins a neighbour. Only an island in nodata stays smaller."
        )
        form.flag(
            "MIXED",
            "Find mixed forest",
            "Forest is judged at the scale of a stand. It is mixed where neither deciduous nor coniferous trees hold "
            "75 % of it, as in Korea's forest surveys.",
        )
        inventory_parameters.smoothing(form)
        form.add(
            RasterInput("CONFIDENCE", "Confidence", optional=True),
            "The confidence raster that was made with the map. Each stand gets its mean.",
        )
        form.sink(
            "OUTPUT",
            "Stands",
            "Polygons with class, name, area_ha, a share_ field for each class of the map, and any confidence.",
            Source.VectorPolygon,
        )
        form.raster_output(
            "RASTER",
            "Stands as a raster",
            "The class of each pixel's stand, on the map's grid. Give it to 'Assess a map' to assess the stands.",
            optional=True,
        )
        form.returns(float, STANDS="Number of stands")

    def work(self, run: Run) -> dict[str, Any]:
        from ..core.inventory.scratch import open_scratch
        from ..core.inventory.stands import StandSettings, find_stands
        from .support.inventory_outputs import stands_table

        raster = run.raster()
        confidence = run.raster("CONFIDENCE") if run.optional_layer("CONFIDENCE") else None
        settings = StandSettings(
            minimum_hectares=run.numbers("MINIMUM_AREA")[0],
            smoothing=run.numbers("SMOOTHING")[0],
            mixed=run.flag("MIXED"),
        )
        with open_scratch() as scratch:
            stands = find_stands(raster, settings, scratch, confidence, run.progress.part(0, 0.8))
            if path := run.destinations.optional_draft("RASTER"):
                stands.write_raster(path, raster.about, run.progress.part(0.8, 0.9))
        run.destinations.write("OUTPUT", stands_table(stands, with_confidence=confidence is not None))
        return {"STANDS": len(stands.indices)}
