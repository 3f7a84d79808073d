"""Draws a landscape that looks enough like a 0.6 m orthophoto for the shipped model. It says nothing about accuracy."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

# Blue, green, red and NIR in full sun; the radius of a crown in pixels; how much its far side is shaded.
_TREES = {1: ((68, 90, 77, 170), 5.0, 0.4), 2: ((60, 74, 70, 95), 3.2, 0.85)}
_GROUND = np.array([(128, 152, 168, 140), (98, 130, 112, 150), (170, 180, 192, 145), (112, 134, 138, 125)])


def forest(height: int, width: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Four Byte bands, and the classes 1 deciduous, 2 coniferous and 3 other."""
    rng = np.random.default_rng(seed)

    def noise(scale: float) -> np.ndarray:
        field = ndimage.gaussian_filter(rng.normal(size=(height, width)), scale, mode="wrap")
        return (field - field.mean()) / field.std()

    def nearest(count: int) -> tuple[np.ndarray, np.ndarray]:
        """For random points: each pixel's nearest, and its offset from that."""
        empty = rng.random((height, width)) >= count / (height * width)
        empty[0, 0] = False
        places = ndimage.distance_transform_edt(empty, return_distances=False, return_indices=True)
        return places[0] * width + places[1], np.indices((height, width)) - places

    labels = np.where(noise(30) > 0.25, 3, np.where(noise(40) > 0.2, 2, 1)).astype(np.uint8)
    fields = rng.integers(len(_GROUND), size=height * width)[nearest(height * width // 9000 + 2)[0]]
    image = _GROUND[fields].transpose(2, 0, 1) * (1 + 0.025 * noise(6) + 0.015 * noise(0.7))
    for value, (colour, radius, shade) in _TREES.items():
        crown, (down, across) = nearest(int(height * width / (3 * radius**2)))
        light = 1 - shade * np.clip((np.hypot(down + 0.35 * radius, across) / (1.3 * radius)) ** 2, 0, 1)
        tone = rng.normal(1, 0.07, height * width)[crown] * light * (1 + 0.07 * noise(0.6))
        # Haze lifts the shadows of the visible bands.
        trees = np.array(colour)[:, None, None] * tone + np.array([22, 16, 10, 4])[:, None, None] * (1 - light)
        image = np.where(labels == value, trees, image)
    return ndimage.gaussian_filter(image, (0, 0.5, 0.5)).clip(1, 255).astype(np.uint8), labels
