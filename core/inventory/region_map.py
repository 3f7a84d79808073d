"""A whole map as numbered regions. Their figures are in memory, and their pixels in a scratch file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy import sparse

from ..geo.grid import Grid, Window
from .graph import UNMAPPED, Graph
from .scratch import Scratch


@dataclass(frozen=True)
class StoredWindow:
    """One window of the map. A piece is the part of a region that is connected within one window."""

    window: Window
    position: int  # in the scratch file: the piece of each run, and then the length of each
    run_count: int
    # The pieces along the window's four edges.
    top: np.ndarray
    bottom: np.ndarray
    left: np.ndarray
    right: np.ndarray


@dataclass(frozen=True)
class RegionMap:
    """The 4-connected regions of a map, in the reading order of their first pixels. Nodata has regions too."""

    grid: Grid
    graph: Graph
    tally: sparse.csr_matrix  # (regions, keys): the square metres of each key, such as a class before sieving
    value_sums: np.ndarray  # (regions, 2): the sum of a measured value, and the number of pixels that have one
    region_of_piece: np.ndarray
    windows: dict[tuple[int, int], StoredWindow]  # by their row and column; there are none in a mosaic's gaps
    scratch: Scratch

    @property
    def areas(self) -> np.ndarray:
        """The square metres of each region."""
        return np.asarray(self.tally.sum(axis=1)).ravel()

    def regrouped(self, graph: Graph, new_index: np.ndarray) -> RegionMap:
        """The map after its regions have been joined into those of `graph`."""
        old_count = len(new_index)
        adding = sparse.csr_matrix(
            (np.ones(old_count), (new_index, np.arange(old_count))), shape=(len(graph.classes), old_count)
        )
        return replace(
            self,
            graph=graph,
            tally=adding @ self.tally,
            value_sums=adding @ self.value_sums,
            region_of_piece=new_index.take(self.region_of_piece),
        )

    def reclassified(self, classes: np.ndarray) -> RegionMap:
        """The map with a new class for each region. Neighbours that get one class become one region."""
        return self.regrouped(*replace(self.graph, classes=classes.astype(np.uint16)).dissolved())

    def painted(self, values: np.ndarray) -> Iterator[tuple[Window, np.ndarray]]:
        """Yields each window, with the value of its region on every pixel."""
        value_of_piece = values.take(self.region_of_piece)
        for stored in self.windows.values():
            yield stored.window, self._paint(stored, value_of_piece)

    def numbered_with_rim(self) -> Iterator[tuple[Window, np.ndarray]]:
        """Yields each window, with its regions' numbers on its pixels and on one more pixel all round.

        A region's number is its index plus 1. Nodata, and all that is outside the map, has the number 0.
        """
        is_mapped = self.graph.classes.take(self.region_of_piece) != UNMAPPED
        number_of_piece = np.where(is_mapped, self.region_of_piece + 1, 0).astype(np.int32)
        rim_part = {-1: slice(0, 1), 0: slice(1, -1), 1: slice(-1, None)}
        nearest_part = {-1: slice(-1, None), 0: slice(None), 1: slice(0, 1)}
        for (row, column), stored in self.windows.items():
            numbers = np.pad(self._paint(stored, number_of_piece), 1)
            for down, across in product((-1, 0, 1), repeat=2):
                neighbour = self.windows.get((row + down, column + across))
                if neighbour is None or neighbour is stored:
                    continue
                if down:
                    pieces = (neighbour.top if down > 0 else neighbour.bottom)[None, nearest_part[across]]
                else:
                    pieces = (neighbour.left if across > 0 else neighbour.right)[:, None]
                numbers[rim_part[down], rim_part[across]] = number_of_piece.take(pieces)
            yield stored.window, numbers

    def _paint(self, stored: StoredWindow, value_of_piece: np.ndarray) -> np.ndarray:
        pieces, lengths = self.scratch.read(stored.position, 2 * stored.run_count).reshape(2, -1)
        return np.repeat(value_of_piece.take(pieces), lengths).reshape(stored.window.shape)
