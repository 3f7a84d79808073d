"""How unlike the land-cover classes are, from a user's table or a preset, and which field is which class."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..errors import LandsightError
from ..labels import egis
from ..labels.classmap import Code
from ..language import tr
from ..options import SHARE_PREFIX
from ..package import RESOURCES
from .headings import heading_key, heading_parts
from .table_file import read_matrix, write_matrix

_MOST_HEADINGS_IN_A_MESSAGE = 45
_EGIS_LEVELS = (1, 2, 3)


@dataclass(frozen=True)
class ShareField:
    """A field of the blocks that holds the share, or the area, of one class."""

    name: str
    alias: str = ""

    @property
    def title(self) -> str:
        """What a reader is shown for the field."""
        return self.alias or self.name.removeprefix(SHARE_PREFIX)

    @property
    def class_name(self) -> str:
        """The name of the field's class. It is empty where the alias is missing or only a number, as in 'Class 7'."""
        return "" if re.fullmatch(r"Class -?\d+", self.alias) else self.alias

    @property
    def heading(self) -> str:
        """A heading that stands for the field in a table, and is easy to read.

        >>> ShareField("share_311", alias="Broadleaf").heading, ShareField("roof").heading
        ('311 Broadleaf', 'roof')
        """
        code = self.name.removeprefix(SHARE_PREFIX)
        return f"{code} {self.class_name}" if code.isdecimal() and self.class_name[:1].isalpha() else self.name

    def possible_keys(self) -> list[Code]:
        """What a table's heading may call the field, the surest first.

        >>> ShareField("share_l311", alias="Broadleaf").possible_keys()
        ['share l311', 'broadleaf', 'l311', 311]
        """
        spellings = [self.name, self.alias, re.sub(f"(?i)^{SHARE_PREFIX}", "", self.name)]
        last_digits = re.search(r"\d+$", self.name)
        if last_digits:
            spellings.append(last_digits[0])
        return [key for key in map(heading_key, spellings) if key is not None]


@dataclass(frozen=True)
class Dissimilarities:
    """How unlike each pair of classes is, from 0 (the same) to 1 (nothing in common)."""

    source: str  # for the log and the report
    headings: list[str]  # one for each class
    matrix: np.ndarray  # (classes, classes), symmetric
    for_roots: bool = False  # whether it was fitted to the square roots of the shares

    def name_of(self, row: int) -> str:
        """The name of a class. It is empty where the heading is only a code or a field's name."""
        name = heading_parts(self.headings[row])[-1]
        if isinstance(heading_key(name), int) or name.startswith(SHARE_PREFIX):
            return ""
        return name

    def rows_of(self, fields: Sequence[ShareField]) -> list[int]:
        """Each field's row in the matrix. Every field must match a row of its own."""
        row_of_key = self._rows_by_key()
        field_of_row: dict[int, str] = {}
        for field in fields:
            matches = [row_of_key[key] for key in field.possible_keys() if key in row_of_key]
            if not matches:
                shown = ", ".join(self.headings[:_MOST_HEADINGS_IN_A_MESSAGE])
                raise LandsightError(
                    tr(
                        "The field '{field}' matches no heading of {source}, which has: {shown}. Add its class to the "
                        "table, or leave it out of FIELDS.",
                        field=field.name,
                        source=self.source,
                        shown=shown,
                    )
                )
            row = matches[0]
            if row in field_of_row:
                raise LandsightError(
                    tr(
                        "The fields '{first}' and '{second}' both match the heading '{heading}' of {source}. Give "
                        "each its own heading, or leave one out of FIELDS.",
                        first=field_of_row[row],
                        second=field.name,
                        heading=self.headings[row],
                        source=self.source,
                    )
                )
            field_of_row[row] = field.name
        return list(field_of_row)

    def _rows_by_key(self) -> dict[Code | None, int]:
        """A row is found by its whole heading, or by its code or name alone if no other row shares that."""
        parts: list[tuple[Code | None, int]] = []
        for row, heading in enumerate(self.headings):
            parts += [(heading_key(part), row) for part in heading_parts(heading)]
        uses = Counter(key for key, _ in parts)
        by_part = {key: row for key, row in parts if uses[key] == 1}
        by_whole_heading = {heading_key(heading): row for row, heading in enumerate(self.headings)}
        return by_part | by_whole_heading

    def write(self, path: Path) -> None:
        """Writes a CSV file that `read_dissimilarities` reads back."""
        write_matrix(path, self.headings, self.matrix, self.for_roots)


def read_dissimilarities(path: str | Path) -> Dissimilarities:
    """Reads a user's table: square or one triangle, with the classes in any order. A pair that is not given is 1."""
    headings, matrix, for_roots = read_matrix(path)
    return Dissimilarities(source=Path(path).name, headings=headings, matrix=matrix, for_roots=for_roots)


def preset(name: str, fields: Sequence[ShareField]) -> Dissimilarities:
    """The built-in table of this name, one of `options.PRESETS`, for these fields."""
    if name == "kurtz2012":
        table = read_dissimilarities(RESOURCES / "kurtz2012_dissimilarity.csv")
        return replace(table, source=tr("Table I of Kurtz et al. 2012"))
    if name == "egis":
        return _egis_hierarchy(fields)
    names = sorted(field.name for field in fields)
    all_unlike = 1 - np.eye(len(names))
    return Dissimilarities(source=tr("none, which is the plain Manhattan distance"), headings=names, matrix=all_unlike)


def _egis_hierarchy(fields: Sequence[ShareField]) -> Dissimilarities:
    """The EGIS codes of the fields' levels. Two codes differ by a third for each of the levels at which they part."""
    covers = egis.covers()
    levels = set()
    for field in fields:
        for key in field.possible_keys():
            if isinstance(key, int) and key in covers:
                levels.add(egis.level_of(key))
    if not levels:
        levels = {_EGIS_LEVELS[-1]}
    codes = sorted(code for code in covers if egis.level_of(code) in levels)
    ancestors = np.array([[egis.at_level(code, level) for level in _EGIS_LEVELS] for code in codes])
    differs = ancestors[:, None] != ancestors  # (codes, codes, levels)
    headings = [f"{code} {egis.legend()[code].name}" for code in codes]
    return Dissimilarities(source=tr("the EGIS code hierarchy"), headings=headings, matrix=differs.mean(axis=2))
