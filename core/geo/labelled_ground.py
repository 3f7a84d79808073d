"""Outlines the labelled pixels that a model saw, as the text that it keeps about its learnt ground.

The outline always covers those pixels. It follows them closely for as long as the text stays small. Beyond that, it is
drawn in ever larger squares.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import count

import numpy as np
import shapely

from .grid import Grid
from .ground import same_crs
from .learnt_ground import ground_as_text, ground_from_text

# The text is copied into every map that the model makes.
MAX_TEXT_LENGTH = 30_000
# A map with finer pixels than the model's has pixels of the same polygons just outside the model's labelled pixels.
_MARGIN_PIXELS = 1
# These three bound the time and the memory: the rectangles of one mask, the vertices in memory, and the squares along
# the edge of an outline.
_MAX_RECTANGLES = 2000
_MAX_VERTICES = 200_000
_MAX_SQUARES = 16_000
# Straight edges curve in another CRS, so none is longer than this share of the ground's extent.
_LONGEST_EDGE = 1 / 64
# Squares are tested without this share of their side, so that ground which only touches one does not claim it.
_TOUCH = 1e-6
_QUARTERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


def learnt_ground(labelled: Iterable[tuple[Grid, np.ndarray]], earlier: str = "") -> str:
    """The text for `Description.learnt_ground`.

    `labelled` yields grids, each with a (rows, columns) mask of its labelled pixels. They may overlap and differ in
    their CRS. `earlier` is the text of the model that this one starts from.
    """
    shapes_by_crs: dict[str, list[shapely.Geometry]] = {}
    vertices = 0

    def add(crs: str, shape: shapely.Geometry) -> None:
        known = next((known for known in shapes_by_crs if same_crs(known, crs)), crs)
        shapes_by_crs.setdefault(known, []).append(shape)

    for crs, shape in ground_from_text(earlier):
        add(crs, shape)
    for grid, mask in labelled:
        if not mask.any():
            continue
        shape = _outline(grid, mask)
        add(grid.crs, shape)
        vertices += shapely.get_num_coordinates(shape)
        if vertices > _MAX_VERTICES:
            for shapes in shapes_by_crs.values():
                shapes[:] = [_in_squares(_joined(shapes), _MAX_SQUARES)]
            vertices = 0
    return _small_text({crs: _joined(shapes) for crs, shapes in shapes_by_crs.items()})


def _outline(grid: Grid, mask: np.ndarray) -> shapely.Geometry:
    """Polygons round the true pixels of a mask, in map coordinates."""
    height, width = mask.shape
    side = 1
    while len(rectangles := _rectangles(mask)) > _MAX_RECTANGLES:
        padded = np.pad(mask, [(0, mask.shape[0] % 2), (0, mask.shape[1] % 2)])
        mask = padded[::2, ::2] | padded[::2, 1::2] | padded[1::2, ::2] | padded[1::2, 1::2]
        side *= 2
    edges = np.minimum(rectangles * side, [width, height, width, height])
    left, top = (edges[:, :2] - _MARGIN_PIXELS).T
    right, bottom = (edges[:, 2:] + _MARGIN_PIXELS).T
    in_pixels = _joined(shapely.box(left, top, right, bottom))
    return shapely.transform(in_pixels, lambda points: np.column_stack(grid.to_world(*points.T)))


def _rectangles(mask: np.ndarray) -> np.ndarray:
    """The true pixels of a mask as (n, 4) rectangles: left, top, right and bottom.

    >>> _rectangles(np.array([[0, 1, 1], [0, 1, 1], [1, 0, 0]], bool)).tolist()
    [[1, 0, 3, 2], [0, 2, 1, 3]]
    """
    tops = np.flatnonzero(np.append(True, (mask[1:] != mask[:-1]).any(1)))
    bottoms = np.append(tops[1:], len(mask))
    rows, columns = np.nonzero(np.diff(mask[tops], axis=1, prepend=False, append=False))
    # In each row, the changes pair up as the start and the end of a run.
    rows = rows[::2]
    return np.column_stack([columns[::2], tops[rows], columns[1::2], bottoms[rows]])


def _joined(shapes: Iterable[shapely.Geometry]) -> shapely.Geometry:
    """The union of polygons, without the vertices that lie on straight edges."""
    return shapely.simplify(shapely.union_all(list(shapes)), 0)


def _small_text(grounds: dict[str, shapely.Geometry]) -> str:
    """Writes the ground of each CRS. The most intricate is coarsened, until the text is short enough."""
    squares = dict.fromkeys(grounds, _MAX_SQUARES)
    while True:
        text = ground_as_text((crs, _with_short_edges(ground)) for crs, ground in grounds.items())
        reducible = [crs for crs in grounds if squares[crs] > len(_QUARTERS)]
        if len(text) <= MAX_TEXT_LENGTH or not reducible:
            return text
        crs = max(reducible, key=lambda crs: shapely.get_num_coordinates(grounds[crs]))
        grounds[crs] = _in_squares(grounds[crs], squares[crs])
        squares[crs] //= 2


def _with_short_edges(ground: shapely.Geometry) -> shapely.Geometry:
    return shapely.segmentize(ground, _extent(ground) * _LONGEST_EDGE)


def _extent(ground: shapely.Geometry) -> float:
    left, bottom, right, top = ground.bounds
    return float(max(right - left, top - bottom))


def _in_squares(ground: shapely.Geometry, most: int) -> shapely.Geometry:
    """Covers polygons with squares, which are quartered along the edges for as long as there are at most `most`.

    The sides are powers of two, so that covering a cover again does not make it grow, and so that the text is short.
    """
    polygons = shapely.get_parts(ground)
    first_side = 2 ** np.ceil(np.log2(_extent(ground)))
    places = np.floor(np.array(ground.bounds[:2]) / first_side) + _QUARTERS
    inside = []
    on_edge = _squares(places, first_side)
    for level in count():
        side = first_side / 2**level
        tree = shapely.STRtree(_squares(places, side, inset=_TOUCH))
        _, covered = tree.query(polygons, "covers")
        _, met = tree.query(polygons, "intersects")
        edge = np.setdiff1d(met, covered)
        if len(edge) > most:
            break
        inside.append(_squares(places[covered], side))
        on_edge = _squares(places[edge], side)
        if not len(edge):
            break
        places = (2 * places[edge, None] + _QUARTERS).reshape(-1, 2)
    return _joined(np.concatenate([*inside, on_edge]))


def _squares(places: np.ndarray, side: float, inset: float = 0.0) -> np.ndarray:
    """The squares whose lower left corners lie at (n, 2) multiples of `side`."""
    return np.asarray(shapely.box(*((places + inset) * side).T, *((places + 1 - inset) * side).T))
