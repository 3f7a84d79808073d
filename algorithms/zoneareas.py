"""The algorithm landsight:zoneareas."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..core.inventory.options import HECTARES_PREFIX
from ..core.language import tr
from .support import parameters
from .support.base import Algorithm
from .support.form import Form, Source

if TYPE_CHECKING:
    from .support.run import Run


class ZoneAreas(Algorithm):
    """Adds to each zone the hectares of every class in it."""

    title = "Hectares by zone"
    section = "inventory"
    keywords = "area,hectares,district,zonal,statistics,tabulate,compartment,stand,inventory,면적,행정구역,집계"
    summary = (
        "Adds to each district or other zone the area of every class in it, in true hectares.",
        "From a raster, a zone gets the pixels whose centres it holds. From polygons, such as stands, it gets the "
        "exact areas. A zone that is partly mapped gets the hectares of that part, and one outside the map gets NULL.",
    )

    def define(self, form: Form) -> None:
        form.features(
            "ZONES",
            "Zones",
            "Polygons of districts, compartments or parcels. Their attributes are kept.",
            Source.VectorPolygon,
        )
        form.layer("COVER", "Map", "A class raster, stands or other land-cover polygons, in any CRS.")
        parameters.class_field(form)
        parameters.class_map(form)
        form.sink(
            "OUTPUT",
            "Hectares by zone",
            "The zones with an ha_ field for each class, their sum, the share of the zone that is mapped, and the "
            "largest class. Save it as .xlsx or .csv for a spreadsheet.",
            Source.VectorPolygon,
        )

    def work(self, run: Run) -> dict[str, Any]:
        import numpy as np

        from ..core.blocks.own_fields import COVERAGE_FIELD, MAIN_CLASS_FIELD
        from ..core.inventory.zones import zone_areas
        from ..core.reports.page import translated
        from .support import styles, tables
        from .support.inventory_outputs import rounded
        from .support.inventory_styles import class_categories, over_imagery

        zones = run.features("ZONES")
        areas = zone_areas(zones, run.layer("COVER"), run.text("FIELD"), run.class_map(), run.progress.part(0, 0.8))
        legend = translated(areas.legend)
        aliases = {
            HECTARES_PREFIX + suffix: f"{entry.name} (ha)"
            for suffix, entry in zip(areas.suffixes, legend.values(), strict=True)
        }
        mapped = np.nansum(areas.hectares, axis=1)
        main_class = tables.null_unless(mapped > 0, np.array(list(legend))[areas.hectares.argmax(axis=1)])

        fields = [tables.field(name, float, alias) for name, alias in aliases.items()]
        fields += [tables.field("mapped_ha", float), tables.field(COVERAGE_FIELD, float)]
        fields.append(tables.field(MAIN_CLASS_FIELD, int))
        columns = rounded([*areas.hectares.T, mapped, areas.coverage, main_class])
        colours = over_imagery(MAIN_CLASS_FIELD, [*class_categories(areas.legend), ("", tr("Not mapped"), "#dddddd")])
        run.destinations.write(
            "OUTPUT", tables.annotated_table(zones, fields, columns, styles.with_aliases(colours, aliases))
        )
        return {}
