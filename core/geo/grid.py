"""Pixel grids and rectangles on them. Nothing here opens a file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import gcd

import numpy as np

from ..arithmetic import divide_up, round_up
from ..language import tr

TILE = 256  # the side, in pixels, of a tile in the GeoTIFFs that Landsight writes
WINDOW_PIXELS = 2**20  # about how many pixels are read and processed at a time
# A file's larger blocks are read in parts, to bound the memory of a window.
_MAX_BLOCK_SIDE = 2048
# Two grids share their pixels if their corners agree to within this fraction of a pixel.
_ALIGNMENT_TOLERANCE = 0.01
# Steps of this share of a sequence, the golden ratio, visit its parts most evenly.
_GOLDEN_SHARE = 0.618

Bounds = tuple[float, float, float, float]  # x min, y min, x max, y max


@dataclass(frozen=True)
class Window:
    """A rectangle of pixels. Rows and columns count from 0 at the grid's top left."""

    top: int
    left: int
    height: int
    width: int

    @property
    def bottom(self) -> int:
        """The first row below the window."""
        return self.top + self.height

    @property
    def right(self) -> int:
        """The first column to the right of the window."""
        return self.left + self.width

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of an array that covers the window."""
        return self.height, self.width

    def intersection(self, other: Window) -> Window | None:
        """The pixels that both windows hold, or None if they share none.

        >>> Window(0, 0, 4, 4).intersection(Window(2, 3, 5, 5))
        Window(top=2, left=3, height=2, width=1)
        """
        top, left = max(self.top, other.top), max(self.left, other.left)
        bottom, right = min(self.bottom, other.bottom), min(self.right, other.right)
        return Window(top, left, bottom - top, right - left) if bottom > top and right > left else None

    def moved(self, down: int, across: int) -> Window:
        """The same rectangle, some rows further down and some columns further right."""
        return Window(self.top + down, self.left + across, self.height, self.width)

    def within(self, outer: Window) -> tuple[slice, slice]:
        """The slices of rows and columns where this window lies in an array that covers `outer`."""
        return (
            slice(self.top - outer.top, self.bottom - outer.top),
            slice(self.left - outer.left, self.right - outer.left),
        )

    def meets(self, boxes: np.ndarray) -> np.ndarray:
        """Tells which boxes overlap the window. `boxes` is (n, 4): left, top, right and bottom, in pixels."""
        left, top, right, bottom = boxes.T
        return (left < self.right) & (right > self.left) & (top < self.bottom) & (bottom > self.top)


@dataclass(frozen=True)
class Grid:
    """The size of a raster and its place on the map.

    The transform (x0, a, b, y0, c, d) gives x = x0 + a * column + b * row and y = y0 + c * column + d * row.
    """

    height: int
    width: int
    transform: tuple[float, ...]  # in GDAL's order
    crs: str = ""  # WKT; empty when unknown

    @property
    def whole(self) -> Window:
        """The window of all the pixels."""
        return Window(0, 0, self.height, self.width)

    def to_world(self, columns: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turns columns and rows into map coordinates x and y. Whole numbers are pixel corners.

        >>> x, y = Grid(4, 4, (100, 2, 0, 50, 0, -2)).to_world(np.array([0.5]), np.array([1.5]))
        >>> x.tolist(), y.tolist()
        ([101.0], [47.0])
        """
        x0, a, b, y0, c, d = self.transform
        return x0 + a * columns + b * rows, y0 + c * columns + d * rows

    def to_pixels(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turns map coordinates into fractional columns and rows. This is the inverse of `to_world`."""
        x0, a, b, y0, c, d = self.transform
        if b == 0 and c == 0:
            return (x - x0) / a, (y - y0) / d
        determinant = a * d - b * c
        return (d * (x - x0) - b * (y - y0)) / determinant, (a * (y - y0) - c * (x - x0)) / determinant

    def corners(self) -> tuple[np.ndarray, np.ndarray]:
        """The x and the y of the four corners, from the top left by way of the top right."""
        return self.to_world(*self._corner_pixels())

    def _corner_pixels(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array([0, self.width, self.width, 0]), np.array([0, 0, self.height, self.height])

    def bounds(self) -> Bounds:
        """The smallest upright rectangle, in map coordinates, that holds the grid."""
        x, y = self.corners()
        return float(x.min()), float(y.min()), float(x.max()), float(y.max())

    def covering(self, bounds: Bounds) -> Window | None:
        """The pixels that a rectangle in this grid's CRS may touch, or None if it lies outside."""
        left, bottom, right, top = bounds
        columns, rows = self.to_pixels(np.array([left, right, right, left]), np.array([top, top, bottom, bottom]))
        first_row, first_column = int(np.floor(rows.min())), int(np.floor(columns.min()))
        height = int(rows.max()) + 1 - first_row
        width = int(columns.max()) + 1 - first_column
        return Window(first_row, first_column, height, width).intersection(self.whole)

    def cut(self, window: Window) -> Grid:
        """The grid of one window of this grid."""
        x, y = self.to_world(np.array(window.left), np.array(window.top))
        _, a, b, _, c, d = self.transform
        return Grid(window.height, window.width, (float(x), a, b, float(y), c, d), self.crs)

    def resized(self, height: int, width: int) -> Grid:
        """A grid of the same ground in another number of pixels."""
        x0, a, b, y0, c, d = self.transform
        across, down = self.width / width, self.height / height
        return replace(self, height=height, width=width, transform=(x0, a * across, b * down, y0, c * across, d * down))

    def offset_in(self, other: Grid) -> tuple[int, int] | None:
        """The row and column of this grid's first pixel in `other`, or None if the two do not share their pixels."""
        columns, rows = other.to_pixels(*self.corners())
        top, left = round(rows[0]), round(columns[0])
        own_columns, own_rows = self._corner_pixels()
        misfit = np.abs([columns - (left + own_columns), rows - (top + own_rows)]).max()
        return (top, left) if misfit < _ALIGNMENT_TOLERANCE else None


def split(area: Window, height: int, width: int) -> list[Window]:
    """Cuts an area into windows, row by row. The cuts are at multiples of the size, so as to follow a file's blocks.

    >>> [(window.left, window.width) for window in split(Window(0, 3, 4, 6), 4, 4)]
    [(3, 1), (4, 4), (8, 1)]
    """
    windows = []
    for top in range(area.top // height * height, area.bottom, height):
        for left in range(area.left // width * width, area.right, width):
            window = Window(top, left, height, width).intersection(area)
            if window is not None:
                windows.append(window)
    return windows


def spread(area: Window, side: int) -> Iterator[Window]:
    """Yields square chips that cover an area, in an order whose first few are spread over all of it.

    The last chips of a row or a column are moved back, so that they end at the area's edge.

    >>> [chip.left for chip in spread(Window(0, 0, 10, 45), 10)]
    [20, 0, 30, 10, 35]
    """
    across = divide_up(area.width, side)
    count = across * divide_up(area.height, side)
    height, width = min(side, area.height), min(side, area.width)
    # A step that shares no factor with the count reaches every chip exactly once.
    step = int(count * _GOLDEN_SHARE) or 1
    while gcd(step, count) != 1:
        step += 1
    for index in range(count):
        row, column = divmod((count // 2 + index * step) % count, across)
        top = min(row * side, area.height - height)
        left = min(column * side, area.width - width)
        yield Window(area.top + top, area.left + left, height, width)


def window_shape(block: tuple[int, int], width: int) -> tuple[int, int]:
    """The height and width of the windows in which to read a raster: about a megapixel of whole blocks.

    `block` is the height and width of the file's blocks, and `width` is that of the raster.

    >>> window_shape((256, 256), 10_000), window_shape((1, 10_000), 10_000)
    ((512, 2048), (64, 10000))
    """
    block_height, block_width = block
    if block_width >= width and block_height < TILE:
        # A strip is decoded whole, so windows span the width, in heights that add up to output tiles.
        power_of_two = 2 ** np.floor(np.log2(WINDOW_PIXELS / width))
        return int(np.clip(power_of_two, 1, 4 * TILE)), width
    height = max(round_up(min(block_height, _MAX_BLOCK_SIDE), TILE), 2 * TILE)
    width_step = round_up(min(block_width, _MAX_BLOCK_SIDE), TILE)
    return height, max(WINDOW_PIXELS // height // width_step, 1) * width_step


def extent_text(bounds: Bounds) -> str:
    """Describes a rectangle for a message."""
    left, bottom, right, top = bounds
    return tr(
        "x {left:.9g} to {right:.9g}, y {bottom:.9g} to {top:.9g}", left=left, right=right, bottom=bottom, top=top
    )
