"""What every kind of reference gives on a window, and the errors that they share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..errors import LandsightError
from ..geo.grid import Bounds, extent_text
from ..rasters.raster import Cells, Raster
from .classmap import MAX_CODES, NO_DATA, Code, as_code


def distinct(values: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct values, and each value's index among them."""
    if values.dtype.kind == "u" and values.dtype.itemsize <= 2:
        seen = np.bincount(values.ravel()) > 0
        found, index = np.flatnonzero(seen), (np.cumsum(seen) - 1).take(values)
    else:
        found = np.unique(values)
        index = np.searchsorted(found, values)
    if len(found) > MAX_CODES:
        as_code(found[len(found) // 2].item())
        raise too_many_values(name, MAX_CODES)
    return found, index


def too_many_values(name: str, limit: int) -> LandsightError:
    return LandsightError(
        f"{name} has more than {limit:,} different values, which is the limit. It looks like an image, "
        "a measurement or an id, not like classes: classify it first, or choose another layer or field."
    )


@dataclass(frozen=True)
class Recoded:
    table: np.ndarray  # classes, or reasons for none; a class may stand several times
    index: np.ndarray  # into the table, for each value
    codes: set[Code]  # the codes that the values show to be there

    @property
    def classes(self) -> np.ndarray:
        return self.table.take(self.index)


class WindowLabels(Protocol):
    """A reference on one window. It is picklable, and does its reading wherever it is sent."""

    def cells(self) -> Cells: ...

    def recode(self, values: np.ndarray) -> Recoded: ...


def recode(piece: WindowLabels, cells: Cells) -> Recoded:
    """For a piece's cells, or any selection of them."""
    if cells.valid is None:
        return piece.recode(cells.values)
    known = piece.recode(cells.values[cells.valid])
    index = np.full(cells.values.shape, len(known.table), np.intp)
    index[cells.valid] = known.index
    return Recoded(np.append(known.table, np.int32(NO_DATA)), index, known.codes)


def classes_of(piece: WindowLabels) -> np.ndarray:
    """One class per pixel, or the reason for none."""
    return recode(piece, piece.cells()).classes


class NoOverlap(LandsightError):
    def __init__(self, name: str, bounds: Bounds | None, target: Raster) -> None:
        extent = extent_text(bounds) if bounds else "nothing"
        super().__init__(
            f"{name} does not overlap {target.name}. In the CRS of {target.name}, which covers "
            f"{extent_text(target.grid.bounds())}, it covers {extent}. Check that both layers have the right CRS "
            "and show the same place."
        )
