"""Class maps: the rule that turns a reference's codes into classes, and the table it is read from."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import LandsightError
from ..language import tr
from ..legend import Entry, Legend
from ..progress import Progress
from .colours import parse_colour
from .tables import Row, folded, parse_number, read_tables

Code = int | str

# Classes are held as int32. The lowest few values of that type say why a pixel or point has no class.
_INT32_MIN = -(2**31)
NO_DATA = _INT32_MIN  # the layer has no code here
LEFT_OUT = _INT32_MIN + 1  # the class map leaves the code out on purpose
UNMATCHED = _INT32_MIN + 2  # the class map does not know the code
CONFLICT = _INT32_MIN + 3  # polygons of different classes overlap here
OTHER_PART = _INT32_MIN + 4  # the ground lies in the half of the checkerboard that is not used
LEARNT = _INT32_MIN + 5  # a map's model learnt from this ground
UNMAPPED = _INT32_MIN + 6  # another of the compared maps has no data here
LOWEST_CLASS = _INT32_MIN + 8
HIGHEST_CLASS = 2**31 - 1

# A layer with more distinct values than this is taken for an image, a measurement or an id.
MAX_CODES = 2000

_ALL_OTHER_CODES = "*"
_HEADINGS = {"code": ("code",), "class": ("class",), "name": ("name",), "colour": ("colour", "color")}
_WHOLE_NUMBER = re.compile(r"([+-]?\d+)(?:[.,]0+)?")
# 12.000 is twelve in some countries and twelve thousand in others.
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def as_code(value: object) -> Code | None:
    """Brings a stored value into the form in which codes are compared.

    Numbers match however they are written, and text ignores case and outer spaces. NULL, NaN and empty text give
    None. A fraction is refused.

    >>> [as_code(value) for value in (1, 1.0, "1", "01", " Pine ", "", None)]
    [1, 1, 1, 1, 'pine', None, None]
    """
    if value is None:
        return None
    if isinstance(value, int):
        return int(value)  # True becomes 1
    if isinstance(value, float):
        if math.isnan(value):
            return None
        require_whole_number(value)
        return int(value)
    text = folded(str(value))
    if whole_number := _WHOLE_NUMBER.fullmatch(text):
        return int(whole_number[1])
    return text or None


def require_whole_number(value: float) -> None:
    """Refuses a fraction, which cannot be a code. NaN passes, because it stands for no data."""
    if not value.is_integer() and not math.isnan(value):
        raise LandsightError(
            tr(
                "Classes must be whole numbers, but there is the value {value:.8g}. If this is an image or an index, "
                "classify it first; if a class map was resampled, resample it again by nearest neighbour.",
                value=value,
            )
        )


def in_order(codes: Iterable[Code]) -> list[Code]:
    """The distinct codes, sorted, with numbers before text."""
    return sorted(set(codes), key=lambda code: (isinstance(code, str), code))


def listed(codes: Iterable[Code], most: int = 25) -> str:
    """Lists codes for a message. A long list is cut short and ends with its full length.

    >>> listed(["pine", 20, 3]), listed(range(9), most=2), listed([])
    ('3, 20, pine', '0, 1, … (9)', 'none')
    """
    ordered = in_order(codes)
    text = ", ".join(str(code) for code in ordered[:most])
    if len(ordered) > most:
        text += f", … ({len(ordered)})"
    return text or tr("none")


def warn_of_unmatched(codes: list[Code], progress: Progress, layer: str = "") -> None:
    """Tells the user which codes the class map does not know, if there are any.

    `layer` says whose codes they are, unless they are the reference's.
    """
    if codes:
        layer = layer or tr("reference")
        progress.warn(
            tr("These {layer} codes have no class and are left out: {codes}.", layer=layer, codes=listed(codes))
        )


@dataclass(frozen=True)
class ClassMap:
    """The rule that gives each code a class, or a reason for none. By default, every number is its own class.

    >>> forest = ClassMap({311: 1, 321: 2, 331: LEFT_OUT}, others=3)
    >>> forest.class_of(311), forest.class_of(154), forest.class_of(331) == LEFT_OUT
    (1, 3, True)
    >>> ClassMap().class_of(311)
    311
    """

    classes: dict[Code, int] = field(default_factory=dict)  # for each listed code, a class or LEFT_OUT
    others: int | None = None  # for codes that are not listed; None lets a number stand for itself
    legend: Legend = field(default_factory=dict)  # the names and colours of the classes
    description: str = ""  # a sentence for the log and the report, which says how the rule was chosen

    def class_of(self, code: Code | None) -> int:
        """The code's class, or one of NO_DATA, LEFT_OUT and UNMATCHED."""
        if code is None:
            return NO_DATA
        if code in self.classes:
            return self.classes[code]
        if self.others is not None:
            return self.others
        if isinstance(code, int) and LOWEST_CLASS <= code <= HIGHEST_CLASS:
            return code
        return UNMATCHED

    def classes_of(self, codes: Iterable[Code]) -> set[int]:
        """The classes that these codes give, without the reasons for none."""
        return {value for value in map(self.class_of, codes) if value >= LOWEST_CLASS}

    def codes_giving(self, reason: int, codes: Iterable[Code]) -> list[Code]:
        """Those of the codes that have no class for this reason, such as UNMATCHED."""
        return [code for code in codes if self.class_of(code) == reason]


def read_class_map(path: str | Path) -> ClassMap:
    """Reads a table with the columns code and class, and optionally name and colour.

    An empty class leaves the code out, and the code * stands for all other codes. Rows above the headings are skipped.
    """
    name = Path(path).name
    for rows in read_tables(path):
        for index, row in enumerate(rows):
            headings = [folded(cell) for cell in row.cells]
            if "code" in headings and "class" in headings:
                # A long table may repeat its headings.
                body = [later for later in rows[index + 1 :] if later.cells != row.cells]
                return _parse_rows(name, _find_columns(name, headings), body)
    raise LandsightError(
        tr(
            "The class map {name} has no row with the headings 'code' and 'class'. Give it the columns code, class "
            "and, if you like, name and colour.",
            name=name,
        )
    )


def _find_columns(name: str, headings: list[str]) -> dict[str, int]:
    """The position of each of the columns code, class, name and colour that the table has."""
    columns = {}
    for role, spellings in _HEADINGS.items():
        found = [index for index, heading in enumerate(headings) if heading in spellings]
        if len(found) > 1:
            raise LandsightError(
                tr("The class map {name} has two columns headed '{role}'. Remove one.", name=name, role=role)
            )
        if found:
            columns[role] = found[0]
    return columns


def _parse_rows(name: str, columns: dict[str, int], rows: list[Row]) -> ClassMap:
    """Builds the class map from the rows below the headings of the file called `name`."""
    classes: dict[Code, int] = {}
    legend: Legend = {}
    for row in rows:
        where = tr("{name}, line {line}", name=name, line=row.line)
        code = _code_in_cell(row.cell(columns["code"]), where)
        value = _class_in_cell(row.cell(columns["class"]), where)
        if code is None:
            if value == LEFT_OUT:
                continue
            raise LandsightError(
                tr("{where}: class {value} has no code. Give one, or * for all other codes.", where=where, value=value)
            )
        if code in classes and classes[code] != value:
            raise LandsightError(
                tr("{where}: the code {code} is given two different classes. Keep one row.", where=where, code=code)
            )
        classes[code] = value
        if value != LEFT_OUT:
            class_name = " ".join(row.cell(columns.get("name")).split())
            colour = _colour_in_cell(row.cell(columns.get("colour")), where)
            # Where several codes share a class, the first name and the first colour count.
            earlier = legend.get(value, Entry(value, name="", colour=""))
            legend[value] = Entry(value, name=earlier.name or class_name, colour=earlier.colour or colour)
    if not legend:
        raise LandsightError(tr("The class map {name} gives no code a class. Fill in its 'class' column.", name=name))
    others = classes.pop(_ALL_OTHER_CODES, UNMATCHED)
    description = tr("Codes were recoded by the class map {name}.", name=name)
    return ClassMap(classes, others=others, legend=legend, description=description)


def _code_in_cell(text: str, where: str) -> Code | None:
    if _THOUSANDS_OR_DECIMALS.fullmatch(text):
        raise LandsightError(
            tr(
                "{where}: the code '{text}' could be thousands or decimals. Write it in digits alone.",
                where=where,
                text=text,
            )
        )
    return as_code(text)


def _class_in_cell(text: str, where: str) -> int:
    if not text:
        return LEFT_OUT
    number = parse_number(text)
    if number is None or not number.is_integer() or not LOWEST_CLASS <= number <= HIGHEST_CLASS:
        raise LandsightError(
            tr(
                "{where}: the class '{text}' is not a whole number. Put words in the 'name' column, or leave the "
                "class empty to leave the code out.",
                where=where,
                text=text,
            )
        )
    return int(number)


def _colour_in_cell(text: str, where: str) -> str:
    text = folded(text)
    if not text:
        return ""
    colour = parse_colour(text)
    if colour is None:
        raise LandsightError(
            tr("{where}: '{text}' is not a colour. Write it as #33a02c or as 51 160 44.", where=where, text=text)
        )
    return colour
