"""Classes with their names and colours."""

from __future__ import annotations

import colorsys
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace

from .language import tr, translatable

# The most classes that one map or table may have. Their indices then fit in a byte.
MAX_CLASSES = 256


@dataclass(frozen=True)
class Entry:
    """One class of a legend. The name or the colour is empty where it is not known."""

    value: int
    name: str
    colour: str  # #rrggbb


Legend = dict[int, Entry]

VEGETATION: Legend = {
    1: Entry(1, "Deciduous", "#ff0000"),
    2: Entry(2, "Coniferous", "#ffff00"),
    3: Entry(3, "Other", "#000000"),
}
MIXED = Entry(4, "Mixed", "#ff9900")  # stands of both forest types, on the maps that have them
# The names that Landsight itself gives to classes. Files hold them in English, so that scripts can rely on them.
_OWN_NAMES = (
    translatable("Deciduous"),
    translatable("Coniferous"),
    translatable("Other"),
    translatable("Mixed"),
    translatable("Forest"),
    translatable("Non-forest"),
    translatable("Agree"),
    translatable("Disagree"),
)
_COLOURS = (
    "#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#76b7b2", "#edc948",
    "#b07aa1", "#9c755f", "#ff9da7", "#8c8c8c", "#1b4965", "#a0cbe8",
)  # fmt: skip
# Steps of the golden ratio round the colour wheel keep neighbouring hues apart.
_HUE_STEP = 0.618034


def shown_name(name: str) -> str:
    """A class's name as a legend shows it: in the user's language if it is one of Landsight's own."""
    return tr(name) if name in _OWN_NAMES else name


def palette(index: int) -> str:
    """A default colour for any index: first a fixed list, and then generated ones."""
    if 0 <= index < len(_COLOURS):
        return _COLOURS[index]
    hue = index * _HUE_STEP % 1
    saturation = 0.45 + 0.15 * (index % 3)
    brightness = 0.9 - 0.2 * (index % 2)
    return hex_colour(round(255 * channel) for channel in colorsys.hsv_to_rgb(hue, saturation, brightness))


def hex_colour(channels: Iterable[int]) -> str:
    """Writes red, green and blue, each from 0 to 255, as #rrggbb."""
    return "#" + "".join(f"{channel:02x}" for channel in channels)


def rgb(colour: str) -> tuple[int, ...]:
    """Reads #rrggbb as red, green and blue, each from 0 to 255."""
    return tuple(bytes.fromhex(colour[1:]))


def complete(values: Iterable[int], *sources: Legend) -> Legend:
    """Gives every value a name and a colour, each from the first source that has one, or else a default.

    >>> complete([2, 4], VEGETATION)[4]
    Entry(value=4, name='Class 4', colour='#e15759')
    """
    legend = {}
    for value in sorted(set(values)):
        known = [source[value] for source in sources if value in source]
        name = next((entry.name for entry in known if entry.name), f"Class {value}")
        colour = next((entry.colour for entry in known if entry.colour), palette(value - 1))
        legend[value] = Entry(value, name, colour)
    return legend


def for_new_map(values: Iterable[int], given: Legend) -> Legend:
    """The legend for a new map with these classes. A class is named only as `given` names it.

    A map of forest types lists all three, and classes within 1 to 3 that have no name get their colours.

    >>> [entry.name for entry in for_new_map([1, 3], VEGETATION).values()], for_new_map([1], {})[1].name
    (['Deciduous', 'Coniferous', 'Other'], 'Class 1')
    """
    values = set(values)
    if not values <= VEGETATION.keys():
        return complete(values, given)
    names = {value: given[value].name.casefold() for value in values if value in given and given[value].name}
    if not names:
        return complete(values, given, {value: replace(entry, name="") for value, entry in VEGETATION.items()})
    if names == {value: VEGETATION[value].name.casefold() for value in values}:
        return complete(VEGETATION, given, VEGETATION)
    return complete(values, given)


def to_json(legend: Legend) -> str:
    """Writes a legend for a file's metadata, as a JSON list of records."""
    return json.dumps([asdict(entry) for entry in legend.values()], ensure_ascii=False)


def from_records(records: Iterable[dict[str, object]]) -> Legend:
    """Reads a legend from the records in a file's metadata. Colours are parsed and rebuilt rather than trusted."""
    legend = {}
    for record in records:
        value = int(str(record["value"]))
        legend[value] = Entry(value, str(record["name"]), hex_colour(rgb(str(record["colour"]))))
    return legend
