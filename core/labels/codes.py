"""Reads codes from a vector layer: finds the field that holds them, and turns its values into codes."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from ..errors import LandsightError
from ..geo.features import Features
from ..language import tr
from . import egis
from .classmap import MAX_CODES, Code, as_code
from .matching import Codes
from .window_labels import too_many_values

_USUAL_FIELDS = (*egis.CODE_FIELDS, "label", "class", egis.OLD_CODE_FIELD)
_ID_FIELDS = ("fid", "id", "objectid", "ogc_fid")


def usual_code_field(layer: Features) -> str | None:
    """The layer's first field with a name that usually holds codes, such as L3_CODE or class."""
    for name in _USUAL_FIELDS:
        if found := layer.find_field(name):
            return found
    return None


def find_code_field(layer: Features, wanted: str = "", parameter: str = "FIELD") -> str:
    """The field with the codes: the one asked for, one with a usual name, or the only one."""
    if wanted:
        return layer.require_field(wanted)
    if usual := usual_code_field(layer):
        return usual
    others = [name for name in layer.field_names if name.lower() not in _ID_FIELDS]
    if len(others) != 1:
        raise LandsightError(
            f"Set {parameter} to the field of {layer.name} that holds the classes. "
            f"Its fields are: {', '.join(layer.field_names) or 'none'}."
        )
    return others[0]


def as_codes(values: Sequence[object]) -> list[Code | None]:
    """The code of each value of a field. NULL and empty text give None."""
    code_of = {value: as_code(value) for value in dict.fromkeys(values)}
    return [code_of[value] for value in values]


def require_few_codes(layer: Features, field: str, codes: Collection[Code | None]) -> None:
    """Refuses a field with so many distinct values that they cannot be classes."""
    if len(codes) > MAX_CODES:
        raise too_many_values(f"The field {field} of {layer.name}", MAX_CODES)


def codes_in_field(layer: Features, field: str, codes: Iterable[Code | None]) -> Codes:
    """Describes the codes that were read from a field: which occur, and whether they are EGIS codes."""
    values = frozenset(code for code in codes if code is not None)
    require_few_codes(layer, field, values)
    return Codes(values, legend={}, egis_level=egis.level_of_field(values, layer.field_names))


def field_notes(layer: Features, fields: Sequence[str], uncoded: int) -> list[str]:
    """Sentences for the report: where the codes came from, and how many features had none."""
    notes = [tr("Codes come from the field {field} of {layer}.", field=name, layer=layer.name) for name in fields]
    if uncoded:
        notes.append(tr("Features without a code (NULL or empty): {count}.", count=uncoded))
    return notes
