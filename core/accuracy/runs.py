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
    window: Window
    starts: np.ndarray  # in the flattened window; no run passes the end of a row
    lengths: np.ndarray
    layers: list[Recoded]

    @classmethod
    def of(cls, window: Window, pieces: Sequence[WindowLabels]) -> Runs:
        cells = [piece.cells() for piece in pieces]
        begins = np.zeros(window.height * window.width, bool)
        for layer in cells:
            # By their bits, so that NaN equals NaN.
            for array in (layer.values.view(f"u{layer.values.itemsize}"), layer.valid):
                if array is not None:
                    flat = array.ravel()
                    begins[1:] |= flat[1:] != flat[:-1]
        begins[:: window.width] = True
        starts = np.flatnonzero(begins)
        firsts = (Cells(c.values.take(starts), None if c.valid is None else c.valid.take(starts)) for c in cells)
        layers = [recode(piece, first) for piece, first in zip(pieces, firsts, strict=True)]
        return cls(window, starts, np.diff(starts, append=len(begins)), layers)

    def classes_at(self, positions: np.ndarray) -> np.ndarray:
        """(positions, layers) classes, for positions in the flattened window."""
        runs = np.searchsorted(self.starts, positions, "right") - 1
        return np.stack([layer.table[layer.index[runs]] for layer in self.layers], -1)
