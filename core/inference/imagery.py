"""Reads windows of an image as a network sees them: its bands, in its range of values, at its pixel size."""

from __future__ import annotations

import threading
import uuid
from dataclasses import dataclass, field

import numpy as np

from ..errors import LandsightError
from ..geo.grid import Grid, Window, split
from ..geo.ground import pixel_size
from ..geo.session import shared_by_threads
from ..language import tr
from ..progress import SILENT, Progress
from ..rasters.decoding import disk_cache
from ..rasters.margins import read_image
from ..rasters.raster import Cells, Raster, combined
from ..rasters.resampling import resample, source_window
from .radiometry import Levels, to_bytes
from .scene_sample import spread_windows

SAME_SIZE_TOLERANCE = 0.02  # pixel sizes that differ by no more than this share are not worth resampling
MAX_COARSENESS = 2.0  # times the model's pixel size
# Imagery with at least this many pixels along each of the network's is shrunk in pieces, which bounds the memory.
_MUCH_FINER = 3.5
_PIECE_SIDE = 2048  # in native pixels

# (rows, columns, channels) pixels, and which of them are valid; None if all are.
Chip = tuple[np.ndarray, np.ndarray | None]


class NoValidPixels(LandsightError):
    """The image, or the part of it that was asked for, is all nodata."""


def grid_at(raster: Raster, size: float | None) -> Grid:
    """The raster's grid at a pixel size in metres; its own where either size is unknown, or they are alike."""
    own = pixel_size(raster.grid)
    if size is None or own is None:
        return raster.grid
    height = _resampled_count(raster.grid.height, own[0], size)
    width = _resampled_count(raster.grid.width, own[1], size)
    return raster.grid.resized(height, width)


def _resampled_count(count: int, own_size: float, size: float) -> int:
    if abs(own_size / size - 1) <= SAME_SIZE_TOLERANCE:
        return count
    return max(round(count * own_size / size), 1)


def require_fine_enough(raster: Raster, size: float | None, remedy: str) -> None:
    """Refuses an image that is too coarse for a model with pixels of `size` metres. `remedy` ends the message."""
    own = pixel_size(raster.grid)
    if size and own and max(own) > MAX_COARSENESS * size * (1 + SAME_SIZE_TOLERANCE / 2):
        raise LandsightError(
            tr(
                "{raster} has pixels of {own:.3g} m, more than twice as coarse as the model's {size:.3g} m, so the "
                "detail that the model relies on is missing. {remedy}",
                raster=raster.name,
                own=max(own),
                size=size,
                remedy=remedy,
            )
        )


@dataclass(frozen=True)
class Imagery:
    """A raster, with all that it takes to read it for one network.

    There are two grids: the raster's own, called native, and the network's, which covers the same ground.
    """

    raster: Raster
    bands: tuple[int, ...]  # one for each channel; 0 for a channel that the image does not fill
    grid: Grid  # the network's
    levels: Levels | None  # None: the values stay as they are
    dtype: str  # of what `read` gives: uint8, or float32 for raw values
    zero_is_empty: bool = False  # every pixel that is 0 in all bands is nodata, not only those of a margin
    fill: tuple[float, ...] = ()  # stands in for nodata, by channel
    # Names its pieces in the cache. A changed copy gets a new one.
    token: str = field(init=False, repr=False, compare=False, default_factory=lambda: uuid.uuid4().hex)

    def read_native(self, window: Window) -> Cells:
        """Reads a window of the native grid, in the network's values. If none is valid, the values mean nothing."""
        cells = self._converted(window)
        values, valid = cells.values, cells.valid
        if valid is not None and not valid.any():
            return cells
        values = values.astype(self.dtype, copy=False)
        for channel, band in enumerate(self.bands):
            if not band:
                values = np.insert(values, channel, 0, 0)
        if valid is not None:
            fills = self.fill or (0,) * len(values)
            for layer, fill in zip(values, fills, strict=True):
                np.copyto(layer, layer.dtype.type(fill), where=~valid)
        return Cells(values, valid)

    def _converted(self, window: Window) -> Cells:
        """The bands that the image has, through the radiometric rule."""
        bands = [band for band in self.bands if band]
        if self.levels is None:
            return read_image(self.raster, window, bands, self.zero_is_empty)
        if not self.levels.sheets:
            cells = read_image(self.raster, window, bands, self.zero_is_empty)
            return Cells(to_bytes(cells.values, self.levels.curves), cells.valid)
        values, valid = np.zeros((len(bands), *window.shape), np.uint8), np.zeros(window.shape, bool)
        for sheet, curves in self.levels.sheets:
            if shared := sheet.intersection(window):
                cells = read_image(self.raster.only(sheet), shared, bands, self.zero_is_empty)
                rows, columns = shared.within(window)
                has_data = True if cells.valid is None else cells.valid
                np.copyto(values[:, rows, columns], to_bytes(cells.values, curves), where=has_data)
                valid[rows, columns] |= has_data
        return Cells(values, combined([valid]))

    def pixels(self, cells: Cells, source: Window, window: Window) -> np.ndarray:
        """Resamples the cells of native `source` to (rows, columns, channels) on a window of the network's grid."""
        planes = resample(cells.values, source, self.raster.grid, window, self.grid)
        pixels = np.empty((*window.shape, len(planes)), planes.dtype)
        for channel, plane in enumerate(planes):  # faster than a transposed copy
            pixels[..., channel] = plane
        return pixels

    def read(self, window: Window) -> Chip | None:
        """Reads the pixels and their validity on a window of the network's grid; None if it has no data."""
        return self._read_in_pieces(window) if self._needs_pieces(window) else self._read_at_once(window)

    def read_for_map(self, window: Window, mapped: Window) -> Chip | None:
        """As `read`, but the validity is that of `mapped`, a window of the native grid that lies under `window`."""
        if self._needs_pieces(window):
            chip = self._read_in_pieces(window)
            if chip is None or chip[1] is None:
                return chip
            return chip[0], self._converted(mapped).valid
        source = source_window(window, self.grid, self.raster.grid)
        cells = self.read_native(source)
        valid = None if cells.valid is None else cells.valid[mapped.within(source)]
        if valid is not None and not valid.any():
            return None
        return self.pixels(cells, source, window), valid

    def _needs_pieces(self, window: Window) -> bool:
        fineness = self._fineness()
        return fineness >= _MUCH_FINER and window.height * window.width * fineness**2 > _PIECE_SIDE**2

    def _fineness(self) -> float:
        """How many native pixels lie along one of the network's."""
        return max(self.raster.grid.height / self.grid.height, self.raster.grid.width / self.grid.width)

    def _read_in_pieces(self, window: Window) -> Chip | None:
        """The pieces lie on a fixed lattice and are kept, because a halo is then far wider than what it surrounds."""
        side = max(int(_PIECE_SIDE / self._fineness()), 1)
        pixels = np.empty((*window.shape, len(self.bands)), self.dtype)
        pixels[:] = self.fill or 0
        valid = np.zeros(window.shape, bool)
        has_data = has_gaps = False
        for part in split(window, side, side):
            cell = Window(part.top // side * side, part.left // side * side, side, side)
            piece = cell.intersection(self.grid.whole) or part
            chip = self._kept_piece(piece)
            has_gaps |= chip is None or chip[1] is not None
            if chip is not None:
                has_data = True
                pixels[part.within(window)] = chip[0][part.within(piece)]
                valid[part.within(window)] = True if chip[1] is None else chip[1][part.within(piece)]
        return (pixels, valid if has_gaps else None) if has_data else None

    def _kept_piece(self, piece: Window) -> Chip | None:
        """Reads a piece, unless the cache has it. There, an array without columns stands for None."""
        cache, key, rows = disk_cache(), (self.token, piece), slice(0, piece.height)
        with shared_by_threads(key, threading.Lock):
            pixels, valid = cache.get((key, "pixels"), rows), cache.get((key, "valid"), rows)
            if pixels is None or valid is None:
                nothing = np.empty((piece.height, 0), bool)
                pixels, valid = self._read_piece(piece) or (nothing, None)
                valid = nothing if valid is None else valid
                cache.put((key, "pixels"), pixels.reshape(piece.height, pixels[0].size))
                cache.put((key, "valid"), valid)
        if not pixels.size:
            return None
        return pixels.reshape(*piece.shape, -1), valid if valid.size else None

    def _read_piece(self, piece: Window) -> Chip | None:
        """GDAL may leave a sliver out of the averages in a window's first row and column. So those are extra."""
        top, left = max(piece.top - 1, 0), max(piece.left - 1, 0)
        wider = Window(top, left, piece.bottom - top, piece.right - left)
        chip = self._read_at_once(wider)
        if chip is None:
            return None
        pixels, valid = chip
        return pixels[piece.within(wider)], None if valid is None else valid[piece.within(wider)]

    def _read_at_once(self, window: Window) -> Chip | None:
        source = source_window(window, self.grid, self.raster.grid)
        cells = self.read_native(source)
        if cells.valid is None:
            return self.pixels(cells, source, window), None
        if not cells.valid.any():
            return None
        # A resampled pixel is valid only if all that went into it is.
        shares = resample(cells.valid[None] * np.uint8(255), source, self.raster.grid, window, self.grid)
        return self.pixels(cells, source, window), shares[0] == 255

    def sample(
        self, count: int, side: int, progress: Progress = SILENT, area: Window | None = None
    ) -> tuple[list[np.ndarray], tuple[float, ...]]:
        """Reads up to `count` chips from all over the grid, or an area of it.

        Returns the (rows, columns, channels) chips and their mean pixel, which also fills their gaps.
        """
        chips: list[Chip] = []
        for window in spread_windows(self.raster, self.grid, side, area):
            progress.check()
            chip = self.read(window)
            if chip is not None:
                _, valid = chip
                if valid is None or valid.any():
                    chips.append(chip)
            if len(chips) == count:
                break
        if not chips:
            raise NoValidPixels(
                tr(
                    "{raster} has no valid pixels to work on. Check its nodata value and any MASK.",
                    raster=self.raster.name,
                )
            )
        mean = self._mean_pixel(chips)
        for pixels, valid in chips:
            if valid is not None:
                pixels[~valid] = mean
        return [pixels for pixels, _ in chips], tuple(mean.tolist())

    def _mean_pixel(self, chips: list[Chip]) -> np.ndarray:
        """The mean of each channel, estimated from one valid pixel in 16."""
        values = []
        for pixels, valid in chips:
            if valid is None:
                values.append(pixels[::4, ::4].reshape(-1, len(self.bands)))
            else:
                values.append(pixels[valid][::16])
        mean: np.ndarray = np.concatenate(values).mean(0, dtype=float)
        return mean.round() if self.dtype == "uint8" else mean
