"""Reads and writes a table of dissimilarities as a file, and says what is wrong with one that a user typed."""

from __future__ import annotations

import csv
from pathlib import Path

import numpy as np

from ..errors import LandsightError
from ..labels.classmap import Code, in_order
from ..labels.tables import parse_number, read_tables, spreadsheet_text
from ..language import tr
from ..legend import MAX_CLASSES
from .headings import heading_key, heading_parts
from .hsbd import TIE
from .table_layout import NO_VALUE, TableLayout, find_layout

# A table for root shares has this in its top left cell, so that it is used as it was fitted.
_ROOTS_CORNER = "root shares"


def write_matrix(path: Path, headings: list[str], matrix: np.ndarray, for_roots: bool) -> None:
    """Writes a CSV file. It holds only the upper triangle, so that an edit cannot contradict its mirror image."""
    headings = [spreadsheet_text(heading) for heading in headings]
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([_ROOTS_CORNER if for_roots else "class", *headings])
        for row, (heading, values) in enumerate(zip(headings, matrix, strict=True)):
            before_diagonal = [""] * row
            after_diagonal = [f"{value:.12g}" for value in values[row + 1 :]]
            writer.writerow([heading, *before_diagonal, "-", *after_diagonal])


def read_matrix(path: str | Path) -> tuple[list[str], np.ndarray, bool]:
    """The headings, the symmetric (classes, classes) matrix, and whether the table is meant for root shares.

    A pair that the file does not give is 1.
    """
    name = Path(path).name
    layout = find_layout(read_tables(path))
    if layout is None:
        raise LandsightError(
            tr(
                "{name} is not a table of dissimilarities. It needs the classes across a heading row, and the same "
                "classes down the first column. The output TABLE writes one to start from.",
                name=name,
            )
        )
    classes = _classes_in_order(layout)
    if len(classes) > MAX_CLASSES:
        raise LandsightError(
            tr(
                "{name} has {count} classes; the limit is {max_classes}.",
                name=name,
                count=len(classes),
                max_classes=MAX_CLASSES,
            )
        )
    matrix = _given_values(name, layout, list(classes))
    _require_same_classes(name, layout)
    return list(classes.values()), np.nan_to_num(matrix, nan=1.0), heading_key(layout.corner) == _ROOTS_CORNER


def _classes_in_order(layout: TableLayout) -> dict[Code, str]:
    """Each class's key and its first spelling.

    They are sorted by code, so that ties in the dendrogram fall the same way however the table is ordered.
    """
    spellings: dict[Code, str] = {}
    for text in [*layout.headings.values(), *layout.labels]:
        key = heading_key(text)
        if key is not None:
            spellings.setdefault(key, text)
    return {key: spellings[key] for key in sorted(in_order(spellings), key=_leading_code)}


def _leading_code(key: Code) -> float:
    """The code that a heading starts with. Without one it is infinity, which sorts last."""
    first_part = heading_parts(str(key))[0]
    return int(first_part) if first_part.isdecimal() else np.inf


def _given_values(name: str, layout: TableLayout, keys: list[Code]) -> np.ndarray:
    """The matrix in the order of `keys`, with NaN for a pair that is not given."""
    positions: dict[Code | None, int] = {key: position for position, key in enumerate(keys)}
    matrix = np.full((len(keys), len(keys)), np.nan)
    np.fill_diagonal(matrix, 0)
    for row, label in zip(layout.body, layout.labels, strict=True):
        where = tr("{name}, line {line}", name=name, line=row.line)
        for column, text in enumerate(row.cells):
            if column == layout.label_column or text.lower() in NO_VALUE:
                continue
            if column not in layout.headings or not label:
                raise LandsightError(
                    tr(
                        "{where}: '{text}' has no class above it or beside it. Check the headings; if commas separate "
                        "the cells, write decimals with a point.",
                        where=where,
                        text=text,
                    )
                )
            heading = layout.headings[column]
            pair = tr("'{label}' and '{heading}'", label=label, heading=heading)
            i, j = positions[heading_key(label)], positions[heading_key(heading)]
            value = _dissimilarity(text, where, pair)
            # A pair that has not been met is NaN, and so contradicts nothing.
            if abs(matrix[i, j] - value) > TIE:
                remedy = tr("Make them agree.")
                if i == j:
                    remedy = tr("The diagonal must be 0 or '-': is this a table of similarities?")
                raise LandsightError(
                    tr(
                        "{where}: {pair} are given {text} here, and {other:g} elsewhere. {remedy}",
                        where=where,
                        pair=pair,
                        text=text,
                        other=matrix[i, j],
                        remedy=remedy,
                    )
                )
            matrix[i, j] = matrix[j, i] = value
    return matrix


def _dissimilarity(text: str, where: str, pair: str) -> float:
    """The number in a cell. `where` and `pair` place the cell, for the error."""
    value = parse_number(text)
    if value is None or not 0 <= value <= 1:
        raise LandsightError(
            tr(
                "{where}: the dissimilarity of {pair} is '{text}'. It must be a number from 0 to 1.",
                where=where,
                pair=pair,
                text=text,
            )
        )
    return value


def _require_same_classes(name: str, layout: TableLayout) -> None:
    """Refuses headings and labels that differ, since a typing slip would add a class."""
    across = [heading_key(text) for text in layout.headings.values()]
    down = [heading_key(text) for text in layout.labels]
    for keys, place in ((across, tr("columns")), (down, tr("rows"))):
        repeated = [key for key in keys if keys.count(key) > 1]
        if repeated:
            raise LandsightError(
                tr(
                    "{name} has two {place} for the class '{repeated}'. Keep one.",
                    name=name,
                    place=place,
                    repeated=repeated[0],
                )
            )
    only_across = [key for key in across if key not in down]
    only_down = [key for key in down if key not in across]
    # A triangle may leave out the row and the column that would be empty.
    is_upper_triangle = only_across == across[-1:] and only_down == down[:1]
    is_lower_triangle = only_across == across[:1] and only_down == down[-1:]
    if only_across and only_down and not (is_upper_triangle or is_lower_triangle):
        raise LandsightError(
            tr(
                "{name} has a column '{only_across}' without a row, and a row '{only_down}' without a column. Spell "
                "each class the same way in both places.",
                name=name,
                only_across=only_across[0],
                only_down=only_down[0],
            )
        )
