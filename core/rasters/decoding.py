"""Reads windows of one raster file, so that each block is decoded about once, whatever the shape of the windows.

A window that fits the file's blocks comes straight from GDAL. Other blocks, such as wide strips, a single strip or
JPEG 2000 tiles, are decoded in chunks and kept in a cache on disk. GDAL's own cache cannot do that: each thread has
its own blocks in it, and it takes memory.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np
from osgeo import gdal

from ..geo.grid import Window, split
from ..geo.session import shared_by_threads
from ..runtime.disk_cache import DiskCache
from .data_types import gdal_type, numpy_type
from .layout import Layout

_SLAB_BYTES = 16 * 2**20  # of a larger chunk, this much is taken from GDAL at a time
_WHOLE_BYTES = 128 * 2**20  # or all of it up to this size, where that is quicker
_PIECE_WIDTH = 2048  # A chunk is stored in pieces this wide, so that a window need not fetch its whole width.

Opener = Callable[[], gdal.Dataset]


def disk_cache() -> DiskCache:
    """The one cache on disk, which lasts until the run ends."""
    return shared_by_threads(DiskCache, DiskCache)


def decoder_for(path: str, token: str, opener: Opener) -> Decoder:
    """The decoder that all threads share for one opening of a file."""
    return shared_by_threads((Decoder, path, token), lambda: Decoder(opener()))


def read_directly(dataset: gdal.Dataset, window: Window, bands: Sequence[int], values: np.ndarray) -> None:
    """Fills the (bands, rows, columns) `values` from GDAL. Bands count from 1, and [-n] is the mask of band n."""
    box = window.left, window.top, window.width, window.height
    if bands[0] < 0:
        _band(dataset, bands[0]).ReadRaster(*box, buf_type=gdal_type(values.dtype), buf_obj=values[0])
    else:
        dataset.ReadRaster(*box, buf_type=gdal_type(values.dtype), band_list=list(bands), buf_obj=values)


def _band(dataset: gdal.Dataset, number: int) -> gdal.Band:
    band = dataset.GetRasterBand(abs(number))
    return band.GetMaskBand() if number < 0 else band


class Decoder:
    """Reads one file through the cache. It holds no open dataset. Use it within `gdal_errors`."""

    def __init__(self, dataset: gdal.Dataset) -> None:
        self.layout = Layout.of(dataset)
        self.band_count: int = dataset.RasterCount
        self._all_bands = range(1, self.band_count + 1)
        bands = [dataset.GetRasterBand(number) for number in self._all_bands]
        self.dtype = np.result_type(*{numpy_type(band.DataType) or float for band in bands})
        self._mask_flags = [band.GetMaskFlags() for band in bands]
        self._cache = disk_cache()
        self._name = object()  # stands for this file in the cache's keys
        self._locks: dict[Window, threading.Lock] = {}  # for each chunk that was ever wanted

    def mask_of(self, band: int) -> int:
        """The number by which to read a band's mask. An alpha band is decoded with the others anyway."""
        return self.band_count if self._mask_flags[band - 1] & gdal.GMF_ALPHA else -band

    def serves(self, window: Window, bands: Sequence[int]) -> bool:
        """Whether a window is better read through the cache than from GDAL."""
        height, width = self.layout.chunk
        chunk_pixels = min(height, self.layout.whole.height) * min(width, self.layout.whole.width)
        if chunk_pixels * len(self._decoded_with(bands)) * self.dtype.itemsize > self._cache.capacity:
            return False
        if self.layout.is_costly(window):
            return True
        return bool(self._locks) and not any(self._lacking(chunk, bands) for chunk in self._chunks(window))

    def read(self, window: Window, bands: Sequence[int], values: np.ndarray, opener: Opener) -> None:
        """As `read_directly`. `opener` gives a dataset that no other thread uses, if anything has to be decoded."""
        opener = cache(opener)
        chunks = self._chunks(window)
        # Threads that want the same chunks share the work: each first takes those that no other has begun.
        for is_waiting in (False, True):
            for chunk in chunks:
                lock = self._locks.setdefault(chunk, threading.Lock())
                if self._lacking(chunk, bands) and lock.acquire(is_waiting):
                    try:
                        if lacking := self._lacking(chunk, bands):
                            self._decode(opener(), chunk, self._decoded_with(lacking))
                    finally:
                        lock.release()
        if not all(self._fetch(chunk, window, bands, values) for chunk in chunks):
            # The cache is too small for this window, or its disk has failed.
            read_directly(opener(), window, bands, values)
            opener().FlushCache()

    def _chunks(self, window: Window) -> list[Window]:
        return split(self.layout.rounded_out(window, self.layout.chunk), *self.layout.chunk)

    def _decoded_with(self, bands: Sequence[int]) -> Sequence[int]:
        """The bands that GDAL decodes when it is asked for these."""
        return self._all_bands if self.layout.has_mixed_bands and bands[0] > 0 else bands

    def _piece_shape(self, chunk: Window) -> tuple[int, int]:
        row_bytes = chunk.width * self.band_count * self.dtype.itemsize
        if self.layout.is_quicker_whole and chunk.height * row_bytes <= _WHOLE_BYTES:
            return chunk.height, _PIECE_WIDTH
        return min(max(_SLAB_BYTES // row_bytes, 1), chunk.height), _PIECE_WIDTH

    def _lacking(self, chunk: Window, bands: Sequence[int]) -> list[int]:
        """The bands whose chunk is not in the cache. Its last piece is stored last, and its first lost first."""
        height, width = self._piece_shape(chunk)
        ends = (0, 0), ((chunk.height - 1) // height * height, (chunk.width - 1) // width * width)
        return [band for band in bands if any((self._name, band, chunk, *end) not in self._cache for end in ends)]

    def _decode(self, dataset: gdal.Dataset, chunk: Window, bands: Sequence[int]) -> None:
        """Decodes a chunk into the cache. Slabs and pieces count from the chunk's corner."""
        height, width = self._piece_shape(chunk)
        for together in self._passes(dataset, bands, height):
            for slab in split(Window(0, 0, *chunk.shape), height, chunk.width):
                values = np.empty((len(together), *slab.shape), self.dtype)
                read_directly(dataset, slab.moved(chunk.top, chunk.left), together, values)
                for band, layer in zip(together, values, strict=True):
                    for left in range(0, chunk.width, width):
                        self._cache.put((self._name, band, chunk, slab.top, left), layer[:, left : left + width])
                    gdal_band = _band(dataset, band)
                    if gdal_band.GetBlockSize()[1] <= height or slab.bottom == chunk.height:
                        # Not the dataset's FlushCache, after which a single strip is decoded from the top again.
                        gdal_band.FlushCache()
        dataset.FlushCache()

    def _passes(self, dataset: gdal.Dataset, bands: Sequence[int], slab_height: int) -> Iterator[Sequence[int]]:
        """The groups of bands in which to go down a chunk.

        Changing bands restarts a band's own single strip, and may push a huge block out of GDAL's cache.
        """
        has_huge_blocks = dataset.GetRasterBand(1).GetBlockSize()[1] > slab_height
        has_strip_per_band = self.layout.is_sequential and not self.layout.has_mixed_bands
        if has_huge_blocks or has_strip_per_band:
            yield from ([band] for band in bands)
        else:
            yield bands

    def _fetch(self, chunk: Window, window: Window, bands: Sequence[int], values: np.ndarray) -> bool:
        """Copies a chunk's share of the window from the cache. Returns False if some of it is not there."""
        height, width = self._piece_shape(chunk)
        in_chunk = window.moved(-chunk.top, -chunk.left)
        for part in split(in_chunk.intersection(Window(0, 0, *chunk.shape)) or in_chunk, height, width):
            piece = Window(part.top // height * height, part.left // width * width, height, width)
            rows, columns = part.within(piece)
            for band, layer in zip(bands, values, strict=True):
                stored = self._cache.get((self._name, band, chunk, piece.top, piece.left), rows)
                if stored is None:
                    return False
                layer[part.within(in_chunk)] = stored[:, columns]
        return True
