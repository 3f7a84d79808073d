"""Reads codes from a vector layer: finds the field that holds them, and turns its values into codes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from ..errors import LandsightError
from ..geo.features import Features
from ..language import tr
from ..legend import Entry, shown_name
from . import egis
from .classmap import MAX_CODES, Code, as_code
from .matching import FOREST_MAP_FIELDS, FOREST_MAP_NAMES, Codes
from .names import meaning, plain
from .window_labels import too_many_values

_USUAL_FIELDS = (*egis.CODE_FIELDS, "label", "class", *FOREST_MAP_FIELDS, egis.OLD_CODE_FIELD)
# The class fields of training files from the Semi-Automatic Classification Plugin and from ArcGIS.
_OTHER_TOOLS_FIELDS = ("macroclass_id", "mc_id", "classvalue")
_ID_FIELDS = ("fid", "id", "objectid", "ogc_fid")
# Fields that may hold the names of the codes in another field. At most this many are read.
_NAME_FIELD = re.compile(r"name|nm$|info$|label|desc|class|type|cover|legend|species|categor|lulc|명|이름|임상|수종")
_MAX_NAME_FIELDS = 4


def usual_code_field(layer: Features) -> str | None:
    """The layer's first field with a usual name, such as L3_CODE or class, or else the one that it is coloured by."""
    for name in _USUAL_FIELDS:
        if found := layer.find_field(name):
            return found
    of_other_tools = (layer.find_field(name) for name in _OTHER_TOOLS_FIELDS)
    return layer.styled_field() or next(filter(None, of_other_tools), None)


def find_code_field(layer: Features, wanted: str = "", parameter: str = "FIELD") -> str:
    """The field with the codes: the one asked for, one with a usual name, or the only one."""
    if wanted:
        return layer.require_field(wanted)
    if usual := usual_code_field(layer):
        return usual
    others = [name for name in layer.field_names if name.lower() not in _ID_FIELDS]
    if len(others) != 1:
        raise LandsightError(
            tr(
                "Set {parameter} to the field of {layer} that holds the classes. Its fields are: {fields}.",
                parameter=parameter,
                layer=layer.name,
                fields=", ".join(layer.field_names) or tr("none"),
            )
        )
    return others[0]


def as_codes(values: Sequence[object]) -> list[Code | None]:
    """The code of each value of a field. NULL and empty text give None."""
    code_of = {value: as_code(value) for value in dict.fromkeys(values)}
    return [code_of[value] for value in values]


def require_few_codes(layer: Features, field: str, codes: Collection[Code | None]) -> None:
    """Refuses a field with so many distinct values that they cannot be classes."""
    if len(codes) > MAX_CODES:
        raise too_many_values(tr("The field {field} of {layer}", field=field, layer=layer.name), MAX_CODES)


class CodeReader:
    """Turns the features of a layer into codes, and gathers what the layer calls them.

    Names come from the layer's style, from another field, or from the standard that the layer follows. Read the
    layer's `fields`, pass each batch's columns to `read`, and then ask for the `codes`.
    """

    def __init__(self, layer: Features, field: str) -> None:
        self._layer = layer
        self._field = field
        self._style = layer.style_of(field)
        self.fields = [field, *_name_fields(layer, field)]
        self._spellings: dict[Code | None, str] = {}
        self._hidden: set[Code] = set()
        # For each field of names, how many features have each pair of a code and a value.
        self._pairs: list[Counter[tuple[object, object]]] = [Counter() for _ in self.fields[1:]]

    def read(self, columns: Sequence[Sequence[object]]) -> list[Code | None]:
        """The code of each feature. It is None for NULL, for empty text, and for a value that the style hides."""
        values = columns[0]
        code_of: dict[object, Code | None] = {}
        for value in dict.fromkeys(values):
            code = as_code(value)
            if code is not None and self._style.hides(value):
                self._hidden.add(code)
                code = None
            if isinstance(code, str) and "\N{REPLACEMENT CHARACTER}" in code:
                # Different words can then read the same, and their classes would be merged.
                raise LandsightError(
                    tr(
                        "The text in the field {field} of {layer} is unreadable ({value}), because its encoding is "
                        "not known. Add the layer to the project, and choose the encoding under Properties > Source. "
                        "Korean shapefiles usually have CP949.",
                        field=self._field,
                        layer=self._layer.name,
                        value=value,
                    )
                )
            code_of[value] = code
            self._spellings.setdefault(code, " ".join(str(value).split()))
        require_few_codes(self._layer, self._field, self._spellings)
        for pairs, texts in zip(self._pairs, columns[1:], strict=False):
            pairs.update(pair for pair in zip(values, texts, strict=True) if isinstance(pair[1], str))
        return [code_of[value] for value in values]

    def codes(self, present: Iterable[Code | None]) -> Codes:
        """Describes the codes that are `present` on the ground in question."""
        values = frozenset(code for code in present if code is not None)
        is_forest_map = self._field.lower() in FOREST_MAP_FIELDS
        standard = FOREST_MAP_NAMES if is_forest_map else {}
        legend = self._style.legend({code: Entry(code, name, "") for code, name in standard.items()})
        names: dict[Code, str] = {}
        colours: dict[Code, str] = {}
        in_other_field = self._names_in_other_field()
        for code, spelling in self._spellings.items():
            name = self._style.name_of(spelling)
            stored = "" if code is None else in_other_field.get(code, "")
            # A label that only repeats the code, or translates the stored name, adds nothing.
            if stored and (plain(name) in ("", plain(spelling)) or name == shown_name(stored)):
                name = stored
            if isinstance(code, str):
                names[code] = name or spelling
                colours[code] = self._style.colour_of(spelling)
            elif code is not None and name and code not in standard:
                legend[code] = Entry(code, name, self._style.colour_of(code))
        return Codes(
            values,
            legend,
            egis_level=egis.level_of_field(values, self._layer.field_names),
            names=names,
            colours=colours,
            is_forest_map=is_forest_map,
            hidden=frozenset(self._hidden),
            layer=self._layer.name,
        )

    def _names_in_other_field(self) -> dict[Code, str]:
        """The names in the first field that gives each code one name, and plainly names classes and not features."""
        words = [code for code in self._spellings if isinstance(code, str)]
        if any(meaning(word).kind for word in words):
            return {}  # The codes are names themselves.
        for field, pairs in zip(self.fields[1:], self._pairs, strict=True):
            named = {(as_code(value), str(text).strip()) for value, text in pairs if plain(str(text))}
            names = {code: name for code, name in sorted(named, key=str) if code is not None}
            has_one_name_each = all(plain(names[code]) == plain(name) for code, name in named if code is not None)
            if not names or not has_one_name_each:
                continue
            # A field that gives several codes one name is coarser than they are, and would merge their classes.
            are_distinct = len(set(names.values())) == len(names)
            if not are_distinct and not _is_named_after(field, self._field):
                continue
            # A name that is not known may be a single feature's, unless several features share it.
            are_shared = len(names) > 1 and are_distinct and min(pairs.values()) > 1
            are_known = 2 * sum(bool(meaning(name).kind) for name in names.values()) > len(names)
            if are_known or (not words and (are_shared or _is_named_after(field, self._field))):
                return names
        return {}


def _name_fields(layer: Features, field: str) -> list[str]:
    """The fields that may name the codes in `field`, likeliest first. Official codes need none."""
    if field.lower() in (*egis.CODE_FIELDS, *FOREST_MAP_FIELDS):
        return []
    found = [name for name in layer.field_names if name != field and _NAME_FIELD.search(name.lower())]
    return sorted(found, key=lambda name: not _is_named_after(name, field))[:_MAX_NAME_FIELDS]


def _is_named_after(name_field: str, code_field: str) -> bool:
    """Whether one field is called the name of the other, as are class_name and class, or LC_NM and LC_CD."""
    stem = re.sub(r"_?(code|cd|id|no|value)$", "", code_field.lower())
    return re.fullmatch(rf"({re.escape(stem)}|class)_?(name|nm|info)", name_field.lower()) is not None


def codes_in_field(layer: Features, field: str, codes: Iterable[Code | None]) -> Codes:
    """Describes the codes that were read from a field without a `CodeReader`, so with no names from other fields."""
    values = frozenset(code for code in codes if code is not None)
    require_few_codes(layer, field, values)
    return CodeReader(layer, field).codes(values)


def field_notes(layer: Features, fields: Sequence[str], uncoded: int) -> list[str]:
    """Sentences for the report: where the codes came from, and how many features had none."""
    notes = [tr("Codes come from the field {field} of {layer}.", field=name, layer=layer.name) for name in fields]
    if uncoded:
        notes.append(tr("Features without a code (NULL or empty): {count}.", count=uncoded))
    return notes
