"""Finds a table of dissimilarities among the rows of a file, which may also hold titles, remarks and footnotes.

The classes are named twice: by the headings across the top, and by the labels down the side.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ..labels.classmap import Code
from ..labels.tables import Row, parse_number
from ..legend import MAX_CLASSES
from .headings import heading_key

# What people write in a cell that has no value, in lower case.
NO_VALUE = {"", "-", "–", "—", "−", "?", "na", "n/a"}
# These limit the search, so that a large file of another kind is soon refused.
_ROWS_TRIED_AS_HEADINGS = 30
_COLUMNS_TRIED_AS_LABELS = MAX_CLASSES + 5
_ROWS_SEARCHED_FOR_LABELS = 2 * MAX_CLASSES


@dataclass(frozen=True)
class TableLayout:
    """Where the parts of a table are."""

    headings: dict[int, str]  # by the column that holds the class's values
    corner: str  # the text above the labels
    label_column: int
    body: list[Row]  # the rows of values, without remarks and footnotes
    recurring: int  # how many of the headings are also labels

    @property
    def labels(self) -> list[str]:
        """The label of each row of the body."""
        return [row.cell(self.label_column) for row in self.body]


def find_layout(readings: Iterable[list[Row]]) -> TableLayout | None:
    """The layout in which the most headings recur as labels, or None if none does in any of a file's readings."""
    layouts = []
    for rows in readings:
        for index, heading_row in enumerate(rows[:_ROWS_TRIED_AS_HEADINGS]):
            layout = _layout_under(heading_row, rows[index + 1 :])
            if layout is not None:
                layouts.append(layout)
    return max(layouts, key=lambda layout: layout.recurring, default=None)


def _layout_under(heading_row: Row, later_rows: list[Row]) -> TableLayout | None:
    """The layout if this row holds the headings, or None if it cannot."""
    body = [row for row in later_rows if row.cells != heading_row.cells]
    if not body:
        return None
    width = max(len(row.cells) for row in body)
    label_column = _find_label_column(heading_row, body, width)
    label_keys = _keys(row.cell(label_column) for row in body)

    # R writes no corner cell, so its headings sit one column to the left.
    lacks_corner = heading_key(heading_row.cell(label_column)) in label_keys and width > len(heading_row.cells)
    placed = enumerate(heading_row.cells, start=1 if lacks_corner else 0)
    headings = {column: text for column, text in placed if text and column != label_column}

    unlabelled = [column for column, text in headings.items() if heading_key(text) not in label_keys]
    remark_columns = {column for column in unlabelled if _holds_only_words(body, column)}
    headings = {column: text for column, text in headings.items() if column not in remark_columns}
    body = [_with_cells_emptied(row, remark_columns) for row in body]

    heading_keys = {heading_key(text) for text in headings.values()}
    recurring = len(label_keys & heading_keys)
    if not recurring:
        return None
    # A row with a label alone is a footnote, unless it is the empty end of a triangle.
    body = [row for row in body if _count_filled(row) > 1 or heading_key(row.cell(label_column)) in heading_keys]
    return TableLayout(
        headings=headings,
        corner=heading_row.cell(label_column),
        label_column=label_column,
        body=body,
        recurring=recurring,
    )


def _find_label_column(heading_row: Row, body: list[Row], width: int) -> int:
    """The column that repeats the most headings, which is normally the first."""
    heading_keys = _keys(heading_row.cells)
    searched = body[:_ROWS_SEARCHED_FOR_LABELS]

    def repeated_headings(column: int) -> int:
        return len(heading_keys & _keys(row.cell(column) for row in searched))

    return max(range(min(width, _COLUMNS_TRIED_AS_LABELS)), key=repeated_headings)


def _keys(texts: Iterable[str]) -> set[Code | None]:
    """The keys of the texts that are not empty."""
    return {heading_key(text) for text in texts} - {None}


def _holds_only_words(rows: list[Row], column: int) -> bool:
    texts = [row.cell(column) for row in rows]
    filled = [text for text in texts if text.lower() not in NO_VALUE]
    return bool(filled) and all(parse_number(text) is None for text in filled)


def _with_cells_emptied(row: Row, columns: set[int]) -> Row:
    return Row(row.line, ["" if column in columns else cell for column, cell in enumerate(row.cells)])


def _count_filled(row: Row) -> int:
    return sum(1 for cell in row.cells if cell)
