"""Writes an assessment's tables, sample and report, for `assess` and `comparemaps`."""

from __future__ import annotations

import math

import numpy as np

from ...core.accuracy.notes import reason_text
from ...core.accuracy.results import WEIGHTED, Assessment
from ...core.labels.matching import pairing_sentence
from ...core.language import tr
from ...core.rasters.raster import Raster
from ...core.reports.accuracy import write_accuracy_report
from . import styles, tables
from .run import Run
from .tables import Table


def write_assessment(run: Run, assessment: Assessment, image: Raster | None = None) -> None:
    """Logs the assessment's notes, and writes those of its outputs that are wanted."""
    pairing = assessment.pairing
    for note in [*assessment.notes, *map(pairing_sentence, pairing.codes, pairing.class_maps)]:
        run.progress.info(note)
    for warning in assessment.warnings:
        run.progress.warn(warning)
    for reason, count in assessment.left_out.items():
        run.progress.info(tr("Left out. {reason}: {count:,}.", reason=reason_text(reason), count=count))
    for name, build in (("METRICS", _metrics), ("MATRIX", _matrices), ("SAMPLE", _sample)):
        if run.destinations.wanted(name):
            run.destinations.write(name, build(assessment))
    if report := run.destinations.optional_draft("REPORT"):
        write_accuracy_report(assessment, report, image)


def _metrics(assessment: Assessment) -> Table:
    """One row for each figure. An undefined number is NULL."""
    fields = tables.fields(
        map=str, basis=str, measure=str, class_=int, name=str, value=float, std_error=float, low_95=float, high_95=float
    )
    fields += tables.fields(ground=str)
    rows = []
    for figure in assessment.figures():
        labels = [figure.map, figure.basis, figure.measure, figure.class_value, figure.class_name]
        numbers = [figure.value, figure.standard_error, figure.low, figure.high]
        values = [None if math.isnan(number) else float(number) for number in numbers]
        rows.append([*labels, *values, figure.ground])
    return Table(fields, tables.features(rows))


def _matrices(assessment: Assessment) -> Table:
    """All the error matrices, one below another: the map's classes in rows, and the reference's in columns."""
    entries = list(assessment.legend.values())
    fields = tables.fields(map=str, basis=str, map_class=int, name=str)
    fields += [
        tables.field(f"ref_{entry.value}", float, f"{tr('Reference')}: {entry.value} {entry.name}") for entry in entries
    ]
    rows = []
    for result in assessment.maps:
        for basis, matrix in result.matrices().items():
            cells = matrix.astype(float) if basis == WEIGHTED else matrix
            for entry, row in zip(entries, cells, strict=True):
                rows.append([result.name, basis, entry.value, entry.name, *row.tolist()])
    return Table(fields, tables.features(rows))


def _sample(assessment: Assessment) -> Table:
    """The points, coloured by whether the map agrees with the reference there."""
    sample = assessment.sample
    class_values = np.array(list(assessment.legend), int)
    map_classes, reference_classes = class_values[sample.classes].T
    agrees = (map_classes == reference_classes).astype(int)
    fields = tables.fields(map_class=int, ref_class=int, agrees=int)
    rows = tables.rows_of(map_classes, reference_classes, agrees)
    style = styles.categorised("agrees", [(1, tr("Agree"), "#2b6a99"), (0, tr("Disagree"), "#c51b7d")])
    return tables.point_table(fields, rows, sample.x, sample.y, assessment.grid.crs, style)
