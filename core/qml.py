"""Reads the classes out of a QGIS style (QML), whether it comes from a file, a GeoPackage or a loaded layer."""

from __future__ import annotations

import math
import re
from pathlib import Path

from .legend import hex_colour
from .markup import Element, ParseError, parse_xml
from .style import Category, Style, Value, style_value

# Labels that QGIS makes up from the values, such as "3", "<= 1,5" and "1 - 2".
_ONLY_NUMBERS = re.compile(r"(?:[\s\d.,<>=≤≥+\-–]|inf)*")
_NUMBER_BEFORE_NAME = re.compile(r"(\d+)(?:\s*[-–:.=)]\s*|\s+)(\D.{2,}|[^\x00-\x7f].*)")
_HEX_COLOUR = re.compile(r"#[0-9a-fA-F]{6}")
_NULL_IN_VALUE_MAP = "{2839923C-8B7D-419E-B84B-CA2FE9B80EC7}"
_INVISIBLE_PERCENT = 100


def qml_beside(path: str) -> str:
    """The text of the .qml file that QGIS would load with this file, or "" if there is none."""
    try:
        return Path(path).with_suffix(".qml").read_text(encoding="utf-8", errors="replace")
    except (OSError, ValueError):
        return ""


def raster_style(qml: str) -> Style:
    """The style of a raster's first band. Only a style that lists values or ranges has categories."""
    root = _parsed(qml)
    renderer = root.find(".//rasterrenderer")
    if renderer is None:
        return Style()
    hidden = _invisible_ranges(root, renderer)
    shader = renderer.find(".//colorrampshader")
    if renderer.get("band", "1") == "1" and renderer.get("type") == "paletted":
        categories = _listed(renderer.findall("colorPalette/paletteEntry"))
        return Style(categories, hides_unlisted=bool(categories), hidden_ranges=hidden)
    if renderer.get("band", "1") == "1" and shader is not None:
        return _pseudocolour(shader, hidden)
    return Style(hidden_ranges=hidden)


def field_styles(qml: str) -> dict[str, Style]:
    """The style of each field that has categories or a value map, by the field's name."""
    root = _parsed(qml)
    styles = {}
    for configuration in root.findall("fieldConfiguration/field"):
        if names := _value_map(configuration):
            styles[configuration.get("name", "")] = Style(names)
    renderer = root.find("renderer-v2[@type='categorizedSymbol']")
    if renderer is not None:
        name = renderer.get("attr", "").strip('"')
        styles[name] = _categorised(renderer).named_by(styles.get(name, Style()))
    return styles


def categorised_field(qml: str) -> str:
    """The field, or the expression, by which a vector style colours its features. Empty for other styles."""
    renderer = _parsed(qml).find("renderer-v2[@type='categorizedSymbol']")
    return "" if renderer is None else renderer.get("attr", "").strip('"')


def class_name(label: str, value: Value) -> str:
    """The name in a legend's label, without the value itself. Empty if the label is only numbers.

    >>> class_name("41 - Deciduous", 41), class_name("<= 2", 2), class_name("Oak", "oak")
    ('Deciduous', '', 'Oak')
    """
    label = label.strip()
    if _ONLY_NUMBERS.fullmatch(label):
        return ""
    match = _NUMBER_BEFORE_NAME.fullmatch(label)
    return match[2].strip() if match and int(match[1]) == value else label


def _parsed(qml: str) -> Element:
    """The style's XML. QGIS ignores a damaged style, so that gives an empty element."""
    try:
        return parse_xml(qml.lstrip("\ufeff"))
    except ParseError:
        return Element("qgis")


def _number(text: str | None) -> float:
    try:
        return float(text or "")
    except ValueError:
        return math.nan


def _invisible_ranges(root: Element, renderer: Element) -> tuple[tuple[float, float], ...]:
    """The values that the layer's Transparency tab makes wholly transparent, or declares as nodata."""
    entries = root.findall(".//noDataList[@bandNo='1']/noDataRange")
    for entry in renderer.findall("rasterTransparency/singleValuePixelList/pixelListEntry"):
        if _number(entry.get("percentTransparent")) == _INVISIBLE_PERCENT:
            entries.append(entry)
    return tuple((_number(entry.get("min")), _number(entry.get("max"))) for entry in entries)


def _raster_category(item: Element, value: Value) -> Category:
    colour = item.get("color", "")
    return Category(
        name=class_name(item.get("label", ""), value),
        colour=colour.lower() if _HEX_COLOUR.fullmatch(colour) else "",
        is_shown=item.get("alpha") != "0",
    )


def _listed(items: list[Element]) -> dict[Value, Category]:
    values = [style_value(item.get("value", "")) for item in items]
    return {value: _raster_category(item, value) for value, item in zip(values, items, strict=True)}


def _pseudocolour(shader: Element, hidden: tuple[tuple[float, float], ...]) -> Style:
    """A pseudocolour style. An exact one draws only its values, and a discrete one the ranges up to them."""
    items = shader.findall("item")
    kind = shader.get("colorRampType")
    if kind != "DISCRETE":
        categories = _listed(items)
        return Style(categories, hides_unlisted=kind == "EXACT" and bool(categories), hidden_ranges=hidden)
    categories = {}
    ranges = list(hidden)
    above = -math.inf  # where the previous range ended
    for item in items:
        end = _number(item.get("value"))
        if item.get("alpha") == "0":
            ranges.append((math.nextafter(above, math.inf), end))
        elif (value := _class_of_range(above, end)) is not None:
            categories[value] = _raster_category(item, value)
        above = end
    if items and above < math.inf:
        ranges.append((math.nextafter(above, math.inf), math.inf))
    return Style(categories, hidden_ranges=tuple(ranges))


def _class_of_range(above: float, end: float) -> int | None:
    """The whole number that a discrete range stands for: its highest, or its lowest if the range has no end."""
    if math.isfinite(end):
        return math.floor(end) if math.floor(end) > above else None
    return math.floor(above) + 1 if math.isfinite(above) else None


def _categorised(renderer: Element) -> Style:
    """A categorised vector style. Its category without a value stands for all other values."""
    colours = {symbol.get("name"): _symbol_colour(symbol) for symbol in renderer.findall("symbols/symbol")}
    categories = {}
    shows_others = False
    for category in renderer.findall("categories/category"):
        is_shown = category.get("render") != "false"
        for listed in category.findall("val") or [category]:  # merged categories have several values
            text = listed.get("value", "")
            if not text or listed.get("type") == "NULL":
                shows_others = is_shown
                continue
            value = style_value(text)
            name = class_name(category.get("label", ""), value)
            # QGIS labels a category with its own value until the user types a name.
            name = "" if style_value(name) == value else name
            categories[value] = Category(name, colours.get(category.get("symbol"), ""), is_shown)
    return Style(categories, hides_unlisted=bool(categories) and not shows_others)


def _symbol_colour(symbol: Element) -> str:
    """The first colour of a symbol. Styles from before QGIS 3.26 keep it in another element."""
    texts = [option.get("value", "") for option in symbol.findall("layer/Option/Option[@name='color']")]
    texts += [option.get("v", "") for option in symbol.findall("layer/prop[@k='color']")]
    match = re.match(r"(\d+),(\d+),(\d+)", texts[0]) if texts else None
    return hex_colour(min(int(channel), 255) for channel in match.groups()) if match else ""


def _value_map(configuration: Element) -> dict[Value, Category]:
    """The names that a field's value map shows in place of its values."""
    names = {}
    for option in configuration.findall("editWidget[@type='ValueMap']/config/Option/Option[@name='map']//Option"):
        text = option.get("value")
        if text and text != _NULL_IN_VALUE_MAP:
            value = style_value(text)
            names[value] = Category(class_name(option.get("name", ""), value))
    return names
