"""Chooses the class map for one layer by itself: the user's, or the one that its codes and names imply.

`pairing` does so for several layers that are compared. Throughout, `table` is the user's class map, or None.
"""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..errors import LandsightError
from ..language import tr, translatable
from ..legend import MIXED, VEGETATION, Entry, Legend
from . import egis, names
from .classmap import LEFT_OUT, LOWEST_CLASS, UNMATCHED, ClassMap, Code, in_order, listed
from .names import meaning, plain

_DECIDUOUS, _CONIFEROUS, _OTHER = VEGETATION
_CLASS_OF_KIND = {names.DECIDUOUS: _DECIDUOUS, names.CONIFEROUS: _CONIFEROUS, names.MIXED: MIXED.value}
_FOREST_TYPE_CODES = {310, 311, 320, 321}  # broadleaf and coniferous, at levels 2 and 3 of EGIS
_MAX_ROWS_IN_MESSAGE = 60
# Values that fill the ground without a label, in rasters that do not declare their nodata.
_FILL_VALUES = frozenset({255, 65535, -128, -999, -9999, -32768})
_HIGHEST_CODE_BESIDE_FILL = 100  # Where codes go higher, 255 may be one of them.
FOREST_OR_NOT: Legend = {1: Entry(1, "Forest", "#2e7d32"), 2: Entry(2, "Non-forest", "#e8e4d8")}
NO_FOREST_TYPES = translatable(
    "The reference is EGIS level 1, which has one forest class and cannot tell forest types (deciduous, coniferous) "
    "apart. Use level-2 or level-3 sheets, or give a CLASS_MAP for the codes that level 1 does have, 100 to 700."
)

# The Korea Forest Service's forest-type map (임상도): its field of codes, its field of names, and what the codes mean.
FOREST_MAP_FIELDS = ("frtp_cd", "frtp_nm")
FOREST_MAP_NAMES = {0: "Non-forest", 1: "Coniferous forest", 2: "Broadleaf forest", 3: "Mixed forest", 4: "Bamboo"}


@dataclass(frozen=True)
class Codes:
    """What is known of a layer's codes, from which a class map is chosen."""

    values: frozenset[Code]  # the codes that occur
    legend: Legend  # the names and colours that the layer itself gives to numbers
    egis_level: int | None = None  # None unless they are EGIS codes
    is_ours: bool = False  # a map that Landsight wrote, whose legend is complete
    names: dict[Code, str] = field(default_factory=dict)  # of text codes: as the user spells or labels them
    colours: dict[Code, str] = field(default_factory=dict)  # of text codes: as the layer's style shows them
    is_forest_map: bool = False  # the codes of 임상도
    hidden: frozenset[Code] = frozenset()  # codes that occur, but that the layer's style does not show
    layer: str = ""  # its name, for messages

    @property
    def is_official(self) -> bool:
        """Whether the codes are those of EGIS or 임상도, whose meanings are fixed."""
        return bool(self.egis_level) or self.is_forest_map

    @cached_property
    def named(self) -> dict[Code, str]:
        """The name of each code that has one, whether it occurs or is only listed."""
        found: dict[Code, str] = {value: entry.name for value, entry in self.legend.items() if plain(entry.name)}
        if self.egis_level:
            covers = egis.covers().values()
            found |= {cover.code: cover.name_en for cover in covers if egis.level_of(cover.code) <= self.egis_level}
        words = (code for code in self.values | self.names.keys() if isinstance(code, str))
        found |= {word: self.names.get(word, word) for word in words}
        return {code: found[code] for code in in_order(found)}

    @property
    def fill_values(self) -> frozenset[Code]:
        """The values that are plainly an undeclared nodata. A mask of 0 and 255 has none.

        >>> Codes(frozenset({1, 2, 255}), legend={}).fill_values, Codes(frozenset({0, 255}), legend={}).fill_values
        (frozenset({255}), frozenset())
        """
        found = (self.values & _FILL_VALUES) - self.named.keys()
        rest = self.values - found
        are_small = all(isinstance(code, int) and 0 <= code <= _HIGHEST_CODE_BESIDE_FILL for code in rest)
        return frozenset(found if len(rest) > 1 and are_small else ())

    def label_of(self, code: Code) -> str:
        """A code as messages show it: with its name, if it has one."""
        name = self.named.get(code, "")
        if plain(name) == plain(str(code)):
            return name or str(code)
        return f"{code} {name}"


def pooled(codes: Sequence[Codes]) -> Codes:
    """Joins the codes of layers that number their classes alike. Where names differ, the first one stands."""
    joined = codes[0]
    for later in codes[1:]:
        joined = replace(
            joined,
            values=joined.values | later.values,
            legend=later.legend | joined.legend,
            names=later.names | joined.names,
            colours=later.colours | joined.colours,
            hidden=joined.hidden | later.hidden,
        )
    return joined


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
    legend = (egis.legend() if codes.egis_level else {}) | codes.legend
    for word, value in classes.items():
        legend[value] = Entry(value, name=codes.names.get(word, str(word)), colour=codes.colours.get(word, ""))
    return ClassMap(classes, legend=legend, description=tr("Codes were taken as classes."))


def for_learning(codes: Codes, table: ClassMap | None, only_forest_types: bool = False) -> ClassMap:
    """The class map for fitting thresholds and training networks.

    Without a table, EGIS and 임상도 become deciduous (1), coniferous (2) and other (3). So do any codes that are
    named as those three. Further named classes, such as water, are kept apart unless `only_forest_types` is set.
    """
    if table is not None:
        return replace(as_given(codes, table), legend=_with_forest_colours(table.legend))
    if codes.egis_level == 1:
        raise LandsightError(tr(NO_FOREST_TYPES))
    named = codes.named
    unlabelled = {code for code, name in named.items() if meaning(name) == names.UNLABELLED} | codes.fill_values
    present = codes.values - unlabelled
    class_names = [named.get(code, "") for code in present]
    # A legend with both forest types is read alike on ground that has only one of them.
    listed_types = [name for name in named.values() if meaning(name).kind in (names.DECIDUOUS, names.CONIFEROUS)]
    if only_forest_types and set(listed_types) & set(class_names):
        class_names += listed_types
    if codes.is_official or _are_forest_types(class_names, only_forest_types):
        classes = {code: _vegetation_class(name) for code, name in named.items()} | dict.fromkeys(unlabelled, LEFT_OUT)
        return ClassMap(classes, others=UNMATCHED, legend=VEGETATION, description=how_read(codes, by_name=True))
    class_map = as_given(replace(codes, values=present), None)
    return replace(class_map, classes=class_map.classes | dict.fromkeys(unlabelled, LEFT_OUT))


def as_forest_or_not(codes: Codes) -> ClassMap | None:
    """The class map to forest (1) and non-forest (2), if the names settle every code and some of them are forest."""
    forest, non_forest = FOREST_OR_NOT
    classes: dict[Code, int] = dict.fromkeys(codes.fill_values, LEFT_OUT)
    for code, name in codes.named.items():
        kind = meaning(name).kind
        if kind == names.UNKNOWN:
            classes[code] = LEFT_OUT
        elif kind:
            classes[code] = forest if kind in names.FOREST_KINDS else non_forest
    if not codes.values <= classes.keys() or forest not in classes.values():
        return None
    return ClassMap(classes, others=UNMATCHED, legend=FOREST_OR_NOT, description=how_read(codes, by_name=True))


def _with_forest_colours(legend: Legend) -> Legend:
    """A legend of forest types with their usual colours where it has none, however it numbers them."""
    if not _are_forest_types([entry.name for entry in legend.values()], may_merge=False):
        return legend
    return {
        value: replace(entry, colour=entry.colour or VEGETATION[_vegetation_class(entry.name)].colour)
        for value, entry in legend.items()
    }


def _are_forest_types(class_names: list[str], may_merge: bool) -> bool:
    """Whether all of these names are known, and can stand for deciduous, coniferous and other."""
    meanings = [meaning(name) for name in class_names]
    kinds = [each.kind for each in meanings]
    if "" in kinds or not {names.DECIDUOUS, names.CONIFEROUS} & set(kinds):
        return False
    if may_merge and {names.DECIDUOUS, names.CONIFEROUS} <= set(kinds):
        return True
    three_kinds = {names.DECIDUOUS, names.CONIFEROUS, names.OTHER, names.NON_FOREST}
    return set(kinds) <= three_kinds and all(each.is_whole for each in meanings)


def _vegetation_class(name: str) -> int:
    """Deciduous, coniferous or other. Forest that is mixed or of no stated type is none of them."""
    kind = meaning(name).kind
    if not kind:
        return UNMATCHED
    if kind in (names.MIXED, names.FOREST, names.UNKNOWN):
        return LEFT_OUT
    return _CLASS_OF_KIND.get(kind, _OTHER)


def forest_types(codes: Codes) -> dict[int, int]:
    """The numbers that are named as deciduous (1), coniferous (2) or mixed forest (4), each with that class.

    >>> forest_types(Codes(frozenset({7, 9}), {7: Entry(7, "Pine", ""), 9: Entry(9, "Water", "")}))
    {7: 2}
    """
    kinds = {code: meaning(name).kind for code, name in codes.named.items() if isinstance(code, int)}
    return {code: _CLASS_OF_KIND[kind] for code, kind in kinds.items() if kind in _CLASS_OF_KIND}


def how_read(codes: Codes, by_name: bool) -> str:
    """A sentence that says how a layer's codes were understood, when the user gave no class map."""
    if codes.egis_level:
        return tr("The reference was recognised as EGIS, and its classes were paired by their names.")
    if codes.is_forest_map:
        return tr("The reference was recognised as Korea's forest-type map, where 1 is coniferous and 2 is broadleaf.")
    return tr("Classes were paired by their names.") if by_name else tr("Codes were taken as classes.")


def codes_by_class(codes: Codes, class_map: ClassMap) -> dict[int, str]:
    """For each class, and then LEFT_OUT, a list of the layer's codes that give it."""
    groups: dict[int, list[str]] = {}
    for code in in_order(codes.values):
        value = class_map.class_of(code)
        groups.setdefault(value if value >= LOWEST_CLASS else LEFT_OUT, []).append(codes.label_of(code))
    in_rising_order = sorted(groups, key=lambda value: (value == LEFT_OUT, value))
    return {value: _shortened(groups[value]) for value in in_rising_order}


def _shortened(labels: list[str], most: int = 20) -> str:
    rest = f"; … ({len(labels)})" if len(labels) > most else ""
    return "; ".join(labels[:most]) + rest


def pairing_sentence(codes: Codes, class_map: ClassMap) -> str:
    """Says for a log or a report which class each of a layer's codes became."""
    parts = []
    for value, labels in codes_by_class(codes, class_map).items():
        target = tr("left out") if value == LEFT_OUT else class_label(value, class_map.legend)
        parts.append(f"[{labels}] → {target}")
    if codes.hidden:
        parts.append(f"[{listed(codes.hidden)}] → " + tr("hidden by the layer's style, and left out"))
    return tr("Classes of {layer}: {pairs}.", layer=codes.layer, pairs=", ".join(parts))


def class_label(value: int, legend: Legend) -> str:
    """A class as messages show it: with its name, if it has one."""
    name = legend[value].name if value in legend else ""
    return f"{value} {name}" if plain(name) else str(value)


def class_map_to_fill(codes: Codes, known: dict[Code, int], unclear: Iterable[Code]) -> str:
    """The end of an error message: a class map with the `known` classes filled in, and ? for the `unclear` codes."""
    unclear = set(unclear)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["code", "class", "meaning"])
    named = codes.named
    for code in in_order(codes.values)[:_MAX_ROWS_IN_MESSAGE]:
        value = known.get(code, UNMATCHED)
        cell = "" if value == LEFT_OUT else str(value)
        if code in unclear or value == UNMATCHED:
            cell = "?"
        writer.writerow([code, cell, named.get(code, "")])
    return tr(
        "Save these lines as a CSV file, and give it as CLASS_MAP. Replace each ? with a class, or with nothing to "
        "leave the code out.\n{lines}",
        lines=text.getvalue(),
    )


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
            raise LandsightError(tr(NO_FOREST_TYPES))
    # In rising order, a code comes before its subdivisions, so a class is passed down through both levels.
    for code in sorted(egis.covers()):
        parent = egis.at_level(code, max(egis.level_of(code) - 1, 1))
        if parent in classes:
            classes.setdefault(code, classes[parent])
    return replace(table, classes=classes)
