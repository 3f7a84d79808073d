"""How unlike the classes are: from a user's table or a preset, and which field is which class."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..errors import LandsightError
from ..labels import egis
from ..labels.classmap import Code, as_code, in_order
from ..labels.tables import Row, parse_number, read_tables, spreadsheet_text
from ..language import tr
from ..legend import MAX_CLASSES
from ..options import SHARE_PREFIX
from ..package import RESOURCES
from .hsbd import TIE

_NO_VALUE = {"", "-", "–", "—", "−", "?", "na", "n/a"}


@dataclass(frozen=True)
class ShareField:
    name: str
    alias: str = ""

    @property
    def title(self) -> str:
        return self.alias or self.name.removeprefix(SHARE_PREFIX)

    def keys(self) -> list[Code | None]:
        """What a heading may call it, the surest first."""
        digits = re.search(r"\d+$", self.name)
        suffix = re.sub(f"(?i)^{SHARE_PREFIX}", "", self.name)
        return [_key(text) for text in (self.name, self.alias, suffix, digits[0] if digits else "")]


def _key(text: str) -> Code | None:
    return as_code(text.replace("_", " "))


def _code_and_name(heading: str) -> tuple[str, ...]:
    """A heading may give both, as '311 Broadleaf forest' does."""
    both = re.fullmatch(r"(\d+)[\s:.)-]+(\D.*)", heading)
    return both.groups() if both else (heading,)


@dataclass(frozen=True)
class Dissimilarities:
    source: str
    headings: list[str]
    matrix: np.ndarray

    def name_of(self, row: int) -> str:
        """Empty where a heading is only a code or a field's name."""
        name = _code_and_name(self.headings[row])[-1]
        return "" if isinstance(_key(name), int) or name.startswith(SHARE_PREFIX) else name

    def classes_of(self, fields: Sequence[ShareField]) -> list[int]:
        """Each field's row."""
        parts = [(_key(part), row) for row, heading in enumerate(self.headings) for part in _code_and_name(heading)]
        uses = Counter(key for key, _ in parts)
        rows = {key: row for key, row in parts if uses[key] == 1}
        rows |= {_key(heading): row for row, heading in enumerate(self.headings)}
        found: dict[int, str] = {}
        for field in fields:
            row = next((rows[key] for key in field.keys() if key is not None and key in rows), None)  # noqa: SIM118
            if row is None:
                raise LandsightError(
                    f"The field '{field.name}' matches no heading of {self.source}, which has: "
                    f"{', '.join(self.headings[:45])}. Add its class to the table, or leave it out of FIELDS."
                )
            if row in found:
                raise LandsightError(
                    f"The fields '{found[row]}' and '{field.name}' both match the heading '{self.headings[row]}' "
                    f"of {self.source}. Give each its own heading, or leave one out of FIELDS."
                )
            found[row] = field.name
        return list(found)

    def write(self, path: Path) -> None:
        headings = [spreadsheet_text(heading) for heading in self.headings]
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["class", *headings])
            # One triangle, so that an edit cannot contradict its mirror image.
            for row, (heading, values) in enumerate(zip(headings, self.matrix, strict=True)):
                writer.writerow([heading, *[""] * row, "-", *(f"{value:.12g}" for value in values[row + 1 :])])


def preset(name: str, fields: Sequence[ShareField]) -> Dissimilarities:
    if name == "kurtz2012":
        table = read_dissimilarities(RESOURCES / "kurtz2012_dissimilarity.csv")
        return replace(table, source=tr("Table I of Kurtz et al. 2012"))
    if name == "egis":
        return _egis_hierarchy(fields)
    names = sorted(field.name for field in fields)
    return Dissimilarities(tr("none, which is the plain Manhattan distance"), names, 1 - np.eye(len(names)))


def _egis_hierarchy(fields: Sequence[ShareField]) -> Dissimilarities:
    """A third for each level at which two codes part."""
    covers = egis.covers()
    levels = {egis.level_of(key) for field in fields for key in field.keys() if isinstance(key, int) and key in covers}  # noqa: SIM118
    codes = sorted(code for code in covers if egis.level_of(code) in (levels or {3}))
    lineage = np.array([[egis.at_level(code, level) for level in (1, 2, 3)] for code in codes])
    headings = [f"{code} {egis.legend()[code].name}" for code in codes]
    return Dissimilarities(tr("the EGIS code hierarchy"), headings, (lineage[:, None] != lineage).mean(2))


def read_dissimilarities(path: str | Path) -> Dissimilarities:
    """Square or one triangle, in any order. A pair that is not given is 1."""
    name = Path(path).name
    layouts = [
        layout for rows in read_tables(path) for start in range(min(len(rows), 30)) if (layout := _layout(rows, start))
    ]
    if not layouts:
        raise LandsightError(
            f"{name} is not a table of dissimilarities. It needs the classes across a heading row, and the same "
            "classes down the first column. The output TABLE writes one to start from."
        )
    _, columns, label_column, body = max(layouts, key=lambda layout: layout[0])
    labels = [*columns.values(), *(row.cell(label_column) for row in body)]
    titles = {key: text for text in reversed(labels) if (key := _key(text)) is not None}
    # By code, so that ties in the tree fall the same way however the table is ordered.
    keys = sorted(
        in_order(titles), key=lambda key: int(code) if (code := _code_and_name(str(key))[0]).isdecimal() else np.inf
    )
    if len(keys) > MAX_CLASSES:
        raise LandsightError(f"{name} has {len(keys)} classes; the limit is {MAX_CLASSES}.")
    index: dict[Code | None, int] = {key: position for position, key in enumerate(keys)}
    matrix = np.full((len(keys), len(keys)), np.nan)
    np.fill_diagonal(matrix, 0)
    for row in body:
        for column, text in enumerate(row.cells):
            if column == label_column or text.lower() in _NO_VALUE:
                continue
            where = f"{name}, line {row.line}"
            if column not in columns or not row.cell(label_column):
                raise LandsightError(
                    f"{where}: '{text}' has no class above it or beside it. Check the headings; "
                    "if commas separate the cells, write decimals with a point."
                )
            pair = f"'{row.cell(label_column)}' and '{columns[column]}'"
            value, i, j = parse_number(text), index[_key(row.cell(label_column))], index[_key(columns[column])]
            if value is None or not 0 <= value <= 1:
                raise LandsightError(
                    f"{where}: the dissimilarity of {pair} is '{text}'. It must be a number from 0 to 1."
                )
            if abs(matrix[i, j] - value) > TIE:
                cure = (
                    "The diagonal must be 0 or '-': is this a table of similarities?" if i == j else "Make them agree."
                )
                raise LandsightError(f"{where}: {pair} are given {text} here, and {matrix[i, j]:g} elsewhere. {cure}")
            matrix[i, j] = matrix[j, i] = value
    _require_same_classes(name, columns, [row.cell(label_column) for row in body])
    return Dissimilarities(name, [titles[key] for key in keys], np.nan_to_num(matrix, nan=1.0))


def _layout(rows: list[Row], start: int) -> tuple[int, dict[int, str], int, list[Row]] | None:
    """With one row as headings: how many recur as row labels, their columns, the labels' column, and the body."""
    heading, body = rows[start], [row for row in rows[start + 1 :] if row.cells != rows[start].cells]
    if not body:
        return None
    # The labels are in the column that repeats the most headings; normally the first.
    titles = {_key(text) for text in heading.cells} - {None}
    width = min(max(len(row.cells) for row in body), MAX_CLASSES + 5)
    label_column = max(
        range(width), key=lambda index: len(titles & {_key(row.cell(index)) for row in body[: 2 * MAX_CLASSES]})
    )
    labels = {_key(row.cell(label_column)) for row in body} - {None}
    # R writes no corner cell, so its headings sit one column to the left.
    shift = _key(heading.cell(label_column)) in labels and max(len(row.cells) for row in body) > len(heading.cells)
    columns = {
        index + shift: text for index, text in enumerate(heading.cells) if text and index + shift != label_column
    }
    remarks = [index for index, text in columns.items() if _key(text) not in labels and _holds_only_words(body, index)]
    columns = {index: text for index, text in columns.items() if index not in remarks}
    body = [Row(row.line, ["" if index in remarks else cell for index, cell in enumerate(row.cells)]) for row in body]
    recurring = len(labels & {_key(text) for text in columns.values()})
    # A row with a label alone is a footnote, unless it is the empty end of a triangle.
    known = {_key(text) for text in columns.values()}
    body = [row for row in body if sum(map(bool, row.cells)) > 1 or _key(row.cell(label_column)) in known]
    return (recurring, columns, label_column, body) if recurring else None


def _holds_only_words(rows: list[Row], column: int) -> bool:
    filled = [text for row in rows if (text := row.cell(column)).lower() not in _NO_VALUE]
    return bool(filled) and all(parse_number(text) is None for text in filled)


def _require_same_classes(name: str, columns: dict[int, str], labels: list[str]) -> None:
    """A triangle may lack its first row and last column. Anything else is a typing slip that would add a class."""
    across, down = ([_key(text) for text in texts] for texts in (columns.values(), labels))
    for keys, place in ((across, "columns"), (down, "rows")):
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise LandsightError(f"{name} has two {place} for the class '{repeated[0]}'. Keep one.")
    only_across, only_down = [key for key in across if key not in down], [key for key in down if key not in across]
    trimmed = (only_across, only_down) in ((across[-1:], down[:1]), (across[:1], down[-1:]))
    if only_across and only_down and not trimmed:
        raise LandsightError(
            f"{name} has a column '{only_across[0]}' without a row, and a row '{only_down[0]}' without a column. "
            "Spell each class the same way in both places."
        )
