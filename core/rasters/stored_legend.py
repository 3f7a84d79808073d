"""The class names and colours that other programs store with a raster: palette, categories and attribute table."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from osgeo import gdal, ogr

from ..geo.session import gdal_errors
from ..language import tr
from ..legend import Entry, Legend, hex_colour
from ..qml import class_name

# A 16-bit colour table has 65,536 entries, and only the first ones are read.
_MAX_COLOURS = 1024
# A longer attribute table is a histogram or a list of segments, and no legend.
_MAX_ROWS = 4096
_VALUE_COLUMNS = ("value", "pixelvalue", "classvalue", "code", "gridcode", "dn")
# What the heading of a column of names holds, the surest first.
_NAME_HINTS = ("classname", "name", "label", "class", "cover", "legend", "categ", "desc", "명")
_COLOUR_COLUMNS = {gdal.GFU_Red: ("red", "r"), gdal.GFU_Green: ("green", "g"), gdal.GFU_Blue: ("blue", "b")}


@dataclass(frozen=True)
class _Column:
    """One column of a raster attribute table."""

    heading: str
    usage: int  # one of GDAL's GFU_ constants
    values: list[Any]

    @property
    def key(self) -> str:
        """The heading in lower case, without spaces and punctuation."""
        return re.sub(r"[\W_]", "", self.heading).lower()

    @property
    def is_text(self) -> bool:
        return any(isinstance(value, str) for value in self.values)


def stored_legend(band: gdal.Band, path: str) -> Legend:
    """The names and colours of a band's values. An attribute table's names overrule the category names."""
    columns = _table_beside(path) or _table_of_band(band)
    values = _row_values(columns)
    names = dict(enumerate(band.GetCategoryNames() or ())) | dict(zip(values, _row_names(columns), strict=False))
    colours = dict(zip(values, _row_colours(columns), strict=False)) | _palette(band)
    return {
        value: Entry(value, class_name(names.get(value, ""), value), colours.get(value, ""))
        for value in sorted(names.keys() | colours)
    }


def _palette(band: gdal.Band) -> dict[int, str]:
    table = band.GetColorTable()
    count = min(table.GetCount(), _MAX_COLOURS) if table is not None else 0
    return {value: hex_colour(table.GetColorEntry(value)[:3]) for value in range(count)}


def _table_of_band(band: gdal.Band) -> list[_Column]:
    """The attribute table that GDAL finds, in the file or in its .aux.xml."""
    table = band.GetDefaultRAT()
    if table is None or table.GetRowCount() > _MAX_ROWS:
        return []
    columns = []
    for index in range(table.GetColumnCount()):
        read = table.GetValueAsString if table.GetTypeOfCol(index) == gdal.GFT_String else table.GetValueAsDouble
        values = [read(row, index) for row in range(table.GetRowCount())]
        columns.append(_Column(table.GetNameOfCol(index), table.GetUsageOfCol(index), values))
    return columns


def _table_beside(path: str) -> list[_Column]:
    """ArcGIS's attribute table, which older GDALs do not look for, and newer ones may decode wrongly."""
    table_path = f"{path}.vat.dbf"
    if path.startswith("<") or gdal.VSIStatL(table_path) is None:
        return []
    with gdal_errors(tr("read the attribute table {path}", path=table_path)):
        # This encoding has a character for every byte, so the stored bytes can be had back.
        dataset = gdal.OpenEx(table_path, gdal.OF_VECTOR, open_options=["ENCODING=ISO-8859-1"])
        layer = dataset.GetLayer(0)
        if layer.GetFeatureCount() > _MAX_ROWS:
            return []
        rows = list(layer)
        declared = layer.GetMetadata("SHAPEFILE")
        columns = []
        for index, field in enumerate(layer.schema):
            if field.type == ogr.OFTString:
                values = _decoded([row.GetFieldAsString(index).encode("latin-1", "replace") for row in rows], declared)
            else:
                values = [row.GetField(index) for row in rows]
            columns.append(_Column(field.name, gdal.GFU_Generic, values))
        return columns


def _decoded(texts: list[bytes], declared: dict[str, str]) -> list[Any]:
    """A dBASE column's texts. Many tables declare no encoding, or the Western one whatever they hold."""
    from_header = declared.get("ENCODING_FROM_LDID", "").replace("ISO-8859-1", "")
    for encoding in filter(None, (declared.get("ENCODING_FROM_CPG"), "utf-8", from_header, "euc_kr")):
        with suppress(UnicodeError, LookupError):
            return [text.decode(encoding) for text in texts]
    return [text.decode("cp1252", errors="replace") for text in texts]


def _find(columns: list[_Column], usage: int, keys: tuple[str, ...]) -> _Column | None:
    """The column of numbers that has this usage, or else one of these headings."""
    numeric = [column for column in columns if not column.is_text]
    candidates = [column for column in numeric if column.usage == usage]
    candidates += [column for key in keys for column in numeric if column.key == key]
    return candidates[0] if candidates else None


def _row_values(columns: list[_Column]) -> list[int]:
    """The pixel value of each row. A table without such a column, as ERDAS writes it, has a row for every value."""
    if not columns:
        return []
    column = _find(columns, gdal.GFU_MinMax, _VALUE_COLUMNS) or _find(columns, gdal.GFU_Min, ())
    if column is None:
        return list(range(len(columns[0].values)))
    are_whole = all(value is not None and float(value).is_integer() for value in column.values)
    return [int(value) for value in column.values] if are_whole else []


def _row_names(columns: list[_Column]) -> list[str]:
    """The texts of the column that is marked as names, or is headed like names, or else of any with words.

    Among equals, the most detailed column wins. CORINE's table, for one, has names at three levels.
    """
    worded = [
        column
        for column in columns
        if any(isinstance(text, str) and class_name(text, "") and not text.startswith("#") for text in column.values)
    ]
    worded.sort(key=lambda column: -len(set(column.values)))
    candidates = [column for column in worded if column.usage == gdal.GFU_Name]
    candidates += [column for hint in _NAME_HINTS for column in worded if hint in column.key]
    candidates += worded
    return [text or "" for text in candidates[0].values] if candidates else []


def _row_colours(columns: list[_Column]) -> list[str]:
    """The colour of each row. Tables give the channels from 0 to 255, or from 0 to 1."""
    found = [_find(columns, usage, keys) for usage, keys in _COLOUR_COLUMNS.items()]
    channels = [[value or 0 for value in column.values] for column in found if column and column.values]
    if len(channels) != len(_COLOUR_COLUMNS):
        return []
    factor = 255 if max(map(max, channels)) <= 1 else 1
    rows = zip(*channels, strict=True)
    return [hex_colour(min(max(round(value * factor), 0), 255) for value in row) for row in rows]
