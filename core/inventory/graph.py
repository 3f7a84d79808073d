"""The regions of a map as a graph: which regions touch, along how many pixel sides, and how they are joined."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

# Here a class is a uint16 index, and this one stands for nodata.
UNMAPPED = 0
_CLASS_COUNT = 2**16
_KINDRED_SCORE = 2**32 * _CLASS_COUNT  # more than any border gives


@dataclass(frozen=True)
class Graph:
    """Regions and their contacts. The same two regions may have several contacts, whose lengths add up."""

    classes: np.ndarray  # of each region
    pixels: np.ndarray  # of each region
    first: np.ndarray  # of each contact: one region
    second: np.ndarray  # the other region
    lengths: np.ndarray  # in pixel sides

    def dissolved(self) -> tuple[Graph, np.ndarray]:
        """Makes one region of neighbours that have one class. Also returns the new index of each old region.

        Contacts with nodata are dropped, so nothing ever joins it.
        """
        first_classes, second_classes = self.classes.take(self.first), self.classes.take(self.second)
        alike = first_classes == second_classes
        count, new_index = connected_groups(len(self.classes), self.first[alike], self.second[alike])
        classes = np.empty(count, self.classes.dtype)
        classes[new_index] = self.classes
        kept = np.flatnonzero(~alike & (first_classes != UNMAPPED) & (second_classes != UNMAPPED))
        graph = Graph(
            classes=classes,
            pixels=np.bincount(new_index, self.pixels, count),
            first=new_index.take(self.first.take(kept)),
            second=new_index.take(self.second.take(kept)),
            lengths=self.lengths.take(kept),
        )
        return graph, new_index

    def compacted(self) -> Graph:
        """The same graph with one contact for each pair of neighbours."""
        pairs = np.minimum(self.first, self.second), np.maximum(self.first, self.second)
        table = sparse.csr_matrix((self.lengths, pairs), shape=(len(self.classes),) * 2).tocoo()
        return replace(self, first=table.row, second=table.col, lengths=table.data)

    def joined(self, moves: np.ndarray, kindred: Sequence[int]) -> tuple[Graph, np.ndarray]:
        """Gives each region that `moves` the class with which it shares the longest border, and dissolves.

        Only neighbours that stay count, and a tie goes to the lowest class. A region of one of the `kindred` classes
        takes another of them if it can, however short that border.
        """
        first_moves = moves.take(self.first)
        contacts = np.flatnonzero(first_moves != moves.take(self.second))
        first, second, first_moves = self.first.take(contacts), self.second.take(contacts), first_moves.take(contacts)
        movers = np.where(first_moves, first, second)
        offered = self.classes.take(np.where(first_moves, second, first))
        borders = sparse.csr_matrix(
            (self.lengths.take(contacts), (movers, offered)), shape=(len(self.classes), _CLASS_COUNT)
        )
        # One number orders the offers by their length, and then by their class.
        scores = borders.data.astype(np.int64) * _CLASS_COUNT - borders.indices
        if kindred:
            own_classes = np.repeat(self.classes, np.diff(borders.indptr))
            scores[np.isin(own_classes, kindred) & np.isin(borders.indices, kindred)] += _KINDRED_SCORE
        has_offer = np.flatnonzero(np.diff(borders.indptr))
        classes = self.classes.copy()
        classes[has_offer] = -np.maximum.reduceat(scores, borders.indptr[has_offer]) % _CLASS_COUNT
        return replace(self, classes=classes).dissolved()


def connected_groups(count: int, first: np.ndarray, second: np.ndarray) -> tuple[int, np.ndarray]:
    """Groups `count` items that are linked in pairs. Returns the number of groups, and each item's group."""
    links = sparse.csr_matrix((np.ones(len(first)), (first, second)), shape=(count, count))
    group_count, groups = csgraph.connected_components(links, directed=False)
    return int(group_count), groups


def run_beginnings(*layers: np.ndarray) -> np.ndarray:
    """Marks the first pixel of each run: a stretch of one row, along which none of the layers changes."""
    begins = np.zeros(layers[0].shape, bool)
    begins[:, 0] = True
    for layer in layers:
        begins[:, 1:] |= layer[:, 1:] != layer[:, :-1]
    return begins


def graph_of_runs(classes: np.ndarray, begins: np.ndarray) -> Graph:
    """The graph in which each run of (rows, columns) classes is a region, in reading order.

    >>> classes = np.array([[1, 1, 2], [2, 1, 2]], np.uint16)
    >>> graph, _ = graph_of_runs(classes, run_beginnings(classes)).dissolved()
    >>> graph.classes.tolist(), graph.pixels.tolist()
    ([1, 2, 2], [3.0, 2.0, 1.0])
    """
    width = classes.shape[1]
    begins = begins.ravel()
    starts = np.flatnonzero(begins)
    has_left = np.flatnonzero(starts % width).astype(np.int32)
    # Between two rows, a new contact begins wherever a run begins in either of them.
    contacts = np.flatnonzero(begins[:-width] | begins[width:])
    upper = np.cumsum(begins.take(contacts), dtype=np.int32) - 1
    lower = np.cumsum(begins.take(contacts + width), dtype=np.int32) + int(begins[:width].sum() - 1)
    contact_lengths = np.diff(contacts, append=begins.size - width).astype(np.int32)
    return Graph(
        classes=classes.take(starts),
        pixels=np.diff(starts, append=begins.size),
        first=np.concatenate([has_left - 1, upper]),
        second=np.concatenate([has_left, lower]),
        lengths=np.concatenate([np.ones(len(has_left), np.int32), contact_lengths]),
    )
