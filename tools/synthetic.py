"""Draws a landscape that looks enough like a 0.6 m orthophoto for the shipped model. It says nothing about accuracy.

The numbers were chosen for their look, and are not measurements. Tests depend on the exact pixels, and so on the order
in which random numbers are drawn.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage

DECIDUOUS, CONIFEROUS, OTHER = 1, 2, 3


class _Tree(NamedTuple):
    """How one type of tree looks from above."""

    colour: tuple[int, int, int, int]  # blue, green, red and NIR in full sun
    radius: float  # of a crown, in pixels
    shade: float  # the share of light that a crown's far side loses


_TREES = {
    DECIDUOUS: _Tree(colour=(68, 90, 77, 170), radius=5.0, shade=0.4),
    CONIFEROUS: _Tree(colour=(60, 74, 70, 95), radius=3.2, shade=0.85),
}
# Blue, green, red and NIR of four kinds of open ground.
_FIELD_COLOURS = np.array([(128, 152, 168, 140), (98, 130, 112, 150), (170, 180, 192, 145), (112, 134, 138, 125)])
_PIXELS_PER_FIELD = 9000  # about a third of a hectare
_HAZE = np.array([22, 16, 10, 4])  # how far it lifts full shadow in each band
_LENS_BLUR = 0.5  # pixels


def forest(height: int, width: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Draws an image and its true classes: 1 deciduous, 2 coniferous and 3 other.

    The image is (4, height, width) bytes: blue, green, red and NIR. The classes are (height, width) bytes.
    """
    rng = np.random.default_rng(seed)
    shape = (height, width)
    labels = _classes(rng, shape)
    image = _fields(rng, shape)
    for value, tree in _TREES.items():
        image = np.where(labels == value, _canopy(rng, shape, tree), image)
    blurred = ndimage.gaussian_filter(image, (0, _LENS_BLUR, _LENS_BLUR))
    # 0 would be taken for nodata.
    return blurred.clip(1, 255).astype(np.uint8), labels


def _classes(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Rounded patches. About two fifths of the ground are open, and two fifths of the forest are coniferous."""
    is_open = _noise(rng, shape, scale=30) > 0.25
    is_coniferous = _noise(rng, shape, scale=40) > 0.2
    forest_type = np.where(is_coniferous, CONIFEROUS, DECIDUOUS)
    return np.where(is_open, OTHER, forest_type).astype(np.uint8)


def _fields(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Four bands of open ground everywhere: fields of one colour each, with a faint texture."""
    pixel_count = shape[0] * shape[1]
    kinds = rng.integers(len(_FIELD_COLOURS), size=pixel_count)
    field, _ = _nearest_points(rng, shape, count=pixel_count // _PIXELS_PER_FIELD + 2)
    colours = _FIELD_COLOURS[kinds[field]].transpose(2, 0, 1)
    patches = 0.025 * _noise(rng, shape, scale=6)
    grain = 0.015 * _noise(rng, shape, scale=0.7)
    return colours * (1 + patches + grain)


def _canopy(rng: np.random.Generator, shape: tuple[int, int], tree: _Tree) -> np.ndarray:
    """Four bands of closed forest everywhere: round crowns that are lit from the top of the image."""
    pixel_count = shape[0] * shape[1]
    crown_area = 3 * tree.radius**2
    crown, (down, across) = _nearest_points(rng, shape, count=int(pixel_count / crown_area))
    # The brightest spot lies a little above a crown's centre, and the shade is full a little beyond its edge.
    from_brightest = np.hypot(down + 0.35 * tree.radius, across) / (1.3 * tree.radius)
    light = 1 - tree.shade * np.clip(from_brightest**2, 0, 1)
    crown_brightness = rng.normal(1, 0.07, pixel_count)[crown]
    leaves = 1 + 0.07 * _noise(rng, shape, scale=0.6)
    tone = crown_brightness * light * leaves
    return np.array(tree.colour)[:, None, None] * tone + _HAZE[:, None, None] * (1 - light)


def _noise(rng: np.random.Generator, shape: tuple[int, int], scale: float) -> np.ndarray:
    """Random values with mean 0 and standard deviation 1, which are smooth over `scale` pixels."""
    values = ndimage.gaussian_filter(rng.normal(size=shape), scale, mode="wrap")
    return (values - values.mean()) / values.std()


def _nearest_points(rng: np.random.Generator, shape: tuple[int, int], count: int) -> tuple[np.ndarray, np.ndarray]:
    """Scatters about `count` points, and finds the nearest one for each pixel.

    Returns that point's index in the flattened image, and the (2, height, width) rows and columns from it to the pixel.
    """
    height, width = shape
    is_empty = rng.random(shape) >= count / (height * width)
    is_empty[0, 0] = False  # so that there is always a point
    places = ndimage.distance_transform_edt(is_empty, return_distances=False, return_indices=True)
    rows, columns = places
    return rows * width + columns, np.indices(shape) - places
