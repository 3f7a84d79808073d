"""The share of each land-cover class in each block, from a class raster or from polygons."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..errors import LandsightError
from ..geo.features import Features
from ..geo.grid import Bounds, extent_text
from ..geo.ground import require_comparable, transform_bounds
from ..labels.classmap import UNMATCHED, ClassMap, Code, listed, warn_of_unmatched
from ..labels.matching import Codes
from ..language import tr
from ..legend import Legend, complete
from ..progress import SILENT, Progress
from ..rasters.raster import Raster
from .cover import Amounts, require_polygons
from .polygon_cover import measure_polygon_cover
from .raster_cover import measure_raster_cover


@dataclass(frozen=True)
class Histograms:
    """The land cover of every block, in the order of the features."""

    legend: Legend  # the classes, in the order of the columns
    suffixes: list[str]  # for field names: the class, or the code where that is text
    shares: np.ndarray  # (blocks, classes); NaN for a block with no cover
    covered: np.ndarray  # the square metres that have a class; NaN without a CRS
    coverage: np.ndarray  # the share of the block that has a class
    pixels: np.ndarray | None  # how many have a class; None for a polygon cover


def block_histograms(
    blocks: Features,
    cover: Raster | Features,
    field: str = "",
    table: ClassMap | None = None,
    progress: Progress = SILENT,
) -> Histograms:
    """Measures the cover in each block. `field` holds a polygon cover's codes, and `table` gives codes a class."""
    _require_usable(blocks, cover)
    if isinstance(cover, Raster):
        measured = measure_raster_cover(blocks, cover, table, progress)
    else:
        measured = measure_polygon_cover(blocks, cover, field, table, progress)
    warn_of_unmatched(measured.class_map.codes_giving(UNMATCHED, measured.codes.values), progress, tr("cover"))
    classes = set(measured.amounts.by_class)
    if not classes:
        raise _no_overlap(blocks, cover, measured.codes)
    if table is None and 0 in classes and _may_be_background(measured.codes.legend):
        progress.warn(
            tr(
                "The value 0 of {cover} counts as a class, but has no name or colour of its own. If it means 'not "
                "mapped', set it as nodata in the layer's properties, or leave it out with a CLASS_MAP.",
                cover=cover.name,
            )
        )
    if table:
        # A table's classes all get a field, so that one table gives every city the same fields.
        classes.update(table.legend)
    legend = complete(classes, measured.class_map.legend, measured.codes.legend)

    code_of_class = {} if table else {value: code for code, value in measured.class_map.classes.items()}
    return Histograms(
        legend=legend,
        suffixes=[field_suffix(code_of_class.get(value, value)) for value in legend],
        shares=_as_shares(measured.amounts, legend),
        covered=measured.covered,
        coverage=measured.coverage,
        pixels=measured.pixels,
    )


def _may_be_background(legend: Legend) -> bool:
    """Whether a palette treats 0 like its last entry, which is normally unused."""
    last = max(legend, default=0)
    return last > 0 and 0 in legend and not legend[0].name and legend[0].colour == legend[last].colour


def _crs_and_bounds(cover: Raster | Features) -> tuple[str, Bounds | None]:
    if isinstance(cover, Raster):
        return cover.grid.crs, cover.grid.bounds()
    return cover.crs, cover.bounds


def _require_usable(blocks: Features, cover: Raster | Features) -> None:
    """Refuses layers that cannot be laid over each other, and features that are not polygons."""
    cover_crs, _ = _crs_and_bounds(cover)
    require_comparable(blocks.crs, blocks.name, cover_crs, cover.name)
    require_polygons(*(layer for layer in (blocks, cover) if isinstance(layer, Features)))


def _no_overlap(blocks: Features, cover: Raster | Features, codes: Codes) -> LandsightError:
    """The error for blocks that meet no class. It gives both extents in the cover's CRS."""
    cover_crs, cover_bounds = _crs_and_bounds(cover)
    block_bounds = transform_bounds(blocks.bounds, blocks.crs, cover_crs) if blocks.bounds else None
    block_extent = extent_text(block_bounds) if block_bounds else tr("empty")
    cover_extent = extent_text(cover_bounds) if cover_bounds else tr("empty")
    return LandsightError(
        tr(
            "No block of {blocks} ({block_extent}) overlaps a class of {cover} ({cover_extent}; codes met: {codes}). "
            "Check the layers' CRS, and any CLASS_MAP.",
            blocks=blocks.name,
            block_extent=block_extent,
            cover=cover.name,
            cover_extent=cover_extent,
            codes=listed(codes.values),
        )
    )


def _as_shares(amounts: Amounts, legend: Legend) -> np.ndarray:
    """The (blocks, classes) shares. It empties `amounts`, to save memory."""
    absent = np.zeros(amounts.block_count)
    shares = np.column_stack([amounts.by_class.pop(value, absent) for value in legend]).astype(float, copy=False)
    totals = shares.sum(axis=1)
    with np.errstate(invalid="ignore"):
        shares /= totals[:, None]
    return shares


def field_suffix(code: Code) -> str:
    """What follows share_ in the name of a code's field."""
    return "_".join(str(code).split())
