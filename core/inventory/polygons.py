"""The regions of a map as valid polygons, which share their smoothed borders.

Each arc is smoothed once, for both its sides, and arcs along nodata are not smoothed. So if every polygon is valid,
the polygons cover the mapped ground with no gap and no overlap. Where one is not, the arcs at fault are smoothed less.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import shapely

from ..arithmetic import NONE, find, owners_of, portions, ranges, starts_of
from ..geo import validity
from ..progress import Progress
from ..runtime.engine import run_tasks
from .borders import HEADINGS, Arcs, Lines, corner_keys, headings, link_segments, segment_tables
from .chains import chains
from .region_map import RegionMap
from .smoothing import smoothed

# An arc has at most this many corners for each pixel of tolerance, so that smoothing it less stays a local matter.
_CORNERS_PER_TOLERANCE = 64
# A tolerance is halved until it is below this, in pixels. Then the arc keeps its stairs.
_LEAST_TOLERANCE = 0.3
_POINTS_AT_ONCE = 200_000
# The DE-9IM pattern for two lines that meet at most at their ends.
_MEET_ONLY_AT_ENDS = "FF*F*****"
_LEFT_TURN = -1


@dataclass(frozen=True)
class _Rings:
    """The arcs round each region. A side is 2 * arc for an arc as it runs, and 1 more for the arc backwards."""

    sides: np.ndarray  # region after region: the outer ring, and then the holes
    begins_ring: np.ndarray  # for each of these
    counts: np.ndarray  # of each region: its number of sides


class Polygons:
    """Traces the regions of a map. `smoothing` is the tolerance in pixels, and 0 keeps the pixels' own outlines."""

    def __init__(self, regions: RegionMap, smoothing: float, progress: Progress) -> None:
        self._grid = regions.grid
        self._scratch = regions.scratch
        tables, table_count = segment_tables(regions, progress.part(0, 0.3))
        traced = run_tasks(partial(_trace, smoothing), tables, progress.part(0.3, 0.7), count=table_count)
        sides, tips, lowest_corners, stair_firsts, stair_counts, lines = [], [], [], [], [], []
        for _, (arcs, smooth) in traced:
            stairs = arcs.lines
            sides.append(np.column_stack([arcs.right, arcs.left]))
            tips.append(_tips(stairs))
            lowest_corners.append(np.minimum.reduceat(corner_keys(stairs.points), stairs.firsts))
            stair_firsts.append(self._scratch.append(stairs.points) + 2 * stairs.firsts)
            stair_counts.append(stairs.counts)
            lines.append(smooth)
        self._numbers = np.concatenate(sides)  # (arcs, 2): the numbers of the regions on the right and on the left
        self._stair_firsts = np.concatenate(stair_firsts)  # in the scratch file
        self._stair_counts = np.concatenate(stair_counts)
        self._tolerances = np.where(self._numbers[:, 1] > 0, smoothing, 0.0)
        self._points = np.concatenate([part.points for part in lines])
        self._counts = np.concatenate([part.counts for part in lines])
        self._firsts = starts_of(self._counts)
        del lines
        self._rings = _link_arcs(
            self._numbers.ravel(), np.concatenate(tips), np.concatenate(lowest_corners), len(regions.graph.classes)
        )
        self._ring_firsts = starts_of(self._rings.counts)
        self._repair(progress.part(0.7, 1))

    def batches(self, regions: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields some of these regions at a time, with their polygons in map coordinates. None may be nodata."""
        for part in self._portions(regions):
            yield part, self._polygons(part)

    def _portions(self, regions: np.ndarray) -> list[np.ndarray]:
        point_counts = np.bincount(self._numbers.ravel(), np.repeat(self._counts, 2))
        return [regions[part] for part in portions(point_counts[regions + 1].astype(np.int64), _POINTS_AT_ONCE)]

    def _on_map(self, indices: np.ndarray) -> np.ndarray:
        """The map coordinates of some of the points."""
        return np.column_stack(self._grid.to_world(*self._points.take(indices, axis=0).T))

    def _places(self, regions: np.ndarray) -> np.ndarray:
        """Where the sides of these regions are in the rings."""
        return ranges(self._ring_firsts[regions], self._rings.counts[regions])

    def _polygons(self, regions: np.ndarray) -> np.ndarray:
        places = self._places(regions)
        arcs, is_backwards = np.divmod(self._rings.sides[places], 2)
        begins_ring = self._rings.begins_ring[places]
        # Each arc gives all its points but the last, which the next arc starts with.
        counts = self._counts[arcs] - 1
        # Negative indices rise as their sizes fall, so one range serves for both directions.
        firsts = np.where(is_backwards, -(self._firsts[arcs] + counts), self._firsts[arcs])
        ring_of_point = np.repeat(np.cumsum(begins_ring) - 1, counts)
        rings = shapely.linearrings(self._on_map(np.abs(ranges(firsts, counts))), indices=ring_of_point)
        return np.asarray(shapely.polygons(rings, indices=owners_of(self._rings.counts[regions])[begins_ring]))

    def _repair(self, progress: Progress) -> None:
        """Smooths arcs less, round by round, until all the polygons are valid."""
        changed = self._tolerances > 0
        while changed.any():
            suspects = np.unique(self._numbers[changed]) - 1
            found = run_tasks(partial(self._faults_in, changed), self._portions(suspects), progress)
            at_fault = np.unique(np.concatenate([arcs for _, arcs in found]))
            changed = np.zeros_like(changed)
            changed[at_fault] = True
            if len(at_fault):
                self._smooth_less(at_fault)
            progress = progress.quiet()

    def _faults_in(self, changed: np.ndarray, regions: np.ndarray) -> np.ndarray:
        """The smoothed arcs that make any of these regions invalid."""
        polygons = self._polygons(regions)
        is_valid = validity.is_valid(polygons)
        has_holes = shapely.get_num_interior_rings(polygons) > 0
        faults = [np.empty(0, np.int64)]
        for index in np.flatnonzero(~is_valid | has_holes):
            arcs = self._rings.sides[self._places(regions[index : index + 1])] // 2
            counts = self._counts[arcs]
            lines = shapely.linestrings(self._on_map(ranges(self._firsts[arcs], counts)), indices=owners_of(counts))
            # A valid polygon's hole may touch another ring between two of its points. In a coverage it may not.
            if is_valid[index] and shapely.is_simple(shapely.multilinestrings(lines)):
                continue
            is_smoothed = self._tolerances[arcs] > 0
            at_fault = _tangled(lines, np.flatnonzero(changed[arcs])) & is_smoothed
            if not at_fault.any():
                at_fault = _nearest_to_fault(polygons[index], lines, is_smoothed)
            faults.append(arcs[at_fault])
        return np.concatenate(faults)

    def _smooth_less(self, arcs: np.ndarray) -> None:
        halved = self._tolerances[arcs] / 2
        self._tolerances[arcs] = np.where(halved < _LEAST_TOLERANCE, 0, halved)
        corners = [self._scratch.read(self._stair_firsts[arc], 2 * self._stair_counts[arc]) for arc in arcs]
        stairs = Lines(np.concatenate(corners).reshape(-1, 2), self._stair_counts[arcs])
        lines = smoothed(stairs, self._tolerances[arcs])
        self._firsts[arcs] = len(self._points) + lines.firsts
        self._counts[arcs] = lines.counts
        self._points = np.concatenate([self._points, lines.points])


def _trace(smoothing: float, segments: np.ndarray) -> tuple[Arcs, Lines]:
    """Links segments into arcs, and smooths those that do not run along nodata."""
    arcs = link_segments(segments, round(_CORNERS_PER_TOLERANCE * max(smoothing, 1)))
    return arcs, smoothed(arcs.lines, np.where(arcs.left > 0, smoothing, 0.0))


def _tips(stairs: Lines) -> np.ndarray:
    """For each side of each arc, one number for the corner that it starts from and its heading there."""
    ends = np.column_stack([stairs.firsts, stairs.lasts]).ravel()
    inwards = np.column_stack([stairs.firsts + 1, stairs.lasts - 1]).ravel()
    return corner_keys(stairs.points[ends]) * HEADINGS + headings(stairs.points[ends], stairs.points[inwards])


def _link_arcs(numbers: np.ndarray, tips: np.ndarray, lowest_corners: np.ndarray, region_count: int) -> _Rings:
    """Orders the sides of all arcs into rings.

    `numbers` holds the region on the right of each side, and `lowest_corners` the lowest corner key of each arc.
    """
    sides = np.flatnonzero(numbers)
    # A side ends where the same arc starts backwards, and arrives with the opposite heading.
    corners, back = np.divmod(tips[sides ^ 1], HEADINGS)
    numbers, tips = numbers[sides], tips[sides]
    following = np.full(len(sides), NONE)
    # Where a region touches itself at a corner, turning left makes two rings, and not one that touches itself.
    for turn in (_LEFT_TURN, 0, -_LEFT_TURN):
        waiting = np.flatnonzero(following == NONE)
        found = find(tips, corners[waiting] * HEADINGS + (back[waiting] + HEADINGS // 2 + turn) % HEADINGS)
        following[waiting] = np.where(numbers[found] == numbers[waiting], found, NONE)
    order, lengths = chains(following, tips)

    firsts = starts_of(lengths)
    heads = order[firsts]
    # Of a region's rings, the outer one holds its first corner in reading order.
    first_corners = np.minimum.reduceat(lowest_corners[sides[order] // 2], firsts)
    ring_order = np.lexsort((tips[heads], first_corners, numbers[heads]))
    begins_ring = np.zeros(len(sides), bool)
    begins_ring[starts_of(lengths[ring_order])] = True
    return _Rings(
        sides=sides[order[ranges(firsts[ring_order], lengths[ring_order])]],
        begins_ring=begins_ring,
        counts=np.bincount(numbers - 1, minlength=region_count),
    )


def _tangled(lines: np.ndarray, suspects: np.ndarray) -> np.ndarray:
    """Marks the `suspects` that cross themselves, and both lines wherever a suspect crosses or touches another."""
    is_tangled = np.zeros(len(lines), bool)
    is_tangled[suspects] = ~shapely.is_simple(lines[suspects])
    first, second = shapely.STRtree(lines).query(lines[suspects])
    first = suspects[first]
    pairs = np.flatnonzero((first < second) | ~np.isin(second, suspects))
    pairs = pairs[~shapely.relate_pattern(lines[first[pairs]], lines[second[pairs]], _MEET_ONLY_AT_ENDS)]
    is_tangled[first[pairs]] = is_tangled[second[pairs]] = True
    return is_tangled


def _nearest_to_fault(polygon: shapely.Polygon, lines: np.ndarray, is_smoothed: np.ndarray) -> np.ndarray:
    """Marks the smoothed lines next to the place where GEOS finds a polygon invalid.

    No lines need cross for that: one may have jumped over a whole hole.
    """
    # The reason ends in its place, as in "Hole lies outside shell[12.5 40]".
    place = shapely.is_valid_reason(polygon).rpartition("[")[2].rstrip("]").split()
    distances = np.where(is_smoothed, shapely.distance(lines, shapely.Point(float(place[0]), float(place[1]))), np.inf)
    return np.asarray(is_smoothed & (distances == distances.min()))
