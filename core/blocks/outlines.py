"""What the classifiers take from the blocks' geometries: where they lie, their size and shape, and some examples."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely

from ..arithmetic import divide_up, ratio
from ..geo.features import Features
from ..geo.ground import square_metres_per_unit
from .thumbnail import Thumbnail, x_scale_of

# The report's examples are chosen among at most this many blocks, whose geometries are kept in memory.
_MOST_EXAMPLES_KEPT = 20_000
_ID_FIELDS = ("block", "id", "fid", "name")


class Example(NamedTuple):
    """A block that a report may show."""

    label: str  # by which the user can find it in the layer
    shape: shapely.Geometry | None


def measure_outlines(geometries: np.ndarray, blocks: Features) -> np.ndarray:
    """A row for each block: the x and y of its middle, its square metres and its compactness, or NaN where unknown.

    The x is scaled, so that a step in it is as long on the ground as one in y. A disc has a compactness of 1.
    """
    middles = shapely.bounds(geometries).reshape(-1, 2, 2).mean(axis=1)
    areas = shapely.area(geometries)
    has_area = areas > 0
    square_metres = np.full(len(areas), np.nan)
    square_metres[has_area] = areas[has_area] * square_metres_per_unit(middles[has_area], blocks.crs)
    x_scale = x_scale_of(blocks.bounds, blocks.crs) if blocks.bounds else 1.0
    if x_scale != 1:
        geometries = shapely.transform(geometries, lambda points: points * (x_scale, 1))
    compactness = ratio(4 * np.pi * areas * x_scale, shapely.length(geometries) ** 2)
    return np.column_stack([middles * (x_scale, 1), square_metres, compactness])


class Sketches:
    """Gathers what a report draws, while the blocks are read: a small map, and evenly spread examples."""

    def __init__(self, blocks: Features) -> None:
        self.thumbnail = Thumbnail(blocks.bounds, blocks.crs) if blocks.bounds else None
        self.x_scale = x_scale_of(blocks.bounds, blocks.crs) if blocks.bounds else 1.0
        self.id_field = next(filter(None, map(blocks.find_field, _ID_FIELDS)), "")
        self.examples: dict[int, Example] = {}  # by the block's position in the layer
        self._step = max(divide_up(blocks.count, _MOST_EXAMPLES_KEPT), 1)
        self._count = 0

    def add(self, geometries: np.ndarray, ids: Sequence[Any] | None) -> None:
        """Takes the next blocks, with the values of `id_field` if the layer has one."""
        if self.thumbnail:
            self.thumbnail.add(geometries)
        for index in range(-self._count % self._step, len(geometries), self._step):
            position = self._count + index
            label = f"{self.id_field} {ids[index]}" if ids and ids[index] is not None else f"#{position + 1}"
            if len(self.examples) < _MOST_EXAMPLES_KEPT:
                self.examples[position] = Example(label, geometries[index])
        self._count += len(geometries)
