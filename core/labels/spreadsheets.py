"""Reads the cells of XLSX, XLS and ODS files, through OGR."""

from __future__ import annotations

from pathlib import Path

from osgeo import gdal, ogr

from ..geo.session import gdal_errors
from ..language import tr

_DRIVERS = ["XLSX", "ODS", "XLS"]
# Without these options, OGR guesses which row holds the headings and what type each column has.
_NO_HEADINGS = {f"OGR_{driver}_HEADERS": "DISABLE" for driver in _DRIVERS}
_ALL_AS_TEXT = {f"OGR_{driver}_FIELD_TYPES": "STRING" for driver in _DRIVERS}


def read_sheets(path: Path) -> list[list[list[str]]]:
    """The text of every cell, by sheet, row and column."""
    with (
        gdal_errors(tr("read the spreadsheet {path}", path=path.name)),
        gdal.config_options(_NO_HEADINGS | _ALL_AS_TEXT),
    ):
        workbook = gdal.OpenEx(str(path), gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR, _DRIVERS)
        return [_cells_of(workbook.GetLayer(index)) for index in range(workbook.GetLayerCount())]


def _cells_of(sheet: ogr.Layer) -> list[list[str]]:
    return [[row.GetFieldAsString(column) for column in range(row.GetFieldCount())] for row in sheet]
