"""The peer of `segment`: float32, 512-pixel tiles, 15 % overlap, argmax in numpy, all cores.

plain_loop.py MODEL IMAGE OUTPUT
"""

from __future__ import annotations

import sys
from collections.abc import Callable

import numpy as np
import onnxruntime

TILE = 512
OVERLAP = 76  # 15 % of a tile


def plain_loop(
    session: onnxruntime.InferenceSession, read: Callable[[int, int], np.ndarray], height: int, width: int
) -> np.ndarray:
    """Maps an image tile by tile, and returns its (height, width) classes, counted from 1.

    `read(top, left)` gives a tile's (bands, rows, columns) bytes.
    """
    labels = np.zeros((height, width), np.uint8)
    for top in _tile_starts(height):
        for left in _tile_starts(width):
            batch = read(top, left)[None].astype(np.float32) / 255
            scores = session.run(None, {"pixels": batch})[0][0]  # of the first output, for the batch's one tile
            classes = scores.argmax(0) + 1
            # The earlier tile keeps its half of the overlap.
            down = OVERLAP // 2 if top > 0 else 0
            across = OVERLAP // 2 if left > 0 else 0
            labels[top + down : top + TILE, left + across : left + TILE] = classes[down:, across:]
    return labels


def _tile_starts(length: int) -> list[int]:
    """Where the tiles begin along one side. The last is moved back, so that it ends with the image."""
    last = length - TILE
    return [*range(0, last, TILE - OVERLAP), last]


def map_file(model: str, image: str, output: str) -> None:
    """Maps a raster file on the CPU, and writes the classes as a TIFF."""
    # Imported here, because gpu_worker.py uses the loop on machines without GDAL.
    from osgeo import gdal

    gdal.UseExceptions()
    source = gdal.Open(image)
    height, width = source.RasterYSize, source.RasterXSize

    def read(top: int, left: int) -> np.ndarray:
        return source.ReadAsArray(left, top, TILE, TILE)

    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    labels = plain_loop(session, read, height, width)
    target = gdal.GetDriverByName("GTiff").Create(output, width, height, options=["TILED=YES", "COMPRESS=DEFLATE"])
    target.WriteArray(labels)
    target.Close()


if __name__ == "__main__":
    map_file(*sys.argv[1:])
