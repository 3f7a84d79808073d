"""What a VRT mosaic of Landsight's maps takes over from its sheets. GDAL does not copy their metadata into it."""

from __future__ import annotations

import json
import os
import re

from ..errors import LandsightError
from ..geo.session import open_raster
from ..language import tr
from ..legend import Legend, from_records
from .mosaic import is_vrt_name, source_paths

# Elements by which a VRT gives other values than its sheets hold.
_RECODING = re.compile(r"<(LUT|ScaleRatio|ScaleOffset|Exponent|PixelFunctionType|ColorTableComponent)>")


def sheet_metadata(path: str, needed_key: str) -> list[dict[str, str]]:
    """The metadata of every sheet, through nested VRTs. It is empty unless all of them have `needed_key`."""
    found = []
    waiting = [path]
    for source in waiting:
        if source == path or is_vrt_name(source):
            waiting += [inner for inner in source_paths(source) if inner not in waiting]
            continue
        metadata = open_raster(source).GetMetadata() if os.path.isfile(source) else {}
        if needed_key not in metadata:
            return []  # This is noticed at once in a mosaic of images, which may have thousands of sheets.
        found.append(metadata)
    return found


def keeps_values(path: str) -> bool:
    """Whether a VRT, and every VRT within it, passes the values of its sheets on unchanged."""
    xml = open_raster(path).GetMetadata("xml:VRT") or [""]
    inner = (source for source in source_paths(path) if is_vrt_name(source))
    return not _RECODING.search(xml[0]) and all(map(keeps_values, inner))


def joined_legend(texts: list[str], mosaic_name: str) -> Legend:
    """The one legend of sheets that store these legends. It is empty if they name a value differently."""
    entries = [entry for text in dict.fromkeys(texts) for entry in from_records(json.loads(text)).values()]
    legend = {entry.value: entry for entry in sorted(entries, key=lambda entry: entry.value)}
    differing = [entry for entry in entries if entry.name != legend[entry.value].name]
    for entry in differing:
        if any(other.name == entry.name and other.value != entry.value for other in entries):
            raise LandsightError(
                tr(
                    "The maps in {mosaic} number their classes differently: {value} is {name} in one, and "
                    "{other_name} in another. Use them one by one, or make them with one class map.",
                    mosaic=mosaic_name,
                    value=entry.value,
                    name=entry.name,
                    other_name=legend[entry.value].name,
                )
            )
    return {} if differing else legend


def joined_lists(texts: list[str]) -> str:
    """JSON lists as one, with those that repeat taken once. It is empty text if they have no items."""
    items = [item for text in dict.fromkeys(texts) for item in json.loads(text or "[]")]
    return json.dumps(items) if items else ""
