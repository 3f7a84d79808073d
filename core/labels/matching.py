"""Chooses the class map for a reference: the user's, or the one that its codes and the map imply."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..errors import LandsightError
from ..language import tr
from ..legend import VEGETATION, Entry, Legend
from . import egis
from .classmap import LEFT_OUT, UNMATCHED, ClassMap, Code, in_order, listed
from .tables import folded

_NO_FOREST_TYPES = (
    "The reference is EGIS level 1, which has one forest class and cannot tell forest types (deciduous, coniferous) "
    "apart. Use level-2 or level-3 sheets, or give a CLASS_MAP for the codes that level 1 does have, 100 to 700."
)


@dataclass(frozen=True)
class Codes:
    """What is known of a layer's values."""

    values: frozenset[Code]
    legend: Legend
    egis_level: int | None = None
    is_ours: bool = False  # a map that Landsight wrote, whose legend is complete


def as_given(codes: Codes, table: ClassMap | None) -> ClassMap:
    """The user's table if there is one. Otherwise codes are classes, and text codes are numbered."""
    if table is not None:
        return _for_egis(table, codes.egis_level) if codes.egis_level else table
    words = [code for code in in_order(codes.values) if isinstance(code, str)]
    first = max((code for code in codes.values if isinstance(code, int)), default=0) + 1
    numbers: dict[Code, int] = {word: first + index for index, word in enumerate(words)}
    legend = (egis.legend() if codes.egis_level else {}) | codes.legend
    legend |= {value: Entry(value, str(word), "") for word, value in numbers.items()}
    return ClassMap(numbers, None, legend, tr("Codes were taken as classes."))


def for_learning(codes: Codes, table: ClassMap | None) -> ClassMap:
    """For fitting thresholds and training networks."""
    if table is None and codes.egis_level:
        return _forest_types(codes.egis_level)
    by_name = _by_name(codes, VEGETATION)
    if table is None and codes.values and codes.values == by_name.keys():
        return ClassMap(by_name, None, VEGETATION, tr("Text codes were matched to the names of the map's classes."))
    return as_given(codes, table)


def for_scoring(codes: Codes, table: ClassMap | None, mapped: Codes) -> ClassMap:
    """For scoring the map whose values are `mapped`."""
    chosen = as_given(codes, table) if table is not None else _implied(codes, mapped)
    known = set(mapped.legend) if mapped.is_ours else mapped.values
    strange = [code for code in codes.values if isinstance(code, int) and chosen.class_of(code) not in known]
    if table is None and mapped.is_ours and not chosen.classes.keys() >= set(strange) and chosen.others is None:
        raise LandsightError(
            f"The map's classes are {_named(mapped.legend)}, but the reference has the codes {listed(codes.values)}. "
            "Give a CLASS_MAP that says which reference code is which class."
        )
    return chosen


def require_shared_class(codes: Codes, class_map: ClassMap, mapped: Codes) -> None:
    classes = class_map.classes_of(codes.values)
    if not classes & (set(mapped.legend) if mapped.is_ours else mapped.values):
        recoded = "" if classes == codes.values else f" (as classes: {listed(classes)})"
        raise LandsightError(
            f"The map and the reference share no class. The map has {listed(mapped.values)}; the reference has "
            f"{listed(codes.values)}{recoded}. Check FIELD, or give a CLASS_MAP that turns the reference's codes "
            "into the map's."
        )


def _implied(codes: Codes, mapped: Codes) -> ClassMap:
    values = set(mapped.legend) if mapped.is_ours else mapped.values
    if codes.egis_level:
        if mapped.egis_level is None and values <= VEGETATION.keys():
            return _forest_types(codes.egis_level)
        # A map numbered 1 to 7 beside level 1 is numbered like the level-1 sheets.
        if values <= set(range(1, 8)) and 1 in (mapped.egis_level, codes.egis_level):
            return _at_level(1, divisor=100)
        if (level := egis.level_of_all(values)) and level < codes.egis_level:
            return _at_level(level)
    by_name = _by_name(codes, mapped.legend or (VEGETATION if values <= VEGETATION.keys() else {}))
    legend = (egis.legend() if codes.egis_level else {}) | codes.legend
    if by_name:
        return ClassMap(by_name, None, legend, tr("Text codes were matched to the names of the map's classes."))
    return ClassMap({}, None, legend, tr("Codes were taken as classes."))


def _by_name(codes: Codes, legend: Legend) -> dict[Code, int]:
    return {name: entry.value for entry in legend.values() if (name := folded(entry.name)) in codes.values}


def _forest_types(level: int) -> ClassMap:
    if level == 1:
        raise LandsightError(_NO_FOREST_TYPES)
    types = {310: 1, 320: 2, 330: LEFT_OUT, 300: LEFT_OUT}
    classes: dict[Code, int] = {code: types.get(egis.at_level(code, 2), 3) for code in egis.covers()}
    description = tr(
        "The reference was recognised as EGIS: 31x is deciduous (1), 32x is coniferous (2), "
        "33x (mixed forest) is left out, and the rest is other (3)."
    )
    return ClassMap(classes, UNMATCHED, VEGETATION, description)


def _at_level(level: int, divisor: int = 1) -> ClassMap:
    classes = {code: egis.at_level(code, level) // divisor for code in egis.covers()}
    names = egis.legend()
    legend = {value: replace(names[value * divisor], value=value) for value in classes.values()}
    description = tr("The reference was recognised as EGIS and read at level {level}, like the map.", level=level)
    return ClassMap(dict(classes.items()), UNMATCHED, legend, description)


def _for_egis(table: ClassMap, level: int) -> ClassMap:
    """A listed EGIS code also stands for its unlisted subdivisions, and 1 to 7 for a level-1 sheet's 100 to 700."""
    classes = dict(table.classes)
    if level == 1:
        classes = {100 * code: classes[code] for code in range(1, 8) if code in classes} | classes
    if level == 1 and 300 not in classes and classes.keys() & {310, 311, 320, 321}:
        raise LandsightError(_NO_FOREST_TYPES)
    for code in sorted(egis.covers()):
        parent = egis.at_level(code, max(egis.level_of(code) - 1, 1))
        if parent in classes:
            classes.setdefault(code, classes[parent])
    return replace(table, classes=classes)


def _named(legend: Legend) -> str:
    return ", ".join(f"{entry.value} {entry.name}" for entry in list(legend.values())[:12])
