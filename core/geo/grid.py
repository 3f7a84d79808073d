"""Pixel grids and rectangles on them. Nothing here opens a file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import gcd

import numpy as np

TILE = 256  # of written GeoTIFFs
WINDOW_PIXELS = 1 << 20

Bounds = tuple[float, float, float, float]  # x min, y min, x max, y max


@dataclass(frozen=True)
class Window:
    top: int
    left: int
    height: int
    width: int

    @property
    def bottom(self) -> int:
        return self.top + self.height

    @property
    def right(self) -> int:
        return self.left + self.width

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    def intersection(self, other: Window) -> Window | None:
        top, left = max(self.top, other.top), max(self.left, other.left)
        bottom, right = min(self.bottom, other.bottom), min(self.right, other.right)
        return Window(top, left, bottom - top, right - left) if bottom > top and right > left else None

    def within(self, outer: Window) -> tuple[slice, slice]:
        """Where this window lies in an array that covers `outer`."""
        return (
            slice(self.top - outer.top, self.bottom - outer.top),
            slice(self.left - outer.left, self.right - outer.left),
        )

    def meets(self, boxes: np.ndarray) -> np.ndarray:
        """For rows of (left, top, right, bottom) in pixels."""
        left, top, right, bottom = boxes.T
        return (left < self.right) & (right > self.left) & (top < self.bottom) & (bottom > self.top)


@dataclass(frozen=True)
class Grid:
    height: int
    width: int
    transform: tuple[float, ...]  # in GDAL's order
    crs: str = ""  # WKT; empty when unknown

    @property
    def whole(self) -> Window:
        return Window(0, 0, self.height, self.width)

    def to_world(self, columns: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whole numbers are pixel corners."""
        x0, a, b, y0, c, d = self.transform
        return x0 + a * columns + b * rows, y0 + c * columns + d * rows

    def to_pixels(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fractional columns and rows."""
        x0, a, b, y0, c, d = self.transform
        if b == 0 and c == 0:
            return (x - x0) / a, (y - y0) / d
        determinant = a * d - b * c
        return (d * (x - x0) - b * (y - y0)) / determinant, (a * (y - y0) - c * (x - x0)) / determinant

    def corners(self) -> tuple[np.ndarray, np.ndarray]:
        return self.to_world(np.array([0, 1, 1, 0]) * self.width, np.array([0, 0, 1, 1]) * self.height)

    def bounds(self) -> Bounds:
        x, y = self.corners()
        return float(x.min()), float(y.min()), float(x.max()), float(y.max())

    def covering(self, bounds: Bounds) -> Window | None:
        """The pixels that a rectangle in this grid's CRS may touch."""
        left, bottom, right, top = bounds
        columns, rows = self.to_pixels(np.array([left, right, right, left]), np.array([top, top, bottom, bottom]))
        first_row, first_column = int(np.floor(rows.min())), int(np.floor(columns.min()))
        size = int(rows.max()) + 1 - first_row, int(columns.max()) + 1 - first_column
        return Window(first_row, first_column, *size).intersection(self.whole)

    def cut(self, window: Window) -> Grid:
        x, y = self.to_world(np.array(window.left), np.array(window.top))
        _, a, b, _, c, d = self.transform
        return Grid(window.height, window.width, (float(x), a, b, float(y), c, d), self.crs)

    def resized(self, height: int, width: int) -> Grid:
        """The same ground in another number of pixels."""
        x0, a, b, y0, c, d = self.transform
        across, down = self.width / width, self.height / height
        return replace(self, height=height, width=width, transform=(x0, a * across, b * down, y0, c * across, d * down))

    def offset_in(self, other: Grid) -> tuple[int, int] | None:
        """The row and column of this grid's first pixel in `other`, if the two share their pixels."""
        columns, rows = other.to_pixels(*self.corners())
        top, left = round(rows[0]), round(columns[0])
        expected = left + np.array([0, 1, 1, 0]) * self.width, top + np.array([0, 0, 1, 1]) * self.height
        return (top, left) if np.abs(np.array([columns, rows]) - expected).max() < 0.01 else None


def split(area: Window, height: int, width: int) -> list[Window]:
    """Row by row, cut at multiples of the size so that windows follow a file's blocks."""
    cells = (
        Window(top, left, height, width).intersection(area)
        for top in range(area.top // height * height, area.bottom, height)
        for left in range(area.left // width * width, area.right, width)
    )
    return [cell for cell in cells if cell is not None]


def spread(area: Window, side: int) -> Iterator[Window]:
    """Square chips that cover an area, in an order whose first few are spread over all of it."""
    across = -(-area.width // side)
    count = across * -(-area.height // side)
    height, width = min(side, area.height), min(side, area.width)
    step = next(step for step in range(int(count * 0.618) or 1, 2 * count + 2) if gcd(step, count) == 1)
    for index in range(count):
        row, column = divmod((count // 2 + index * step) % count, across)
        top, left = min(row * side, area.height - height), min(column * side, area.width - width)
        yield Window(area.top + top, area.left + left, height, width)


def window_shape(block: tuple[int, int], width: int) -> tuple[int, int]:
    """About a megapixel of whole input blocks."""
    if block[1] >= width and block[0] < TILE:
        # A strip is decoded whole, so windows span the width, in heights that add up to output tiles.
        return int(np.clip(2 ** np.floor(np.log2(WINDOW_PIXELS / width)), 1, 4 * TILE)), width
    height, across = (-(-min(side, 2048) // TILE) * TILE for side in block)
    height = max(height, 2 * TILE)
    return height, max(WINDOW_PIXELS // height // across, 1) * across


def extent_text(bounds: Bounds) -> str:
    return "x {0:.9g} to {2:.9g}, y {1:.9g} to {3:.9g}".format(*bounds)
