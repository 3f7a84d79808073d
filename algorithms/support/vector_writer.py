"""Writes a table to a vector file, with its style."""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    Qgis,
    QgsCoordinateTransformContext,
    QgsFeature,
    QgsField,
    QgsFields,
    QgsMapLayer,
    QgsMemoryProviderUtils,
    QgsVectorFileWriter,
    QgsVectorLayer,
)
from qgis.PyQt.QtXml import QDomDocument

from ...core.errors import LandsightError
from ...core.labels.tables import spreadsheet_text
from ...core.progress import Progress
from .tables import Table, as_qgis_fields


def write_vector_file(
    table: Table, path: Path, layer_name: str, transforms: QgsCoordinateTransformContext, progress: Progress
) -> None:
    """Writes the table in the format that the path's suffix names, and checks that every feature arrived."""
    from ...core.rasters.vectors import VectorFile

    options = _save_options(path.suffix, layer_name)
    is_csv = options.driverName == "CSV"
    fields = _escaped_fields(table.fields) if is_csv else as_qgis_fields(table.fields)

    writer = QgsVectorFileWriter.create(str(path), fields, table.wkb_type, table.crs, transforms, options)
    count = 0
    try:
        if not writer.hasError():
            for chunk in table.chunks(progress):
                if is_csv:
                    _escape_values(chunk)
                count += len(chunk)
                if not writer.addFeatures(chunk):
                    break
        problem = writer.errorMessage() if writer.hasError() else ""
    finally:
        del writer  # This closes the file.

    # The writer commits as it is destroyed, and reports no failure then.
    if not problem and count and VectorFile(path).count < count:
        problem = "it is incomplete"
    if problem:
        raise LandsightError(f"Cannot write {layer_name}{path.suffix}: {problem}. Is the disk full?")

    if table.style and table.wkb_type != Qgis.WkbType.NoGeometry:
        # A stand-in is styled, because QGIS would leave the file itself in SQLite's WAL mode.
        stand_in = QgsMemoryProviderUtils.createMemoryLayer(layer_name, fields, table.wkb_type, table.crs)
        table.style(stand_in)
        _save_style(stand_in, path, options.driverName)


def _save_options(suffix: str, layer_name: str) -> QgsVectorFileWriter.SaveVectorOptions:
    """The format's default options, with text in UTF-8."""
    # QGIS would take a .dbf for a shapefile, and rename it.
    driver = "DBF file" if suffix.lower() == ".dbf" else QgsVectorFileWriter.driverForExtension(suffix)
    if not driver:
        raise LandsightError(f"No vector format ends in '{suffix}'. Use .gpkg, .shp or .csv.")
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName = driver
    options.layerName = layer_name
    options.fileEncoding = "UTF-8"
    options.datasourceOptions = QgsVectorFileWriter.defaultDatasetOptions(driver)
    options.layerOptions = QgsVectorFileWriter.defaultLayerOptions(driver)
    return options


def _escaped_fields(fields: list[QgsField]) -> QgsFields:
    """Copies of the fields, with names that a spreadsheet will not run as formulas."""
    copies = [QgsField(field) for field in fields]
    for field in copies:
        field.setName(spreadsheet_text(field.name()))
    return as_qgis_fields(copies)


def _escape_values(features: list[QgsFeature]) -> None:
    """Changes the features' texts in place, so that a spreadsheet will not run them as formulas."""
    for feature in features:
        values = feature.attributes()
        feature.setAttributes([spreadsheet_text(value) if isinstance(value, str) else value for value in values])


def _save_style(styled: QgsVectorLayer, path: Path, driver: str) -> None:
    """Stores the layer's style inside a GeoPackage, or in a .qml file beside any other format."""
    from ...core.rasters.vectors import store_style

    document = QDomDocument()
    category = QgsMapLayer.StyleCategory
    styled.exportNamedStyle(document, categories=category.Symbology | category.Fields | category.Forms)
    if driver == "GPKG":
        store_style(path, document.toString())
    else:
        path.with_suffix(".qml").write_text(document.toString(), encoding="utf-8")
