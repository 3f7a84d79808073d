"""The one reader of tables that users type (CSV, XLSX, ODS), and the guard for text written to CSV."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from ..errors import LandsightError

MAX_TABLE_BYTES = 20_000_000
_ENCODINGS = ["utf_8", "utf_16", "cp949", "cp1252"]
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d{1,3})?")


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def read_tables(path: str | Path) -> list[list[Row]]:
    """The file's possible readings, likeliest first: its sheets, or its text split at each separator.

    Only the caller knows what its table looks like, so it takes the first that fits. Empty rows are dropped.
    """
    path = Path(path)
    if not path.is_file():
        raise LandsightError(f"The table {path} does not exist. Give the path of a CSV, XLSX or ODS file.")
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise LandsightError(f"{path.name} is over {MAX_TABLE_BYTES // 10**6} MB, too large for a class table.")
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods"):
        from .spreadsheets import read_sheets

        return [_rows(sheet) for sheet in read_sheets(path)]
    from charset_normalizer import from_bytes

    # Likeliest first, but text that is valid UTF-8 is never anything else.
    matches = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=1.0)
    text = max(matches, key=lambda match: "utf_8" in match.could_be_from_charset, default="")
    try:
        readings = [
            _rows(list(csv.reader(io.StringIO(str(text), newline=None), delimiter=mark, skipinitialspace=True)))
            for mark in ";\t|,"
        ]
    except csv.Error as error:
        raise LandsightError(f"{path.name} is not a readable table ({error}). Save it as CSV or XLSX.") from None
    return sorted(readings, key=lambda rows: -sum(len(row.cells) > 1 for row in rows))


def _rows(lines: list[list[str]]) -> list[Row]:
    rows = (Row(line, [_unguarded(cell.strip()) for cell in cells]) for line, cells in enumerate(lines, 1))
    return [row for row in rows if any(row.cells)]


def _unguarded(text: str) -> str:
    return text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text


def spreadsheet_text(text: str) -> str:
    """Keeps a spreadsheet from running a CSV cell as a formula."""
    risky = text.lstrip().startswith(("=", "+", "-", "@")) and text != "-" and parse_number(text) is None
    return "'" + text if risky else text


def parse_number(text: str) -> float | None:
    """Reads a decimal point or a decimal comma."""
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def folded(text: str) -> str:
    """Text as it is compared: without case, width variants, or repeated and outer spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
