"""Which ground may be scored: not the other half of a checkerboard, and not what a map's model learnt from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from ..geo.grid import Grid, Window
from ..geo.learnt_ground import ground_in
from ..geo.scanline import Outlines, paint
from ..labels.classmap import LEARNT, OTHER_PART
from ..labels.reference import in_part
from ..labels.window_labels import Recoded, WindowLabels
from ..rasters.raster import LEARNT_GROUND, Cells, Raster

SCORED = 0  # what ground that may be scored has in place of a class
# A window's cells are places in this table.
_TABLE = np.array([SCORED, LEARNT, OTHER_PART], np.int32)
_LEARNT_PLACE, _OTHER_PART_PLACE = 1, 2


def learnt_polygons(rasters: Sequence[Raster], grid: Grid) -> np.ndarray:
    """The ground near a grid that the model of any of these maps learnt from, as valid polygons in its CRS."""
    polygons = np.concatenate([ground_in(raster.about.get(LEARNT_GROUND, ""), grid.crs) for raster in rasters])
    is_near = shapely.intersects(shapely.envelope(polygons), shapely.box(*grid.bounds()))
    return np.asarray(shapely.make_valid(polygons[is_near]))


@dataclass(frozen=True)
class Ground:
    """A layer that holds SCORED, or the reason why a pixel must not be scored."""

    grid: Grid
    part: str
    learnt: Outlines

    @classmethod
    def of(cls, rasters: Sequence[Raster], part: str) -> Ground | None:
        """The ground of some maps, on the grid of the first. It is None if all of it may be scored."""
        grid = rasters[0].grid
        learnt = learnt_polygons(rasters, grid)
        if part == "all" and not len(learnt):
            return None
        return cls(grid, part, Outlines.of(learnt, grid))

    def labels_in(self, windows: Sequence[Window]) -> Iterator[WindowLabels]:
        """The ground of each window, each holding only the outlines that are near it."""
        for window, near in zip(windows, self.learnt.by_window(windows), strict=True):
            yield _GroundLabels(Ground(self.grid, self.part, near), window)


@dataclass(frozen=True)
class _GroundLabels:
    ground: Ground
    window: Window

    def cells(self) -> Cells:
        ground, window = self.ground, self.window
        spans = ground.learnt.spans(window)
        places = paint(spans, np.full(len(spans.starts), _LEARNT_PLACE), window, conflict=_LEARNT_PLACE)
        if ground.part != "all":
            rows, columns = np.ogrid[window.top : window.bottom, window.left : window.right]
            np.copyto(places, _OTHER_PART_PLACE, where=~in_part(columns, rows, ground.grid, ground.part))
        return Cells(places, valid=None)

    def recode(self, values: np.ndarray) -> Recoded:
        return Recoded(_TABLE, index=values, codes=set())
