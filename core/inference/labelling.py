"""Labels one window of a raster, in the run's own process or on a cluster worker."""

from __future__ import annotations

import threading
import uuid
import zlib
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np

from ..arithmetic import round_up
from ..geo.grid import Window
from ..labels.classmap import LOWEST_CLASS
from ..labels.window_labels import WindowLabels, classes_of
from ..progress import SILENT, Progress
from ..rasters.raster import combined
from ..rasters.resampling import nearest, source_window
from ..runtime.cluster import worker_threads
from .imagery import Imagery
from .predictor import ModelSettings, Predictor

NO_CHANNEL = 255  # in a record, marks a pixel that is nodata or outside the mask


@dataclass(frozen=True)
class LabelledWindow:
    """One window's result, and how it was computed. All fields are empty if it had nothing to label.

    The record is compressed, for the way back from a cluster worker and for the journal alike. It holds a byte for
    each pixel, its winning channel, and then, if confidence was asked for, a float32 for each.
    """

    record: bytes = b""
    device: str = ""
    precision: str = ""


@dataclass(frozen=True)
class Labeller:
    """The function that the engine calls for each window of the raster's own grid, with the mask there if any."""

    settings: ModelSettings
    imagery: Imagery
    halo: int
    stride: int
    confidence: bool
    # Set where an extent clips the windows. The network then sees the whole tile of this shape that holds a window,
    # as it would without the extent, and so gives the same classes.
    tile: tuple[int, int] | None = None
    token: str = field(default_factory=lambda: uuid.uuid4().hex)  # names the run, to find its predictor

    def __call__(self, task: tuple[Window, WindowLabels | None]) -> LabelledWindow:
        window, mask = task
        imagery = self.imagery
        native = imagery.raster.grid
        inside = None if mask is None else classes_of(mask) >= LOWEST_CLASS
        if inside is not None and not inside.any():
            return LabelledWindow()

        seen = self._with_halo(source_window(self._tile_of(window), native, imagery.grid))  # on the network's grid
        chip = imagery.read_for_map(seen, window)
        if chip is None:
            return LabelledWindow()
        pixels, has_data = chip
        valid = combined([inside, has_data])
        if valid is not None and not valid.any():
            return LabelledWindow()

        predictor, progress = _predictor_for(self)
        layers = predictor.label(pixels, self.confidence, progress)
        layers = [np.ascontiguousarray(nearest(layer, seen, imagery.grid, window, native)) for layer in layers]
        if valid is not None:
            for layer, empty in zip(layers, (NO_CHANNEL, np.nan), strict=False):
                np.copyto(layer, layer.dtype.type(empty), where=~valid)
        record = zlib.compress(b"".join(layer.tobytes() for layer in layers), zlib.Z_BEST_SPEED)
        return LabelledWindow(record, predictor.device, predictor.precision)

    def _tile_of(self, window: Window) -> Window:
        if self.tile is None:
            return window
        height, width = self.tile
        tile = Window(window.top // height * height, window.left // width * width, height, width)
        return tile.intersection(self.imagery.raster.grid.whole) or window

    def _with_halo(self, window: Window) -> Window:
        """Widens a window by the halo, and on to multiples of the stride, so that it agrees with one untiled run."""
        top = (window.top - self.halo) // self.stride * self.stride
        left = (window.left - self.halo) // self.stride * self.stride
        bottom = round_up(window.bottom + self.halo, self.stride)
        right = round_up(window.right + self.halo, self.stride)
        grid = self.imagery.grid
        top, left = max(top, 0), max(left, 0)
        return Window(top, left, min(bottom, grid.height) - top, min(right, grid.width) - left)


# One predictor per run and process. The run's own process registers its; a cluster worker opens one on first use.
_predictors: dict[str, tuple[Predictor, Progress]] = {}
_opening = threading.Lock()


def register_predictor(token: str, predictor: Predictor, progress: Progress) -> None:
    """Lets a run's labeller use a predictor that is already configured."""
    _predictors[token] = predictor, progress


def release_predictor(token: str) -> None:
    """Stops a run's predictor, if this process has one."""
    with _opening:
        if token in _predictors:
            predictor, _ = _predictors.pop(token)
            predictor.service.stop()


def _predictor_for(labeller: Labeller) -> tuple[Predictor, Progress]:
    with _opening:
        if labeller.token not in _predictors:
            with ExitStack() as stack:
                predictor = stack.enter_context(Predictor(labeller.settings, threads=worker_threads()))
                predictor.configure(labeller.imagery)
                stack.pop_all()  # It is stopped here only if configuring fails.
            register_predictor(labeller.token, predictor, SILENT)
        return _predictors[labeller.token]
