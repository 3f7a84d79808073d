"""Korea's EGIS land-cover map: its codes, and how to recognise them.

A code has three digits, one for each level of detail. Forest is 300 at level 1. Level 2 divides it into 310
(broadleaf), 320 (coniferous) and 330 (mixed), and level 3 has 311, 321 and 331.
"""

from __future__ import annotations

import csv
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cache

from ..language import language
from ..legend import Entry, Legend
from ..package import RESOURCES
from .classmap import Code

CODE_FIELDS = ("l3_code", "lv3_code", "l2_code", "lv2_code", "l1_code", "lv1_code")  # finest first
OLD_CODE_FIELD = "code"  # the level-2 field of 2000-2004
PREPARED_FIELD = "egis_code"  # what prepareegis writes

FOREST = 300
BROADLEAF_FOREST = 310
CONIFEROUS_FOREST = 320
MIXED_FOREST = 330
OTHER_GRASSLAND = 430  # only in editions up to 2009
_OTHER_GRASSLAND_TODAY = 423

# Level-1 GeoTIFF sheets hold 1 to 7 for the codes 100 to 700.
LEVEL_ONE_VALUES = range(1, 8)
LEVEL_ONE_FACTOR = 100

# Up to 2009, three level-2 codes meant what three level-3 codes mean now.
_OLD_MEANINGS = {420: 421, 610: 621, 620: 623}
# Real sheets hold a few stray codes, so this share of EGIS codes is enough.
_MIN_KNOWN_SHARE = 0.7


@dataclass(frozen=True)
class Cover:
    """One kind of land cover, with its official Korean name and colour."""

    code: int
    name_ko: str
    name_en: str
    colour: str  # #rrggbb


@cache
def covers() -> dict[int, Cover]:
    """The land covers of all three levels, by code."""
    with (RESOURCES / "egis_classes.csv").open(encoding="utf-8", newline="") as file:
        _headings, *rows = csv.reader(file)
    table = {int(code): Cover(int(code), name_ko, name_en, colour) for code, name_ko, name_en, colour in rows}
    table[OTHER_GRASSLAND] = Cover(
        OTHER_GRASSLAND, name_ko="기타초지", name_en="Other grassland", colour=table[_OTHER_GRASSLAND_TODAY].colour
    )
    return table


@cache
def old_covers() -> dict[int, Cover]:
    """The land covers as the editions up to 2009 meant them."""
    table = covers()
    return table | {old: replace(table[current], code=old) for old, current in _OLD_MEANINGS.items()}


def legend(in_english: bool = False) -> Legend:
    """The name and colour of every code, in the user's language unless English is asked for."""
    korean = language() == "ko" and not in_english
    return {
        code: Entry(code, cover.name_ko if korean else cover.name_en, cover.colour) for code, cover in covers().items()
    }


def level_of(code: int) -> int:
    """The level of detail that a code belongs to.

    >>> level_of(300), level_of(310), level_of(311)
    (1, 2, 3)
    """
    if code % 100 == 0:
        return 1
    if code % 10 == 0:
        return 2
    return 3


def at_level(code: int, level: int) -> int:
    """The code that includes this one at a coarser level.

    >>> at_level(321, 2), at_level(321, 1)
    (320, 300)
    """
    unit: int = 10 ** (3 - level)
    return code // unit * unit


def level_of_all(codes: Collection[Code]) -> int | None:
    """The finest level among the codes if nearly all are EGIS codes, and otherwise None."""
    known = [code for code in codes if isinstance(code, int) and code in covers()]
    if not known or len(known) < _MIN_KNOWN_SHARE * len(codes):
        return None
    return max(level_of(code) for code in known)


def level_of_field(codes: Collection[Code], field_names: Iterable[str]) -> int | None:
    """The level of a vector layer's codes, or None if it is not an EGIS layer.

    The layer must have an EGIS field name too, because CORINE shares many level-3 numbers, with other meanings.
    """
    names = {name.lower() for name in field_names}
    level = level_of_all(codes)
    has_egis_field = bool(names & {*CODE_FIELDS, PREPARED_FIELD})
    is_old_edition = OLD_CODE_FIELD in names and level == 2
    return level if has_egis_field or is_old_edition else None


def level_of_raster(codes: set[Code], colours: Legend) -> int | None:
    """The level of a raster's codes, or None if nothing shows it to be an EGIS raster.

    Level 1 is told by its colours, and level 2 by its codes. Level 3 is never assumed: CORINE uses its numbers.
    """
    if is_level_one_palette(colours):
        return 1
    if codes & {BROADLEAF_FOREST, CONIFEROUS_FOREST, MIXED_FOREST} and level_of_all(codes) == 2:
        return 2
    return None


def is_level_one_palette(colours: Legend) -> bool:
    """Whether the values 1 to 7 have the colours of the codes 100 to 700, as in a level-1 GeoTIFF sheet."""
    return all(
        value in colours and colours[value].colour == covers()[LEVEL_ONE_FACTOR * value].colour
        for value in LEVEL_ONE_VALUES
    )
