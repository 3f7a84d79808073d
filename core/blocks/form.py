"""The form of the buildings in each block: histograms of footprint, shared wall, joined structure and height."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from ..arithmetic import cross_table, ratio
from ..errors import LandsightError
from ..geo.features import Features
from ..geo.geometry import Repairs, clean_polygons, polygon_parts
from ..geo.ground import require_comparable, transform_bounds
from ..geo.overlay import overlaps, without_overlaps
from ..geo.pieces import in_small_pieces
from ..labels.tables import parse_number
from ..language import tr
from ..progress import SILENT, Progress
from .cover import block_polygons, require_polygons
from .form_fields import FOOTPRINT, HEIGHT, JOINED_STRUCTURE, SHARED_WALL, FormHistogram
from .metric_crs import metric_crs
from .walls import TOLERANCE, close_pairs, contacts

# Buildings this many metres beyond the blocks are read too, as they may be joined to buildings inside.
_MARGIN = 500
# Measures are rounded to this many decimals, so that a footprint of exactly 100 m² falls in one bin in any CRS.
_DECIMALS = 3


@dataclass(frozen=True)
class BlockForms:
    """The buildings of every block, in the order of the features. All is NaN for a block without a geometry."""

    histograms: dict[FormHistogram, np.ndarray]  # (blocks, bins): shares of the roof area; zeros without buildings
    built: np.ndarray  # the share of the block that is under a roof
    counts: np.ndarray  # of the buildings that lie mostly in the block


def block_forms(
    blocks: Features, buildings: Features, height_field: str = "", progress: Progress = SILENT
) -> BlockForms:
    """Measures the buildings, and sums them up by block. A building counts for the part of its roof that is inside."""
    require_polygons(blocks, buildings)
    require_comparable(blocks.crs, blocks.name, buildings.crs, buildings.name)
    crs = metric_crs(blocks)
    footprints, heights = _read_buildings(blocks, buildings, crs, height_field, progress.part(0, 0.3))
    footprints, measures = measure_buildings(footprints, progress.part(0.3, 0.7))
    bins = {each: np.digitize(values.round(_DECIMALS), each.cuts) for each, values in measures.items()}
    if heights is not None:
        # Unknown heights go into one more bin, which is then dropped.
        bins[HEIGHT] = np.where(np.isnan(heights), len(HEIGHT.cuts) + 1, np.digitize(heights, HEIGHT.cuts))

    patches, building_of_patch = in_small_pieces(footprints, progress.quiet())
    tree = shapely.STRtree(patches)
    batches = block_polygons(blocks, crs, progress.part(0.7, 1))
    parts = [
        _sum_up(polygons, tree, building_of_patch, measures[FOOTPRINT], bins, progress.quiet()) for polygons in batches
    ]
    if not any((part.built > 0).any() for part in parts):
        raise LandsightError(
            tr(
                "No building of {buildings} lies in a block of {blocks}. Check that both layers have the right CRS "
                "and show the same place.",
                buildings=buildings.name,
                blocks=blocks.name,
            )
        )
    return BlockForms(
        histograms={each: np.concatenate([part.histograms[each] for part in parts]) for each in bins},
        built=np.concatenate([part.built for part in parts]),
        counts=np.concatenate([part.counts for part in parts]),
    )


def measure_buildings(
    footprints: np.ndarray, progress: Progress = SILENT
) -> tuple[np.ndarray, dict[FormHistogram, np.ndarray]]:
    """Gives the footprints without overlaps, and the measures of each in the units of its histogram.

    Where footprints overlap, the smaller one keeps the ground. One that keeps none becomes None, with an area of 0.
    """
    from scipy.sparse import coo_matrix  # slow to import
    from scipy.sparse.csgraph import connected_components

    count = len(footprints)
    first, second = close_pairs(footprints)
    shared, may_overlap = contacts(footprints, first, second, progress)
    suspects = np.union1d(first[may_overlap], second[may_overlap])
    footprints = footprints.copy()
    footprints[suspects], cut = without_overlaps(footprints[suspects], progress.quiet())
    if cut:
        progress.info(
            tr("Buildings overlap. The smaller one keeps the ground, and {cut} larger ones were cut.", cut=cut)
        )
        again = np.isin(first, suspects) | np.isin(second, suspects)
        shared[again] = contacts(footprints, first[again], second[again], progress.quiet()).shared

    areas = np.nan_to_num(shapely.area(footprints))
    walls = np.bincount(first, shared, count) + np.bincount(second, shared, count)
    is_joined = shared > TOLERANCE
    links = coo_matrix((shared[is_joined], (first[is_joined], second[is_joined])), shape=(count, count))
    _, structures = connected_components(links, directed=False)
    return footprints, {
        FOOTPRINT: areas,
        SHARED_WALL: 100 * np.nan_to_num(ratio(walls, shapely.length(footprints))),
        JOINED_STRUCTURE: np.bincount(structures, areas)[structures],
    }


def _read_buildings(
    blocks: Features, buildings: Features, crs: str, height_field: str, progress: Progress
) -> tuple[np.ndarray, np.ndarray | None]:
    """Each part of each building near the blocks, and its height if there is a field for that."""
    fields = [buildings.require_field(height_field)] if height_field else []
    near = transform_bounds(blocks.bounds, blocks.crs, crs) if blocks.bounds else None
    if near:
        left, bottom, right, top = near
        near = left - _MARGIN, bottom - _MARGIN, right + _MARGIN, top + _MARGIN
    batch = buildings.read(fields, crs, near, progress)
    repairs = Repairs()
    footprints, owners = polygon_parts(clean_polygons(batch.geometries, repairs))
    for note in repairs.notes():
        progress.info(f"{buildings.name}: {note}")
    return footprints, _heights(fields[0], batch.columns[0], progress)[owners] if fields else None


def _heights(field: str, values: list[Any], progress: Progress) -> np.ndarray:
    """Heights in metres, from numbers or from text such as '12.5 m'. Anything else, and 0 or less, gives NaN."""
    number_of = {value: parse_number(str(value).strip().removesuffix("m")) for value in set(values)}
    heights = np.array([number_of[value] for value in values], float)
    is_known = heights > 0
    if len(values) and not is_known.any():
        raise LandsightError(
            tr("The field {field} holds no height in metres. Choose another HEIGHT_FIELD, or none.", field=field)
        )
    if not is_known.all():
        progress.info(
            tr("Buildings without a height, which count in the other histograms: {count}.", count=(~is_known).sum())
        )
    return np.where(is_known, heights, np.nan)


def _sum_up(
    polygons: np.ndarray,
    patches: shapely.STRtree,
    building_of_patch: np.ndarray,
    areas: np.ndarray,
    bins: dict[FormHistogram, np.ndarray],
    progress: Progress,
) -> BlockForms:
    """The forms of one batch of blocks, from each building's area and its bin in each histogram."""
    blocks, patch_of_shape, shapes = overlaps(polygons, patches, progress)
    buildings = building_of_patch[patch_of_shape]
    roofs = shapely.area(shapes)
    built = ratio(np.bincount(blocks, roofs, len(polygons)), shapely.area(polygons)).clip(max=1)
    histograms = {}
    for histogram, bin_of_building in bins.items():
        bin_count = len(histogram.cuts) + 1
        table = cross_table(blocks, bin_of_building[buildings], (len(polygons), bin_count + 1), roofs)[:, :bin_count]
        histograms[histogram] = ratio(table, table.sum(axis=1, keepdims=True))
        histograms[histogram][built == 0] = 0

    # A building may meet a block in several pieces.
    pairs, pair_of_piece = np.unique(blocks.astype(np.int64) * len(areas) + buildings, return_inverse=True)
    block_of_pair, building_of_pair = np.divmod(pairs, max(len(areas), 1))
    is_mostly_inside = np.bincount(pair_of_piece, roofs) > areas[building_of_pair] / 2
    counts = np.bincount(block_of_pair[is_mostly_inside], minlength=len(polygons))
    return BlockForms(histograms, built, counts=np.where(np.isnan(built), np.nan, counts))
