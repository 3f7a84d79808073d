"""Small pictures, embedded in the page as PNG."""

from __future__ import annotations

import base64
import struct
import zlib

import numpy as np

from ..legend import Legend, rgb
from .page import Html, tag


def picture(colours: np.ndarray, description: str) -> Html:
    """From (rows, columns, 3) bytes."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    height, width, _ = colours.shape
    rows = np.pad(colours.astype(np.uint8).reshape(height, -1), ((0, 0), (1, 0)))  # a leading 0: no filter
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    png = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows.tobytes(), 3))
    return tag(
        "img", src="data:image/png;base64," + base64.b64encode(png + chunk(b"IEND", b"")).decode(), alt=description
    )


def class_picture(classes: np.ndarray, legend: Legend, description: str) -> Html:
    """Values outside the legend are white."""
    values = np.array(sorted(legend))
    colours = np.array([*(rgb(legend[value].colour) for value in values), (255, 255, 255)], np.uint8)
    index = np.searchsorted(values, classes)
    index[values.take(index, mode="clip") != classes] = len(values)
    return picture(colours.take(index, 0), description)
