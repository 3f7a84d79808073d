"""The one place that pairs the classes of layers that are compared: by names where both have them, else by numbers.

One layer's classes become the *shared* classes, and every other layer gets a class map that leads to them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..errors import LandsightError
from ..language import tr
from ..legend import VEGETATION, Entry, Legend
from . import egis, names
from .classmap import LEFT_OUT, LOWEST_CLASS, UNMATCHED, ClassMap, Code, in_order, listed
from .matching import (
    FOREST_OR_NOT,
    NO_FOREST_TYPES,
    Codes,
    as_forest_or_not,
    as_given,
    class_label,
    class_map_to_fill,
    for_learning,
    how_read,
)
from .names import meaning, plain
from .partners import find_partners

_MAX_CLASSES_IN_MESSAGE = 20


@dataclass(frozen=True)
class Pairing:
    """How the codes of some maps and of a reference become shared classes. In the lists the reference is last."""

    codes: list[Codes]
    class_maps: list[ClassMap]
    legend: Legend  # the shared classes, as far as their names or colours are known
    notes: list[str]  # sentences that say how the classes were paired
    is_certain: list[bool]  # for each map: whether names alone paired it with the reference
    assumed: tuple[int, ...] = ()  # the reference's codes whose names are not known, so that their numbers were used
    refusal: str = ""  # what to say if the ground does not bear those numbers out

    def require_borne_out(self, matrices: Sequence[np.ndarray], classes: Sequence[int]) -> None:
        """Refuses the `assumed` numbers if a map would agree better with two of them exchanged.

        Each error matrix has a map's `classes` as its rows, and the reference's as its columns.
        """
        places = [place for place, value in enumerate(classes) if value in self.assumed]
        for matrix in matrices:
            among = matrix[np.ix_(places, places)]
            agreeing = among.diagonal()
            if (among + among.T > agreeing[:, None] + agreeing).any():
                raise LandsightError(self.refusal)

    def gives_same_classes(self, class_maps: Sequence[ClassMap]) -> bool:
        """Whether other class maps, one for each layer, give every code that occurs the same class."""
        layers = zip(self.codes, self.class_maps, class_maps, strict=True)
        return all(own.class_of(code) == other.class_of(code) for codes, own, other in layers for code in codes.values)


def pair_classes(maps: Sequence[Codes], reference: Codes, table: ClassMap | None) -> Pairing:
    """Pairs the classes of maps with each other and with a reference. `table` is the user's class map for the latter.

    What cannot be paired is refused, with a class map to fill in.
    """
    return _Pairer(maps, reference, table, keeps_all=False).pair()


def for_comparing(first: Codes, second: Codes, table: ClassMap | None) -> tuple[ClassMap, ClassMap]:
    """The class maps of two layers of equal standing, such as two dates. A class of only one layer is kept.

    The table recodes the layer that is not a map of Landsight's, or both if they are alike in that.
    """
    if table is not None and first.is_ours == second.is_ours:
        return as_given(first, table), as_given(second, table)
    if first.egis_level and second.egis_level:
        coarser = _coarsened(min(first.egis_level, second.egis_level))
        return coarser, coarser
    # The pairing keeps the classes of its map, so that part goes to a map of ours, and not to an official layer.
    swapped = (second.is_ours, not second.is_official) > (first.is_ours, not first.is_official)
    mapped, other = (second, first) if swapped else (first, second)
    if mapped.is_official:
        return for_learning(first, None), for_learning(second, None)
    for_map, for_other = _Pairer([mapped], other, table, keeps_all=True).pair().class_maps
    return (for_other, for_map) if swapped else (for_map, for_other)


class _Unclear(Exception):
    """Some codes of a layer have no sure partner among the shared classes."""

    def __init__(self, layer: Codes, codes: list[Code], known: dict[Code, int]) -> None:
        super().__init__()
        self.layer = layer
        self.codes = codes
        self.known = known  # the classes of its other codes


class _Shared:
    """The shared classes. They begin as those of one layer, and grow by the classes that it lacks."""

    def __init__(self, base: Codes) -> None:
        has_words = any(isinstance(code, str) for code in base.values)
        self.class_map = for_learning(base, None) if has_words and not base.is_official else as_given(base, None)
        self.legend = dict(egis.legend(in_english=True) if base.egis_level else self.class_map.legend)
        values = self.class_map.classes_of(base.values | base.named.keys())
        entries = [self.legend[value] for value in sorted(values & self.legend.keys())]
        self.names = {entry.value: entry.name for entry in entries if plain(entry.name) or has_words}
        self.taken = values

    def add(self, code: Code, name: str, colour: str) -> int:
        """Makes a code a class of its own. A number stays as it is, if it is free."""
        value = code if isinstance(code, int) and code not in self.taken else max(self.taken, default=0) + 1
        self.taken.add(value)
        self.legend[value] = Entry(value, name, colour)
        if name:
            self.names[value] = name
        return value


class _Pairer:
    """The steps of `pair_classes`. With `keeps_all`, the layers need not share a class, nor list all of theirs."""

    def __init__(self, maps: Sequence[Codes], reference: Codes, table: ClassMap | None, keeps_all: bool) -> None:
        self._given_maps = list(maps)
        self._given_reference = reference
        self._table = table
        self._keeps_all = keeps_all
        self._notes: list[str] = []
        self._assumed: list[int] = []
        self._refusal_if_wrong = ""
        # A table, or the level of an EGIS map, recodes the reference first. What comes of that is paired.
        self._recoding = as_given(reference, table) if table is not None else _to_level_of_map(reference, maps)
        self._reference = reference
        self._fill_values = reference.fill_values.difference(*(each.values for each in maps))
        if self._recoding is not None:
            classes: frozenset[Code] = frozenset(self._recoding.classes_of(reference.values))
            self._reference = Codes(classes, self._recoding.legend, layer=reference.layer)
        elif reference.egis_level:
            # Real sheets hold a few stray codes, which have no meaning.
            self._reference = replace(reference, values=reference.values & egis.covers().keys())
        else:
            self._reference = replace(reference, values=reference.values - self._fill_values)
        self._maps = [self._as_understood(each) for each in maps]
        self._named_maps = [each for each in self._maps if each.named]

    def _as_understood(self, mapped: Codes) -> Codes:
        """A map with the names to go by. One without any may be taken to be numbered as Landsight's forest types."""
        if self._table is None and self._recoding is not None:
            return Codes(mapped.values, legend={}, layer=mapped.layer)  # Both have EGIS codes, so numbers decide.
        if mapped.egis_level == 1 and mapped.values <= {0, *egis.LEVEL_ONE_VALUES}:
            return Codes(mapped.values, _coarsened(1, egis.LEVEL_ONE_FACTOR).legend, layer=mapped.layer)
        if mapped.named or self._recoding is not None or not mapped.values <= VEGETATION.keys():
            return mapped
        types = (names.DECIDUOUS, names.CONIFEROUS)
        typed = {code for code, name in self._reference.named.items() if meaning(name).kind in types}
        if not self._reference.is_official and (not typed or typed & mapped.values):
            return mapped
        self._notes.append(
            tr(
                "{name} does not name its classes, so they were taken as 1 deciduous, 2 coniferous and 3 other.",
                name=mapped.layer,
            )
        )
        return replace(mapped, legend=VEGETATION)

    def pair(self) -> Pairing:
        if self._reference.egis_level == 1 and any(_has_forest_types(each) for each in self._maps):
            raise LandsightError(tr(NO_FOREST_TYPES))
        class_maps, legend = self._by_names() if self._named_maps else self._by_numbers()
        *for_maps, for_reference = class_maps
        if self._recoding is not None:
            legend |= _worded_by_table(self._recoding.legend, for_reference, legend)
            for_reference = _followed_by(self._recoding, for_reference)
            description = self._recoding.description
        else:
            description = how_read(self._reference, by_name=bool(self._named_maps and self._reference.named))
            if self._reference.egis_level and self._named_maps:
                for_reference = replace(for_reference, others=UNMATCHED)
            fill = dict.fromkeys(self._fill_values, LEFT_OUT)
            for_reference = replace(for_reference, classes=for_reference.classes | fill)
        is_named = self._reference.values <= self._reference.named.keys() and not self._assumed
        pairing = Pairing(
            codes=[*self._given_maps, self._given_reference],
            class_maps=[replace(each, legend=legend, description=description) for each in (*for_maps, for_reference)],
            legend=legend,
            notes=[description, *self._notes],
            is_certain=[is_named and bool(each.named) for each in self._given_maps],
            assumed=tuple(self._assumed) if self._table is None else (),
            refusal=self._refusal_if_wrong,
        )
        if not self._keeps_all:
            self._require_shared_classes(pairing)
        return pairing

    def _by_numbers(self) -> tuple[list[ClassMap], Legend]:
        """No map names its classes, so equal numbers are one class."""
        reference = self._reference
        words: list[Code] = [code for code in reference.values if isinstance(code, str)]
        complete = [each.legend.keys() for each in self._maps if each.is_ours]
        foreign = [code for code in reference.values if complete and not any(code in each for each in complete)]
        numbers = {code: code for code in reference.values if isinstance(code, int)}
        if _has_forest_types(reference) and any(_is_mask_beside(each, reference) for each in self._maps):
            raise self._refusal(_Unclear(reference, list(reference.values), {}), self._maps[0])
        if words or (foreign and self._must_be_listed):
            raise self._refusal(_Unclear(reference, words or foreign, dict(numbers.items())), self._maps[0])
        legend = egis.legend(in_english=True) if reference.egis_level else dict(reference.legend)
        for mapped in reversed(self._maps):
            legend |= {value: _with_name(entry, legend) for value, entry in mapped.legend.items()}
        unlabelled = {code: LEFT_OUT for code, name in reference.named.items() if meaning(name) == names.UNLABELLED}
        return [*(ClassMap() for _ in self._maps), ClassMap({} if self._recoding else unlabelled)], legend

    @property
    def _must_be_listed(self) -> bool:
        """Only a map of ours lists all its classes, so only there is a number outside them surely a mistake."""
        return self._recoding is None and not self._keeps_all

    def _by_names(self) -> tuple[list[ClassMap], Legend]:
        """Tries the classes of each layer as the shared ones, until all the other layers fit them.

        The map with the fewest classes comes first, because classes can be merged but not split.
        """
        bases = sorted(self._named_maps, key=lambda each: len(each.named))
        has_own_classes = bool(self._reference.named) and not self._reference.is_official
        failures = []
        for base in [*bases, self._reference] if has_own_classes else bases:
            try:
                return self._onto(base, trusts_numbers=False)
            except _Unclear as failure:
                failures.append((failure, base))
        if coarsest := self._as_forest_or_not():
            return coarsest, dict(FOREST_OR_NOT)
        # The best guide has known names, and does not merely repeat the reference's.
        guide = min(bases, key=lambda each: (_has_unknown_names(each), self._is_made_from_reference(each)))
        refusal = self._refusal(next(failure for failure, base in failures if base is guide), guide)
        if self._keeps_all and self._table is None:
            raise refusal  # Layers of equal standing may differ anywhere, so the ground cannot confirm numbers.
        try:
            paired = self._onto(guide, trusts_numbers=True)
        except _Unclear:
            raise refusal from None
        self._refusal_if_wrong = str(refusal)
        if self._assumed:
            labels = "; ".join(self._reference.label_of(code) for code in self._assumed)
            self._notes.append(tr("These classes were paired by their numbers: {classes}.", classes=labels))
        return paired

    def _as_forest_or_not(self) -> list[ClassMap]:
        """Class maps to forest and non-forest, where one layer divides the forest and another only the rest.

        WorldCover beside a map of forest types is such a case. Otherwise the list is empty.
        """
        layers = [*self._maps, self._reference]
        kinds = [{meaning(name).kind for name in layer.named.values()} & set(names.FOREST_KINDS) for layer in layers]
        is_undivided = [each == {names.FOREST} for each in kinds]
        # With one type alone, the other may be hidden in a class such as Other.
        is_divided = [each >= {names.DECIDUOUS, names.CONIFEROUS} for each in kinds]
        if not any(is_undivided) or sum(is_undivided) + sum(is_divided) < len(layers):
            return []
        class_maps = [class_map for layer in layers if (class_map := as_forest_or_not(layer))]
        leaves_map_undecided = any(LEFT_OUT in each.classes.values() for each in class_maps[:-1])
        return class_maps if len(class_maps) == len(layers) and not leaves_map_undecided else []

    def _is_made_from_reference(self, layer: Codes) -> bool:
        """Whether a layer is the reference, or numbers and names its classes as that does."""
        return layer.named.items() <= self._reference.named.items()

    def _onto(self, base: Codes, trusts_numbers: bool) -> tuple[list[ClassMap], Legend]:
        """Pairs all layers with the classes of one. With `trusts_numbers`, its number settles an unclear name."""
        shared = _Shared(base)

        def class_map_of(layer: Codes) -> ClassMap:
            return shared.class_map if layer is base else self._named_onto(layer, shared, base, trusts_numbers)

        for_named = {id(layer): class_map_of(layer) for layer in self._named_maps}
        # Numbers without names are taken to be those of the first map that has names.
        leader = self._named_maps[0]
        if self._reference.named:
            for_reference = class_map_of(self._reference)
        else:
            for_reference = self._numbered_like(leader, for_named[id(leader)], self._reference, shared)
        # A map without names was most likely made from the reference, if that has numbers of its own.
        if self._reference.legend and not self._reference.is_official:
            for_unnamed = replace(for_reference, classes=_without_left_out(for_reference.classes))
        else:
            for_unnamed = for_named[id(leader)]
        return [*(for_named.get(id(layer), for_unnamed) for layer in self._maps), for_reference], shared.legend

    def _named_onto(self, layer: Codes, shared: _Shared, base: Codes, trusts_numbers: bool) -> ClassMap:
        """The class map from a layer with names to the shared classes."""
        is_reference = layer is self._reference
        is_like_reference = is_reference or (trusts_numbers and self._is_made_from_reference(layer))
        found = find_partners(layer.named, layer.values, shared.names)
        classes = found.classes
        if not is_reference or self._table is not None:
            # A map gains nothing by leaving ground undecided, and a table has already left out what it should.
            undecided = [code for code in layer.values if classes.get(code) == LEFT_OUT]
            classes = _without_left_out(classes)
            for code in in_order(undecided):
                if is_like_reference and self._table is not None and code in shared.taken:
                    found.unclear.append(code)
                else:
                    found.lacking.append(code)
        by_number = [code for code in layer.values if code not in layer.named]
        if trusts_numbers and is_like_reference:
            settled = [code for code in found.unclear if self._number_settles(code, layer, shared, classes)]
            by_number += settled
            found.unclear = [code for code in found.unclear if code not in settled]
            if is_reference:
                self._assumed = [code for code in settled if isinstance(code, int)]
        # A number can stand for itself only where the names have not shown the layers to be numbered differently.
        moved = {value for code, value in classes.items() if code != value and code in shared.taken}
        is_renumbered = bool(moved - {LEFT_OUT}) if self._table is None else bool(moved & set(by_number))
        foreign = [code for code in by_number if base.is_ours and self._must_be_listed and code not in shared.taken]
        unclear = found.unclear + (by_number if is_renumbered else foreign)
        # The reference's classes serve only if the maps' can all be merged into them.
        if base is self._reference:
            unclear += found.lacking
        if unclear:
            raise _Unclear(layer, unclear, classes)
        shared.taken.update(code for code in by_number if isinstance(code, int))
        for code in found.lacking:
            colour = layer.legend[code].colour if isinstance(code, int) and code in layer.legend else ""
            classes[code] = shared.add(code, layer.named[code], colour)
        return ClassMap(classes)

    def _number_settles(self, code: Code, layer: Codes, shared: _Shared, classes: dict[Code, int]) -> bool:
        """Whether a code with an unclear name may be the class of its number. A table's numbers always may."""
        if self._table is not None:
            return True
        if not isinstance(code, int) or code not in shared.names or code in classes.values():
            return False
        return not meaning(layer.named[code]).kind

    def _numbered_like(self, leader: Codes, for_leader: ClassMap, reference: Codes, shared: _Shared) -> ClassMap:
        """The class map of a reference without names, whose numbers are taken to be those of the map `leader`."""
        own = _Shared(leader)
        classes: dict[Code, int] = {}
        for code in leader.values | leader.named.keys():
            classes[own.class_map.class_of(code)] = for_leader.class_of(code)
        foreign = [code for code in in_order(reference.values) if code not in classes]
        # Words have no numbers, except those that Landsight gives to forest types.
        has_no_numbers = bool(own.class_map.classes) and own.class_map.legend is not VEGETATION
        if self._must_be_listed and (has_no_numbers or (foreign and leader.is_ours)):
            raise _Unclear(reference, list(reference.values), {})
        for code in foreign:
            classes[code] = shared.add(code, name="", colour="")
        return ClassMap(classes)

    def _refusal(self, failure: _Unclear, mapped: Codes) -> LandsightError:
        layer, reference = failure.layer, self._given_reference
        if layer.named and self._is_made_from_reference(layer):
            layer = self._reference  # A class map mends both, once the map is made again.
        unclear = "; ".join(layer.label_of(code) for code in in_order(failure.codes)[:_MAX_CLASSES_IN_MESSAGE])
        classes = tr("The classes of {layer} are {classes}", layer=mapped.layer, classes=_classes_text(mapped))
        if layer is not self._reference:
            return LandsightError(
                tr(
                    "{classes}. It is not clear which of them these classes of {layer} are: {unclear}. Give the "
                    "classes the same names in both layers' styles.",
                    classes=classes,
                    layer=layer.layer,
                    unclear=unclear,
                )
            )
        if self._recoding is not None:
            return LandsightError(
                tr(
                    "{classes}. It is not clear which of them these classes of the CLASS_MAP are: {unclear}. Give "
                    "them the map's names in its 'name' column.",
                    classes=classes,
                    unclear=unclear,
                )
            )
        return LandsightError(
            tr(
                "{classes}, but the reference has the codes {codes}. It is not clear which class these are: "
                "{unclear}. {remedy}",
                classes=classes,
                codes=listed(reference.values),
                unclear=unclear,
                remedy=class_map_to_fill(reference, failure.known, failure.codes),
            )
        )

    def _require_shared_classes(self, pairing: Pairing) -> None:
        """Refuses a reference that has none of a map's classes, because its accuracy would be a meaningless zero."""
        reference = self._given_reference
        classes = pairing.class_maps[-1].classes_of(reference.values)
        for mapped, class_map in zip(self._maps, pairing.class_maps, strict=False):
            could_show = mapped.values | (mapped.legend.keys() if mapped.is_ours else mapped.named.keys())
            if not reference.values or not mapped.values or classes & class_map.classes_of(could_show):
                continue
            recoded = "" if classes == reference.values else tr(" (as classes: {classes})", classes=listed(classes))
            raise LandsightError(
                tr(
                    "The map and the reference share no class. {layer} has {classes}; the reference has "
                    "{codes}{recoded}. Check FIELD. If it is right, say which code is which class. {remedy}",
                    layer=mapped.layer,
                    classes=_classes_text(mapped),
                    codes=listed(reference.values),
                    recoded=recoded,
                    remedy=class_map_to_fill(reference, {}, reference.values),
                )
            )


def _to_level_of_map(reference: Codes, maps: Sequence[Codes]) -> ClassMap | None:
    """The class map from an EGIS reference to maps that have EGIS codes too, or None if they have not."""
    if not reference.egis_level or any(each.named and not each.egis_level for each in maps):
        return None
    values = frozenset().union(*(each.values for each in maps))
    if values <= VEGETATION.keys() and maps[0].egis_level is None:
        return None
    # A map numbered 1 to 7 beside level 1 is numbered like the level-1 sheets.
    if values <= set(egis.LEVEL_ONE_VALUES) and 1 in (maps[0].egis_level, reference.egis_level):
        return _coarsened(level=1, divisor=egis.LEVEL_ONE_FACTOR)
    level = egis.level_of_all(values)
    return _coarsened(min(level, reference.egis_level)) if level else None


def _coarsened(level: int, divisor: int = 1) -> ClassMap:
    """The class map from any EGIS code to its code at a coarser level, divided by `divisor`."""
    classes: dict[Code, int] = {code: egis.at_level(code, level) // divisor for code in egis.covers()}
    entries = egis.legend(in_english=True)
    legend = {value: replace(entries[value * divisor], value=value) for value in classes.values()}
    description = tr("The reference was recognised as EGIS and read at level {level}, like the map.", level=level)
    return ClassMap(classes, others=UNMATCHED, legend=legend, description=description)


def _followed_by(first: ClassMap, second: ClassMap) -> ClassMap:
    """The class map that does what two do, one after the other."""

    def onward(value: int) -> int:
        return second.class_of(value) if value >= LOWEST_CLASS else value

    classes = {code: onward(value) for code, value in first.classes.items()}
    return ClassMap(classes, others=None if first.others is None else onward(first.others))


def _worded_by_table(table: Legend, class_map: ClassMap, shared: Legend) -> Legend:
    """A table's names and colours, for the shared classes that are exactly one of its own. They are the latest word."""
    targets = [class_map.class_of(value) for value in table]
    legend = {}
    for entry, value in zip(table.values(), targets, strict=True):
        known = shared.get(value, Entry(value, "", ""))
        is_part_of_it = meaning(known.name).is_whole and names.identity(known.name) != names.identity(entry.name)
        if targets.count(value) == 1 and not (is_part_of_it and meaning(entry.name).kind):
            legend[value] = Entry(value, entry.name or known.name, entry.colour or known.colour)
    return legend


def _with_name(entry: Entry, others: Legend) -> Entry:
    """An unnamed map's entry, with the name that another layer gives to its number."""
    other = others.get(entry.value, entry)
    return Entry(entry.value, other.name or entry.name, entry.colour or other.colour)


def _without_left_out(classes: dict[Code, int]) -> dict[Code, int]:
    return {code: value for code, value in classes.items() if value != LEFT_OUT}


def _has_forest_types(codes: Codes) -> bool:
    return any(meaning(name).kind in (names.DECIDUOUS, names.CONIFEROUS) for name in codes.named.values())


def _has_unknown_names(codes: Codes) -> bool:
    return not all(meaning(name).kind for name in codes.named.values())


def _is_mask_beside(mapped: Codes, reference: Codes) -> bool:
    """Whether a map of 0 and 1 lacks a forest type of the reference. Its 1 is then more likely all forest."""
    types = (names.DECIDUOUS, names.CONIFEROUS)
    typed = {code for code in reference.values if meaning(reference.named.get(code, "")).kind in types}
    return mapped.values == {0, 1} and 1 in typed and len(typed) > 1


def _classes_text(mapped: Codes) -> str:
    """Lists a map's classes for a message, under the numbers that a class map must use."""
    own = _Shared(mapped)
    values = sorted(own.taken | (mapped.legend.keys() if mapped.is_ours else set()))
    return ", ".join(class_label(value, own.legend) for value in values[:_MAX_CLASSES_IN_MESSAGE])
