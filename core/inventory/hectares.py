"""Areas on the ground, and the minimum area."""

from __future__ import annotations

import numpy as np

from ..errors import LandsightError
from ..geo.features import Features
from ..geo.grid import Grid
from ..geo.ground import PixelAreas, pixel_areas
from ..language import tr
from ..rasters.raster import Raster

SQUARE_METRES_PER_HECTARE = 10_000
# A region of exactly the minimum area must not fall short of it by a rounding error.
_JUST_BELOW_ONE = 1 - 1e-9


def require_crs(layer: Raster | Features) -> None:
    """Refuses a layer without a CRS, because its units are unknown."""
    if not (layer.grid.crs if isinstance(layer, Raster) else layer.crs):
        raise _no_hectares(layer.name)


def require_areas(grid: Grid, name: str) -> PixelAreas:
    """The ground areas of the pixels of the layer `name`. A layer without a CRS has none, and is refused."""
    areas = pixel_areas(grid)
    if areas is None:
        raise _no_hectares(name)
    return areas


def _no_hectares(name: str) -> LandsightError:
    return LandsightError(
        tr(
            "{name} has no coordinate reference system, so its hectares are unknown. Assign it one (Layer Properties "
            "> Source, or the algorithm 'Assign projection').",
            name=name,
        )
    )


def is_below(square_metres: np.ndarray, hectares: float) -> np.ndarray:
    """Tells which areas are smaller than a minimum."""
    return square_metres < hectares * SQUARE_METRES_PER_HECTARE * _JUST_BELOW_ONE
