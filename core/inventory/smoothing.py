"""Takes the stairs of pixels out of arcs. An arc keeps its two ends, and the area on each side of it."""

from __future__ import annotations

import numpy as np
import shapely

from ..arithmetic import owners_of, ranges, ratio
from .borders import Lines


def smoothed(stairs: Lines, tolerances: np.ndarray) -> Lines:
    """Simplifies lines along the sides of pixels, each with its tolerance in pixels. With 0, a line stays as it is.

    So does a line whose area cannot be kept by a small move.

    >>> stairs = Lines(np.array([[0, 0], [2, 0], [2, 1], [4, 1]]), counts=np.array([4]))
    >>> smoothed(stairs, np.array([1.0])).points.tolist()
    [[0.0, 0.0], [4.0, 1.0]]
    """
    if not tolerances.any():
        return Lines(stairs.points.astype(float), stairs.counts)
    steps = _through_steps(stairs)
    shapes = shapely.linestrings(steps.points, indices=owners_of(steps.counts))
    shapes = shapely.simplify(shapes, tolerances, preserve_topology=False)
    simple = Lines(shapely.get_coordinates(shapes), shapely.get_num_coordinates(shapes))
    fitted, moves = _with_areas(simple, chord_areas(stairs))

    is_fit = (tolerances > 0) & (np.abs(moves) <= tolerances)
    firsts = np.where(is_fit, fitted.firsts, stairs.firsts + len(fitted.points))
    counts = np.where(is_fit, fitted.counts, stairs.counts)
    return Lines(np.concatenate([fitted.points, stairs.points]).take(ranges(firsts, counts), axis=0), counts)


def chord_areas(lines: Lines) -> np.ndarray:
    """The signed area between each line and the straight way back from its end to its start."""
    offsets = _from_start(lines)
    return _cross_sums(offsets, offsets, lines)


def _from_start(lines: Lines) -> np.ndarray:
    """Each point as seen from the first point of its line."""
    return np.asarray(lines.points - np.repeat(lines.points[lines.firsts], lines.counts, axis=0), float)


def _cross_sums(first: np.ndarray, second: np.ndarray, lines: Lines) -> np.ndarray:
    """The shoelace formula for each line, between each vector of `first` and the next one of `second`.

    Both must be zero at the start of each line, so that nothing is counted from one line to the next.
    """
    following = np.roll(second, -1, axis=0)
    return np.add.reduceat(first[:, 0] * following[:, 1] - first[:, 1] * following[:, 0], lines.firsts) / 2


def _through_steps(stairs: Lines) -> Lines:
    """Replaces each step of one pixel by its middle, where the true border passes. Other corners stay."""
    points = stairs.points
    following = np.roll(points, -1, axis=0)
    across, down = np.abs(following - points).T
    begins_step = across + down == 1
    begins_step[stairs.lasts] = False
    keeps_corner = ~begins_step & ~np.roll(begins_step, 1)
    keeps_corner[stairs.firsts] = keeps_corner[stairs.lasts] = True

    candidates = np.stack([points, (points + following) / 2], axis=1).reshape(-1, 2)
    kept = np.column_stack([keeps_corner, begins_step]).ravel()
    return Lines(candidates[kept], np.add.reduceat(kept, 2 * stairs.firsts, dtype=np.int64))


def _with_areas(lines: Lines, areas: np.ndarray) -> tuple[Lines, np.ndarray]:
    """Moves the inner points of each line sideways, all equally far, until it has the given chord area.

    Simplifying cuts off bends, and would so shrink every small stand. Also returns how far each line's points moved,
    which is NaN where there is no solution.
    """
    surplus = chord_areas(lines) - areas
    needs_point = (lines.counts == 2) & (surplus != 0)
    ends = lines.lasts[needs_point]
    middles = (lines.points[ends - 1] + lines.points[ends]) / 2
    lines = Lines(np.insert(lines.points, ends, middles, axis=0), lines.counts + needs_point)

    across, down = (np.roll(lines.points, -1, axis=0) - np.roll(lines.points, 1, axis=0)).T
    normals = np.nan_to_num(ratio(np.column_stack([down, -across]), np.hypot(across, down)[:, None]))
    normals[lines.firsts] = normals[lines.lasts] = 0

    # After a move of m, the surplus is surplus + linear * m + square * m². The root nearest to 0 is wanted.
    offsets = _from_start(lines)
    linear = _cross_sums(offsets, normals, lines) + _cross_sums(normals, offsets, lines)
    square = _cross_sums(normals, normals, lines)
    with np.errstate(invalid="ignore"):
        moves = np.where(surplus == 0, 0, ratio(-2 * surplus, linear + np.sqrt(linear**2 - 4 * square * surplus)))
        points = lines.points + normals * np.repeat(moves, lines.counts)[:, None]
    return Lines(points, lines.counts), moves
