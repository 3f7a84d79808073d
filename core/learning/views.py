"""The ways in which an image can be seen for learning, and the features of its pixels in each.

Every image has the plain view: its bands and their texture, at its own pixel size. Fine colour imagery has a second
view, which adds the inner layers of the shipped network, and so has that network's tones and pixel size.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from ..arithmetic import round_up
from ..geo.grid import Window
from ..geo.ground import pixel_size
from ..inference.band_order import SPECTRUM
from ..inference.description import LEARNT_HEAD, Description
from ..inference.imagery import MAX_COARSENESS, Imagery, grid_at
from ..inference.network import variant_path
from ..inference.predictor import MIN_SAMPLES, SAMPLE_SIDE
from ..inference.radiometry import byte_stretch, levels_for
from ..inference.scene_sample import spread_windows
from ..inference.stacks import recognised_bands
from ..package import SHIPPED_MODEL
from ..progress import Progress
from ..rasters.raster import Raster
from ..rasters.resampling import source_window
from ..runtime.engine import cores
from ..runtime.service import LANES, Service
from ..training.bands import Channels
from ..training.stretch import training_stretch
from .examples import SIDE
from .messages import CELL, TEXTURE_HALO, DescribeModel, Layout, Measure, Prepare, Recipe

_COARSEST_FOR_NETWORK = 1.25  # metres: twice the shipped model's pixel size
# The scene is sampled in many small chips, at about this many pixels. Their halo is narrow, as they are only counted.
_SCENE_CHIPS, _SCENE_CHIP_SIDE, _SCENE_HALO = 64, 48, 16
_SCENE_PIXELS = 4000


@dataclass(frozen=True)
class Measured:
    """Pixels of the image's own grid, with their features. Those of an invalid pixel mean nothing."""

    rows: np.ndarray
    columns: np.ndarray
    features: np.ndarray  # (pixels, features)
    valid: np.ndarray

    def only(self, kept: np.ndarray) -> Measured:
        """The pixels that a mask selects."""
        return Measured(self.rows[kept], self.columns[kept], self.features[kept], self.valid[kept])


@dataclass(frozen=True)
class View:
    """An image as one model would see it, and the worker that computes that model's features."""

    description: Description  # without classes
    recipe: Recipe
    layout: Layout
    imagery: Imagery
    service: Service

    def at(self, rows: np.ndarray, columns: np.ndarray, progress: Progress) -> Measured:
        """Measures pixels of the image's own grid, with all the context that they will have in the map."""
        own, grid = self.imagery.raster.grid, self.imagery.grid
        places = np.stack([_moved(rows, own.height, grid.height), _moved(columns, own.width, grid.width)])
        _, square = np.unique(places[0] // SIDE * grid.width + places[1] // SIDE, return_inverse=True)
        groups = [np.flatnonzero(square == index) for index in range(square.max(initial=-1) + 1)]
        features, valid = self._measure([places[:, group] for group in groups], self.description.halo or 0, progress)
        original_order = np.argsort(np.concatenate([np.empty(0, int), *groups]))
        return Measured(rows, columns, features[original_order], valid[original_order])

    def across(self, area: Window, generator: np.random.Generator, progress: Progress) -> Measured:
        """Measures valid pixels from all over an area of the image's own grid."""
        raster, grid = self.imagery.raster, self.imagery.grid
        windows = spread_windows(raster, grid, _SCENE_CHIP_SIDE, source_window(area, raster.grid, grid))
        chips = list(islice(self._with_data(windows, progress), _SCENE_CHIPS))
        groups = [np.empty((2, 0), int)]
        for chip in chips:
            size = chip.height * chip.width
            drawn = generator.choice(size, min(size, _SCENE_PIXELS // len(chips)), replace=False)
            groups.append(np.stack([chip.top + drawn // chip.width, chip.left + drawn % chip.width]))
        features, valid = self._measure(groups[1:], _SCENE_HALO, progress)
        rows, columns = np.hstack(groups)
        rows, columns = _moved(rows, grid.height, raster.grid.height), _moved(columns, grid.width, raster.grid.width)
        is_inside = area.meets(np.column_stack([columns, rows, columns + 1, rows + 1]))
        return Measured(rows, columns, features, valid).only(valid & is_inside)

    def _with_data(self, windows: Iterator[Window], progress: Progress) -> Iterator[Window]:
        for window in windows:
            progress.check()
            if self.imagery.read(window) is not None:
                yield window

    def _measure(self, groups: list[np.ndarray], halo: int, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
        """The features and the validity of groups of (2, pixels) places on the model's grid, each read as one chip."""
        width = len(self.layout.emphasis)
        valid = [np.empty(0, bool)]
        features = [np.empty((0, width), np.float32)]
        # This thread reads, while the others wait for the worker.
        with ThreadPoolExecutor(LANES) as lanes:
            pending = []
            for number, places in enumerate(groups):
                progress.report(number / len(groups))
                window = self._window_round(places, halo)
                rows, columns = places[0] - window.top, places[1] - window.left
                nothing = np.zeros((*window.shape, self.recipe.bands), np.uint8), np.zeros(window.shape, bool)
                chip, is_valid = self.imagery.read(window) or nothing
                valid.append(np.ones(len(rows), bool) if is_valid is None else is_valid[rows, columns])
                pending.append(lanes.submit(self.service.call, Measure(self.recipe, chip, rows, columns)))
                if len(pending) > LANES:
                    features.append(pending.pop(0).result())
            features += [call.result() for call in pending]
        return np.concatenate(features), np.concatenate(valid)

    def _window_round(self, places: np.ndarray, halo: int) -> Window:
        """Starts on a multiple of the stride, as the tiles of the map will."""
        stride, grid = self.description.stride, self.imagery.grid
        top, left = (max(int(first - halo) // stride * stride, 0) for first in places.min(1))
        bottom, right = (round_up(int(last) + 1 + halo, stride) for last in places.max(1))
        return Window(top, left, min(bottom, grid.height) - top, min(right, grid.width) - left)


def _moved(indices: np.ndarray, length: int, new_length: int) -> np.ndarray:
    """Along one axis: the pixel of another grid of the same ground that lies under the centre of each of these."""
    return (2 * indices.astype(np.int64) + 1) * new_length // (2 * length)


def plain_view(image: Raster, channels: Channels, service: Service, progress: Progress) -> View:
    """The view of the bands and their texture."""
    [bands] = channels.bands_by_image
    description = Description(
        bands=channels.names,
        pixel_size=_own_pixel_size(image),
        stretch=training_stretch([image], channels, tone=False, progress=progress),
        architecture=LEARNT_HEAD,
        halo=TEXTURE_HALO,
        stride=CELL,
    )
    return _view(image, bands, description, Recipe(len(bands)), service, progress)


def network_view(image: Raster, channels: Channels, service: Service, progress: Progress) -> View | None:
    """The view with the shipped network's layers. None if the image is too coarse for it, or lacks its colours."""
    size = _own_pixel_size(image)
    if size is None or size > _COARSEST_FOR_NETWORK:
        return None
    shipped = service.call(DescribeModel(SHIPPED_MODEL), progress)
    [bands] = channels.bands_by_image
    known = recognised_bands(image, shipped)
    names = tuple(known.get(band, "") for band in bands)
    colours = list(names)
    if not set(names) & set(SPECTRUM):
        # Most sensors store their bands from blue upwards. If this one does not, cross-validation will show it.
        light = [index for index in range(len(bands)) if index not in channels.measures]
        for index, colour in zip(light, SPECTRUM, strict=False):
            colours[index] = colour
    taken = next((each for each in (shipped.bands, *shipped.band_sets) if set(each) <= set(colours)), None)
    if taken is None:
        return None
    # The tone curve is made for the four colours. Any other band keeps its own values.
    toned = replace(channels, measures=tuple(index for index, colour in enumerate(colours) if colour not in SPECTRUM))
    description = Description(
        bands=names,
        pixel_size=max(size, shipped.pixel_size or size),
        stretch=training_stretch([image], toned, tone=True, progress=progress),
        architecture=LEARNT_HEAD,
        halo=shipped.halo,
        stride=shipped.stride,
        learnt_ground=shipped.learnt_ground,
    )
    inputs = tuple(colours.index(name) + 1 if name in taken else 0 for name in shipped.bands)
    # The INT8 graph is up to four times as fast. The head is fitted to its rounded values.
    recipe = Recipe(len(bands), variant_path(SHIPPED_MODEL, "int8"), inputs)
    return _view(image, bands, description, recipe, service, progress)


def _own_pixel_size(image: Raster) -> float | None:
    """A model's pixels are square. Where the image's are not, their shorter side counts, so that no detail is lost."""
    sides = pixel_size(image.grid)
    return float(f"{max(min(sides), max(sides) / MAX_COARSENESS):.4g}") if sides else None


def _view(
    image: Raster, bands: Sequence[int], description: Description, recipe: Recipe, service: Service, progress: Progress
) -> View:
    """Reads the image as `Predictor.imagery_of` will for the finished model."""
    stretch = description.stretch or byte_stretch(len(bands))
    imagery = Imagery(
        image,
        tuple(bands),
        grid_at(image, description.pixel_size),
        levels=levels_for(image, bands, stretch, progress, description.bands),
        dtype="uint8",
        zero_is_empty=stretch.black_is_empty,
    )
    _, fill = imagery.sample(MIN_SAMPLES, SAMPLE_SIDE, progress)
    layout = service.call(Prepare(recipe, cores()), progress)
    return View(description, recipe, layout, replace(imagery, fill=fill), service)
