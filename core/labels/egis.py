"""Korea's EGIS land-cover map: its codes, and how to recognise them."""

from __future__ import annotations

import csv
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache

from ..language import language
from ..legend import Entry, Legend
from ..package import RESOURCES
from .classmap import Code

# Finest first. CODE is the level-2 field of 2000-2004; egis_code is what prepareegis writes.
CODE_FIELDS = ("l3_code", "lv3_code", "l2_code", "lv2_code", "l1_code", "lv1_code")
OLD_CODE_FIELD, PREPARED_FIELD = "code", "egis_code"
OTHER_GRASSLAND = 430  # only in editions up to 2009


@dataclass(frozen=True)
class Cover:
    code: int
    name_ko: str
    name_en: str
    colour: str


@cache
def covers() -> dict[int, Cover]:
    with (RESOURCES / "egis_classes.csv").open(encoding="utf-8", newline="") as file:
        table = {int(row[0]): Cover(int(row[0]), *row[1:]) for row in list(csv.reader(file))[1:]}
    return table | {OTHER_GRASSLAND: Cover(OTHER_GRASSLAND, "기타초지", "Other grassland", table[423].colour)}


@cache
def old_covers() -> dict[int, Cover]:
    """Up to 2009, three level-2 codes meant what three level-3 codes mean now."""
    table = covers()
    moved = {420: table[421], 610: table[621], 620: table[623]}
    return table | {code: Cover(code, cover.name_ko, cover.name_en, cover.colour) for code, cover in moved.items()}


def legend() -> Legend:
    korean = language() == "ko"
    return {c.code: Entry(c.code, c.name_ko if korean else c.name_en, c.colour) for c in covers().values()}


def level_of(code: int) -> int:
    return 1 if code % 100 == 0 else 2 if code % 10 == 0 else 3


def at_level(code: int, level: int) -> int:
    unit: int = 10 ** (3 - level)
    return code // unit * unit


def level_of_all(codes: Collection[Code]) -> int | None:
    """The finest level among the codes, if nearly all are EGIS codes. Real sheets hold a few strays."""
    known = [code for code in codes if isinstance(code, int) and code in covers()]
    return max(map(level_of, known)) if known and len(known) >= 0.7 * len(codes) else None


def level_of_field(codes: Collection[Code], field_names: Iterable[str]) -> int | None:
    """Codes alone do not settle it: CORINE shares many level-3 numbers, with other meanings."""
    names, level = {name.lower() for name in field_names}, level_of_all(codes)
    if names & {*CODE_FIELDS, PREPARED_FIELD} or (OLD_CODE_FIELD in names and level == 2):
        return level
    return None


def is_level_one_palette(colours: Legend) -> bool:
    """Level-1 GeoTIFF sheets hold 1 to 7 for the codes 100 to 700."""
    return all(value in colours and colours[value].colour == covers()[100 * value].colour for value in range(1, 8))
