"""Stores styles where QGIS finds them when it opens a result later."""

from __future__ import annotations

from pathlib import Path

from qgis.core import QgsMapLayer, QgsRasterLayer
from qgis.PyQt.QtXml import QDomDocument

from ...core.companions import style_file
from ...core.outputs import STYLE_MARK
from .styles import Style

# A raster of one pixel. It stands in for the real one, which QGIS would read for statistics.
_STAND_IN = (
    '<VRTDataset rasterXSize="1" rasterYSize="1"><GeoTransform>0,1,0,1,0,-1</GeoTransform>'
    '<VRTRasterBand dataType="Float32" band="1"/></VRTDataset>'
)


def as_qml(styled: QgsMapLayer) -> str:
    """A layer's symbols, aliases, form and columns, in QGIS's style format."""
    document = QDomDocument()
    category = QgsMapLayer.StyleCategory
    kept = category.Symbology | category.Labeling | category.Fields | category.Forms | category.AttributeTable
    styled.exportNamedStyle(document, categories=kept)
    return document.toString()


def write_style_file(styled: QgsMapLayer, path: Path) -> None:
    """Writes a layer's style as the .qml of the file at `path`."""
    style_file(path).write_text(STYLE_MARK + as_qml(styled), encoding="utf-8")


def write_raster_style(style: Style, path: Path) -> None:
    """Writes a style as the .qml of the raster at `path`."""
    stand_in = QgsRasterLayer(_STAND_IN, path.stem, "gdal")
    style(stand_in)
    write_style_file(stand_in, path)
