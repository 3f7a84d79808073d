"""Cuts blocks from street centre lines, railways and water, inside a boundary."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from ..errors import LandsightError
from ..geo.features import Features
from ..geo.geometry import Repairs, clean_polygons, cut_away, in_threads, merged, polygon_parts, shells_and_holes
from ..geo.ground import require_comparable
from ..language import tr
from ..progress import SILENT, Progress
from ..rasters.vectors import reprojected
from .metric_crs import metric_crs
from .options import DEFAULT_MIN_AREA, DEFAULT_MIN_WIDTH, DEFAULT_STREET_WIDTH

# The rim of the land is drawn in by this many metres, so that a street that ends exactly on it crosses it.
_OVERSHOOT = 0.001
# A dead end this many metres from the rim is taken to reach it. Streets that were cut out of a larger map stop near
# the edge, not on it.
_REACH = 25
_MITRE_LIMIT = 2
_LONGEST_SEGMENT = 50  # metres. A longer one that runs at a slant has a box that meets too much.
# GEOS takes quadratic time to buffer a polygon with many holes, so one with more than this is buffered ring by ring.
_FEW_HOLES = 50


@dataclass(frozen=True)
class CutSettings:
    """The sizes that shape the blocks, in metres and square metres."""

    width: float = DEFAULT_STREET_WIDTH
    min_area: float = DEFAULT_MIN_AREA
    min_width: float = DEFAULT_MIN_WIDTH


@dataclass(frozen=True)
class CutBlocks:
    """Blocks in the streets' CRS, from west to east."""

    polygons: np.ndarray
    at_edge: np.ndarray  # whether the boundary closes the block, which may then go on beyond it


def cut_blocks(
    streets: Features,
    settings: CutSettings,
    *,
    boundary: Features | None = None,
    railways: Features | None = None,
    water: Features | None = None,
    progress: Progress = SILENT,
) -> CutBlocks:
    """The areas that the lines enclose, less half a street's width. The default boundary is their convex hull."""
    for layer in (boundary, railways, water):
        if layer:
            require_comparable(streets.crs, streets.name, layer.crs, layer.name)
    crs = metric_crs(streets)
    lines = _lines_of(streets, crs, progress.part(0, 0.1))
    if boundary:
        town = _area_of(boundary, crs, progress)
    else:
        town = shapely.convex_hull(shapely.multipoints(shapely.get_coordinates(lines)))
    land = town
    for layer in (railways, water):
        if layer and layer.kind == "polygon":
            land = shapely.difference(land, _area_of(layer, crs, progress))
        elif layer:
            lines = np.concatenate([lines, _lines_of(layer, crs, progress.quiet())])
    progress.report(0.2)

    pieces, _ = polygon_parts(_without_streets(land, lines, settings.width, progress))
    progress.report(0.8)
    cores = _drawn_in(pieces, settings.min_width / 2, progress.quiet())
    is_block = (shapely.area(pieces) > settings.min_area) & (shapely.area(cores) > 0)
    if not is_block.any():
        raise LandsightError(
            tr(
                "The lines of {streets} make no block. Check the filter and the BOUNDARY, and that MIN_AREA and "
                "MIN_WIDTH are not too large.",
                streets=streets.name,
            )
        )
    progress.info(
        tr(
            "Blocks: {count}. Slivers and traffic islands that were dropped: {dropped}.",
            count=is_block.sum(),
            dropped=(~is_block).sum(),
        )
    )
    blocks = pieces[is_block]
    left, _, _, top = shapely.bounds(blocks).T
    blocks = blocks[np.lexsort([-top, left])]
    return CutBlocks(reprojected(blocks, crs, streets.crs), at_edge=_Rim(town).reaches(blocks, 3 * _OVERSHOOT))


def _lines_of(layer: Features, crs: str, progress: Progress) -> np.ndarray:
    if layer.kind != "line":
        raise LandsightError(
            tr("{layer} holds {kind} features, but lines are needed.", layer=layer.name, kind=tr(layer.kind))
        )
    lines = shapely.force_2d(layer.read([], crs, None, progress).geometries)
    return np.asarray(lines[shapely.length(lines) > 0])


def _area_of(layer: Features, crs: str, progress: Progress) -> shapely.Geometry:
    polygons = clean_polygons(layer.read([], crs, None, progress.quiet()).geometries, Repairs())
    return shapely.force_2d(merged(polygons))


class _Rim:
    """The edge of an area, in short lines that can be searched."""

    def __init__(self, area: shapely.Geometry) -> None:
        parts, _ = polygon_parts(np.array([area]))
        rings = shapely.segmentize(shapely.get_rings(parts), _LONGEST_SEGMENT)
        points, ring_of_point = shapely.get_coordinates(rings, return_index=True)
        firsts = np.flatnonzero(ring_of_point[:-1] == ring_of_point[1:])
        self.segments = shapely.STRtree(shapely.linestrings(np.stack([points[firsts], points[firsts + 1]], axis=1)))

    def reaches(self, geometries: np.ndarray, distance: float) -> np.ndarray:
        """Tells which geometries come within a distance of the rim."""
        near, _ = self.segments.query(geometries, predicate="dwithin", distance=distance)
        return np.bincount(near, minlength=len(geometries)) > 0


def _drawn_in(polygons: np.ndarray, distance: float, progress: Progress, **style: Any) -> np.ndarray:
    """Takes a strip of this width off all sides of single polygons. `style` is passed to `shapely.buffer`."""

    def moved_out(shapes: np.ndarray, by: float) -> np.ndarray:
        return in_threads(lambda some: shapely.buffer(some, by, **style), shapes, progress=progress)

    has_many_holes = shapely.get_num_interior_rings(polygons) > _FEW_HOLES
    shells, holes, shell_of_hole = shells_and_holes(polygons[has_many_holes])
    cores = polygons.copy()
    cores[~has_many_holes] = moved_out(polygons[~has_many_holes], -distance)
    cores[has_many_holes] = cut_away(
        moved_out(shells, -distance), shell_of_hole, np.arange(len(holes)), moved_out(holes, distance)
    )
    return cores


def _without_streets(land: shapely.Geometry, lines: np.ndarray, width: float, progress: Progress) -> np.ndarray:
    """The land cut along the lines, less half of `width` on each side of them. Dead ends cut nothing."""
    parts, _ = polygon_parts(np.array([land]))
    parts, _ = polygon_parts(_drawn_in(parts, _OVERSHOOT, progress.quiet(), join_style="mitre"))
    if not len(parts):
        return np.empty(0, object)
    land = shapely.multipolygons(parts)
    shapely.prepare(land)
    rim = _Rim(land)
    lines = np.concatenate([lines, _links_to_rim(lines, land, rim)])
    progress.report(0.3)
    edges = shapely.get_parts(shapely.union_all([*lines, land.boundary]))
    progress.report(0.5)
    faces = shapely.get_parts(shapely.polygonize(edges))
    faces = faces[shapely.contains(land, shapely.point_on_surface(faces))]
    if not width:
        return np.asarray(faces)
    progress.report(0.6)

    # A face that has only streets round it is drawn in on all sides. The others keep their ground up to the rim.
    is_outer = rim.reaches(faces, _OVERSHOOT)
    inner = _drawn_in(faces[~is_outer], width / 2, progress.quiet(), join_style="mitre", mitre_limit=_MITRE_LIMIT)
    outer = faces[is_outer]
    streets = edges[~rim.reaches(shapely.line_interpolate_point(edges, 0.5, normalized=True), _OVERSHOOT)]
    face_of_pair, street_of_pair = shapely.STRtree(streets).query(outer, predicate="covers")
    is_side = shapely.touches(outer[face_of_pair], streets[street_of_pair])
    roadways = shapely.buffer(streets[street_of_pair[is_side]], width / 2, quad_segs=4)
    return np.concatenate([inner, cut_away(outer, face_of_pair[is_side], np.arange(len(roadways)), roadways)])


def _links_to_rim(lines: np.ndarray, land: shapely.Geometry, rim: _Rim) -> np.ndarray:
    """Short lines that lead the dead ends near the rim of the land across it."""
    parts = shapely.get_parts(lines)
    ends = np.concatenate([shapely.get_point(parts, 0), shapely.get_point(parts, -1)])
    ends = ends[shapely.contains(land, ends) & rim.reaches(ends, _REACH)]
    end_of_pair, _ = shapely.STRtree(parts).query(shapely.buffer(ends, _OVERSHOOT), predicate="intersects")
    dead_ends = ends[np.bincount(end_of_pair, minlength=len(ends)) == 1]
    nearest = rim.segments.geometries[rim.segments.nearest(dead_ends)]
    on_rim, starts = shapely.get_coordinates(shapely.shortest_line(nearest, dead_ends)).reshape(-1, 2, 2).swapaxes(0, 1)
    steps = on_rim - starts
    lengths = np.hypot(*steps.T).clip(min=_OVERSHOOT)[:, None]
    return np.asarray(shapely.linestrings(np.stack([starts, on_rim + steps * _OVERSHOOT / lengths], axis=1)))
