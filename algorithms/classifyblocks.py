"""The algorithm landsight:classifyblocks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..core.errors import LandsightError
from ..core.language import tr
from .support import block_parameters, parameters
from .support.base import Algorithm
from .support.form import Form, Source

if TYPE_CHECKING:
    from ..core.blocks.learning import Classification
    from .support.run import Run
    from .support.tables import Table

# A longer number may not fit a field of whole numbers.
_MOST_DIGITS = 18


class ClassifyBlocks(Algorithm):
    """Gives every block a type, from a few labelled blocks or from a saved typology."""

    title = "Classify blocks from examples"
    section = "blocks"
    keywords = "blocks,urban,typology,supervised,labels,examples,hsbd,types"
    summary = (
        "Learns your own block types from a few labelled blocks, and gives every other block a type and a confidence.",
        "Label about ten blocks of each type, in words or numbers, and leave the field empty for the rest. "
        "Or give a typology that was saved earlier, to apply the same types to another town or year.",
    )

    def define(self, form: Form) -> None:
        block_parameters.histogram_layer(form)
        form.field(
            "TYPE_FIELD",
            "Labels",
            "A field in which you have given a type to a few blocks, about ten of each type.",
            parent="INPUT",
        )
        form.file(
            "TYPOLOGY",
            "Or a saved typology",
            "A file that this algorithm or 'Classify blocks by HSBD K-means' wrote. The blocks need the same classes.",
            block_parameters.TYPOLOGY_FILES,
        )
        form.flag(
            "NEIGHBOURS",
            "Use the neighbouring blocks",
            "Also learns from the cover of the six nearest blocks. It helps where types form districts.",
        )
        form.flag("OUTLINE", "Use the block's outline", "Also learns from the size and the compactness of each block.")
        form.advanced()
        block_parameters.histogram(form)
        parameters.seed(form)
        form.sink(
            "OUTPUT",
            "Block types",
            "The blocks with their type, and the confidence in it from 0 to 1. Labelled blocks keep their label.",
            Source.VectorAnyGeometry,
        )
        form.report("The map, the cross-validation, and what each type is made of, with example blocks.")
        block_parameters.reusable_outputs(form)
        form.returns(float, KAPPA="Cross-validated kappa")

    def work(self, run: Run) -> dict[str, Any]:
        from ..core.blocks.learning import LearnSettings, apply_typology, learn_types
        from ..core.blocks.typology_file import read_typology
        from ..core.reports.classified_blocks import write_classification_report

        layer = run.features("INPUT")
        type_field, path = run.text("TYPE_FIELD"), run.path("TYPOLOGY")
        if bool(type_field) == bool(path):
            raise LandsightError(
                tr("Set either TYPE_FIELD, to learn the types from your labels, or TYPOLOGY, to apply saved types.")
            )
        reading, progress = block_parameters.read_settings(run), run.progress.part(0, 0.7)
        if path:
            result = apply_typology(layer, reading, read_typology(path), progress)
        else:
            settings = LearnSettings(
                type_field, neighbours=run.flag("NEIGHBOURS"), outline=run.flag("OUTLINE"), seed=run.integer("SEED")
            )
            result = learn_types(layer, reading, settings, progress)

        run.destinations.write("OUTPUT", _typed_table(run, result))
        if report := run.destinations.optional_draft("REPORT"):
            write_classification_report(result, layer.name, report)
        block_parameters.write_reusable_outputs(run, result.typology)
        return {"KAPPA": result.kappa}


def _typed_table(run: Run, result: Classification) -> Table:
    """The blocks with their type: a number if all the types are numbers, and otherwise text."""
    import numpy as np

    from .support import styles, tables

    entries = list(result.typed.legend.values())
    are_numbers = all(entry.name.removeprefix("-").isdecimal() and len(entry.name) <= _MOST_DIGITS for entry in entries)
    kind = int if are_numbers else str
    values = [kind(entry.name) for entry in entries]
    types = np.array([None, *values], object)[result.typed.numbers()]
    confidence = result.typed.blocks.for_every_feature(result.confidence, missing=np.nan)

    categories = [(value, entry.name, entry.colour) for value, entry in zip(values, entries, strict=True)]
    style = styles.categorised("type", categories, others=tr("No type") if any(result.typed.blocks.left_out) else "")
    fields = tables.fields(type=kind, confidence=float)
    return tables.annotated_table(run.features("INPUT"), fields, [types, confidence], style)
