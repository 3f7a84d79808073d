"""Finds, by their names, which class of one layer each class of another belongs to."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from . import names
from .classmap import LEFT_OUT, Code
from .names import Meaning, identity, meaning, plain


@dataclass
class Partners:
    """What the names say about each code of a layer."""

    classes: dict[Code, int] = field(default_factory=dict)  # its class, or LEFT_OUT
    lacking: list[Code] = field(default_factory=list)  # it is none of the classes
    unclear: list[Code] = field(default_factory=list)  # it may be any of several, or none


def find_partners(named: Mapping[Code, str], present: Collection[Code], classes: Mapping[int, str]) -> Partners:
    """Pairs the `named` codes with `classes`, which are names by class. Only `present` codes can be without a partner.

    A code joins the class of the same name or meaning, or else the narrowest class that includes it.

    >>> named = {41: "Deciduous Forest", 43: "Mixed Forest", 11: "Open Water"}
    >>> found = find_partners(named, named.keys(), {1: "Broadleaf", 2: "Conifer", 3: "Other"})
    >>> found.classes[41], found.classes[43] == LEFT_OUT, found.classes[11]
    (1, True, 3)
    """
    found = Partners(_same_classes(named, classes))
    meanings = {value: meaning(name) for value, name in classes.items()}
    whole_kinds = {each.kind: value for value, each in reversed(meanings.items()) if each.is_whole}
    partnered = set(found.classes.values())
    partnered.update(whole_kinds[kind] for name in named.values() if (kind := meaning(name).kind) in whole_kinds)
    free = [each for value, each in meanings.items() if value not in partnered and each.kind != names.UNKNOWN]
    has_other = bool(whole_kinds.keys() & {names.OTHER, names.NON_FOREST})
    # Two layers that share most of their names have one vocabulary, so a further name is a further class.
    shared = sum(code in found.classes for code in present)
    has_same_vocabulary = 2 * shared > len(present)

    for code, name in named.items():
        if code in found.classes:
            continue
        own = meaning(name)
        including = next((whole_kinds[kind] for kind in own.within if kind in whole_kinds), None)
        is_too_broad = any(_includes(own, each) for each in free)
        is_unknown = has_other and not own.kind
        # A plantation is of one forest type or the other, and surely not Other.
        is_of_some_type = own.kind == names.FOREST and whole_kinds.keys() >= {names.DECIDUOUS, names.CONIFEROUS}
        is_further_class = has_same_vocabulary and including is None
        may_be_a_synonym = not is_further_class and any(_may_be_same(own, each) for each in free)
        if own.kind == names.UNKNOWN:
            found.classes[code] = LEFT_OUT
        elif own.kind in whole_kinds:
            found.classes[code] = whole_kinds[own.kind]
        elif _is_forest_of_no_type(own, named, meanings.values()):
            found.classes[code] = LEFT_OUT
        elif is_too_broad or is_of_some_type or is_unknown or may_be_a_synonym:
            found.unclear.append(code)
        elif including is not None:
            found.classes[code] = including
        else:
            found.lacking.append(code)
    found.lacking = [code for code in found.lacking if code in present]
    found.unclear = [code for code in found.unclear if code in present]
    return found


def _same_classes(named: Mapping[Code, str], classes: Mapping[int, str]) -> dict[Code, int]:
    """The codes that have a class of the very same name, or else of the same meaning."""
    by_name = {plain(name) or name.casefold(): value for value, name in reversed(list(classes.items()))}
    by_identity = {identity(name): value for value, name in reversed(list(classes.items())) if identity(name)}
    found: dict[Code, int] = {}
    for code, name in named.items():
        key = plain(name) or name.casefold()
        if meaning(name) == names.UNLABELLED:
            continue
        # A legend may give two classes one name. Each then keeps its own number.
        if isinstance(code, int) and plain(classes.get(code, "")) == key:
            found[code] = code
        elif key in by_name:
            found[code] = by_name[key]
        elif identity(name) in by_identity:
            found[code] = by_identity[identity(name)]
    return found


def _is_forest_of_no_type(own: Meaning, named: Mapping[Code, str], classes: Collection[Meaning]) -> bool:
    """Whether this is mixed or untyped forest among forest types, where neither type is right or wrong."""
    types = {names.DECIDUOUS, names.CONIFEROUS}
    if not any(each.kind in types for each in classes) or Meaning(names.FOREST, is_whole=True) in classes:
        return False
    if own.kind != names.FOREST:
        return own.kind == names.MIXED
    own_types = types & {meaning(name).kind for name in named.values()}
    # Beside one type alone, such as Pine, "Forest" is the rest of the forest, and leaving it out would hide errors.
    return own_types == types if own.is_whole else bool(own_types)


def _includes(broad: Meaning, narrow: Meaning) -> bool:
    """Whether one class takes in another, as Forest takes in Oak, and Other takes in Water."""
    if not broad.is_whole:
        return False
    if broad.kind in (names.OTHER, names.NON_FOREST):
        return narrow.kind not in (*names.FOREST_KINDS, names.OTHER, names.NON_FOREST)
    return broad.kind in narrow.within


def _may_be_same(first: Meaning, second: Meaning) -> bool:
    """Whether two different names could still stand for one class."""
    return not first.kind or not second.kind or first.kind == second.kind
