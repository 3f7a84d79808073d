"""Remembers where blocks fall in a thumbnail, so that it can be coloured once they are classified."""

from __future__ import annotations

import numpy as np
import shapely

from ..arithmetic import ranges
from ..geo.grid import Bounds, Grid
from ..geo.ground import spatial_reference
from ..geo.scanline import Outlines

SIDE = 900


class Sketch:
    def __init__(self, bounds: Bounds, crs: str) -> None:
        left, bottom, right, top = bounds
        squeeze = (
            float(np.cos(np.radians((bottom + top) / 2))) if crs and spatial_reference(crs).IsGeographic() else 1.0
        )
        step = max((right - left) * squeeze, top - bottom, 1e-9) / SIDE
        margin, across = 8, step / squeeze
        shape = int((top - bottom) / step) + 2 * margin, int((right - left) / across) + 2 * margin
        self._grid = Grid(*shape, (left - margin * across, across, 0, top + margin * step, 0, -step))
        self._owners, self._count = np.full(shape, -1), 0

    def add(self, geometries: np.ndarray) -> None:
        boxes = shapely.bounds(geometries)
        placed = np.flatnonzero(np.isfinite(boxes).all(1))
        columns, rows = np.array(self._grid.to_pixels(*boxes[placed].reshape(-1, 2, 2).mean(1).T)).astype(int)
        # A dot for points, and for blocks too small to hold a pixel.
        radius = 5 * (shapely.get_dimensions(geometries[placed]) == 0).any()
        for down, across in np.argwhere(
            np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) <= radius + 0.3
        ):
            spot = (
                (rows + down - radius).clip(0, self._grid.height - 1),
                (columns + across - radius).clip(0, self._grid.width - 1),
            )
            self._owners[spot] = placed + self._count
        spans = Outlines.of(geometries, self._grid, self._count).spans(self._grid.whole)
        lengths = spans.ends - spans.starts
        self._owners.reshape(-1)[ranges(spans.starts, lengths)] = np.repeat(spans.owners, lengths)
        self._count += len(geometries)

    def coloured(self, clusters: np.ndarray) -> np.ndarray:
        return np.append(clusters, -1)[self._owners]
