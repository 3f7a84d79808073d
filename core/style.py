"""What a layer's style says about its values: their names and colours, and which of them it does not draw."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from .legend import Entry, Legend

Value = float | str  # whole numbers are held as int


@dataclass(frozen=True)
class Category:
    """One value that a style lists. The name or the colour is empty where the style gives none."""

    name: str = ""
    colour: str = ""  # #rrggbb
    is_shown: bool = True


@dataclass(frozen=True)
class Style:
    """The style of a raster's first band, or of one field. The default one names nothing and hides nothing.

    >>> style = Style({1: Category("Forest", "#00ff00")}, hides_unlisted=True)
    >>> style.name_of("1"), style.hides(1.0), style.hides(0)
    ('Forest', False, True)
    """

    categories: dict[Value, Category] = field(default_factory=dict)  # by `style_value`
    hides_unlisted: bool = False
    hidden_ranges: tuple[tuple[float, float], ...] = ()  # both ends included

    def hides(self, value: object) -> bool:
        """Whether the user does not see this value, so that it is no class."""
        if not self.categories and not self.hidden_ranges:  # This is asked for each code in each window.
            return self.hides_unlisted
        key = style_value(value)
        if not isinstance(key, str) and any(low <= key <= high for low, high in self.hidden_ranges):
            return True
        return not self.categories[key].is_shown if key in self.categories else self.hides_unlisted

    def name_of(self, value: object) -> str:
        """The name that the user sees for a value, which may be text. Empty if there is none."""
        return self.categories.get(style_value(value), Category()).name

    def colour_of(self, value: object) -> str:
        """The colour of a value as #rrggbb. Empty if there is none."""
        return self.categories.get(style_value(value), Category()).colour

    def legend(self, stored: Legend | None = None) -> Legend:
        """The whole numbers that are drawn, with names and colours. A `stored` legend fills in what the style lacks."""
        legend = dict(stored or {})
        for value, category in self.categories.items():
            if isinstance(value, int):
                known = legend.get(value, Entry(value, "", ""))
                legend[value] = Entry(value, category.name or known.name, category.colour or known.colour)
        return {value: entry for value, entry in legend.items() if not self.hides(value)}

    def named_by(self, other: Style) -> Style:
        """This style, with the other's names for the values that it draws and does not name."""
        categories = dict(self.categories)
        for value, category in other.categories.items():
            if not self.hides(value) and not self.name_of(value):
                categories[value] = Category(category.name, self.colour_of(value))
        return Style(categories, self.hides_unlisted, self.hidden_ranges)


def style_value(value: object) -> Value:
    """The key under which a style holds a value, the same for a number and for its text.

    >>> style_value("01"), style_value(2.0), style_value(" Oak ")
    (1, 2, 'oak')
    """
    text = str(value).strip()
    try:
        number = float(text)
    except ValueError:
        return text.casefold()
    if not math.isfinite(number):
        return text.casefold()
    return int(number) if number.is_integer() else number
