"""Finds which fields of a layer are its histogram, among others whose names also begin with share_.

Formats keep little besides the names and the order of fields. So 'Block histograms' writes its shares between two
fields of its own, and no name of these is too long for a Shapefile.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..options import SHARE_PREFIX

COVERAGE_FIELD = "cover_frac"  # stands just before the shares
MAIN_CLASS_FIELD = "main_class"  # stands just after them
COVERED_AREA_FIELD = "covered_m2"

_WHOLES = (1, 100)  # what fractions and percentages add up to
_ROUNDING = 0.03  # the share by which rounded values may miss the whole
_ROWS_TRIED_FIRST = 50


def is_share(name: str) -> bool:
    """Whether a field's name begins with share_, in any case."""
    return name.lower().startswith(SHARE_PREFIX)


def marked_shares(names: Sequence[str]) -> list[str]:
    """The fields that the last run of 'Block histograms' wrote, or none if its two marks are not there.

    >>> marked_shares(["share_foreign", "cover_frac", "share_1", "share_2", "main_class", "share_old"])
    ['share_1', 'share_2']
    """
    lowered = [name.lower() for name in names]
    if COVERAGE_FIELD not in lowered or MAIN_CLASS_FIELD not in lowered:
        return []
    between = list(names[lowered.index(COVERAGE_FIELD) + 1 : lowered.index(MAIN_CLASS_FIELD)])
    return between if all(map(is_share, between)) else []


def columns_of_one_whole(values: np.ndarray) -> slice:
    """The neighbouring columns of (blocks, fields) that add up to a whole in every block.

    Of several such sets, it gives the last, which is the newest. If there is none, as with areas, it gives them all.

    >>> columns_of_one_whole(np.array([[0.3, 0.5, 0.5], [0.1, 0.2, 0.8]]))
    slice(1, 3, None)
    """
    count = values.shape[1]
    for stop in range(count, 1, -1):
        for start in range(stop - 1):
            columns = values[:, start:stop]
            if _sums_to_whole(_sums(columns[:_ROWS_TRIED_FIRST])):
                sums = _sums(columns)
                if len(sums) and _sums_to_whole(sums):
                    return slice(start, stop)
    return slice(0, count)


def _sums(columns: np.ndarray) -> np.ndarray:
    """The sum of each row that has no NULL and is not all zeros."""
    sums = columns.sum(axis=1)
    return sums[sums > 0]


def _sums_to_whole(sums: np.ndarray) -> bool:
    return any((np.abs(sums / whole - 1) <= _ROUNDING).all() for whole in _WHOLES)
