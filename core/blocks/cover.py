"""What measuring a raster cover and measuring a polygon cover have in common."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..errors import LandsightError
from ..geo.features import Features
from ..geo.geometry import Repairs, clean_polygons
from ..labels.classmap import LOWEST_CLASS, ClassMap
from ..labels.matching import Codes
from ..labels.window_labels import too_many_values
from ..language import tr
from ..legend import MAX_CLASSES
from ..progress import Progress


class Amounts:
    """Running totals of each class in each block, in any one unit of area."""

    def __init__(self, block_count: int) -> None:
        self.block_count = block_count
        self.by_class: dict[int, np.ndarray] = {}  # only the classes that some block holds

    def add(self, blocks: np.ndarray, classes: list[int], table: np.ndarray) -> None:
        """Adds a (blocks, classes) table for the blocks with these indices. Columns that are no class are skipped."""
        for value, column in zip(classes, table.T, strict=True):
            if value >= LOWEST_CLASS and column.any():
                if value not in self.by_class:
                    self.by_class[value] = np.zeros(self.block_count, table.dtype)
                self.by_class[value][blocks] += column
        if len(self.by_class) > MAX_CLASSES:
            raise too_many_values(tr("The cover"), MAX_CLASSES)


@dataclass(frozen=True)
class MeasuredCover:
    """The land cover in the blocks, and how its codes became classes."""

    amounts: Amounts
    covered: np.ndarray  # the square metres of each block that have a class; NaN without a CRS
    coverage: np.ndarray  # the share of each block that has a class
    pixels: np.ndarray | None  # how many of each block have a class; None for a polygon cover
    class_map: ClassMap
    codes: Codes  # those that were met


def require_polygons(*layers: Features) -> None:
    """Refuses a layer of points or lines, or a table."""
    for layer in layers:
        if layer.kind != "polygon":
            raise LandsightError(
                tr("{layer} holds {kind} features, but polygons are needed.", layer=layer.name, kind=tr(layer.kind))
            )


def block_polygons(blocks: Features, crs: str, progress: Progress) -> Iterator[np.ndarray]:
    """The blocks as valid polygons in this CRS, batch by batch. Any repairs are logged at the end."""
    repairs = Repairs()
    for batch in blocks.batches([], crs, None, progress):
        yield clean_polygons(batch.geometries, repairs)
    for note in repairs.notes():
        progress.info(f"{blocks.name}: {note}")
