"""Measures the area of each class in each block, by exact intersection with land-cover polygons."""

from __future__ import annotations

import numpy as np
import shapely

from ..arithmetic import cross_table, ratio
from ..geo.features import Features
from ..geo.geometry import Repairs, clean_polygons
from ..geo.ground import square_metres_per_unit, transform_bounds
from ..geo.overlay import Overlaps, disjoint_pieces, overlaps
from ..geo.pieces import Pieces
from ..labels.classmap import LOWEST_CLASS, ClassMap
from ..labels.codes import as_codes, codes_in_field, field_notes, find_code_field
from ..labels.matching import as_given
from ..labels.window_labels import too_many_values
from ..language import tr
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

    for note in field_notes(cover, [field], feature_codes.count(None)):
        progress.info(note)
    classes, class_indices = np.unique(feature_classes[has_class], return_inverse=True)
    if len(classes) > MAX_CLASSES:
        raise too_many_values(tr("The field {field} of {layer}", field=field, layer=cover.name), MAX_CLASSES)
    patches, owners = patches_of(batch.geometries[has_class], cover.name, progress.part(0.1, 0.4))

    tree, class_of_patch = shapely.STRtree(patches), class_indices[owners]
    parts = [np.empty((0, len(classes)))]
    coverage = [np.empty(0)]
    for polygons in block_polygons(blocks, cover.crs, progress.part(0.4, 1)):
        pieces = overlaps(polygons, tree, progress.quiet())
        areas, true_areas = class_areas(pieces, class_of_patch, (len(polygons), len(classes)), cover.crs)
        parts.append(true_areas if cover.crs else areas)
        coverage.append(np.nan_to_num(ratio(areas.sum(axis=1), shapely.area(polygons))).clip(max=1))
    areas = np.concatenate(parts)
    amounts = Amounts(len(areas))
    amounts.add(np.arange(len(areas)), classes.tolist(), areas)
    return MeasuredCover(
        amounts=amounts,
        covered=areas.sum(axis=1) if cover.crs else np.full(len(areas), np.nan),
        coverage=np.concatenate(coverage),
        pixels=None,
        class_map=class_map,
        codes=codes,
    )


def patches_of(geometries: np.ndarray, layer_name: str, progress: Progress) -> Pieces:
    """A layer's polygons as small valid patches that do not overlap."""
    repairs = Repairs()
    patches, cut = disjoint_pieces(clean_polygons(geometries, repairs), progress)
    for note in repairs.notes():
        progress.info(f"{layer_name}: {note}")
    if cut:
        progress.info(
            tr(
                "Cover polygons overlap in {layer}. The smaller one keeps the ground, and {cut} were cut.",
                layer=layer_name,
                cut=cut,
            )
        )
    return patches


def class_areas(
    pieces: Overlaps, class_of_patch: np.ndarray, shape: tuple[int, int], crs: str
) -> tuple[np.ndarray, np.ndarray]:
    """Adds pieces up into two (blocks, classes) tables: of square map units, and of true square metres."""
    classes = class_of_patch[pieces.patches]
    areas = shapely.area(pieces.shapes)
    true_areas = areas * square_metres_per_unit(shapely.get_coordinates(shapely.centroid(pieces.shapes)), crs)
    return (
        cross_table(pieces.polygons, classes, shape, areas).astype(float),
        cross_table(pieces.polygons, classes, shape, true_areas).astype(float),
    )
