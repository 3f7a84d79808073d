"""The one reader of tables that users type (CSV, XLSX, ODS), and the guard for text written to CSV."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..errors import LandsightError
from ..language import tr

MAX_TABLE_BYTES = 20_000_000
_SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_ENCODINGS = ["utf_8", "utf_16", "cp949", "cp1252"]  # the last two are Korean and Western Windows
_SEPARATORS = ";\t|,"  # the comma comes last, so that it loses a tie: it may be a decimal comma
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d{1,3})?")

# A spreadsheet runs a cell that starts with one of these signs as a formula, unless an apostrophe comes first.
_FORMULA_SIGNS = ("=", "+", "-", "@")
_GUARDED_SIGNS = tuple("'" + sign for sign in _FORMULA_SIGNS)


@dataclass(frozen=True)
class Row:
    """One row of a table."""

    line: int  # its number in the file, from 1, for messages
    cells: list[str]

    def cell(self, column: int | None) -> str:
        """The text in a column. It is empty if the row is too short, or if the column is None."""
        if column is None or column >= len(self.cells):
            return ""
        return self.cells[column]


def read_tables(path: str | Path) -> list[list[Row]]:
    """The file's possible readings, likeliest first: its sheets, or its text split at each separator.

    Only the caller knows what its table looks like, so it takes the first that fits. Empty rows are dropped.
    """
    path = Path(path)
    if not path.is_file():
        raise LandsightError(
            tr("The table {path} does not exist. Give the path of a CSV, XLSX or ODS file.", path=path)
        )
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise LandsightError(
            tr(
                "{path} is over {megabytes} MB, too large for a class table.",
                path=path.name,
                megabytes=MAX_TABLE_BYTES // 10**6,
            )
        )
    if path.suffix.lower() in _SPREADSHEET_SUFFIXES:
        from .spreadsheets import read_sheets

        return [_filled_rows(sheet) for sheet in read_sheets(path)]
    text = _decode(path.read_bytes())
    try:
        readings = [_split_text(text, separator) for separator in _SEPARATORS]
    except csv.Error as error:
        raise LandsightError(
            tr("{path} is not a readable table ({error}). Save it as CSV or XLSX.", path=path.name, error=error)
        ) from None
    return sorted(readings, key=_count_split_rows, reverse=True)


def _decode(content: bytes) -> str:
    """A file's text in its likeliest encoding. It is empty if no encoding fits."""
    from charset_normalizer import from_bytes

    # The matches come likeliest first, but text that is valid UTF-8 is never anything else.
    matches = from_bytes(content, cp_isolation=_ENCODINGS, threshold=1.0)
    for match in matches:
        if "utf_8" in match.could_be_from_charset:
            return str(match)
    return str(matches[0]) if matches else ""


def _split_text(text: str, separator: str) -> list[Row]:
    return _filled_rows(csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True))


def _count_split_rows(rows: list[Row]) -> int:
    """How many rows have several cells. The right separator splits the most."""
    return sum(len(row.cells) > 1 for row in rows)


def _filled_rows(lines: Iterable[list[str]]) -> list[Row]:
    """Numbers the lines, trims their cells, and drops those with no text."""
    rows = []
    for number, line in enumerate(lines, start=1):
        cells = [_without_guard(cell.strip()) for cell in line]
        if any(cells):
            rows.append(Row(number, cells))
    return rows


def _without_guard(text: str) -> str:
    """Undoes `spreadsheet_text`."""
    return text[1:] if text.startswith(_GUARDED_SIGNS) else text


def spreadsheet_text(text: str) -> str:
    """Keeps a spreadsheet from running a CSV cell as a formula. Numbers and a lone dash stay as they are.

    >>> spreadsheet_text("=A1"), spreadsheet_text("-0.5")
    ("'=A1", '-0.5')
    """
    is_formula = text.lstrip().startswith(_FORMULA_SIGNS) and text != "-" and parse_number(text) is None
    return "'" + text if is_formula else text


def parse_number(text: str) -> float | None:
    """Reads a number with a decimal point or a decimal comma. Any other text gives None.

    >>> parse_number("0.5"), parse_number("0,5"), parse_number("half")
    (0.5, 0.5, None)
    """
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    if not _NUMBER.fullmatch(text):
        return None
    return float(text.replace(",", "."))


def folded(text: str) -> str:
    """Text as it is compared: without case, width variants, or repeated and outer spaces.

    >>> folded("  Mixed   FOREST ")
    'mixed forest'
    """
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
