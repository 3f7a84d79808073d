"""Chooses the class map for a reference: the user's, or the one that its codes and the map imply.

Throughout, `table` is the class map that the user gave, or None.
"""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass, replace

from ..errors import LandsightError
from ..language import tr
from ..legend import VEGETATION, Entry, Legend
from . import egis
from .classmap import LEFT_OUT, UNMATCHED, ClassMap, Code, in_order, listed
from .tables import folded

_DECIDUOUS, _CONIFEROUS, _OTHER = 1, 2, 3  # the classes of VEGETATION
_CLASS_OF_EGIS_FOREST = {
    egis.BROADLEAF_FOREST: _DECIDUOUS,
    egis.CONIFEROUS_FOREST: _CONIFEROUS,
    egis.MIXED_FOREST: LEFT_OUT,
    egis.FOREST: LEFT_OUT,
}
_FOREST_TYPE_CODES = {310, 311, 320, 321}  # broadleaf and coniferous, at levels 2 and 3
_MAX_CLASSES_IN_MESSAGE = 12
_NO_FOREST_TYPES = (
    "The reference is EGIS level 1, which has one forest class and cannot tell forest types (deciduous, coniferous) "
    "apart. Use level-2 or level-3 sheets, or give a CLASS_MAP for the codes that level 1 does have, 100 to 700."
)


@dataclass(frozen=True)
class Codes:
    """What is known of a layer's codes, from which a class map is chosen."""

    values: frozenset[Code]  # the codes that occur
    legend: Legend  # the names and colours that the layer itself gives them
    egis_level: int | None = None  # None unless they are EGIS codes
    is_ours: bool = False  # a map that Landsight wrote, whose legend is complete


def as_given(codes: Codes, table: ClassMap | None) -> ClassMap:
    """The user's table if there is one. Otherwise numbers are classes, and text codes get the next free numbers.

    >>> as_given(Codes(frozenset({4, "pine", "oak"}), legend={}), table=None).classes
    {'oak': 5, 'pine': 6}
    """
    if table is not None:
        return _extended_for_egis(table, codes.egis_level) if codes.egis_level else table
    words = [code for code in in_order(codes.values) if isinstance(code, str)]
    highest_number = max((code for code in codes.values if isinstance(code, int)), default=0)
    classes: dict[Code, int] = {word: value for value, word in enumerate(words, start=highest_number + 1)}
    legend = _legend_of(codes)
    for word, value in classes.items():
        legend[value] = Entry(value, name=str(word), colour="")
    return ClassMap(classes, legend=legend, description=tr("Codes were taken as classes."))


def for_learning(codes: Codes, table: ClassMap | None) -> ClassMap:
    """The class map for fitting thresholds and training networks.

    Without a table, EGIS codes become forest types, and so do text codes that are all names of forest types.
    """
    if table is not None:
        return as_given(codes, table)
    if codes.egis_level:
        return _forest_types(codes.egis_level)
    classes = _match_names(codes, VEGETATION)
    if codes.values and codes.values == classes.keys():
        return _matched_by_name(classes, VEGETATION)
    return as_given(codes, None)


def for_scoring(codes: Codes, table: ClassMap | None, mapped: Codes) -> ClassMap:
    """The class map that turns a reference's `codes` into the classes of the map, whose values are `mapped`."""
    if table is not None:
        return as_given(codes, table)
    class_map = _implied_by_map(codes, mapped)
    # Only a map of ours lists all its classes, so only there is a number outside them surely a mistake.
    if mapped.is_ours and class_map.others is None:
        unlisted = [code for code in codes.values if isinstance(code, int) and code not in class_map.classes]
        if any(class_map.class_of(code) not in mapped.legend for code in unlisted):
            raise LandsightError(
                f"The map's classes are {_legend_text(mapped.legend)}, but the reference has the codes "
                f"{listed(codes.values)}. Give a CLASS_MAP that says which reference code is which class."
            )
    return class_map


def require_shared_class(codes: Codes, class_map: ClassMap, mapped: Codes) -> None:
    """Refuses a reference that has none of the map's classes, because its accuracy would be a meaningless zero."""
    classes = class_map.classes_of(codes.values)
    if classes & _classes_of_map(mapped):
        return
    recoded = "" if classes == codes.values else f" (as classes: {listed(classes)})"
    raise LandsightError(
        f"The map and the reference share no class. The map has {listed(mapped.values)}; the reference has "
        f"{listed(codes.values)}{recoded}. Check FIELD, or give a CLASS_MAP that turns the reference's codes "
        "into the map's."
    )


def _classes_of_map(mapped: Codes) -> Set[Code]:
    """The classes that a map could show: its whole legend if that is complete, or else the values that occur."""
    return set(mapped.legend) if mapped.is_ours else mapped.values


def _legend_of(codes: Codes) -> Legend:
    """A new legend with the layer's own names and colours, and those of EGIS where it has none."""
    standard = egis.legend() if codes.egis_level else {}
    return standard | codes.legend


def _implied_by_map(codes: Codes, mapped: Codes) -> ClassMap:
    """The class map that fits the map's classes, for a user who gave none."""
    map_classes = _classes_of_map(mapped)
    is_vegetation_map = map_classes <= VEGETATION.keys()
    if codes.egis_level:
        if mapped.egis_level is None and is_vegetation_map:
            return _forest_types(codes.egis_level)
        # A map numbered 1 to 7 beside level 1 is numbered like the level-1 sheets.
        if map_classes <= set(egis.LEVEL_ONE_VALUES) and 1 in (mapped.egis_level, codes.egis_level):
            return _coarsened(level=1, divisor=egis.LEVEL_ONE_FACTOR)
        map_level = egis.level_of_all(map_classes)
        if map_level and map_level < codes.egis_level:
            return _coarsened(map_level)
    map_legend = mapped.legend
    if not map_legend and is_vegetation_map:
        map_legend = VEGETATION
    if classes := _match_names(codes, map_legend):
        return _matched_by_name(classes, _legend_of(codes))
    return ClassMap(legend=_legend_of(codes), description=tr("Codes were taken as classes."))


def _match_names(codes: Codes, legend: Legend) -> dict[Code, int]:
    """The class of each text code that is the name of a class in the legend."""
    class_of_name = {folded(entry.name): entry.value for entry in legend.values()}
    return {name: value for name, value in class_of_name.items() if name in codes.values}


def _matched_by_name(classes: dict[Code, int], legend: Legend) -> ClassMap:
    description = tr("Text codes were matched to the names of the map's classes.")
    return ClassMap(classes, legend=legend, description=description)


def _forest_types(level: int) -> ClassMap:
    """The class map from EGIS codes of this level to deciduous, coniferous and other."""
    if level == 1:
        raise LandsightError(_NO_FOREST_TYPES)
    classes: dict[Code, int] = {
        code: _CLASS_OF_EGIS_FOREST.get(egis.at_level(code, 2), _OTHER) for code in egis.covers()
    }
    description = tr(
        "The reference was recognised as EGIS: 31x is deciduous (1), 32x is coniferous (2), "
        "33x (mixed forest) is left out, and the rest is other (3)."
    )
    return ClassMap(classes, others=UNMATCHED, legend=VEGETATION, description=description)


def _coarsened(level: int, divisor: int = 1) -> ClassMap:
    """The class map from any EGIS code to its code at a coarser level, divided by `divisor`."""
    classes: dict[Code, int] = {code: egis.at_level(code, level) // divisor for code in egis.covers()}
    entries = egis.legend()
    legend = {value: replace(entries[value * divisor], value=value) for value in classes.values()}
    description = tr("The reference was recognised as EGIS and read at level {level}, like the map.", level=level)
    return ClassMap(classes, others=UNMATCHED, legend=legend, description=description)


def _extended_for_egis(table: ClassMap, level: int) -> ClassMap:
    """Adds the codes that a user's table implies for an EGIS layer.

    A listed code also stands for its unlisted subdivisions, and 1 to 7 stand for a level-1 sheet's 100 to 700.
    """
    classes = dict(table.classes)
    if level == 1:
        full_codes: dict[Code, int] = {
            egis.LEVEL_ONE_FACTOR * value: classes[value] for value in egis.LEVEL_ONE_VALUES if value in classes
        }
        classes = full_codes | classes
        if egis.FOREST not in classes and classes.keys() & _FOREST_TYPE_CODES:
            raise LandsightError(_NO_FOREST_TYPES)
    # In rising order, a code comes before its subdivisions, so a class is passed down through both levels.
    for code in sorted(egis.covers()):
        parent = egis.at_level(code, max(egis.level_of(code) - 1, 1))
        if parent in classes:
            classes.setdefault(code, classes[parent])
    return replace(table, classes=classes)


def _legend_text(legend: Legend) -> str:
    entries = list(legend.values())[:_MAX_CLASSES_IN_MESSAGE]
    return ", ".join(f"{entry.value} {entry.name}" for entry in entries)
