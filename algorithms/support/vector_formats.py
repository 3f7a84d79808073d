"""The formats that vector outputs can have."""

from __future__ import annotations

from typing import NamedTuple

from qgis.core import QgsVectorFileWriter


class VectorFormat(NamedTuple):
    """How the files with one extension are written."""

    driver: str  # QGIS's name for the format
    written_as: str = ""  # the extension that QGIS's writer insists on, if it is another
    is_zipped: bool = False


# The extensions for which QGIS would choose no driver or a wrong one, or would rename the file.
_SPECIAL = {
    "dbf": VectorFormat("DBF file"),
    "mif": VectorFormat("MapInfo MIF"),
    "json": VectorFormat("GeoJSON", written_as="geojson"),
    "gpkg.zip": VectorFormat("GPKG", written_as="gpkg", is_zipped=True),
    "shp.zip": VectorFormat("ESRI Shapefile", written_as="shp", is_zipped=True),
    "shz": VectorFormat("ESRI Shapefile", written_as="shp", is_zipped=True),
}
# S-57, DGN, DXF, GPX and GeoRSS have fixed fields, so they cannot hold results.
WITHOUT_OWN_FIELDS = ("000", "dgn", "dxf", "gpx", "xml")
# The extensions that the dialogs offer, where this QGIS can write them. The tests write and read back each one.
_OFFERED = {
    "gpkg", "gpkg.zip", "shp", "csv", "xlsx", "ods", "gdb", "fgb", "geojson", "json", "geojsonl", "geojsons", "gml",
    "kml", "tab", "sqlite", "sql", "parquet", "arrow", "arrows", "feather", "ipc",
}  # fmt: skip


def offered_extensions() -> list[str]:
    """The extensions for save dialogs, in QGIS's order, which has GeoPackage first."""
    return [extension for extension in QgsVectorFileWriter.supportedFormatExtensions() if extension in _OFFERED]


def extension_of(name: str) -> str:
    """A file name's extension in small letters, without the dot.

    >>> extension_of("a.b.GPKG"), extension_of("a.gpkg.zip"), extension_of("a")
    ('gpkg', 'gpkg.zip', '')
    """
    _, *suffixes = name.lower().split(".")
    last_two = ".".join(suffixes[-2:])
    return last_two if last_two in _SPECIAL else "".join(suffixes[-1:])


def format_of(name: str) -> VectorFormat | None:
    """The format that a file name asks for, or None if there is none that can hold results."""
    extension = extension_of(name)
    if extension in _SPECIAL:
        return _SPECIAL[extension]
    driver = QgsVectorFileWriter.driverForExtension(extension) if extension else ""
    return VectorFormat(driver) if driver and extension not in WITHOUT_OWN_FIELDS else None
