"""Brings a network's coarse output to the size of its tile."""

from __future__ import annotations

import numpy as np

from .signature import InputSpec, OutputSpec


def has_aligned_corners(input_spec: InputSpec, output_spec: OutputSpec) -> bool:
    """Whether the first and last coarse cells lie on the first and last pixels, as DeepLab's 65 do on 513.

    Otherwise each cell covers an equal share of the tile.
    """
    shrink = output_spec.shrink
    sides = (input_spec.height, input_spec.width)
    return shrink > 1 and shrink % 1 == 0 and all(side and side % shrink == 1 for side in sides)


def repeated(labels: np.ndarray, shape: tuple[int, ...], corners: bool) -> np.ndarray:
    """Enlarges the last two axes of labels to `shape`: each pixel takes the nearest label."""
    for axis, length in zip((-2, -1), shape, strict=True):
        nearest = np.floor(_positions(labels.shape[axis], length, corners) + 0.5)
        labels = labels.take(nearest.astype(np.intp), axis)
    return labels


def interpolated(scores: np.ndarray, shape: tuple[int, ...], corners: bool) -> np.ndarray:
    """Enlarges the last two axes of scores to `shape` bilinearly, as the networks' own software does.

    >>> interpolated(np.array([[0.0, 4.0]]), (1, 4), corners=False).tolist()
    [[0.0, 1.0, 3.0, 4.0]]
    """
    result = np.empty((*scores.shape[:-2], *shape), np.float32)
    # One plane at a time, so that a model with many classes needs no more memory than its result.
    for index in np.ndindex(scores.shape[:-2]):
        wide = _rows_interpolated(scores[index].astype(np.float32).T, shape[1], corners).T
        result[index] = _rows_interpolated(np.ascontiguousarray(wide), shape[0], corners)
    return result


def _rows_interpolated(plane: np.ndarray, rows: int, corners: bool) -> np.ndarray:
    positions = _positions(len(plane), rows, corners)
    above = positions.astype(np.intp)
    steps = np.diff(plane, axis=0, append=plane[-1:])
    return plane[above] + steps[above] * (positions - above).astype(np.float32)[:, None]


def _positions(coarse: int, fine: int, corners: bool) -> np.ndarray:
    """Where the centre of each pixel lies among the centres of the coarse cells."""
    if corners:
        return np.linspace(0, coarse - 1, fine)
    return ((np.arange(fine) + 0.5) * coarse / fine - 0.5).clip(0, coarse - 1)
