"""How results look on the map."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from qgis.core import (
    Qgis,
    QgsCategorizedSymbolRenderer,
    QgsColorRampShader,
    QgsEditorWidgetSetup,
    QgsFillSymbol,
    QgsLineSymbol,
    QgsMarkerSymbol,
    QgsRasterLayer,
    QgsRasterShader,
    QgsRendererCategory,
    QgsSingleBandPseudoColorRenderer,
    QgsSymbol,
    QgsVectorLayer,
)
from qgis.PyQt.QtGui import QColor

from ...core.language import tr
from ...core.legend import Legend
from .destinations import Style

Category = tuple[object, str, str]  # value, label, colour
NO_VALUE = "#dddddd"


def _symbol(layer: QgsVectorLayer, colour: str) -> QgsSymbol:
    if layer.geometryType() == Qgis.GeometryType.Point:
        return QgsMarkerSymbol.createSimple({"color": colour, "outline_color": "white", "size": "2.4"})
    if layer.geometryType() == Qgis.GeometryType.Line:
        return QgsLineSymbol.createSimple({"color": colour, "width": "0.5"})
    return QgsFillSymbol.createSimple({"color": colour, "outline_color": "0,0,0,60", "outline_width": "0.05"})


def of_legend(legend: Legend) -> list[Category]:
    return [(entry.value, entry.name, entry.colour) for entry in legend.values()]


def categorised(
    expression: str, categories: Sequence[Category] | Callable[[], Sequence[Category]], others: str = ""
) -> Style:
    """`categories` is a function where they are known only after writing. `others` labels the rest."""

    def apply(layer: QgsVectorLayer) -> None:
        if layer.isSpatial():
            listed = [*(categories() if callable(categories) else categories), *[("", others, NO_VALUE)] * bool(others)]
            classes = [QgsRendererCategory(value, _symbol(layer, colour), label) for value, label, colour in listed]
            layer.setRenderer(QgsCategorizedSymbolRenderer(expression, classes))

    return apply


def with_aliases(style: Style, aliases: dict[str, str]) -> Style:
    """For formats that cannot store a field's alias themselves."""

    def apply(layer: QgsVectorLayer) -> None:
        style(layer)
        for name, alias in aliases.items():
            if (index := layer.fields().indexOf(name)) >= 0:
                layer.setFieldAlias(index, alias)

    return apply


def labelling_form(label: str, legend: Legend, hidden: Iterable[str]) -> Style:
    """A drop-down for the label. The stratum is hidden, because seeing the map's answer would bias the labeller."""

    def apply(layer: QgsVectorLayer) -> None:
        categorised(label, of_legend(legend), tr("Not labelled yet"))(layer)
        choices = [{f"{entry.value} {entry.name}": entry.value} for entry in legend.values()]
        # QGIS's own marker for NULL in a value map.
        choices.insert(0, {tr("Not labelled yet"): "{2839923C-8B7D-419E-B84B-CA2FE9B80EC7}"})  # type: ignore[dict-item]
        layer.setEditorWidgetSetup(layer.fields().indexOf(label), QgsEditorWidgetSetup("ValueMap", {"map": choices}))
        for name in hidden:
            layer.setEditorWidgetSetup(layer.fields().indexOf(name), QgsEditorWidgetSetup("Hidden", {}))

    return apply


def ramp(stops: dict[float, str]) -> Style:
    def apply(layer: QgsRasterLayer) -> None:
        colours = QgsColorRampShader(min(stops), max(stops))
        colours.setColorRampItemList(
            [QgsColorRampShader.ColorRampItem(v, QColor(c), f"{v:g}") for v, c in stops.items()]
        )
        colours.setSourceColorRamp(colours.createColorRamp())
        shader = QgsRasterShader(min(stops), max(stops))
        shader.setRasterShaderFunction(colours)
        renderer = QgsSingleBandPseudoColorRenderer(layer.dataProvider(), 1, shader)
        renderer.setClassificationMin(min(stops))
        renderer.setClassificationMax(max(stops))
        layer.setRenderer(renderer)

    return apply


NDVI = ramp({-1.0: "#2c5c8a", 0.0: "#e9e2cf", 0.3: "#c2d47a", 0.6: "#4c9a3f", 1.0: "#0b3d1e"})
CONFIDENCE = ramp({0.0: "#440154", 0.5: "#3b528b", 0.75: "#21918c", 1.0: "#fde725"})
