"""Writes an assessment's tables, sample and report, for `assess` and `comparemaps`."""

from __future__ import annotations

import math

import numpy as np

from ...core.accuracy.results import WEIGHTED, Assessment
from ...core.language import tr
from ...core.reports.accuracy import write_accuracy_report
from . import styles, tables
from .destinations import Table
from .run import Run


def write_assessment(run: Run, assessment: Assessment) -> None:
    for note in assessment.notes:
        run.progress.info(note)
    for warning in assessment.warnings:
        run.progress.warn(warning)
    for reason, count in assessment.left_out.items():
        run.progress.info(f"Left out. {reason}: {count:,}.")
    for name, build in (("METRICS", _metrics), ("MATRIX", _matrices), ("SAMPLE", _sample)):
        if run.destinations.wanted(name):
            run.destinations.write(name, build(assessment))
    if report := run.destinations.optional_draft("REPORT"):
        write_accuracy_report(assessment, report)


def _metrics(assessment: Assessment) -> Table:
    fields = tables.fields(
        map=str, basis=str, measure=str, class_=int, name=str, value=float, std_error=float, low_95=float, high_95=float
    )
    rows = (
        [*figure[:5], *(None if math.isnan(number) else float(number) for number in figure[5:])]
        for figure in assessment.figures()
    )
    return Table(fields, tables.features(rows))


def _matrices(assessment: Assessment) -> Table:
    entries = list(assessment.legend.values())
    fields = tables.fields(map=str, basis=str, map_class=int, name=str)
    fields += [
        tables.field(f"ref_{entry.value}", float, f"{tr('Reference')}: {entry.value} {entry.name}") for entry in entries
    ]
    rows = (
        [result.name, basis, entry.value, entry.name, *(row.astype(float) if basis == WEIGHTED else row).tolist()]
        for result in assessment.maps
        for basis, matrix in result.matrices().items()
        for entry, row in zip(entries, matrix, strict=True)
    )
    return Table(fields, tables.features(rows))


def _sample(assessment: Assessment) -> Table:
    sample = assessment.sample
    mapped, actual = np.array(list(assessment.legend))[sample.classes].T
    style = styles.categorised("agrees", [(1, tr("Agree"), "#2b6a99"), (0, tr("Disagree"), "#c51b7d")])
    rows = tables.rows_of(mapped, actual, (mapped == actual).astype(int))
    return tables.point_table(
        tables.fields(map_class=int, ref_class=int, agrees=int), rows, sample.x, sample.y, assessment.grid.crs, style
    )
