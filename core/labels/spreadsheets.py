"""The cells of XLSX and ODS files, through OGR."""

from __future__ import annotations

from pathlib import Path

from osgeo import gdal

from ..geo.session import gdal_errors

_AS_TEXT = {
    f"OGR_{driver}_{option}": value
    for driver in ("XLSX", "ODS", "XLS")
    for option, value in (("HEADERS", "DISABLE"), ("FIELD_TYPES", "STRING"))
}


def read_sheets(path: Path) -> list[list[list[str]]]:
    with gdal_errors(f"read the spreadsheet {path.name}"), gdal.config_options(_AS_TEXT):
        workbook = gdal.OpenEx(str(path), gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR, ["XLSX", "ODS", "XLS"])
        sheets = (workbook.GetLayer(index) for index in range(workbook.GetLayerCount()))
        return [[[row.GetFieldAsString(i) for i in range(row.GetFieldCount())] for row in sheet] for sheet in sheets]
