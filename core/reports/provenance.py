"""Says how maps were made, from what they record. No folder of the user's is ever named."""

from __future__ import annotations

from collections.abc import Sequence

from ..geo.ground import pixel_size, spatial_reference
from ..language import tr
from ..rasters.origin import SOURCE, file_name
from ..rasters.raster import Raster
from .page import Html, join, table, tag

_UNKNOWN = "\N{EN DASH}"


def how_made(maps: Sequence[Raster]) -> Html:
    """A section with a column for each map: its image, CRS, pixel size, method, model, thresholds and version."""
    facts = [_facts(mapped) for mapped in maps]
    rows = [[name, *(each[name] or _UNKNOWN for each in facts)] for name in facts[0] if any(f[name] for f in facts)]
    headings = ["", *(file_name(mapped.name) for mapped in maps)]
    return join([tag("h2", tr("How the maps were made")), table(headings, rows, kind="words")])


def _facts(mapped: Raster) -> dict[str, str]:
    """Each fact by its heading. One that is not known is empty."""
    about, grid = mapped.about, mapped.grid
    methods = {
        "NDVI thresholds": tr("NDVI thresholds"),
        "segmentation network": tr("Segmentation network"),
        "learnt from labels": tr("Learn from a few labels"),
    }
    method = about.get("method", "")
    rule = {name: text for name, _, text in (part.partition("=") for part in about.get("rule", "").split())}
    return {
        tr("Image"): file_name(about.get(SOURCE, "")),
        tr("Bands"): about.get("bands", ""),
        tr("Coordinate reference system"): _crs_name(grid.crs) if grid.crs else tr("None"),
        tr("Pixel size"): _pixel_text(mapped),
        tr("Columns and rows"): f"{grid.width:,} × {grid.height:,}",
        tr("Method"): methods.get(method, method),
        tr("Model"): file_name(about.get("model", "")),
        tr("NDVI thresholds"): rule.get("THRESHOLDS", "").replace(",", ", "),
        tr("Classes, from low to high NDVI"): rule.get("CLASSES", "").replace(",", ", "),
        tr("Landsight version"): about.get("version", ""),
    }


def _crs_name(crs: str) -> str:
    reference = spatial_reference(crs)
    name, code = reference.GetName() or "", reference.GetAuthorityCode(None)
    return f"{name} ({reference.GetAuthorityName(None)}:{code})" if code else name


def _pixel_text(mapped: Raster) -> str:
    """The width and height of a pixel on the ground, or one length if they are the same."""
    size = pixel_size(mapped.grid)
    return " × ".join(dict.fromkeys(f"{side:.4g}" for side in reversed(size))) + " m" if size else ""
