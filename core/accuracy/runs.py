"""A window of several class layers as runs of pixels along which none of them changes.

Class maps are patchy, so there are far fewer runs than pixels, and everything is counted on the runs.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..geo.grid import Window
from ..labels.window_labels import Recoded, WindowLabels, recode
from ..rasters.raster import Cells


@dataclass(frozen=True)
class Runs:
    """The runs of one window, in reading order, with each layer's class on each run."""

    window: Window
    starts: np.ndarray  # in the flattened window; no run passes the end of a row
    lengths: np.ndarray
    layers: list[Recoded]

    @classmethod
    def of(cls, window: Window, labels: Sequence[WindowLabels]) -> Runs:
        """Cuts a window into runs, given the labels of each layer in it."""
        cells_by_layer = [layer.cells() for layer in labels]
        begins_run = np.zeros(window.height * window.width, bool)
        for cells in cells_by_layer:
            # Values are compared by their bits, so that NaN equals NaN.
            begins_run[1:] |= _differs_from_previous(cells.values.view(f"u{cells.values.itemsize}"))
            if cells.valid is not None:
                begins_run[1:] |= _differs_from_previous(cells.valid)
        begins_run[:: window.width] = True
        starts = np.flatnonzero(begins_run)

        # Only the first pixel of each run has to be turned into a class.
        layers = []
        for layer, cells in zip(labels, cells_by_layer, strict=True):
            valid = None if cells.valid is None else cells.valid.take(starts)
            layers.append(recode(layer, Cells(cells.values.take(starts), valid)))
        return cls(window=window, starts=starts, lengths=np.diff(starts, append=len(begins_run)), layers=layers)

    def classes_at(self, positions: np.ndarray) -> np.ndarray:
        """Looks up the classes at positions in the flattened window. The result has a last axis for the layers."""
        runs = np.searchsorted(self.starts, positions, "right") - 1
        return np.stack([layer.table[layer.index[runs]] for layer in self.layers], -1)


def _differs_from_previous(array: np.ndarray) -> np.ndarray:
    flat = array.ravel()
    return flat[1:] != flat[:-1]
