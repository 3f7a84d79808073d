"""The rectangle to which a run is limited, and the pixels of a raster that it covers."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..errors import LandsightError
from ..geo.grid import Bounds, Grid, Window, extent_text
from ..geo.ground import transform_bounds
from ..language import tr
from .raster import Raster

# In pixels. An edge that was typed or transformed onto a pixel's border must not bring in the next row.
_ON_THE_BORDER = 1e-3


@dataclass(frozen=True)
class Extent:
    """A rectangle in any CRS."""

    bounds: Bounds
    crs: str = ""  # empty: that of the raster to which it is applied

    def window_in(self, grid: Grid, name: str) -> Window:
        """The smallest window of a grid that holds the extent's part of it. `name` is for the error if there is none.

        >>> Extent((2.5, -4, 6, -1)).window_in(Grid(10, 10, (0, 1, 0, 0, 0, -1)), "image")
        Window(top=1, left=2, height=3, width=4)
        """
        # QGIS draws a raster without a CRS at its plain coordinates, whatever the project's CRS.
        crs = self.crs if self.crs and grid.crs else grid.crs
        outline = transform_bounds(grid.bounds(), grid.crs, crs)
        bounds = transform_bounds(self._near(outline), crs, grid.crs)
        window = _window_round(bounds, grid) if bounds else None
        if window is None:
            raise LandsightError(
                tr(
                    "EXTENT ({extent}) lies outside {name} ({image_extent}). Draw it on the image, or give its CRS "
                    "after the numbers, as in '127.1,127.2,37.4,37.5 [EPSG:4326]'.",
                    extent=extent_text(self.bounds),
                    name=name,
                    image_extent=extent_text(outline or grid.bounds()),
                )
            )
        return window

    def _near(self, outline: Bounds | None) -> Bounds:
        """The extent without its parts far from an outline, as a worldwide one has no sound shape in a local CRS."""
        if outline is None:
            return self.bounds
        low, high = np.array(outline[:2]), np.array(outline[2:])
        reach = high - low
        left, bottom, right, top = np.clip(np.reshape(self.bounds, (2, 2)), low - reach, high + reach).ravel().tolist()
        # Where nothing is left, the outline may be what is unsound: that of a worldwide raster in a local CRS.
        return (left, bottom, right, top) if left < right and bottom < top else self.bounds


def cut_to(raster: Raster, extent: Extent) -> Raster:
    """The part of a raster that an extent covers, on the raster's own pixels."""
    return raster.cut(extent.window_in(raster.grid, raster.name))


def _window_round(bounds: Bounds, grid: Grid) -> Window | None:
    left, bottom, right, top = bounds
    columns, rows = grid.to_pixels(np.array([left, right, right, left]), np.array([top, top, bottom, bottom]))
    first_row, first_column = math.floor(rows.min() + _ON_THE_BORDER), math.floor(columns.min() + _ON_THE_BORDER)
    height = max(math.ceil(rows.max() - _ON_THE_BORDER) - first_row, 1)
    width = max(math.ceil(columns.max() - _ON_THE_BORDER) - first_column, 1)
    return Window(first_row, first_column, height, width).intersection(grid.whole)
