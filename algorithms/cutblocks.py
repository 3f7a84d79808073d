"""The algorithm landsight:cutblocks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from qgis.core import Qgis, QgsProcessingParameterFeatureSource

from ..core.blocks.options import DEFAULT_MIN_AREA, DEFAULT_MIN_WIDTH, DEFAULT_STREET_WIDTH
from ..core.language import tr
from .support.base import Algorithm
from .support.form import Form, Source

if TYPE_CHECKING:
    from .support.run import Run


class CutBlocks(Algorithm):
    """Cuts blocks from lines."""

    title = "Cut blocks from lines"
    section = "blocks"
    keywords = "streets,roads,blocks,enclosures,polygonize,railway,water,urban"
    summary = (
        "Cuts blocks from street centre lines: the areas that streets, railways and water enclose.",
        "Every line counts. For OpenStreetMap, use the workflow 'Streets to blocks', which first leaves out footpaths.",
    )

    def define(self, form: Form) -> None:
        form.features("STREETS", "Streets", "Street centre lines, in any CRS.", Source.VectorLine)
        either = [Source.VectorLine, Source.VectorPolygon]
        form.add(
            QgsProcessingParameterFeatureSource("BOUNDARY", "Boundary", [Source.VectorPolygon], optional=True),
            "The study area, which closes the blocks at its edge. Unset, it is the convex hull of the streets.",
        )
        form.add(
            QgsProcessingParameterFeatureSource("RAILWAYS", "Railways", either, optional=True),
            "Lines divide blocks as streets do. Polygons are taken out of the blocks.",
        )
        form.add(
            QgsProcessingParameterFeatureSource("WATER", "Water", either, optional=True),
            "Lines divide blocks as streets do. Polygons are taken out of the blocks.",
        )
        form.number(
            "WIDTH",
            "Street width (m)",
            "Half of this is taken off every side of a block that lies on a street.",
            default=DEFAULT_STREET_WIDTH,
            least=0.0,
        )
        form.number(
            "MIN_AREA",
            "Smallest block (m²)",
            "Smaller pieces, such as traffic islands, are dropped.",
            default=DEFAULT_MIN_AREA,
            least=0.0,
        )
        form.number(
            "MIN_WIDTH",
            "Narrowest block (m)",
            "Pieces that are nowhere this wide, such as the strips between two carriageways, are dropped.",
            default=DEFAULT_MIN_WIDTH,
            least=0.0,
        )
        form.sink(
            "OUTPUT",
            "Blocks",
            "Numbered blocks in the streets' CRS. The field at_edge is 1 where the boundary closes a block.",
            Source.VectorPolygon,
        )

    def work(self, run: Run) -> dict[str, Any]:
        import numpy as np

        from ..core.blocks.cutting import CutSettings, cut_blocks
        from .support import styles, tables

        streets = run.features("STREETS")
        [width], [min_area], [min_width] = map(run.numbers, ("WIDTH", "MIN_AREA", "MIN_WIDTH"))
        boundary, railways, water = (
            run.features(name) if run.optional_layer(name) else None for name in ("BOUNDARY", "RAILWAYS", "WATER")
        )
        settings = CutSettings(width=width, min_area=min_area, min_width=min_width)
        progress = run.progress.part(0, 0.9)
        blocks = cut_blocks(streets, settings, boundary=boundary, railways=railways, water=water, progress=progress)

        rows = tables.rows_of(np.arange(1, len(blocks.polygons) + 1), blocks.at_edge.astype(int))
        categories = [(0, tr("Enclosed"), "#e3c9a0"), (1, tr("At the edge"), "#ece7dc")]
        table = tables.Table(
            fields=tables.fields(block=int, at_edge=int),
            features=tables.features(rows, tables.multipolygons(blocks.polygons)),
            wkb_type=Qgis.WkbType.MultiPolygon,
            crs=streets.qgis_crs,
            style=styles.categorised("at_edge", categories),
        )
        run.destinations.write("OUTPUT", table)
        return {}
