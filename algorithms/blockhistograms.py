"""The algorithm landsight:blockhistograms."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import LandsightError
from ..core.language import tr
from ..core.options import SHARE_PREFIX
from .support import parameters
from .support.base import Algorithm
from .support.form import Form, Source
from .support.parameter_types import LayersInput

if TYPE_CHECKING:
    from ..core.blocks.stacking import Overlay
    from .support.layer_features import LayerFeatures
    from .support.run import Run


class BlockHistograms(Algorithm):
    """Adds to each block the share of every land-cover class in it."""

    title = "Block histograms"
    section = "blocks"
    keywords = "zonal,histogram,blocks,composition,land cover,urban"
    summary = (
        "Adds to each block the share of every land-cover class in it, ready to classify the blocks.",
        "From a raster, a block gets the pixels whose centres it holds, or else the one that it lies in. "
        "From polygons, it gets the exact areas. Overlapping blocks each get their own full count, and "
        "a block with no cover gets NULL.",
    )

    def define(self, form: Form) -> None:
        form.features("BLOCKS", "Blocks", "Block polygons. Their attributes are kept.", Source.VectorPolygon)
        form.layer("COVER", "Land cover", "A class raster or land-cover polygons, such as EGIS level 3, in any CRS.")
        parameters.class_field(form)
        parameters.class_map(form)
        overlays = LayersInput("OVERLAYS", "Layers on top", Source.VectorPolygon, optional=True)
        form.add(
            overlays,
            "Polygons that hide the land cover, such as buildings. Each layer is a class. The first is on top.",
        )
        form.advanced()
        form.text(
            "OVERLAY_NAMES",
            "Class names of the layers on top",
            "One for each layer, separated by commas. Unset, they are the layers' names.",
        )
        form.text(
            "OVERLAY_FIELD",
            "Class field of the layers on top",
            "A layer on top that has this field gets a class for each of its values.",
        )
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
        from ..core.blocks.stacking import stacked_histograms
        from ..core.reports.page import translated
        from .support import styles, tables

        blocks = run.features("BLOCKS")
        cover, field, table = run.layer("COVER"), run.text("FIELD"), run.class_map()
        if overlays := _overlays(run):
            histograms = stacked_histograms(blocks, overlays, cover, field, table, run.progress.part(0, 0.7))
        else:
            histograms = block_histograms(blocks, cover, field, table, run.progress.part(0, 0.7))
        # Each class gets a share field, with the class's name as its alias.
        aliases = {
            SHARE_PREFIX + suffix: entry.name
            for suffix, entry in zip(histograms.suffixes, histograms.legend.values(), strict=True)
        }

        shares = histograms.shares  # (blocks, classes), and NaN for a block without cover
        has_cover = ~np.isnan(shares[:, 0])
        if not has_cover.all():
            run.progress.warn(tr("Blocks with no cover, kept with NULL shares: {count}.", count=(~has_cover).sum()))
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

        colours = styles.categorised(
            MAIN_CLASS_FIELD, styles.of_legend(translated(histograms.legend)), others=tr("No cover")
        )
        style = styles.with_aliases(colours, aliases)
        run.destinations.write("OUTPUT", tables.annotated_table(blocks, fields, columns, style))
        return {}


def _overlays(run: Run) -> list[Overlay]:
    """The layers of OVERLAYS, each with its name and its class field."""
    from ..core.blocks.stacking import Overlay
    from ..core.geo.features import Features

    layers = run.layers("OVERLAYS") if run.optional_layer("OVERLAYS") else []
    for layer in layers:
        if not isinstance(layer, Features):
            raise LandsightError(
                tr("OVERLAYS must be polygons, but {layer} is a raster. Give a raster as COVER.", layer=layer.name)
            )
    names = [name.strip() for name in run.text("OVERLAY_NAMES").split(",") if name.strip()]
    if names and len(names) != len(layers):
        raise LandsightError(
            tr(
                "OVERLAY_NAMES has {names} names for {layers} layers. Give one for each.",
                names=len(names),
                layers=len(layers),
            )
        )
    field = run.text("OVERLAY_FIELD")
    fields = [layer.find_field(field) or "" for layer in layers]
    if field and not any(fields):
        raise LandsightError(tr("No layer of OVERLAYS has the field '{field}'. Check OVERLAY_FIELD.", field=field))
    names = names or [_name_of(layer) for layer in layers]
    return [Overlay(*values) for values in zip(layers, names, fields, strict=True)]


def _name_of(layer: LayerFeatures) -> str:
    """The layer's name. QGIS names a table that was given as a path after its file, which may hold other tables too."""
    is_named_after_file = any(Path(file).stem == layer.name for file in layer.files)
    return layer.table if layer.table and is_named_after_file else layer.name
