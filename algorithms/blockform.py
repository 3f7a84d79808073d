"""The algorithm landsight:blockform."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..core.language import tr
from .support.base import Algorithm
from .support.form import Form, Source

if TYPE_CHECKING:
    from .support.run import Run
    from .support.styles import Style

# The map shows the built share in tenths, and the last colour takes all from there up.
_BUILT_COLOURS = ("#f6f2e4", "#fbdfa8", "#f8b775", "#ef8555", "#d5514c", "#a22a53", "#5f1a52")


class BlockForm(Algorithm):
    """Adds to each block histograms of the form of its buildings."""

    title = "Building form of blocks"
    section = "blocks"
    keywords = "buildings,footprints,morphology,form,shared wall,height,blocks,urban"
    summary = (
        "Adds to each block histograms of its buildings: footprint, shared wall, joined structure and height.",
        "Both classifiers of blocks use these fields by themselves. They tell houses from terraces and halls, "
        "which the land cover alone cannot.",
    )

    def define(self, form: Form) -> None:
        form.features("BLOCKS", "Blocks", "Block polygons. Their attributes are kept.", Source.VectorPolygon)
        form.features("BUILDINGS", "Buildings", "Building footprints, in any CRS.", Source.VectorPolygon)
        form.field("HEIGHT_FIELD", "Height field", "The buildings' heights in metres, if known.", parent="BUILDINGS")
        form.sink(
            "OUTPUT",
            "Blocks with building form",
            "The blocks with the share of their roofs in each bin, their built share and their number of buildings.",
            Source.VectorPolygon,
        )

    def work(self, run: Run) -> dict[str, Any]:
        import numpy as np

        from ..core.blocks.form import block_forms
        from ..core.blocks.form_fields import BUILT_FIELD
        from .support import styles, tables

        blocks, buildings = run.features("BLOCKS"), run.features("BUILDINGS")
        buildings.is_written_back = False
        forms = block_forms(blocks, buildings, run.text("HEIGHT_FIELD"), run.progress.part(0, 0.9))

        aliases = {BUILT_FIELD: tr("Built share")}
        columns = [forms.built]
        for histogram, bins in forms.histograms.items():
            titles = [f"{histogram.title} {title}" for title in histogram.bin_titles]
            aliases.update(zip(histogram.field_names, titles, strict=True))
            columns += list(bins.T)
        fields = [tables.field(name, float, alias) for name, alias in aliases.items()]
        fields.append(tables.field("buildings", int))
        columns.append(tables.null_unless(~np.isnan(forms.counts), np.nan_to_num(forms.counts).astype(int)))
        style = styles.with_aliases(_by_built_share(BUILT_FIELD), aliases)
        run.destinations.write("OUTPUT", tables.annotated_table(blocks, fields, columns, style))
        return {}


def _by_built_share(field: str) -> Style:
    from .support import styles

    last = len(_BUILT_COLOURS) - 1
    labels = [f"{10 * tenth}\N{EN DASH}{10 * tenth + 10} %" for tenth in range(last)] + [f"≥ {10 * last} %"]
    categories = [(tenth, labels[tenth], colour) for tenth, colour in enumerate(_BUILT_COLOURS)]
    return styles.categorised(f'to_int(min(floor("{field}" * 10), {last}))', categories)
