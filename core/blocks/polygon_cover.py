"""Measures the area of each class in each block, by exact intersection with land-cover polygons."""

from __future__ import annotations

import numpy as np
import shapely

from ..arithmetic import cross_table, ratio
from ..geo.features import Features
from ..geo.geometry import Repairs, clean_polygons, in_threads, without_overlaps
from ..geo.ground import square_metres_per_unit, transform_bounds
from ..labels.classmap import LOWEST_CLASS, ClassMap
from ..labels.codes import as_codes, codes_in_field, field_notes, find_code_field
from ..labels.matching import as_given
from ..labels.window_labels import too_many_values
from ..legend import MAX_CLASSES
from ..progress import Progress
from .cover import Amounts, MeasuredCover, block_polygons


def measure_polygon_cover(
    blocks: Features, cover: Features, field: str, table: ClassMap | None, progress: Progress
) -> MeasuredCover:
    """Gives each block the area that it shares with each class. Ground under several polygons counts once."""
    field = find_code_field(cover, field)
    near_blocks = transform_bounds(blocks.bounds, blocks.crs, cover.crs) if blocks.bounds else None
    batch = cover.read([field], cover.crs, near_blocks, progress.part(0, 0.1))
    feature_codes = as_codes(batch.columns[0])
    codes = codes_in_field(cover, field, feature_codes)
    class_map = as_given(codes, table)
    feature_classes = np.array([class_map.class_of(code) for code in feature_codes], np.int64)
    has_class = feature_classes >= LOWEST_CLASS

    repairs = Repairs()
    patches, cut = without_overlaps(clean_polygons(batch.geometries[has_class], repairs), progress.part(0.1, 0.4))
    for note in field_notes(cover, [field], feature_codes.count(None)) + repairs.notes():
        progress.info(note)
    if cut:
        progress.warn(f"Cover polygons overlap. The smaller one keeps the ground, and {cut} larger ones were cut.")

    classes, class_indices = np.unique(feature_classes[has_class], return_inverse=True)
    if len(classes) > MAX_CLASSES:
        raise too_many_values(f"The field {field} of {cover.name}", MAX_CLASSES)
    areas, block_areas, middles = _overlay(
        blocks, cover.crs, patches, class_indices, len(classes), progress.part(0.4, 1)
    )

    covered = areas.sum(axis=1)
    coverage = np.nan_to_num(ratio(covered, block_areas)).clip(max=1)
    has_cover = covered > 0
    covered[has_cover] *= square_metres_per_unit(middles[has_cover], cover.crs)
    amounts = Amounts(len(areas))
    amounts.add(np.arange(len(areas)), classes.tolist(), areas)
    return MeasuredCover(amounts=amounts, covered=covered, coverage=coverage, class_map=class_map, codes=codes)


def _overlay(
    blocks: Features, crs: str, patches: np.ndarray, class_indices: np.ndarray, class_count: int, progress: Progress
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Intersects the blocks with the cover's patches, each of which has a class index.

    It gives the (blocks, classes) areas in square map units, each block's whole area, and the middle of its box.
    """
    tree = shapely.STRtree(patches)
    areas = [np.empty((0, class_count))]
    block_areas = [np.empty(0)]
    middles = [np.empty((0, 2))]
    for polygons in block_polygons(blocks, crs, progress):
        block_of_pair, patch_of_pair = tree.query(polygons, predicate="intersects")
        shared = in_threads(_shared_area, polygons[block_of_pair], patches[patch_of_pair], progress=progress.quiet())
        areas.append(cross_table(block_of_pair, class_indices[patch_of_pair], (len(polygons), class_count), shared))
        block_areas.append(shapely.area(polygons))
        middles.append(shapely.bounds(polygons).reshape(-1, 2, 2).mean(axis=1))
    return np.concatenate(areas), np.concatenate(block_areas), np.concatenate(middles)


def _shared_area(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(shapely.area(shapely.intersection(first, second)))
