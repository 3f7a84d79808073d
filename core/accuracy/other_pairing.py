"""Notices when a map would score far better if its classes were paired with the reference's in another way."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..arithmetic import ratio
from ..language import tr

# The classes that change partners must gain this much IoU on average. A poor map gains little, a renumbered one much.
_FAR_BETTER = 0.25


def better_pairs(matrix: np.ndarray) -> list[tuple[int, int]]:
    """The changed rows and columns of a far better one-to-one pairing in an error matrix, or none.

    >>> better_pairs(np.array([[1, 30, 0], [20, 1, 0], [0, 0, 900]]))
    [(0, 1), (1, 0)]
    """
    iou = np.nan_to_num(ratio(matrix, matrix.sum(1)[:, None] + matrix.sum(0) - matrix))
    if not iou.size or (iou - iou.diagonal()).max() < _FAR_BETTER:
        return []
    from scipy.optimize import linear_sum_assignment  # slow to import, and seldom needed

    # The small bonus keeps a class with its partner where nothing is gained.
    rows, columns = linear_sum_assignment(iou + 1e-9 * np.eye(len(iou)), maximize=True)
    changed = (rows != columns) & (iou[rows, columns] > 0)
    gain = iou[rows, columns].sum() - iou.trace()
    if gain < _FAR_BETTER * changed.sum():
        return []
    return list(zip(rows[changed].tolist(), columns[changed].tolist(), strict=True))


def other_pairing_warnings(name: str, matrix: np.ndarray, classes: Sequence[int]) -> list[str]:
    """A warning about a far better pairing for the map `name`, if its error matrix over `classes` shows one."""
    pairs = better_pairs(matrix)
    if not pairs:
        return []
    changes = [f"{classes[column]} → {classes[row]}" for row, column in pairs]
    return [
        tr(
            "{name} would score far better with the reference's classes changed like this: {changes}. The two layers "
            "may number their classes differently. If so, these scores are wrong: give a CLASS_MAP.",
            name=name,
            changes=", ".join(changes),
        )
    ]
