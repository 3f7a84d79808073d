"""Small pictures, embedded in the page as PNG or JPEG."""

from __future__ import annotations

import base64
import struct
import zlib

import numpy as np

from ..legend import Legend, rgb
from ..rasters.preview import as_jpeg
from .page import Html, tag

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_BIT_DEPTH = 8
_PNG_COLOUR_TYPE_RGB = 2
_PNG_COLOUR_TYPE_PALETTE, _PNG_PALETTE_SIZE = 3, 256
_ZLIB_LEVEL = 3  # from 1, the fastest, to 9, the smallest
_WHITE = (255, 255, 255)


def picture(colours: np.ndarray, description: str) -> Html:
    """Makes an image element from (rows, columns, 3) red, green and blue values of 0 to 255."""
    return _png_element(_png(colours), description)


def _png_element(png: bytes, description: str) -> Html:
    encoded = base64.b64encode(png).decode()
    return tag("img", src=f"data:image/png;base64,{encoded}", alt=description)


def photograph(colours: np.ndarray, description: str) -> Html:
    """As `picture`, for imagery, which takes a sixth of the room as JPEG."""
    encoded = base64.b64encode(as_jpeg(colours)).decode()
    return tag("img", src=f"data:image/jpeg;base64,{encoded}", alt=description)


def class_picture(classes: np.ndarray, legend: Legend, description: str) -> Html:
    """Makes an image element from (rows, columns) class values. Values outside the legend are white."""
    values = np.array(sorted(legend))
    colours = np.array([*(rgb(legend[value].colour) for value in values), _WHITE], np.uint8)
    index = np.searchsorted(values, classes)
    unknown = values.take(index, mode="clip") != classes
    index[unknown] = len(values)
    if len(colours) <= _PNG_PALETTE_SIZE:
        return _png_element(_png(index, palette=colours), description)  # a third of the bytes to compress
    return picture(colours.take(index, axis=0), description)


def _png(pixels: np.ndarray, palette: np.ndarray | None = None) -> bytes:
    """Packs (rows, columns, 3) colours, or (rows, columns) indices into a palette of (colours, 3) bytes."""
    height, width = pixels.shape[:2]
    colour_type = _PNG_COLOUR_TYPE_RGB if palette is None else _PNG_COLOUR_TYPE_PALETTE
    # The three zeros choose the standard compression, the standard filters and no interlacing.
    header = struct.pack(">IIBBBBB", width, height, _PNG_BIT_DEPTH, colour_type, 0, 0, 0)
    # Each row starts with a 0, which says that it is not filtered.
    rows = np.pad(pixels.astype(np.uint8).reshape(height, -1), ((0, 0), (1, 0)))
    compressed = zlib.compress(rows.tobytes(), _ZLIB_LEVEL)
    chunks = [_png_chunk(b"IHDR", header)]
    if palette is not None:
        chunks.append(_png_chunk(b"PLTE", palette.tobytes()))
    return b"".join([_PNG_SIGNATURE, *chunks, _png_chunk(b"IDAT", compressed), _png_chunk(b"IEND", b"")])


def _png_chunk(kind: bytes, data: bytes) -> bytes:
    """A part of a PNG file: its length, its kind, its data and a checksum."""
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
