"""landsight:blockhistograms"""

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
            "The blocks with a share_ field for each class, their main class, and the covered area in square metres.",
            Source.VectorPolygon,
        )

    def work(self, run: Run) -> dict[str, Any]:
        import numpy as np

        from ..core.blocks.histograms import block_histograms
        from .support import styles, tables

        blocks = run.features("BLOCKS")
        found = block_histograms(
            blocks, run.layer("COVER"), run.text("FIELD"), run.class_map(), run.progress.part(0, 0.7)
        )
        aliases = {
            SHARE_PREFIX + suffix: entry.name
            for suffix, entry in zip(found.suffixes, found.legend.values(), strict=True)
        }
        if earlier := [name for name in blocks.field_names if name.startswith(SHARE_PREFIX) and name not in aliases]:
            run.progress.warn(
                f"The blocks already had the fields {', '.join(earlier)}. When you cluster, "
                "set FIELDS to leave those out."
            )
        new = [tables.field(name, float, alias) for name, alias in aliases.items()] + tables.fields(
            main_class=int, covered_m2=float
        )
        main = tables.null_unless(~np.isnan(found.shares[:, 0]), np.array(list(found.legend))[found.shares.argmax(1)])
        columns = [*found.shares.T, main, found.covered]
        if found.pixels is not None:
            new, columns = [*new, tables.field("pixels", int)], [*columns, found.pixels]
        style = styles.with_aliases(
            styles.categorised("main_class", styles.of_legend(found.legend), tr("No cover")), aliases
        )
        run.destinations.write("OUTPUT", tables.annotated_table(blocks, new, columns, style))
        return {}
