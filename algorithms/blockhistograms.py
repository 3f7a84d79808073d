"""The algorithm landsight:blockhistograms."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..core.language import tr
from ..core.options import SHARE_PREFIX
from .support import parameters
from .support.base import Algorithm
from .support.form import Form, Source

if TYPE_CHECKING:
    from .support.run import Run


class BlockHistograms(Algorithm):
    """Adds to each block the share of every land-cover class in it."""

    title = "Block histograms"
    section = "blocks"
    keywords = "zonal,histogram,blocks,composition,land cover,urban"
    summary = (
        "Adds to each block the share of every land-cover class in it, ready for 'Classify blocks by HSBD K-means'.",
        "From a raster, a block gets the pixels whose centres it holds, or else the one "
        "that it lies in. From polygons, "
        "it gets the exact areas. Overlapping blocks each get their own full count, and "
        "a block with no cover gets NULL.",
    )

    def define(self, form: Form) -> None:
        form.features("BLOCKS", "Blocks", "Block polygons. Their attributes are kept.", Source.VectorPolygon)
        form.layer("COVER", "Land cover", "A class raster or land-cover polygons, such as EGIS level 3, in any CRS.")
        parameters.class_field(form)
        parameters.class_map(form)
        form.sink(
            "OUTPUT",
            "Block histograms",
            "The blocks with a share_ field for each class, their main class, and how much of each has a known cover.",
            Source.VectorPolygon,
        )

    def work(self, run: Run) -> dict[str, Any]:
        import numpy as np

        from ..core.blocks.histograms import block_histograms
        from ..core.blocks.own_fields import COVERAGE_FIELD, COVERED_AREA_FIELD, MAIN_CLASS_FIELD
        from .support import styles, tables

        blocks = run.features("BLOCKS")
        histograms = block_histograms(
            blocks, run.layer("COVER"), run.text("FIELD"), run.class_map(), run.progress.part(0, 0.7)
        )
        # Each class gets a share field, with the class's name as its alias.
        aliases = {
            SHARE_PREFIX + suffix: entry.name
            for suffix, entry in zip(histograms.suffixes, histograms.legend.values(), strict=True)
        }

        shares = histograms.shares  # (blocks, classes), and NaN for a block without cover
        has_cover = ~np.isnan(shares[:, 0])
        class_values = np.array(list(histograms.legend))
        main_class = tables.null_unless(has_cover, class_values[shares.argmax(axis=1)])

        # The order matters: it is how the classifiers tell these shares from the blocks' own fields.
        fields = [tables.field(COVERAGE_FIELD, float)]
        fields += [tables.field(name, float, alias) for name, alias in aliases.items()]
        fields += [tables.field(MAIN_CLASS_FIELD, int), tables.field(COVERED_AREA_FIELD, float)]
        columns = [histograms.coverage, *shares.T, main_class, histograms.covered]
        if histograms.pixels is not None:
            fields.append(tables.field("pixels", int))
            columns.append(histograms.pixels)

        colours = styles.categorised(MAIN_CLASS_FIELD, styles.of_legend(histograms.legend), others=tr("No cover"))
        style = styles.with_aliases(colours, aliases)
        run.destinations.write("OUTPUT", tables.annotated_table(blocks, fields, columns, style))
        return {}
