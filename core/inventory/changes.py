"""What changed between two layers of classes: from-to polygons, and a transition table."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..arithmetic import cross_table
from ..errors import LandsightError
from ..geo.grid import Window
from ..language import tr
from ..progress import SILENT, Progress
from . import shift
from .comparison import Comparison, nothing_shared
from .graph import UNMAPPED
from .hectares import SQUARE_METRES_PER_HECTARE, is_below, require_areas
from .options import DEFAULT_MINIMUM_HECTARES, DEFAULT_SMOOTHING
from .polygons import Polygons
from .region_map import RegionMap
from .scratch import Scratch
from .shift import PAIR_FACTOR
from .sieve import Pixels, sieve
from .windows import grown

# A region's class is its pair of class indices, or this, which is below every pair.
UNCHANGED = 1
# Orthophotos of two years, and maps drawn from them, commonly lie this many metres apart.
_USUAL_SHIFT = 2.0
_MAX_TOLERANCE = 250  # pixels; it bounds the memory of a window
# Pixel sizes that differ by rounding alone must not add a pixel to the tolerance.
_ROUNDING = 0.01


@dataclass(frozen=True)
class ChangeSettings:
    """What counts as a change."""

    minimum_hectares: float = DEFAULT_MINIMUM_HECTARES
    tolerance: float | None = None  # metres; None for one pixel of the coarser layer, and at least 2 m
    smoothing: float = DEFAULT_SMOOTHING  # pixels


@dataclass(frozen=True)
class ChangeBatch:
    """Some change polygons. Each array has a value for each."""

    polygons: np.ndarray
    from_classes: np.ndarray
    to_classes: np.ndarray
    hectares: np.ndarray


@dataclass(frozen=True)
class Changes:
    """The changes between two layers. Only the pixels of `regions` still need the scratch file."""

    comparison: Comparison
    settings: ChangeSettings
    tolerance_metres: float  # as applied, in whole pixels
    matrix: np.ndarray  # hectares; rows are the classes before, and columns those after, in the legend's order
    counts: np.ndarray  # of polygons, in the same rows and columns
    ignored_hectares: float  # where the layers differ outside the polygons
    regions: RegionMap
    polygons: Polygons

    @property
    def changed_hectares(self) -> float:
        """The area of all the change polygons."""
        return float(self.matrix[self.counts > 0].sum())

    def transitions(self) -> list[tuple[int, int]]:
        """The row and the column of each kind of change that occurs, the largest in area first."""
        cells = [(row, column) for row, column in np.argwhere(self.counts).tolist()]
        return sorted(cells, key=lambda cell: -self.matrix[cell])

    def batches(self) -> Iterator[ChangeBatch]:
        """Yields the change polygons, in the reading order of their first pixels."""
        pairs, areas = self.regions.graph.classes, self.regions.areas
        values = np.array(list(self.comparison.legend))
        for part, polygons in self.polygons.batches(np.flatnonzero(pairs > UNCHANGED)):
            rows, columns = cells_of(pairs[part])
            yield ChangeBatch(polygons, values[rows], values[columns], areas[part] / SQUARE_METRES_PER_HECTARE)


def cells_of(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row and the column of the transition table for each pair of class indices."""
    before, after = np.divmod(pairs.astype(np.intp), PAIR_FACTOR)
    return before - 1, after - 1


def find_changes(
    comparison: Comparison, settings: ChangeSettings, scratch: Scratch, progress: Progress = SILENT
) -> Changes:
    """Finds where the class has changed over at least the minimum area, by more than a shift can explain."""
    tolerance = _tolerance_in_pixels(comparison, settings.tolerance)
    if not comparison.windows:
        raise nothing_shared(*comparison.names)
    regions = sieve(
        comparison.grid,
        comparison.windows,
        partial(_readers, comparison, tolerance),
        areas=require_areas(comparison.grid, comparison.names[1]),
        minimum_hectares=settings.minimum_hectares,
        scratch=scratch,
        progress=progress.part(0, 0.7),
    )
    pairs = regions.graph.classes
    if (pairs == UNMAPPED).all():
        raise nothing_shared(*comparison.names)
    # What is still small is an island in nodata. Unlike a stand, a change need not cover it.
    is_island = is_below(regions.areas, settings.minimum_hectares) & (pairs != UNMAPPED)
    regions = regions.reclassified(np.where(is_island, UNCHANGED, pairs))

    pairs = regions.graph.classes
    shape = (len(comparison.legend),) * 2
    changed = np.flatnonzero(pairs > UNCHANGED)
    in_polygons = cross_table(*cells_of(pairs[changed]), shape, regions.areas[changed])
    rest = regions.tally[np.flatnonzero(pairs == UNCHANGED)].tocoo()
    outside_polygons = cross_table(*cells_of(rest.col), shape, rest.data)
    return Changes(
        comparison=comparison,
        settings=settings,
        tolerance_metres=tolerance * comparison.pixel_metres,
        # Outside the polygons, the ground keeps the class that it had before.
        matrix=(in_polygons + np.diag(outside_polygons.sum(axis=1))) / SQUARE_METRES_PER_HECTARE,
        counts=cross_table(*cells_of(pairs[changed]), shape),
        ignored_hectares=outside_polygons[~np.eye(shape[0], dtype=bool)].sum() / SQUARE_METRES_PER_HECTARE,
        regions=regions,
        polygons=Polygons(regions, settings.smoothing, progress.part(0.7, 1)),
    )


def _tolerance_in_pixels(comparison: Comparison, metres: float | None) -> int:
    """A shift of this many metres moves a border by at most so many of the grid's pixels."""
    if metres is None:
        metres = max(comparison.coarser_metres, _USUAL_SHIFT)
    pixels = math.ceil(metres / comparison.pixel_metres - _ROUNDING)
    if pixels > _MAX_TOLERANCE:
        raise LandsightError(
            tr(
                "A TOLERANCE of {metres:g} m is {pixels:,} pixels, and the limit is {max_tolerance}. Lower it, or "
                "resample the finer map to larger pixels.",
                metres=metres,
                pixels=pixels,
                max_tolerance=_MAX_TOLERANCE,
            )
        )
    return pixels


def _readers(comparison: Comparison, tolerance: int, windows: list[Window]) -> Iterator[Callable[[], Pixels]]:
    wider = [grown(window, shift.halo_for(tolerance), comparison.grid) for window in windows]
    for window, with_halo, read in zip(windows, wider, comparison.readers(wider), strict=True):
        yield partial(_read, read, window.within(with_halo), tolerance)


def _read(read: Callable[[], tuple[np.ndarray, np.ndarray]], inside: tuple[slice, slice], tolerance: int) -> Pixels:
    before, after = read()
    pairs = shift.pairs_of(before[inside], after[inside])
    is_change = shift.real_change(before, after, tolerance)[inside]
    return Pixels(np.where(is_change, pairs, np.minimum(pairs, np.uint16(UNCHANGED))), keys=pairs)
