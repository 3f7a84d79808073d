"""A window of several class layers as runs of pixels along which none of them changes.

Class maps are patchy, so there are far fewer runs than pixels, and everything is counted on the runs.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..geo.grid import Window
from ..labels.window_labels import Recoded, WindowLabels, recode
from ..rasters.raster import Cells


@dataclass(frozen=True)
class Runs:
    """The runs of one window, in reading order, with each layer's class on each run."""

    window: Window
    starts: np.ndarray  # in the flattened window; no run passes the end of a row
    ends: np.ndarray  # just after each run
    lengths: np.ndarray
    layers: list[Recoded]

    @classmethod
    def of(cls, window: Window, labels: Sequence[WindowLabels]) -> Runs:
        """Cuts a window into runs, given the labels of each layer in it."""
        cells_by_layer = [layer.cells() for layer in labels]
        # Values are compared by their bits, so that NaN equals NaN.
        planes = [cells.values.view(f"u{cells.values.itemsize}").ravel() for cells in cells_by_layer]
        planes += [cells.valid.ravel() for cells in cells_by_layer if cells.valid is not None]
        size = window.height * window.width
        is_bound = np.empty(size + 1, bool)  # between pixels, and at both ends
        np.not_equal(planes[0][1:], planes[0][:-1], out=is_bound[1:size])
        for plane in planes[1:]:
            is_bound[1:size] |= plane[1:] != plane[:-1]
        is_bound[:: window.width] = True
        bounds = np.flatnonzero(is_bound)
        starts, ends = bounds[:-1], bounds[1:]

        # Only the first pixel of each run has to be turned into a class.
        layers = []
        for layer, cells in zip(labels, cells_by_layer, strict=True):
            valid = None if cells.valid is None else cells.valid.take(starts)
            layers.append(recode(layer, Cells(cells.values.take(starts), valid)))
        return cls(window=window, starts=starts, ends=ends, lengths=ends - starts, layers=layers)

    def classes_at(self, positions: np.ndarray) -> np.ndarray:
        """Looks up the classes at positions in the flattened window. The result has a last axis for the layers."""
        return self.classes_of(np.searchsorted(self.starts, positions, "right") - 1)

    def classes_of(self, runs: np.ndarray) -> np.ndarray:
        """As `classes_at`, given the indices of runs."""
        return np.stack([layer.table[layer.index[runs]] for layer in self.layers], -1)

    def only(self, kept: np.ndarray) -> Runs:
        """The runs that a mask selects. They no longer cover the window."""
        return self if kept.all() else self._selected(np.flatnonzero(kept))

    def in_rows(self, band: Window) -> Runs:
        """The runs in the rows of a part of the window."""
        rows = np.array([band.top, band.bottom]) - self.window.top
        return self._selected(slice(*np.searchsorted(self.starts, rows * self.window.width)))

    def _selected(self, runs: np.ndarray | slice) -> Runs:
        return Runs(
            window=self.window,
            starts=self.starts[runs],
            ends=self.ends[runs],
            lengths=self.lengths[runs],
            layers=[replace(layer, index=layer.index[runs]) for layer in self.layers],
        )
