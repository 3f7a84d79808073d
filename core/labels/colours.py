"""Colours as people type them in a table."""

from __future__ import annotations

import re

from ..legend import hex_colour

# The values are those of CSS.
_NAMED_COLOURS = {
    "black": "#000000",
    "white": "#ffffff",
    "red": "#ff0000",
    "green": "#008000",
    "blue": "#0000ff",
    "yellow": "#ffff00",
    "orange": "#ffa500",
    "brown": "#a52a2a",
    "purple": "#800080",
    "pink": "#ffc0cb",
    "grey": "#808080",
    "gray": "#808080",
    "cyan": "#00ffff",
    "darkgreen": "#006400",
    "lightgreen": "#90ee90",
}


def parse_colour(text: str) -> str | None:
    """Reads a colour in lower case as #rrggbb. Text that is no colour gives None.

    >>> [parse_colour(text) for text in ("33a02c", "#f80", "rgb(51, 160, 44)", "dark green", "reddish")]
    ['#33a02c', '#ff8800', '#33a02c', '#006400', None]
    """
    if six_digits := re.fullmatch(r"#?([0-9a-f]{6})", text):
        return "#" + six_digits[1]
    if three_digits := re.fullmatch(r"#([0-9a-f]{3})", text):
        return "#" + "".join(2 * digit for digit in three_digits[1])
    if three_numbers := re.fullmatch(r"(?:rgb)?\(?(\d+)[ ,;]+(\d+)[ ,;]+(\d+)\)?", text):
        channels = [int(number) for number in three_numbers.groups()]
        if max(channels) <= 255:
            return hex_colour(channels)
    return _NAMED_COLOURS.get(text.replace(" ", ""))
