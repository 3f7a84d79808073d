"""What every kind of reference gives on a window, and the errors that they share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..errors import LandsightError
from ..geo.grid import Bounds, extent_text
from ..language import tr
from ..rasters.raster import Cells, Raster
from .classmap import MAX_CODES, NO_DATA, Code, require_whole_number


@dataclass(frozen=True)
class Recoded:
    """The classes of an array of values, as a short table and an index into it.

    A caller that only counts can count the index, and never needs the class of each pixel.
    """

    table: np.ndarray  # int32 classes, or reasons for none; a class may stand several times
    index: np.ndarray  # for each value, its place in the table
    codes: set[Code]  # the codes that the values show to be there; empty for polygons, whose codes are known already

    @property
    def classes(self) -> np.ndarray:
        """The class of each value, or the reason for none."""
        return self.table.take(self.index)


class WindowLabels(Protocol):
    """A reference on one window. It is picklable, and does its reading wherever it is sent.

    Reading and recoding are two steps, so that a caller can first thin the values out, say to one for each run.
    """

    def cells(self) -> Cells:
        """Reads the window's (rows, columns) values. Only `recode` knows what they mean."""

    def recode(self, values: np.ndarray) -> Recoded:
        """Finds the classes of values that come from valid cells. The array may have any shape."""


def classes_of(labels: WindowLabels) -> np.ndarray:
    """Reads a window as (rows, columns) int32: the class of each pixel, or the reason for none."""
    return recode(labels, labels.cells()).classes


def recode(labels: WindowLabels, cells: Cells) -> Recoded:
    """Finds the classes of a window's cells, or of any selection of them. Cells that are not valid get NO_DATA."""
    if cells.valid is None:
        return labels.recode(cells.values)
    known = labels.recode(cells.values[cells.valid])
    table = np.append(known.table, np.int32(NO_DATA))
    index = np.full(cells.values.shape, len(table) - 1, np.intp)
    index[cells.valid] = known.index
    return Recoded(table, index, known.codes)


def distinct(values: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct values, and each value's index among them. Too many are refused, naming the layer `name`.

    >>> found, index = distinct(np.array([42, 7, 42], np.uint8), "cover.tif")
    >>> found.tolist(), index.tolist()
    ([7, 42], [1, 0, 1])
    """
    if values.dtype == np.uint8 and values.size:
        return _distinct_bytes(values)
    if values.dtype.kind == "u" and values.dtype.itemsize <= 2:
        # With at most 65,536 possible values, counting them is faster than sorting.
        occurs = np.bincount(values.ravel()) > 0
        found = np.flatnonzero(occurs)
        index = (np.cumsum(occurs) - 1).take(values)
    else:
        found = np.unique(values)
        index = np.searchsorted(found, values)
    if len(found) > MAX_CODES:
        # If the values are fractions, saying so helps the user more than saying that they are many.
        typical = found[len(found) // 2].item()
        if isinstance(typical, float):
            require_whole_number(typical)
        raise too_many_values(name, MAX_CODES)
    return found, index


def _distinct_bytes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Python's own search and translation of bytes are several times as fast as counting and indexing in numpy."""
    data = values.tobytes()
    found = bytes(value for value in range(int(values.min()), int(values.max()) + 1) if value in data)
    index = np.frombuffer(data.translate(bytes.maketrans(found, bytes(range(len(found))))), np.uint8)
    return np.array(list(found), np.intp), index.astype(np.intp).reshape(values.shape)


def too_many_values(name: str, limit: int) -> LandsightError:
    """The error for a layer or field with too many distinct values to be classes."""
    return LandsightError(
        tr(
            "{name} has more than {limit:,} different values, which is the limit. It looks like an image, a "
            "measurement or an id, not like classes: classify it first, or choose another layer or field.",
            name=name,
            limit=limit,
        )
    )


class NoOverlap(LandsightError):
    """The layer `name` lies wholly outside `target`. Its `bounds` are in the target's CRS, or None if it has none."""

    def __init__(self, name: str, bounds: Bounds | None, target: Raster) -> None:
        extent = extent_text(bounds) if bounds else tr("nothing")
        super().__init__(
            tr(
                "{name} does not overlap {target}. In the CRS of {target}, which covers {target_extent}, it covers "
                "{extent}. Check that both layers have the right CRS and show the same place.",
                name=name,
                target=target.name,
                target_extent=extent_text(target.grid.bounds()),
                extent=extent,
            )
        )
