"""Class maps: the rule that turns a reference's codes into classes, and the table it is read from."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import LandsightError
from ..language import tr
from ..legend import Entry, Legend, hex_colour
from ..progress import Progress
from .tables import Row, folded, parse_number, read_tables

Code = int | str

# Why a pixel or point has no class. These lie below every class value.
LOWEST_CLASS, HIGHEST_CLASS = -(2**31) + 8, 2**31 - 1
NO_DATA, LEFT_OUT, UNMATCHED, CONFLICT = range(-(2**31), -(2**31) + 4)
MAX_CODES = 2000

_HEADINGS = {"code": ("code",), "class": ("class",), "name": ("name",), "colour": ("colour", "color")}
_COLOUR_NAMES = {
    "black": "#000000", "white": "#ffffff", "red": "#ff0000", "green": "#008000", "blue": "#0000ff",
    "yellow": "#ffff00", "orange": "#ffa500", "brown": "#a52a2a", "purple": "#800080", "pink": "#ffc0cb",
    "grey": "#808080", "gray": "#808080", "cyan": "#00ffff", "darkgreen": "#006400", "lightgreen": "#90ee90",
}  # fmt: skip


def as_code(value: object) -> Code | None:
    """The matching rule: 1, 1.0, "1" and "01" are one code, and text ignores case and outer spaces."""
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        if value != value:
            return None
        if not value.is_integer():
            raise LandsightError(
                f"Classes must be whole numbers, but there is the value {value:.8g}. If this is an image or an index, "
                "classify it first; if a class map was resampled, resample it again by nearest neighbour."
            )
        return int(value)
    text = "" if value is None else folded(str(value))
    whole = re.fullmatch(r"([+-]?\d+)(?:[.,]0+)?", text)
    return int(whole[1]) if whole else text or None


def in_order(codes: Iterable[Code]) -> list[Code]:
    return sorted(set(codes), key=lambda code: (isinstance(code, str), code))


def listed(codes: Iterable[Code], most: int = 25) -> str:
    ordered = in_order(codes)
    more = f", … ({len(ordered)})" if len(ordered) > most else ""
    return ", ".join(str(code) for code in ordered[:most]) + more or "none"


def warn_of_unmatched(codes: list[Code], progress: Progress, layer: str = "reference") -> None:
    if codes:
        progress.warn(f"These {layer} codes have no class and are left out: {listed(codes)}.")


@dataclass(frozen=True)
class ClassMap:
    classes: dict[Code, int] = field(default_factory=dict)  # a class, or LEFT_OUT
    others: int | None = None  # for codes not listed; None lets a number stand for itself
    legend: Legend = field(default_factory=dict)
    description: str = ""

    def class_of(self, code: Code | None) -> int:
        if code is None:
            return NO_DATA
        if code in self.classes:
            return self.classes[code]
        if self.others is not None:
            return self.others
        return code if isinstance(code, int) and LOWEST_CLASS <= code <= HIGHEST_CLASS else UNMATCHED

    def classes_of(self, codes: Iterable[Code]) -> set[int]:
        return {value for code in codes if (value := self.class_of(code)) >= LOWEST_CLASS}

    def codes_giving(self, reason: int, codes: Iterable[Code]) -> list[Code]:
        return [code for code in codes if self.class_of(code) == reason]


def read_class_map(path: str | Path) -> ClassMap:
    name = Path(path).name
    for rows in read_tables(path):
        for index, row in enumerate(rows):
            headings = [folded(cell) for cell in row.cells]
            if "code" in headings and "class" in headings:
                return _parse(name, headings, [r for r in rows[index + 1 :] if r.cells != row.cells])
    raise LandsightError(
        f"The class map {name} has no row with the headings 'code' and 'class'. "
        "Give it the columns code, class and, if you like, name and colour."
    )


def _parse(name: str, headings: list[str], rows: list[Row]) -> ClassMap:
    columns: dict[str, int] = {}
    for role, spellings in _HEADINGS.items():
        found = [index for index, heading in enumerate(headings) if heading in spellings]
        if len(found) > 1:
            raise LandsightError(f"The class map {name} has two columns headed '{role}'. Remove one.")
        if found:
            columns[role] = found[0]
    classes: dict[Code, int] = {}
    legend: Legend = {}
    for row in rows:
        where = f"{name}, line {row.line}"
        if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", typed := row.cell(columns["code"])):
            raise LandsightError(
                f"{where}: the code '{typed}' could be thousands or decimals. Write it in digits alone."
            )
        code = as_code(typed)
        value = _class_value(row.cell(columns["class"]), where)
        if code is None:
            if value == LEFT_OUT:
                continue
            raise LandsightError(f"{where}: class {value} has no code. Give one, or * for all other codes.")
        if classes.setdefault(code, value) != value:
            raise LandsightError(f"{where}: the code {code} is given two different classes. Keep one row.")
        if value != LEFT_OUT:
            earlier = legend.get(value, Entry(value, "", ""))
            label = " ".join(row.cell(columns.get("name")).split())
            colour = _colour(row.cell(columns.get("colour")), where)
            legend[value] = Entry(value, earlier.name or label, earlier.colour or colour)
    if not legend:
        raise LandsightError(f"The class map {name} gives no code a class. Fill in its 'class' column.")
    others = classes.pop("*", UNMATCHED)
    return ClassMap(classes, others, legend, tr("Codes were recoded by the class map {name}.", name=name))


def _class_value(text: str, where: str) -> int:
    if not text:
        return LEFT_OUT
    number = parse_number(text)
    if number is None or not number.is_integer() or not LOWEST_CLASS <= number <= HIGHEST_CLASS:
        raise LandsightError(
            f"{where}: the class '{text}' is not a whole number. Put words in the 'name' column, "
            "or leave the class empty to leave the code out."
        )
    return int(number)


def _colour(text: str, where: str) -> str:
    text = folded(text)
    if not text:
        return ""
    if digits := re.fullmatch(r"#?([0-9a-f]{6})|#([0-9a-f]{3})", text):
        return "#" + (digits[1] or "".join(2 * digit for digit in digits[2]))
    channels = re.fullmatch(r"(?:rgb)?\(?(\d+)[ ,;]+(\d+)[ ,;]+(\d+)\)?", text)
    if channels and max(map(int, channels.groups())) < 256:
        return hex_colour(map(int, channels.groups()))
    if (word := text.replace(" ", "")) in _COLOUR_NAMES:
        return _COLOUR_NAMES[word]
    raise LandsightError(f"{where}: '{text}' is not a colour. Write it as #33a02c or as 51 160 44.")
