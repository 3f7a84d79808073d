"""The peer of `segment`: float32, 512-pixel tiles, 15 % overlap, argmax in numpy, all cores.

plain_loop.py MODEL IMAGE OUTPUT
"""

from __future__ import annotations

import sys
from collections.abc import Callable

import numpy as np
import onnxruntime

TILE, OVERLAP = 512, 76


def plain_loop(session: onnxruntime.InferenceSession, read: Callable, height: int, width: int) -> np.ndarray:
    """`read(top, left)` gives a tile's (bands, rows, columns) bytes."""
    labels = np.zeros((height, width), np.uint8)
    for top in [*range(0, height - TILE, TILE - OVERLAP), height - TILE]:
        for left in [*range(0, width - TILE, TILE - OVERLAP), width - TILE]:
            scores = session.run(None, {"pixels": read(top, left)[None].astype(np.float32) / 255})[0][0]
            # The earlier tile keeps its half of the overlap.
            down = OVERLAP // 2 if top > 0 else 0
            across = OVERLAP // 2 if left > 0 else 0
            labels[top + down : top + TILE, left + across : left + TILE] = scores.argmax(0)[down:, across:] + 1
    return labels


if __name__ == "__main__":
    from osgeo import gdal

    gdal.UseExceptions()
    model, image, output = sys.argv[1:]
    source = gdal.Open(image)
    size = source.RasterYSize, source.RasterXSize
    cpu = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    result = plain_loop(cpu, lambda top, left: source.ReadAsArray(left, top, TILE, TILE), *size)
    gdal.GetDriverByName("GTiff").Create(output, *size[::-1], options=["TILED=YES", "COMPRESS=DEFLATE"]).WriteArray(
        result
    )
