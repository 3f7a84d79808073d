"""Finds the walls that buildings share, on arrays of their edges. Coordinates are in metres.

Two walls are shared where they run along each other within a small tolerance. So the gaps and overlaps of a few
centimetres that digitising and reprojection leave do not set buildings apart.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import shapely

from ..arithmetic import portions, ranges
from ..geo.geometry import polygon_parts
from ..progress import Progress

TOLERANCE = 0.1
_LEAST_COSINE = 0.95  # between two walls that run along each other: about 18 degrees
# Pairs of buildings, and then pairs of their edges, are compared in portions of about this many edges.
_EDGES_AT_ONCE = 200_000


class Contacts(NamedTuple):
    """How the buildings of each pair meet."""

    shared: np.ndarray  # the length of their common walls
    may_overlap: np.ndarray  # whether they may share ground beyond the tolerance


class _Edges(NamedTuple):
    """The edges of some buildings, with the inside on their left. Points are complex numbers, x + iy."""

    starts: np.ndarray
    ends: np.ndarray
    first: np.ndarray  # for each building, the index of its first edge
    counts: np.ndarray  # and how many it has


def close_pairs(buildings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the pairs of buildings whose boxes come within the tolerance. Each pair is given once."""
    first, second = shapely.STRtree(buildings).query(shapely.box(*_reach(buildings).T))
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
    boxes = _reach(buildings[used])
    shared = np.zeros(len(first))
    may_overlap = _is_inside(boxes[first], boxes[second]) | _is_inside(boxes[second], boxes[first])
    for part in portions(edges.counts[first] + edges.counts[second], _EDGES_AT_ONCE):
        own_pair, own_edge = _edges_in_boxes(edges, first[part], boxes[second[part]])
        other_pair, other_edge = _edges_in_boxes(edges, second[part], boxes[first[part]])
        # Each of a pair's own edges is compared with all of its other edges.
        other_counts = np.bincount(other_pair, minlength=part.stop - part.start)
        other_starts = np.cumsum(other_counts) - other_counts
        for some in portions(other_counts[own_pair], _EDGES_AT_ONCE):
            counts = other_counts[own_pair[some]]
            others = other_edge[ranges(other_starts[own_pair[some]], counts)]
            pairs = np.repeat(own_pair[some], counts)
            lengths, overlapping = _compare(edges, np.repeat(own_edge[some], counts), others)
            shared[part] += np.bincount(pairs, lengths, len(other_counts))
            may_overlap[part.start + pairs[overlapping]] = True
            progress.report(part.stop / len(first))
    return Contacts(shared, may_overlap)


def _reach(buildings: np.ndarray) -> np.ndarray:
    """Each building's box, widened by the tolerance."""
    return np.asarray(shapely.bounds(buildings) + TOLERANCE * np.array([-1, -1, 1, 1]))


def _is_inside(inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
    return np.asarray(((inner[:, :2] >= outer[:, :2]) & (inner[:, 2:] <= outer[:, 2:])).all(axis=1))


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
    return _Edges(
        starts=np.where(is_reversed, ends, starts),
        ends=np.where(is_reversed, starts, ends),
        first=np.cumsum(counts) - counts,
        counts=counts,
    )


def _edges_in_boxes(edges: _Edges, buildings: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those edges of each building that may reach the box beside it: the position in `buildings`, and the edge."""
    counts = edges.counts[buildings]
    positions = np.repeat(np.arange(len(buildings)), counts)
    chosen = ranges(edges.first[buildings], counts)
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
