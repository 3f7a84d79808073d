"""Finds the class of a starting model that each class of a new model is, so that it can keep its output weights."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..labels.names import identity
from ..legend import Legend

# The starting model must give one answer for more than this share of a class's labelled pixels.
_LEAST_SHARE = 0.5


def pair_classes(new: Legend, earlier: Legend, count_answers: Callable[[], np.ndarray]) -> dict[int, int]:
    """For each new class that is one of the earlier ones: its output channel, and the earlier class's.

    Names decide first. A class that they leave open is what the starting model mostly calls its pixels, which
    `count_answers` counts as (new, earlier). Numbers decide last, and only for classes without a name.
    """
    meanings = [identity(entry.name) for entry in new.values()]
    earlier_meanings = [identity(entry.name) for entry in earlier.values()]
    pairs: dict[int, int] = {}

    def pair_if_free(channel: int, earlier_channel: int) -> None:
        if channel not in pairs and earlier_channel not in pairs.values():
            pairs[channel] = earlier_channel

    for channel, meaning in enumerate(meanings):
        if meaning and meaning in earlier_meanings:
            pair_if_free(channel, earlier_meanings.index(meaning))
    if len(pairs) == min(len(new), len(earlier)):
        return pairs

    counts = count_answers()
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    for earlier_channel, column in enumerate(shares.T):
        # An answer that fits several classes is none of them.
        fitting = np.flatnonzero(column > _LEAST_SHARE)
        if len(fitting) == 1:
            pair_if_free(int(fitting[0]), earlier_channel)
    for channel, value in enumerate(new):
        if not meanings[channel] and value in earlier:
            pair_if_free(channel, list(earlier).index(value))
    return pairs
