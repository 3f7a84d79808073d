"""The files that make up an input, and whether they are still as they were."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable
from pathlib import Path

from .companions import companions
from .errors import LandsightError
from .language import tr

# What an input may have beside it, further to the `companions` that an output has. {name} has the suffix.
_OF_ANY_LAYER = ("{stem}.qml", "{stem}.qmd", "{stem}.sld", "{name}.xml", "{name}.aux.xml")
_OF_RASTERS = ("{name}.ovr", "{name}.msk", "{name}.vat.dbf", "{name}.vat.cpg", "{name}w", "{stem}.wld")
_OF_RAW_RASTERS = (*_OF_RASTERS, "{stem}.hdr", "{name}.hdr", "{stem}.prj")
RAW_SUFFIXES = (".bil", ".bin", ".bip", ".bsq", ".dat", ".img")
_OF_FORMAT = {
    **dict.fromkeys((".tif", ".tiff"), (*_OF_RASTERS, "{stem}.tfw", "{stem}.rpb", "{stem}.imd")),
    **dict.fromkeys((".jpg", ".jpeg"), (*_OF_RASTERS, "{stem}.jgw")),
    **dict.fromkeys((".asc", *RAW_SUFFIXES), _OF_RAW_RASTERS),
    ".png": (*_OF_RASTERS, "{stem}.pgw"),
    ".jp2": (*_OF_RASTERS, "{stem}.j2w"),
    ".shp": ("{stem}.qpj",),
    ".dbf": ("{stem}.shp", "{stem}.shx", "{stem}.prj"),  # GDAL opens the whole shapefile.
    ".csv": ("{stem}.prj",),
}
# QGIS writes these while it only shows a layer: statistics, styles, pyramids, indexes and SQLite's logs.
_NOT_DATA = (".aux.xml", ".qml", ".qmd", ".sld", ".ovr", ".qix", "-wal", "-shm", "-journal", ".lock")
_ARCHIVE_PREFIX = re.compile(r"(?:/vsi(?:zip|tar|gzip|7z|rar)/\{?)+")
# The parts of a VRT that say which pixels it shows. QGIS rewrites the rest when it saves statistics.
_VRT_SOURCE = re.compile(r"<Source(?:Filename|Dataset)[^>]*>(?:\./)?([^<]*)")
_VRT_NUMBERS = re.compile(r"<(?:GeoTransform|SourceBand|Scale(?:Ratio|Offset))>([^<]*)|<(?:Src|Dst)Rect([^>]*)")
_NUMBER = re.compile(r"-?\d+(?:\.\d*)?(?:e[-+]?\d+)?")
# Inputs are looked at this often, or less often if that would take more than a hundredth of the run's time.
_WATCH_SECONDS = 5
_WORK_PER_WATCH = 100


def on_disk(path: str) -> str:
    """The file on disk that holds what GDAL reads from a path: the archive, for a path that leads into one."""
    prefix = _ARCHIVE_PREFIX.match(path)
    if not prefix:
        return path
    inner = Path(path[prefix.end() :].replace("}/", "/").removesuffix("}"))
    return next((str(place) for place in (inner, *inner.parents) if os.path.isfile(place)), path)


def with_companions(paths: Iterable[str]) -> list[str]:
    """These files as they lie on disk, each followed by the companions that exist. A folder brings its files."""
    found: dict[str, None] = {}
    listings: dict[Path, dict[str, list[str]]] = {}
    for name in dict.fromkeys(map(on_disk, paths)):
        found[name] = None
        path = Path(name)
        if os.path.isdir(path):  # such as a file geodatabase
            found |= dict.fromkeys(str(member) for member in sorted(path.iterdir()) if member.is_file())
        elif os.path.isfile(path):
            if path.parent not in listings:
                listings[path.parent] = _by_lower_case(path.parent)
            for companion in _companion_names(path):
                found |= dict.fromkeys(listings[path.parent].get(companion.lower(), ()))
    return list(found)


def _companion_names(path: Path) -> list[str]:
    patterns = _OF_ANY_LAYER + _OF_FORMAT.get(path.suffix.lower(), ())
    names = [pattern.format(name=path.name, stem=path.stem) for pattern in patterns]
    return [companion.name for companion in companions(path)] + names


def _by_lower_case(folder: Path) -> dict[str, list[str]]:
    """A folder's paths by their names in lower case, as GDAL also finds ROADS.DBF beside roads.shp."""
    listing: dict[str, list[str]] = {}
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        return listing
    for name in names:
        listing.setdefault(name.lower(), []).append(os.path.join(folder, name))
    return listing


def data_files(paths: Iterable[str]) -> list[str]:
    """Those of an input's files that exist on disk, and whose change would change a result."""
    files = dict.fromkeys(map(on_disk, paths))
    return [path for path in files if not path.lower().endswith(_NOT_DATA) and os.path.isfile(path)]


class Watch:
    """Notices when files are replaced or changed, so that a result never mixes their old and new content."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._stamps = {path: _stamp(path) for path in data_files(paths)}
        self._vrts = {path: _vrt_content(path) for path in self._stamps if path.lower().endswith(".vrt")}
        self._next_look = time.monotonic() + _WATCH_SECONDS

    def require_unchanged(self) -> None:
        """Raises an error that names a file that has changed."""
        for path, stamp in self._stamps.items():
            if _stamp(path) != stamp and not (path in self._vrts and _vrt_content(path) == self._vrts[path]):
                raise LandsightError(
                    tr(
                        "{path} was changed or removed during the run, so the result would mix old and new data. Run "
                        "the algorithm again when nothing else writes to it.",
                        path=path,
                    )
                )

    def look_now_and_then(self) -> None:
        """Calls `require_unchanged` if it is time to, so that a long run stops early. It may be called often."""
        start = time.monotonic()
        if start >= self._next_look:
            self.require_unchanged()
            self._next_look = start + max(_WATCH_SECONDS, _WORK_PER_WATCH * (time.monotonic() - start))


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _vrt_content(path: str) -> tuple[list[str], list[str]] | None:
    """A VRT's sources and their places, in a form that survives GDAL's rewriting of the file."""
    try:
        text = Path(path).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return None
    numbers = _NUMBER.findall(" ".join(" ".join(groups) for groups in _VRT_NUMBERS.findall(text)))
    return [os.path.basename(name) for name in _VRT_SOURCE.findall(text)], [f"{float(n):.10g}" for n in numbers]
