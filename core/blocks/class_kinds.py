"""Guesses from a class's name what kind of ground it is. The guess decides only colours, never a type."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from ..legend import palette

GREEN = "green"
# The first that fits counts, so a green roof is a roof.
_WORDS_OF_KIND = {
    "roof": "roof|building|hous|resident|commerc|industr|facilit|지붕|건물|주거|시설",
    "water": "water|river|lake|pond|wetland|수역|하천|호소|해양|습지",
    "paved": r"\broad|street|pav|asphalt|impervious|rail|parking|도로|철도|포장",
    GREEN: "forest|tree|wood|grass|veget|herb|park|garden|scrub|meadow|lawn|unsealed|open ground|decid|conif|broadleaf"
    "|림$|초지|녹지|수목|잔디|공지",
}
_COLOURS_OF_KIND = {
    "roof": ("#c8553d", "#f0a58f", "#8a2f3b", "#e58a3c", "#b07aa1", "#ffc9b5", "#6e3b2a", "#d9668f"),
    "water": ("#4e79a7", "#a0cbe8", "#1b4965", "#76b7b2"),
    "paved": ("#8c8c8c", "#c4c4c4", "#555555"),
    GREEN: ("#59a14f", "#2c6e3c", "#a9d18e", "#8a9a3c", "#17452a", "#d3e6a5"),
    "": ("#edc948", "#9c755f", "#7b68b5", "#e8d9b5"),
}
# From this index on, the palette's colours are unlike those above.
_FIRST_SPARE_COLOUR = 12


def kind_of(name: str) -> str:
    """The kind of ground, or "" if the name does not tell.

    >>> kind_of("Broadleaf forest"), kind_of("Green roof"), kind_of("Class 7")
    ('green', 'roof', '')
    """
    return next((kind for kind, words in _WORDS_OF_KIND.items() if re.search(words, name, re.IGNORECASE)), "")


def class_colours(names: Sequence[str]) -> list[str]:
    """A different colour for each class, which suits its kind: vegetation is green, and roofs are red."""
    used: Counter[str] = Counter()
    colours = []
    for index, kind in enumerate(map(kind_of, names)):
        own = _COLOURS_OF_KIND[kind]
        colours.append(own[used[kind]] if used[kind] < len(own) else palette(_FIRST_SPARE_COLOUR + index))
        used[kind] += 1
    return colours
