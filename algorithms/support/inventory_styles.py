"""The look of polygons that are checked against the imagery under them."""

from __future__ import annotations

from collections.abc import Sequence

from qgis.core import QgsCategorizedSymbolRenderer, QgsFillSymbol, QgsRendererCategory, QgsVectorLayer
from qgis.PyQt.QtGui import QColor

from ...core.legend import Legend
from ...core.rasters.writing import not_forest
from ...core.reports.page import translated
from .styles import Category, Style

_FILL_OPACITY = 0.45
_OUTLINE = {"outline_color": "255,255,255,220", "outline_width": "0.2"}  # millimetres


def without_fill(colour: str) -> str:
    """A wholly transparent colour, as #AARRGGBB. It keeps its hue, by which later steps know the class."""
    return "#00" + colour.removeprefix("#")


def class_categories(legend: Legend) -> list[Category]:
    """A category for each class, named in the user's language. As in our rasters, other cover has no fill."""
    unfilled = not_forest(legend)
    return [
        (value, entry.name, without_fill(entry.colour) if value in unfilled else entry.colour)
        for value, entry in translated(legend).items()
    ]


def over_imagery(expression: str, categories: Sequence[Category]) -> Style:
    """Colours polygons by the value of a field or an expression, with see-through fills and white borders."""

    def apply(layer: QgsVectorLayer) -> None:
        if layer.isSpatial():
            drawn = [QgsRendererCategory(value, _symbol(colour), label) for value, label, colour in categories]
            layer.setRenderer(QgsCategorizedSymbolRenderer(expression, drawn))

    return apply


def _symbol(colour: str) -> QgsFillSymbol:
    fill = QColor(colour)
    fill.setAlphaF(fill.alphaF() * _FILL_OPACITY)
    symbol = QgsFillSymbol.createSimple(_OUTLINE)
    symbol.setColor(fill)
    return symbol
