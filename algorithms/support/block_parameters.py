"""The parameters that the two classifiers of blocks share, and how they are read."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...core.blocks.options import DEFAULT_MIN_COVERAGE
from .form import Form, Source

if TYPE_CHECKING:
    from ...core.blocks.shares import ReadSettings
    from ...core.blocks.typology import Typology
    from .run import Run

TYPOLOGY_FILES = "Typologies (*.json)"


def histogram_layer(form: Form) -> None:
    """Adds INPUT, the blocks to classify."""
    form.features(
        "INPUT",
        "Block histograms",
        "Blocks with a share or an area for each class, as 'Block histograms' writes them.",
        Source.Vector,
    )


def histogram(form: Form) -> None:
    """Adds FIELDS, FORM, MIN_COVERAGE and COVERAGE_FIELD, which say what is read."""
    form.field(
        "FIELDS",
        "Class fields",
        "The fields that make up the histogram. Unset, they are the share_ fields that 'Block histograms' wrote.",
        parent="INPUT",
        several=True,
    )
    form.flag(
        "FORM",
        "Use building form",
        "Uses the fields that 'Building form of blocks' wrote, where the layer has them.",
        default=True,
    )
    form.number(
        "MIN_COVERAGE",
        "Least coverage",
        "A block gets no type if the land cover describes less than this share of it.",
        default=DEFAULT_MIN_COVERAGE,
        least=0.0,
        most=1,
    )
    form.field(
        "COVERAGE_FIELD",
        "Coverage field",
        "For histograms from another tool: the fraction or percentage of each block that they describe.",
        parent="INPUT",
    )


def reusable_outputs(form: Form) -> None:
    """Adds the optional outputs OUTPUT_TYPOLOGY and TABLE."""
    form.file_output(
        "OUTPUT_TYPOLOGY",
        "Typology to keep",
        "The types as a small file, for 'Classify blocks from examples' to apply to another town or year. "
        "You can edit its names and colours in a text editor.",
        TYPOLOGY_FILES,
        optional=True,
    )
    form.file_output(
        "TABLE",
        "Dissimilarity table in use",
        "The table as a CSV file, ready to edit and to use again.",
        "CSV files (*.csv)",
        optional=True,
    )


def write_reusable_outputs(run: Run, typology: Typology) -> None:
    """Writes those of OUTPUT_TYPOLOGY and TABLE that are wanted."""
    from ...core.blocks.typology_file import write_typology

    if path := run.destinations.optional_draft("OUTPUT_TYPOLOGY"):
        write_typology(typology, path)
    if path := run.destinations.optional_draft("TABLE"):
        typology.table.write(path)


def read_settings(run: Run) -> ReadSettings:
    """Reads the parameters that `histogram` added."""
    from ...core.blocks.form_fields import FORM_HISTOGRAMS
    from ...core.blocks.shares import ReadSettings

    blocks = run.features("INPUT")
    return ReadSettings(
        share_fields=[blocks.require_field(name) for name in run.names("FIELDS", known=blocks.field_names)],
        aliases={field.name(): field.alias() for field in blocks.fields},
        min_coverage=run.numbers("MIN_COVERAGE")[0],
        coverage_field=run.text("COVERAGE_FIELD"),
        form=FORM_HISTOGRAMS if run.flag("FORM") else (),
        with_sketches=run.destinations.wanted("REPORT"),
    )
