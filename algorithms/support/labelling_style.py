"""How sample points look while they are labelled: nothing covers the pixel, and nothing tells the map's answer."""

from __future__ import annotations

from qgis.core import (
    Qgis,
    QgsCategorizedSymbolRenderer,
    QgsEditorWidgetSetup,
    QgsFillSymbol,
    QgsGeometryGeneratorSymbolLayer,
    QgsMarkerSymbol,
    QgsProperty,
    QgsRendererCategory,
    QgsSymbolLayer,
    QgsVectorLayer,
)

from ...core.accuracy.points import DESIGN, LABEL, PIXEL, STRATUM, STRATUM_SHARE, UNSURE
from ...core.language import tr
from ...core.legend import Legend, rgb
from .styles import Style, of_legend

STORED_OUTLINE = f'geom_from_wkt("{PIXEL}")'
# The stratum is the map's class, and its share gives that away too.
_HIDDEN = (DESIGN, STRATUM, STRATUM_SHARE, PIXEL)
# QGIS's own marker for NULL in a value map.
_NULL_CHOICE = "{2839923C-8B7D-419E-B84B-CA2FE9B80EC7}"
_UNLABELLED_COLOUR = "#00ffff"
# A ring shows where a point is when its pixel is too small to see. It is this many pixels wide, or these millimetres.
_RING_PIXELS, _LEAST_RING_MM = 6, 4
_LINE_MM = "0.35"


def labelling_style(legend: Legend, pixel_metres: float, outline: str = STORED_OUTLINE) -> Style:
    """Outlines each point's pixel in the colour of its label, offers the classes in the form, and hides the design.

    `outline` is an expression for the pixel's polygon.
    """

    def apply(layer: QgsVectorLayer) -> None:
        # To QGIS, an empty value stands for all the others.
        categories = [*of_legend(legend), ("", tr("Not labelled yet"), _UNLABELLED_COLOUR)]
        drawn = [
            QgsRendererCategory(value, _hollow_symbol(colour, pixel_metres, outline), name)
            for value, name, colour in categories
        ]
        layer.setRenderer(QgsCategorizedSymbolRenderer(LABEL, drawn))
        _set_form(layer, legend)
        _hide_columns(layer)

    return apply


def _hollow_symbol(colour: str, pixel_metres: float, outline: str) -> QgsMarkerSymbol:
    # The fill is invisible, but has the class's colour, because that is where `core/qml.py` reads it.
    look = {"color": ",".join(map(str, (*rgb(colour), 0))), "outline_color": colour, "outline_width": _LINE_MM}
    symbol = QgsMarkerSymbol.createSimple(look | {"size": str(_LEAST_RING_MM)})
    ring_millimetres = f"{1000 * _RING_PIXELS * pixel_metres:g} / @map_scale"
    symbol.setDataDefinedSize(QgsProperty.fromExpression(f"max({_LEAST_RING_MM}, {ring_millimetres})"))
    pixel = QgsGeometryGeneratorSymbolLayer.create({"geometryModifier": outline})
    pixel.setSymbolType(Qgis.SymbolType.Fill)
    # The outline has a colour only where there is a feature. A legend would draw it as large as it can.
    line = QgsFillSymbol.createSimple(look | {"style": "no", "joinstyle": "miter", "outline_color": "0,0,0,0"})
    line_colour = QgsProperty.fromExpression(f"if($geometry IS NULL, '0,0,0,0', '{colour}')")
    line.symbolLayer(0).setDataDefinedProperty(QgsSymbolLayer.Property.StrokeColor, line_colour)
    pixel.setSubSymbol(line)
    symbol.appendSymbolLayer(pixel)
    return symbol


def _set_form(layer: QgsVectorLayer, legend: Legend) -> None:
    choices: list[dict[str, object]] = [{tr("Not labelled yet"): _NULL_CHOICE}]
    choices += [{f"{entry.value} {entry.name}": entry.value} for entry in legend.values()]
    widgets = {
        LABEL: QgsEditorWidgetSetup("ValueMap", {"map": choices}),
        UNSURE: QgsEditorWidgetSetup("CheckBox", {"CheckedState": "1", "UncheckedState": "0"}),
    }
    widgets |= {name: QgsEditorWidgetSetup("Hidden", {}) for name in _HIDDEN}
    for name, widget in widgets.items():
        if (index := layer.fields().lookupField(name)) >= 0:
            layer.setEditorWidgetSetup(index, widget)


def _hide_columns(layer: QgsVectorLayer) -> None:
    table = layer.attributeTableConfig()
    table.update(layer.fields())
    for index, column in enumerate(table.columns()):
        if column.name.lower() in _HIDDEN:
            table.setColumnHidden(index, True)
    layer.setAttributeTableConfig(table)
