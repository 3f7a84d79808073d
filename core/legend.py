"""Classes with their names and colours."""

from __future__ import annotations

import colorsys
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass

MAX_CLASSES = 256


@dataclass(frozen=True)
class Entry:
    value: int
    name: str
    colour: str  # #rrggbb


Legend = dict[int, Entry]

VEGETATION: Legend = {
    1: Entry(1, "Deciduous", "#ff0000"),
    2: Entry(2, "Coniferous", "#ffff00"),
    3: Entry(3, "Other", "#000000"),
}
_COLOURS = "4e79a7 f28e2b 59a14f e15759 76b7b2 edc948 b07aa1 9c755f ff9da7 8c8c8c 1b4965 a0cbe8".split()  # noqa: SIM905


def palette(index: int) -> str:
    if 0 <= index < len(_COLOURS):
        return "#" + _COLOURS[index]
    # Steps of the golden ratio keep neighbouring hues apart.
    channels = colorsys.hsv_to_rgb(index * 0.618034 % 1, 0.45 + 0.15 * (index % 3), 0.9 - 0.2 * (index % 2))
    return hex_colour(round(255 * channel) for channel in channels)


def hex_colour(channels: Iterable[int]) -> str:
    return "#" + "".join(f"{channel:02x}" for channel in channels)


def rgb(colour: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(colour[1:]))


def complete(values: Iterable[int], *sources: Legend) -> Legend:
    """A name and a colour for every value, each from the first source that has one."""
    legend = {}
    for value in sorted(set(values)):
        known = [source[value] for source in sources if value in source]
        name = next((entry.name for entry in known if entry.name), f"Class {value}")
        legend[value] = Entry(value, name, next((entry.colour for entry in known if entry.colour), palette(value - 1)))
    return legend


def for_new_map(values: Iterable[int], given: Legend) -> Legend:
    """Classes within 1 to 3 are the vegetation legend, unless the user has named them otherwise."""
    values = set(values)
    renamed = any(entry.name and not _means(entry) for entry in given.values() if entry.value in values)
    if values <= VEGETATION.keys() and not renamed:
        return complete(VEGETATION, given, VEGETATION)
    return complete(values, given)


def _means(entry: Entry) -> bool:
    return entry.value in VEGETATION and entry.name.casefold() == VEGETATION[entry.value].name.casefold()


def to_json(legend: Legend) -> str:
    return json.dumps([asdict(entry) for entry in legend.values()], ensure_ascii=False)


def from_records(records: Iterable[dict[str, object]]) -> Legend:
    """From a file's metadata, so colours are parsed and rebuilt rather than trusted."""
    entries = (Entry(int(str(r["value"])), str(r["name"]), hex_colour(rgb(str(r["colour"])))) for r in records)
    return {entry.value: entry for entry in entries}
