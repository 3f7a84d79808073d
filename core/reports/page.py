"""Self-contained HTML. Text is escaped unless it was made by `tag`, so users' text always stays text."""

from __future__ import annotations

import html
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ..labels import egis
from ..language import language, tr, translation_note
from ..legend import Entry, Legend, shown_name
from ..package import RESOURCES, version

PERCENT_SIGN = "\N{NO-BREAK SPACE}%"
# Elements that have no content and no end tag.
_VOID_ELEMENTS = ("img", "meta")


class Html(str):
    """Markup that is already safe."""

    __slots__ = ()


def join(parts: Iterable[object]) -> Html:
    """Puts parts one after another, and escapes those that are not markup."""
    return Html("".join(part if isinstance(part, Html) else html.escape(str(part)) for part in parts))


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    """Makes an element. In attribute names a trailing _ is dropped, and any other stands for a hyphen.

    >>> print(tag("p", "1 < 2", class_="lead", font_size=10.0))
    <p class="lead" font-size="10.00">1 &lt; 2</p>
    """
    written = "".join(_attribute(keyword, value) for keyword, value in attributes.items())
    if name in _VOID_ELEMENTS:
        return Html(f"<{name}{written}>")
    return Html(f"<{name}{written}>{join(children)}</{name}>")


def _attribute(keyword: str, value: object) -> str:
    name = keyword.rstrip("_").replace("_", "-")
    text = f"{value:.2f}" if isinstance(value, float) else str(value)
    return f' {name}="{html.escape(text)}"'


def table(headings: Sequence[object], rows: Iterable[Sequence[object]], caption: str = "", kind: str = "") -> Html:
    """Makes a table. The first cell of each row is its heading, and `kind` is a class of the style sheet."""
    parts = []
    if caption:
        parts.append(tag("caption", caption))
    parts.append(tag("thead", tag("tr", *(tag("th", heading) for heading in headings))))
    parts.append(tag("tbody", *(_table_row(row) for row in rows)))
    return tag("div", tag("table", *parts, class_=kind), class_="wide")


def _table_row(row: Sequence[object]) -> Html:
    heading, *cells = row
    return tag("tr", tag("th", heading), *(tag("td", cell) for cell in cells))


def figure(content: Html, caption: str) -> Html:
    """Gives a chart or a picture its caption."""
    return tag("figure", content, tag("figcaption", caption))


def cards(values: Iterable[tuple[str, str]]) -> Html:
    """Shows a report's main figures in large type, from pairs of a name and a value."""
    return tag("div", *(tag("div", tag("b", value), name) for name, value in values), class_="cards")


def summary(sentences: Iterable[str]) -> Html:
    """The paragraph in plain words with which a report begins. It is empty if there is nothing to say."""
    text = " ".join(sentences)
    return tag("p", text, class_="summary") if text else Html()


def bullets(items: Iterable[object]) -> Html:
    """Makes a bulleted list."""
    return tag("ul", *(tag("li", item) for item in items))


def translated(legend: Legend) -> Legend:
    """The legend with the forest types and the classes of EGIS named in the user's language.

    Files name these classes in English, so that scripts can rely on the names.
    """
    in_english, in_language = egis.legend(in_english=True), egis.legend()
    shown = {}
    for value, entry in legend.items():
        is_egis = value in in_english and entry.name == in_english[value].name
        shown[value] = replace(entry, name=in_language[value].name if is_egis else shown_name(entry.name))
    return shown


def swatch(entry: Entry, with_value: bool = True) -> Html:
    """Shows a class's colour and name. Its value comes before the name, unless the name already holds it."""
    label = entry.name
    if with_value and str(entry.value) not in entry.name:
        label = f"{entry.value} {entry.name}"
    return tag("span", tag("i", style=f"background:{entry.colour}"), label, class_="swatch")


def key(legend: Legend, with_values: bool = True) -> Html:
    """Makes the colour key of a chart or a picture."""
    return tag("p", *(swatch(entry, with_values) for entry in legend.values()), class_="key")


def number(value: float, digits: int = 3) -> str:
    """Writes a number with `digits` decimals, or a dash if it is undefined.

    >>> number(1234.5, digits=2)
    '1,234.50'
    """
    if math.isnan(value):
        return "\N{EN DASH}"
    return f"{value:,.{digits}f}".replace("-", "\N{MINUS SIGN}")


def percent(value: float, digits: int = 1) -> str:
    """Writes a fraction as a percentage, or a dash if it is undefined."""
    text = number(100 * value, digits)
    return text if math.isnan(value) else text + PERCENT_SIGN


def whole_number(value: float) -> str:
    """Writes a count, with commas between the thousands."""
    return f"{value:,.0f}"


def write_page(path: Path, title: str, *sections: object) -> None:
    """Writes a whole page: the title, the sections and a footer, with the style sheet inside it."""
    style = Html((RESOURCES / "report.css").read_text(encoding="utf-8"))
    viewport = tag("meta", name="viewport", content="width=device-width, initial-scale=1")
    head = tag("head", tag("meta", charset="utf-8"), viewport, tag("title", title), tag("style", style))
    footer = " ".join([tr("Made with Landsight {version}.", version=version()), *translation_note()])
    body = tag("body", tag("h1", title), *sections, tag("footer", footer))
    path.write_text("<!DOCTYPE html>\n" + tag("html", head, body, lang=language()), encoding="utf-8")
