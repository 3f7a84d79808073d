"""Self-contained HTML. Text is escaped unless it was made by `tag`, so users' text always stays text."""

from __future__ import annotations

import html
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ..language import language, tr, translation_note
from ..legend import VEGETATION, Entry, Legend
from ..package import RESOURCES, version


class Html(str):
    """Markup that is already safe."""

    __slots__ = ()


def join(parts: Iterable[object]) -> Html:
    return Html("".join(part if isinstance(part, Html) else html.escape(str(part)) for part in parts))


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    """In attribute names a trailing _ is dropped, and any other stands for a hyphen."""
    texts = {key: f"{value:.2f}" if isinstance(value, float) else str(value) for key, value in attributes.items()}
    pairs = (f' {key.rstrip("_").replace("_", "-")}="{html.escape(text)}"' for key, text in texts.items())
    return Html(f"<{name}{''.join(pairs)}>" + ("" if name in ("img", "meta") else f"{join(children)}</{name}>"))


def table(headings: Sequence[object], rows: Iterable[Sequence[object]], caption: str = "", kind: str = "") -> Html:
    """The first cell of each row is its heading."""
    head = tag("thead", tag("tr", *(tag("th", heading) for heading in headings)))
    body = tag("tbody", *(tag("tr", tag("th", row[0]), *(tag("td", cell) for cell in row[1:])) for row in rows))
    return tag("div", tag("table", *[tag("caption", caption)] * bool(caption), head, body, class_=kind), class_="wide")


def figure(content: Html, caption: str) -> Html:
    return tag("figure", content, tag("figcaption", caption))


def cards(values: Iterable[tuple[str, str]]) -> Html:
    return tag("div", *(tag("div", tag("b", value), name) for name, value in values), class_="cards")


def bullets(items: Iterable[object]) -> Html:
    return tag("ul", *(tag("li", item) for item in items))


def translated(legend: Legend) -> Legend:
    """Files name the vegetation classes in English, so that scripts can rely on the names."""
    ours = {entry.name for entry in VEGETATION.values()}
    return {
        value: replace(entry, name=tr(entry.name)) if entry.name in ours else entry for value, entry in legend.items()
    }


def swatch(entry: Entry, with_value: bool = True) -> Html:
    label = f"{entry.value} {entry.name}" if with_value and str(entry.value) not in entry.name else entry.name
    return tag("span", tag("i", style=f"background:{entry.colour}"), label, class_="swatch")


def key(legend: Legend, with_values: bool = True) -> Html:
    return tag("p", *(swatch(entry, with_values) for entry in legend.values()), class_="key")


def number(value: float, digits: int = 3) -> str:
    return "\N{EN DASH}" if math.isnan(value) else f"{value:,.{digits}f}".replace("-", "\N{MINUS SIGN}")


def percent(value: float) -> str:
    return number(100 * value, 1) + ("" if math.isnan(value) else "\N{NO-BREAK SPACE}%")


def write_page(path: Path, title: str, *sections: object) -> None:
    style = Html((RESOURCES / "report.css").read_text(encoding="utf-8"))
    viewport = tag("meta", name="viewport", content="width=device-width, initial-scale=1")
    head = tag("head", tag("meta", charset="utf-8"), viewport, tag("title", title), tag("style", style))
    footer = " ".join([tr("Made with Landsight {version}.", version=version()), *translation_note()])
    body = tag("body", tag("h1", title), *sections, tag("footer", footer))
    path.write_text("<!DOCTYPE html>\n" + tag("html", head, body, lang=language()), encoding="utf-8")
