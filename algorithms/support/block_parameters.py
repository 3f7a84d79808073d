"""The parameters that the two classifiers of blocks share, and how they are read."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...core.blocks.options import DEFAULT_MIN_COVERAGE
from .form import Form

if TYPE_CHECKING:
    from ...core.blocks.shares import ReadSettings
    from .run import Run


def histogram(form: Form) -> None:
    """Adds FIELDS and MIN_COVERAGE, which say what is read from INPUT."""
    form.field(
        "FIELDS",
        "Class fields",
        "The fields that make up the histogram. Unset, they are the share_ fields that 'Block histograms' wrote.",
        parent="INPUT",
        several=True,
    )
    form.number(
        "MIN_COVERAGE",
        "Least coverage",
        "A block gets no type if the land cover describes less than this share of it.",
        default=DEFAULT_MIN_COVERAGE,
        least=0.0,
        most=1,
    )


def read_settings(run: Run) -> ReadSettings:
    """Reads the parameters that `histogram` added."""
    from ...core.blocks.shares import ReadSettings

    blocks = run.features("INPUT")
    return ReadSettings(
        share_fields=[blocks.require_field(name) for name in run.names("FIELDS", known=blocks.field_names)],
        aliases={field.name(): field.alias() for field in blocks.fields},
        min_coverage=run.numbers("MIN_COVERAGE")[0],
        with_thumbnail=run.destinations.wanted("REPORT"),
    )
