"""Labelled pixels as the classifier sees them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

# More polygons than this are a land-cover map. They count by their areas, and need not each come out as labelled.
MOST_DRAWN_POLYGONS = 400


@dataclass(frozen=True)
class Labelled:
    """Each array has a row for each pixel."""

    features: np.ndarray  # (pixels, features)
    classes: np.ndarray  # counted from 0
    polygons: np.ndarray
    areas: np.ndarray  # how many labelled pixels each stands for

    def only(self, kept: np.ndarray) -> Labelled:
        """The pixels that a mask selects."""
        return Labelled(self.features[kept], self.classes[kept], self.polygons[kept], self.areas[kept])

    @property
    def are_drawn(self) -> bool:
        """Whether the polygons are few enough to have been drawn one by one."""
        return int(np.count_nonzero(np.bincount(self.polygons))) <= MOST_DRAWN_POLYGONS

    def weights(self, trust: np.ndarray | float = 1.0) -> np.ndarray:
        """The classes weigh the same. A drawn polygon weighs as the root of its area, so that a small one counts."""
        weights = self.areas * trust
        if self.are_drawn:
            weights /= np.sqrt(np.bincount(self.polygons, self.areas)[self.polygons])
        weights /= np.bincount(self.classes, weights)[self.classes]
        return np.asarray(weights / weights.sum(), np.float32)

    def polygon_means(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean of (pixels, columns) values in each polygon, and for each pixel its polygon's row in those."""
        _, index, sizes = np.unique(self.polygons, return_inverse=True, return_counts=True)
        sums = np.add.reduceat(values[np.argsort(index, kind="stable")], np.cumsum(sizes) - sizes)
        return sums / sizes[:, None], index
