"""Finds the walls that buildings share, on arrays of their edges. Coordinates are in metres.

Two walls are shared where they run along each other within a small tolerance. So the gaps and overlaps of a few
centimetres that digitising and reprojection leave do not set buildings apart.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import shapely

from ..arithmetic import NONE, find, owners_of, portions, ranges, starts_of
from ..geo.geometry import boxes_inside, polygon_parts
from ..progress import Progress

TOLERANCE = 0.1
_LEAST_COSINE = 0.95  # between two walls that run along each other: about 18 degrees
# Pairs of buildings, and then pairs of their edges, are compared in portions of about this many edges.
_EDGES_AT_ONCE = 200_000
# A building with more edges than this, as one traced from a raster, is compared in sections of so many.
_SECTION = 64


class Contacts(NamedTuple):
    """How the buildings of each pair meet."""

    shared: np.ndarray  # the length of their common walls
    may_overlap: np.ndarray  # whether they may share ground beyond the tolerance


class _Edges(NamedTuple):
    """The edges of some buildings, with the inside on their left. Points are complex numbers, x + iy."""

    starts: np.ndarray
    ends: np.ndarray
    # The edges of each building make one section, or several if they are many.
    first: np.ndarray  # for each section, the index of its first edge
    counts: np.ndarray  # how many edges it has
    buildings: np.ndarray  # and the index of its building


def close_pairs(buildings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the pairs of buildings whose boxes come within the tolerance. Each pair is given once."""
    first, second = shapely.STRtree(buildings).query(shapely.box(*_widened(shapely.bounds(buildings)).T))
    return first[first < second], second[first < second]


def contacts(buildings: np.ndarray, first: np.ndarray, second: np.ndarray, progress: Progress) -> Contacts:
    """Measures how each building with an index in `first` meets its partner in `second`.

    >>> houses = np.array([shapely.box(0, 0, 10, 8), shapely.box(10, 5, 20, 15)])
    >>> contacts(houses, np.array([0]), np.array([1]), Progress()).shared.tolist()
    [3.0]
    """
    used, renumbered = np.unique(np.concatenate([first, second]), return_inverse=True)
    first, second = np.split(renumbered, 2)
    edges = _edges_of(buildings[used])
    section_boxes = _widened(_section_boxes(edges))
    own, other, pair_of_sections = _section_pairs(edges, section_boxes, first, second, len(used))
    sections = _section_contacts(edges, section_boxes, own, other, progress)
    boxes = _widened(shapely.bounds(buildings[used]))
    may_overlap = boxes_inside(boxes[first], boxes[second]) | boxes_inside(boxes[second], boxes[first])
    may_overlap[pair_of_sections[sections.may_overlap]] = True
    return Contacts(np.bincount(pair_of_sections, sections.shared, len(first)).astype(float), may_overlap)


def _section_pairs(
    edges: _Edges, boxes: np.ndarray, first: np.ndarray, second: np.ndarray, building_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sections to compare for pairs of buildings: one of the first, one of the second, and the pair's index."""
    section_counts = np.bincount(edges.buildings, minlength=building_count)
    first_sections = starts_of(section_counts)
    plain = np.flatnonzero((section_counts[first] == 1) & (section_counts[second] == 1))
    found = np.array([first_sections[first[plain]], first_sections[second[plain]], plain])

    is_of_long = section_counts[edges.buildings] > 1
    if is_of_long.any():
        rectangles = shapely.box(*boxes.T)
        of_long, near = shapely.STRtree(rectangles).query(rectangles[is_of_long])
        of_long = np.flatnonzero(is_of_long)[of_long]
        # Either building may be the first of its pair. Two long ones have been found both ways round already.
        own, other = np.concatenate([[of_long, near], np.array([near, of_long])[:, ~is_of_long[near]]], axis=1)
        keys = first.astype(np.int64) * building_count + second
        pairs = find(keys, edges.buildings[own].astype(np.int64) * building_count + edges.buildings[other])
        found = np.concatenate([found, np.array([own, other, pairs])[:, pairs != NONE]], axis=1)
    return found[0], found[1], found[2]


def _section_contacts(
    edges: _Edges, boxes: np.ndarray, first: np.ndarray, second: np.ndarray, progress: Progress
) -> Contacts:
    """Compares the edges of each section in `first` with those of its partner in `second`."""
    shared = np.zeros(len(first))
    may_overlap = np.zeros(len(first), bool)
    for part in portions(edges.counts[first] + edges.counts[second], _EDGES_AT_ONCE):
        own_pair, own_edge = _edges_in_boxes(edges, first[part], boxes[second[part]])
        other_pair, other_edge = _edges_in_boxes(edges, second[part], boxes[first[part]])
        # Each of a pair's own edges is compared with all of its other edges.
        other_counts = np.bincount(other_pair, minlength=part.stop - part.start)
        other_starts = starts_of(other_counts)
        for some in portions(other_counts[own_pair], _EDGES_AT_ONCE):
            counts = other_counts[own_pair[some]]
            others = other_edge[ranges(other_starts[own_pair[some]], counts)]
            pairs = np.repeat(own_pair[some], counts)
            lengths, overlapping = _compare(edges, np.repeat(own_edge[some], counts), others)
            shared[part] += np.bincount(pairs, lengths, len(other_counts))
            may_overlap[part.start + pairs[overlapping]] = True
            progress.report(part.stop / len(first))
    return Contacts(shared, may_overlap)


def _widened(boxes: np.ndarray) -> np.ndarray:
    """The boxes with the tolerance added on each side."""
    return np.asarray(boxes + TOLERANCE * np.array([-1, -1, 1, 1]))


def _section_boxes(edges: _Edges) -> np.ndarray:
    sides = [
        outermost.reduceat(outermost(along(edges.starts), along(edges.ends)), edges.first)
        for outermost in (np.minimum, np.maximum)
        for along in (np.real, np.imag)
    ]
    return np.column_stack(sides)


def _edges_of(buildings: np.ndarray) -> _Edges:
    polygons, building_of_polygon = polygon_parts(buildings)
    rings, polygon_of_ring = shapely.get_rings(polygons, return_index=True)
    coordinates, ring_of_point = shapely.get_coordinates(rings, return_index=True)
    points = coordinates[:, 0] + 1j * coordinates[:, 1]
    is_edge = (ring_of_point[:-1] == ring_of_point[1:]) & (points[:-1] != points[1:])
    starts, ends, ring_of_edge = points[:-1][is_edge], points[1:][is_edge], ring_of_point[:-1][is_edge]
    # An outer ring must run anticlockwise, and a courtyard's ring clockwise.
    is_outer = np.diff(polygon_of_ring, prepend=-1) > 0
    is_reversed = (shapely.is_ccw(rings) != is_outer)[ring_of_edge]
    counts = np.bincount(building_of_polygon[polygon_of_ring][ring_of_edge], minlength=len(buildings))
    section_counts = -(-counts // _SECTION)
    first = np.repeat(starts_of(counts), section_counts) + _SECTION * ranges(np.zeros_like(counts), section_counts)
    return _Edges(
        starts=np.where(is_reversed, ends, starts),
        ends=np.where(is_reversed, starts, ends),
        first=first,
        counts=np.diff(first, append=len(starts)),
        buildings=owners_of(section_counts),
    )


def _edges_in_boxes(edges: _Edges, sections: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those edges of each section that may reach the box beside it: the position in `sections`, and the edge."""
    counts = edges.counts[sections]
    positions = owners_of(counts)
    chosen = ranges(edges.first[sections], counts)
    starts, ends = edges.starts[chosen], edges.ends[chosen]
    left, bottom, right, top = boxes[positions].T
    reaches = (np.maximum(starts.real, ends.real) >= left) & (np.minimum(starts.real, ends.real) <= right)
    reaches &= (np.maximum(starts.imag, ends.imag) >= bottom) & (np.minimum(starts.imag, ends.imag) <= top)
    return positions[reaches], chosen[reaches]


def _compare(edges: _Edges, own: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For pairs of edges: the length that they share, and whether they show that their buildings overlap."""
    origins = edges.starts[own]
    spans = edges.ends[own] - origins
    lengths = np.abs(spans)
    # Turned so that the own edge runs from 0 along the real axis. The imaginary part is then the distance from it.
    turns = spans.conj() / lengths
    starts, ends = (edges.starts[other] - origins) * turns, (edges.ends[other] - origins) * turns
    steps = ends - starts
    low = np.minimum(starts.real, ends.real).clip(min=0)
    high = np.minimum(np.maximum(starts.real, ends.real), lengths)
    with np.errstate(divide="ignore", invalid="ignore"):
        slopes = steps.imag / steps.real
        widest_gaps = np.maximum(*(np.abs(starts.imag + slopes * (end - starts.real)) for end in (low, high)))
        crossings = starts.real - starts.imag * steps.real / steps.imag
    run_along = (high > low) & (widest_gaps <= TOLERANCE) & (np.abs(steps.real) >= _LEAST_COSINE * np.abs(steps))
    # The two sides of a shared wall run in opposite directions. Running the same way, both have the same ground.
    shared = np.where(run_along & (steps.real < 0), high - low, 0)
    doubled = run_along & (steps.real > 0) & (high - low > TOLERANCE)
    reaches_inside = (np.maximum(starts.imag, ends.imag) > TOLERANCE) & (np.minimum(starts.imag, ends.imag) <= 0)
    cuts_through = reaches_inside & (crossings > TOLERANCE) & (crossings < lengths - TOLERANCE)
    return shared, doubled | cuts_through
