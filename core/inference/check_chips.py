"""Chooses the chips on which a fast variant is checked, so that they show what a run will give.

A chip is a small tile. The network sees it with its halo, and only the part that a run would keep is compared.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .signature import InputSpec
from .tiling import halo_within

KEPT_SIDE = 192  # pixels, where the model leaves the size free
# A run's check sees about this share of the image, within these numbers of chips.
_CHECKED_SHARE = 1 / 64
_FEWEST_CHECKED, MOST_CHECKED = 4, 16
# Chips at random would seldom show a rare class, so this many are looked at for each one that is checked.
_LOOKED_AT_PER_CHECKED = 3


@dataclass(frozen=True)
class ChipShape:
    """The size of a model's chips, and of their halo, each as rows and columns."""

    size: tuple[int, int]
    halo: tuple[int, int]

    @staticmethod
    def of(input_spec: InputSpec, halo: int, margin: int) -> ChipShape:
        """`margin` is what the model itself crops from each side of a tile."""

        def along(fixed_side: int | None) -> tuple[int, int]:
            if fixed_side is None:
                return KEPT_SIDE + 2 * halo, halo
            return fixed_side - 2 * margin, halo_within(fixed_side - 2 * margin, halo)

        (rows, halo_rows), (columns, halo_columns) = along(input_spec.height), along(input_spec.width)
        return ChipShape(size=(rows, columns), halo=(halo_rows, halo_columns))

    @property
    def side(self) -> int:
        """The side of the squares to read."""
        return max(self.size)

    def kept(self, rows: int, columns: int) -> tuple[slice, slice]:
        """The part of a chip of this size that is compared. One that is too short spans the image, and has no halo.

        >>> ChipShape(size=(300, 300), halo=(50, 50)).kept(300, 120)
        (slice(50, 250, None), slice(0, 120, None))
        """
        axes = zip((rows, columns), self.size, self.halo, strict=True)
        down, across = (slice(halo, size - halo) if length >= size else slice(0, length) for length, size, halo in axes)
        return down, across

    def count_to_check(self, image_pixels: int) -> int:
        """How many chips a run on an image of this size checks. They never add up to much more than the image."""
        chips_in_image = max(image_pixels // self.side**2, 1)
        return min(int(np.clip(_CHECKED_SHARE * chips_in_image, _FEWEST_CHECKED, MOST_CHECKED)), chips_in_image)

    def count_to_read(self, image_pixels: int) -> int:
        """How many chips it chooses those from."""
        return _LOOKED_AT_PER_CHECKED * self.count_to_check(image_pixels)


def rarest_first(labels: Sequence[np.ndarray]) -> list[int]:
    """Orders chips, given by their labels, by how much they hold of rare classes.

    >>> rarest_first([np.array([0, 0, 0]), np.array([0, 0, 1]), np.array([0, 1, 1])])
    [2, 1, 0]
    """
    counts = np.array([np.bincount(found.ravel(), minlength=256) for found in labels])
    shares_of_class = counts / counts.sum(0).clip(1)
    return [int(index) for index in np.argsort(-shares_of_class.sum(1), kind="stable")]


def chosen_for_check(labels: Sequence[np.ndarray], count: int) -> list[int]:
    """Picks chips by a variant's labels: half for their rare classes, and half as they come.

    The second half can show a class that the variant has lost altogether.

    >>> chosen_for_check([np.array([0, 0])] * 5 + [np.array([0, 1])], 2)
    [5, 0]
    """
    for_rare_classes = rarest_first(labels)[: count // 2]
    others = [index for index in range(len(labels)) if index not in for_rare_classes]
    return (for_rare_classes + others)[:count]
