"""How results look on the map."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from qgis.core import (
    Qgis,
    QgsCategorizedSymbolRenderer,
    QgsColorRampShader,
    QgsFillSymbol,
    QgsLineSymbol,
    QgsMapLayer,
    QgsMarkerSymbol,
    QgsPalettedRasterRenderer,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsRasterLayer,
    QgsRasterShader,
    QgsRendererCategory,
    QgsSingleBandPseudoColorRenderer,
    QgsSymbol,
    QgsVectorLayer,
)
from qgis.PyQt.QtGui import QColor

from ...core.legend import Legend, shown_name

# A style is a function that changes the look of the layer that it is given.
Style = Callable[[Any], None]
Category = tuple[object, str, str]  # value, label, colour

_OTHERS_COLOUR = "#dddddd"


class StyleOnLoading(QgsProcessingLayerPostProcessorInterface):
    """Applies a style to a result once QGIS has loaded it."""

    # QGIS owns a post-processor, but does not keep its Python side alive.
    _waiting: ClassVar[set[StyleOnLoading]] = set()

    def __init__(self, style: Style) -> None:
        super().__init__()
        self._style = style
        self._waiting.add(self)

    def postProcessLayer(
        self, layer: QgsMapLayer | None, context: QgsProcessingContext, feedback: QgsProcessingFeedback | None
    ) -> None:
        if layer is not None:
            self._style(layer)
        self._waiting.discard(self)


def _symbol(layer: QgsVectorLayer, colour: str) -> QgsSymbol:
    if layer.geometryType() == Qgis.GeometryType.Point:
        return QgsMarkerSymbol.createSimple({"color": colour, "outline_color": "white", "size": "2.4"})
    if layer.geometryType() == Qgis.GeometryType.Line:
        return QgsLineSymbol.createSimple({"color": colour, "width": "0.5"})
    return QgsFillSymbol.createSimple({"color": colour, "outline_color": "0,0,0,60", "outline_width": "0.05"})


def of_legend(legend: Legend) -> list[Category]:
    """One category for each class of a legend."""
    return [(entry.value, entry.name, entry.colour) for entry in legend.values()]


def categorised(
    expression: str, categories: Sequence[Category] | Callable[[], Sequence[Category]], others: str = ""
) -> Style:
    """Colours a vector layer by the value of a field or an expression.

    `categories` is a function where they are known only after writing. If `others` is given, it labels one more
    category, in grey, for all the other values.
    """

    def apply(layer: QgsVectorLayer) -> None:
        if not layer.isSpatial():
            return
        listed = list(categories() if callable(categories) else categories)
        if others:
            listed.append(("", others, _OTHERS_COLOUR))  # To QGIS, an empty value stands for all the others.
        drawn = [QgsRendererCategory(value, _symbol(layer, colour), label) for value, label, colour in listed]
        layer.setRenderer(QgsCategorizedSymbolRenderer(expression, drawn))

    return apply


def with_aliases(style: Style, aliases: dict[str, str]) -> Style:
    """Adds field aliases to a style, for formats that cannot store them with the fields."""

    def apply(layer: QgsVectorLayer) -> None:
        style(layer)
        for name, alias in aliases.items():
            index = layer.fields().indexOf(name)
            if index >= 0:
                layer.setFieldAlias(index, alias)

    return apply


def translate_class_names(layer: QgsMapLayer) -> None:
    """Names Landsight's own classes in a raster's legend in the user's language. Other layers stay as they are."""
    if not isinstance(layer, QgsRasterLayer) or not isinstance(layer.renderer(), QgsPalettedRasterRenderer):
        return
    renderer = layer.renderer().clone()
    for entry in renderer.classes():
        renderer.setLabel(entry.value, shown_name(entry.label))
    layer.setRenderer(renderer)


def ramp(stops: dict[float, str]) -> Style:
    """Colours a raster's first band by blending between the colours of the given values."""
    lowest, highest = min(stops), max(stops)

    def apply(layer: QgsRasterLayer) -> None:
        colours = QgsColorRampShader(lowest, highest)
        colours.setColorRampItemList(
            [QgsColorRampShader.ColorRampItem(value, QColor(colour), f"{value:g}") for value, colour in stops.items()]
        )
        colours.setSourceColorRamp(colours.createColorRamp())
        shader = QgsRasterShader(lowest, highest)
        shader.setRasterShaderFunction(colours)
        renderer = QgsSingleBandPseudoColorRenderer(layer.dataProvider(), 1, shader)
        renderer.setClassificationMin(lowest)
        renderer.setClassificationMax(highest)
        layer.setRenderer(renderer)

    return apply


NDVI = ramp({-1.0: "#2c5c8a", 0.0: "#e9e2cf", 0.3: "#c2d47a", 0.6: "#4c9a3f", 1.0: "#0b3d1e"})
CONFIDENCE = ramp({0.0: "#440154", 0.5: "#3b528b", 0.75: "#21918c", 1.0: "#fde725"})
