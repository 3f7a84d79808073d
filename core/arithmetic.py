"""Small array and integer helpers that several packages share."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

NONE = -1  # in the place of an index, where there is no item


def ratio(top: ArrayLike, bottom: ArrayLike) -> np.ndarray:
    """Divides without a warning. 0/0 gives NaN, which stands for a figure that is undefined."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.true_divide(top, bottom)


def mean_of_known(values: ArrayLike) -> float:
    """The mean of the values that are not NaN, or NaN if there is none.

    >>> mean_of_known([0.2, float("nan"), 0.8])
    0.5
    """
    known = np.asarray(values, float)
    known = known[~np.isnan(known)]
    return float(known.mean()) if len(known) else np.nan


def cross_table(
    rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int], weights: np.ndarray | None = None
) -> np.ndarray:
    """Counts how often each pair of a row index and a column index occurs, or adds up the pairs' weights.

    >>> cross_table(np.array([0, 0, 1]), np.array([1, 1, 0]), (2, 2)).tolist()
    [[0, 2], [1, 0]]
    """
    cells = rows.astype(np.intp, copy=False) * shape[1] + columns
    return np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape)


def divide_up(size: int, divisor: int) -> int:
    """Divides and rounds up: how many parts of length `divisor` it takes to cover `size`."""
    return -(-size // divisor)


def round_up(size: float, multiple: int) -> int:
    """The smallest multiple of `multiple` that is at least `size`."""
    return int(-(-size // multiple) * multiple)


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Joins many ranges of whole numbers into one array, without a Python loop.

    >>> ranges(np.array([10, 4]), np.array([3, 2])).tolist()
    [10, 11, 12, 4, 5]
    """
    ends = np.cumsum(lengths)
    return np.arange(ends[-1] if len(ends) else 0) + np.repeat(starts - ends + lengths, lengths)


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """Where each part begins, when parts of these lengths are laid end to end."""
    return np.cumsum(lengths, dtype=np.int64) - lengths


def owners_of(lengths: np.ndarray) -> np.ndarray:
    """The part that each item belongs to, when parts of these lengths are laid end to end."""
    return np.repeat(np.arange(len(lengths)), lengths)


def portions(sizes: np.ndarray, total: int) -> list[slice]:
    """Cuts a list of things into slices whose sizes add up to about `total`. A larger thing is not divided.

    >>> [(part.start, part.stop) for part in portions(np.array([2, 2, 9, 1]), 4)]
    [(0, 2), (2, 3), (3, 4)]
    """
    _, firsts = np.unique(starts_of(sizes) // total, return_index=True)
    bounds = [*firsts.tolist(), len(sizes)]
    return [slice(bounds[index], bounds[index + 1]) for index in range(len(firsts))]


def find(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The index of each wanted key among the `keys`, or NONE.

    >>> find(np.array([30, 10]), np.array([10, 20, 30])).tolist()
    [1, -1, 0]
    """
    order = np.argsort(keys)
    found = order.take(np.searchsorted(keys.take(order), wanted), mode="clip")
    return np.where(keys.take(found) == wanted, found, NONE)
