"""Turns the codes of all references into one list of classes, although each may number them in its own way."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..errors import LandsightError
from ..labels.classmap import LOWEST_CLASS, UNMATCHED, ClassMap, Code, listed, warn_of_unmatched
from ..labels.matching import Codes, codes_by_class, for_learning, pooled
from ..labels.names import identity
from ..language import tr
from ..legend import VEGETATION, Legend, complete, for_new_map
from ..progress import Progress
from ..rasters.writing import class_storage
from .recipe import MAX_TRAINED_CLASSES


@dataclass(frozen=True)
class Classes:
    """The classes of a new model, and how each reference gives them."""

    legend: Legend
    class_maps: dict[int, ClassMap]  # by the reference's position
    codes: dict[int, str]  # for each class, a list of the codes that become it


def choose_classes(codes: dict[int, Codes], table: ClassMap | None, progress: Progress) -> Classes:
    """From the codes of each reference, by its position, and the user's class map."""
    class_maps = _class_maps(codes, table)
    values: set[int] = set()
    given: Legend = {}
    labels: dict[int, list[str]] = {}
    unmatched = []
    for index, class_map in class_maps.items():
        values |= class_map.classes_of(codes[index].values)
        given |= class_map.legend
        unmatched += class_map.codes_giving(UNMATCHED, codes[index].values)
    for group in _sharing_a_class_map(class_maps):
        for value, text in codes_by_class(pooled([codes[index] for index in group]), class_maps[group[0]]).items():
            labels.setdefault(value, []).append(text)
    warn_of_unmatched(unmatched, progress)
    require_two_classes(sorted(values))
    if len(values) > MAX_TRAINED_CLASSES:
        raise LandsightError(
            tr(
                "The labels have {count} classes; the limit is {max_trained_classes}. Group them with a CLASS_MAP.",
                count=len(values),
                max_trained_classes=MAX_TRAINED_CLASSES,
            )
        )
    legend = complete(values, for_new_map(values, given))
    class_storage(legend)  # Refuses, before any training, class values that no map could hold.
    texts = {value: "; ".join(dict.fromkeys(texts)) for value, texts in labels.items() if value >= LOWEST_CLASS}
    return Classes(legend, class_maps, codes=texts)


def require_two_classes(present: list[int]) -> None:
    """Refuses labels from which there is nothing to tell apart."""
    if len(present) < 2:
        raise LandsightError(
            tr(
                "Training needs two classes or more on valid image pixels, but the labels have: {present}. Check "
                "FIELD and CLASS_MAP, and label some of the background too.",
                present=listed(present),
            )
        )


def _sharing_a_class_map(class_maps: dict[int, ClassMap]) -> list[list[int]]:
    """Groups the references that share a class map."""
    groups: dict[int, list[int]] = {}
    for index, class_map in class_maps.items():
        groups.setdefault(id(class_map), []).append(index)
    return list(groups.values())


def _class_maps(codes: dict[int, Codes], table: ClassMap | None) -> dict[int, ClassMap]:
    """The class map of each reference. Those of one official kind share theirs, and so do all the others."""
    kinds: dict[tuple[int | None, bool], dict[int, Codes]] = {}
    for index, each in codes.items():
        kinds.setdefault((each.egis_level, each.is_forest_map), {})[index] = each
    with_official = table is None and any(each.is_official for each in codes.values())
    class_maps: dict[int, ClassMap] = {}
    for group in kinds.values():
        together = pooled(list(group.values()))
        if table is None and not together.is_official and _number_differently(list(group.values())):
            class_maps |= _by_names(group, with_official)
        else:
            class_maps |= dict.fromkeys(group, for_learning(together, table, only_forest_types=with_official))
    if with_official:
        for index, class_map in class_maps.items():
            _require_forest_types(codes[index], class_map)
    return class_maps


def _identities(codes: Codes) -> dict[Code, str]:
    """What each code that occurs stands for. It is empty text for a code without a name."""
    return {code: identity(codes.named.get(code, "")) for code in codes.values}


def _number_differently(group: list[Codes]) -> bool:
    """Whether references give one class different codes, or one code different classes."""
    pairs = {(code, meaning) for codes in group for code, meaning in _identities(codes).items() if meaning}
    one_to_one = len(pairs) == len({code for code, _ in pairs}) == len({meaning for _, meaning in pairs})
    return len(group) > 1 and not one_to_one


def _by_names(group: dict[int, Codes], only_forest_types: bool) -> dict[int, ClassMap]:
    """Class maps that join references by the names of their classes alone."""
    names: dict[Code, str] = {}
    for codes in group.values():
        meanings = _identities(codes)
        if unnamed := [code for code, meaning in meanings.items() if not meaning]:
            raise LandsightError(
                tr(
                    "The references number their classes differently, and {layer} has no names for {unnamed}. Name "
                    "those classes in its style, or recode the references alike and give a CLASS_MAP.",
                    layer=codes.layer,
                    unnamed=listed(unnamed),
                )
            )
        names = {meaning: codes.named[code] for code, meaning in meanings.items()} | names
    joined = for_learning(Codes(frozenset(names), legend={}, names=names), None, only_forest_types)
    class_maps = {}
    for index, codes in group.items():
        classes = {code: joined.class_of(meaning) for code, meaning in _identities(codes).items()}
        class_maps[index] = replace(joined, classes=classes, others=UNMATCHED)
    return class_maps


def _require_forest_types(codes: Codes, class_map: ClassMap) -> None:
    """Refuses classes that would be mixed up with the three that an official map gives."""
    for value in class_map.classes_of(codes.values):
        meaning = identity(class_map.legend[value].name) if value in class_map.legend else ""
        if value not in VEGETATION or meaning not in ("", identity(VEGETATION[value].name)):
            raise LandsightError(
                tr(
                    "Some references are EGIS or forest-type maps, and {layer} has codes of its own. Give one "
                    "CLASS_MAP for all.",
                    layer=codes.layer,
                )
            )
