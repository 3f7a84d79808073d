"""Finds the files inside folders and archives."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from osgeo import gdal

from ..errors import LandsightError
from ..geo.session import gdal_errors, is_raster_file
from ..language import tr

_READERS = {".zip": "/vsizip/", ".tar": "/vsitar/", ".tgz": "/vsitar/", ".tar.gz": "/vsitar/"}
# An archive's raster is sought among each of these in turn: a mosaic stands for its sheets, and a picture beside
# other rasters is a preview.
_RASTER_SUFFIXES = (
    (".vrt",),
    (".tif", ".tiff", ".jp2", ".img", ".asc", ".bil", ".bsq", ".ecw", ".nc", ".sdat"),
    (".png", ".jpg", ".jpeg"),
)
_VECTOR_SUFFIXES = (".shp", ".gpkg", ".geojson", ".fgb", ".gml", ".tab", ".gdbtable")
_NAMES_SHOWN = 5


def is_archive(path: str) -> bool:
    """Whether this is a zip or a tar file on disk."""
    return path.lower().endswith(tuple(_READERS)) and os.path.isfile(path)


def files_within(path: Path, suffixes: tuple[str, ...]) -> list[str]:
    """Lists the files with these suffixes in a folder or an archive, and in zips inside it, as GDAL's paths."""

    def walk(root: str) -> Iterator[str]:
        names = gdal.ReadDirRecursive(root)
        if not names and root.startswith("/vsi"):
            raise LandsightError(
                tr(
                    "{archive} is empty, incomplete or damaged. Download it again.",
                    archive=root.partition("{")[2].removesuffix("}"),
                )
            )
        for name in sorted(names or ()):
            if Path(name).name.startswith("._"):  # macOS's shadow files
                continue
            if name.lower().endswith(".zip"):
                yield from walk(f"/vsizip/{{{root}/{name}}}")
            elif name.lower().endswith(suffixes):
                yield f"{root}/{name}"

    reader = next((reader for end, reader in _READERS.items() if path.name.lower().endswith(end)), "/vsizip/")
    with gdal_errors(tr("list {path}", path=path)):
        return list(walk(str(path) if path.is_dir() else f"{reader}{{{path}}}"))


def holds_only_rasters(path: str) -> bool:
    """Whether this is an archive with a raster, and with no vector layer that could be meant instead."""
    return is_archive(path) and not files_within(Path(path), _VECTOR_SUFFIXES) and bool(_rasters_within(path))


def vector_within(path: str) -> str:
    """GDAL's path of the one vector file in a zip, as QGIS looks in no folder there. Otherwise the path as it is."""
    is_zip = is_archive(path) and path.lower().endswith(".zip")
    found = files_within(Path(path), _VECTOR_SUFFIXES) if is_zip else []
    if len(found) != 1 or found[0].count("{") > 1:  # QGIS cannot follow a zip inside a zip.
        return path
    return f"/vsizip/{os.path.abspath(path)}/{found[0].partition('}/')[2]}"


def raster_within(path: str) -> str:
    """GDAL's path of the one raster in an archive. The path of anything else is returned as it is."""
    if path.lower().endswith(".gz") and not is_archive(path) and os.path.isfile(path) and not is_raster_file(path):
        return f"/vsigzip/{path}"
    if not is_archive(path) or is_raster_file(path):
        return path
    rasters = _rasters_within(path)
    if not rasters:
        raise LandsightError(
            tr("{path} holds no raster, such as a GeoTIFF. Unpack it, and give the raster itself.", path=path)
        )
    if len(rasters) > 1:
        names = ", ".join(Path(raster).name for raster in rasters[:_NAMES_SHOWN])
        raise LandsightError(
            tr(
                "{path} holds {count} rasters, such as {names}. Add the one that you want to the project, or unpack "
                "them and join them with Raster > Miscellaneous > Build Virtual Raster.",
                path=path,
                count=len(rasters),
                names=names,
            )
        )
    return rasters[0]


def _rasters_within(path: str) -> list[str]:
    found = (files_within(Path(path), suffixes) for suffixes in _RASTER_SUFFIXES)
    return next((rasters for rasters in found if rasters), [])
