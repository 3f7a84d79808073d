"""Tells real change from the differences that a small shift between two layers makes."""

from __future__ import annotations

import numpy as np

from .graph import UNMAPPED
from .windows import bits_near, over_squares

# A pair of class indices is held as one uint16: before times this, plus after.
PAIR_FACTOR = 256
_BITS = 8  # classes that are looked for at once


def halo_for(tolerance: int) -> int:
    """How far beyond a window `real_change` must see."""
    return 2 * tolerance


def pairs_of(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Each pixel's pair of class indices, or UNMAPPED where either layer has none."""
    return (before * np.uint16(PAIR_FACTOR) + after) * ((before != UNMAPPED) & (after != UNMAPPED))


def real_change(before: np.ndarray, after: np.ndarray, tolerance: int) -> np.ndarray:
    """Marks the pixels that differ, unless a shift of up to `tolerance` rows and columns could be the cause.

    A shift moves classes, so each layer still has the other's class close by. Nor can it fill a square wider than
    itself with one kind of change. What fails either test is real, and so are the differing pixels beside it.

    >>> before, after = np.array([[[1, 1, 2, 2, 2, 2, 2, 2]], [[1, 1, 1, 2, 2, 2, 3, 2]]], np.uint16).repeat(3, axis=1)
    >>> real_change(before, after, 1)[1].astype(int).tolist()
    [0, 0, 0, 0, 0, 0, 1, 0]
    """
    pairs = pairs_of(before, after)
    differs = (before != after) & (pairs != UNMAPPED)
    if not tolerance or not differs.any():
        return differs
    could_be_shift = _is_near(before, after, tolerance) & _is_near(after, before, tolerance)
    padded = np.pad(pairs, (0, tolerance))
    fills_square = over_squares(np.minimum, padded, tolerance + 1) == over_squares(np.maximum, padded, tolerance + 1)
    return np.asarray(differs & bits_near(differs & (fills_square | ~could_be_shift), tolerance))


def _is_near(wanted: np.ndarray, layer: np.ndarray, radius: int) -> np.ndarray:
    """Whether `layer` has each pixel's `wanted` class within the radius. Unmapped ground might have any."""
    found = np.zeros(layer.shape, bool)
    every_bit = 2**_BITS - 1
    for first in range(1, int(wanted.max()) + 1, _BITS):
        bit_of = np.zeros(PAIR_FACTOR + _BITS, np.uint8)
        bit_of[first : first + _BITS] = 1 << np.arange(_BITS)
        wanted_bits = bit_of.take(wanted)
        bit_of[UNMAPPED] = every_bit
        found |= (bits_near(bit_of.take(layer), radius, outside=every_bit) & wanted_bits) != 0
    return found
