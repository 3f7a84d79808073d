"""Makes block types readable: what each is made of, a name from what sets it apart, and like colours for like types."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arithmetic import cross_table, ratio
from ..geo.grid import Grid
from ..language import tr
from ..legend import Legend, hex_colour, rgb
from .class_kinds import GREEN, kind_of
from .dissimilarity import Dissimilarities, ShareField
from .form_fields import FormHistogram
from .outlines import Example
from .shares import BlockShares

# A class sets a type apart if the root of its share differs from the usual by this much.
_NOTABLE_ROOT = 0.04
_MOST_CLASSES_IN_A_NAME = 2
# A type that is nearly all one class needs no second class in its name.
_SHARE_THAT_SAYS_ALL = 0.9
# Form sets a type apart if, on average over the cuts, this share of the roofs lies on another side than usual.
_NOTABLE_FORM = 0.15

# From the most built-up to the greenest.
_RAMP = ("#4d1a57", "#a81c4b", "#e0533d", "#f89c4e", "#f7de87", "#c5e08f", "#6fbb6e", "#24854f", "#14524a")
# How much of the ramp is shared out evenly, which keeps close types apart. The rest follows their distances.
_EVEN_PART = 0.5
_EXAMPLES_PER_TYPE = 4


@dataclass(frozen=True)
class Portraits:
    """What the blocks of each type are like. Each array has a row for each type, which is NaN for one with no block."""

    titles: list[str]  # of the classes
    sizes: np.ndarray  # in blocks
    cover: np.ndarray  # the mean shares
    form: dict[FormHistogram, np.ndarray]  # the mean shares among the blocks that have buildings

    @classmethod
    def of(cls, blocks: BlockShares, titles: list[str], types: np.ndarray, type_count: int) -> Portraits:
        """Describes the blocks by their `types`, which are indices from 0."""
        return cls(
            titles=titles,
            sizes=np.bincount(types, minlength=type_count),
            cover=_mean_shares(blocks.shares, types, type_count),
            form={histogram: _mean_shares(bins, types, type_count) for histogram, bins in blocks.form.items()},
        )

    def traits(self, index: int) -> str:
        """What sets a type apart from the others, as in 'Forest 61%, little Road, small buildings'."""
        if not self.sizes[index]:
            return ""
        return ", ".join(self._cover_traits(index) + self._form_traits(index))

    def _cover_traits(self, index: int) -> list[str]:
        shares = self.cover[index]
        # Roots let a rare class, such as water, stand out as well as a common one.
        excess = np.sqrt(shares) - np.sqrt(np.average(np.nan_to_num(self.cover), axis=0, weights=self.sizes))
        by_excess = np.argsort(-excess, kind="stable")
        plentiful = [each for each in by_excess[:_MOST_CLASSES_IN_A_NAME] if excess[each] >= _NOTABLE_ROOT]
        named = plentiful or [shares.argmax()]
        traits = [f"{self.titles[each]} {shares[each]:.0%}" for each in named]
        if len(named) < _MOST_CLASSES_IN_A_NAME and shares[named].sum() < _SHARE_THAT_SAYS_ALL:
            scarcest = by_excess[-1]
            if excess[scarcest] <= -_NOTABLE_ROOT and scarcest not in named:
                traits.append(tr("little {name}", name=self.titles[scarcest]))
            elif not plentiful:
                traits = [tr("Average mix with {share}", share=traits[0])]
        return traits

    def _form_traits(self, index: int) -> list[str]:
        shifts = {}
        for histogram, means in self.form.items():
            is_known = ~np.isnan(means[:, 0])
            if is_known[index]:
                usual = np.average(means[is_known], axis=0, weights=self.sizes[is_known])
                shifts[histogram] = float(np.cumsum(usual - means[index])[:-1].mean())
        notable = [histogram for histogram, shift in shifts.items() if abs(shift) >= _NOTABLE_FORM]
        if not notable:
            return []
        strongest = max(notable, key=lambda histogram: abs(shifts[histogram]))
        return [strongest.remark(is_high=shifts[strongest] > 0)]

    def colours(self, centres: np.ndarray) -> list[str]:
        """A colour for each type. They follow one ramp, along which like types stand next to each other."""
        if len(centres) == 1:
            return [_colour_at(0.5)]
        is_green = np.array([kind_of(title) == GREEN for title in self.titles])
        order = _ramp_order(centres, greenness=np.nan_to_num(self.cover @ is_green))
        gaps = np.abs(np.diff(centres[order], axis=0)).sum(axis=1)
        steps = _EVEN_PART / len(gaps) + (1 - _EVEN_PART) * np.nan_to_num(ratio(gaps, gaps.sum()))
        # With few types, the dark ends of the ramp are not needed.
        margin = 0.5 / len(centres)
        places = np.empty(len(centres))
        places[order] = margin + (1 - 2 * margin) * np.append(0, np.cumsum(steps))
        return [_colour_at(place) for place in places]


@dataclass(frozen=True)
class TypedBlocks:
    """Blocks with their types, and what both reports show of them."""

    blocks: BlockShares
    types: np.ndarray  # of each of the blocks, as an index from 0
    legend: Legend  # of the types, numbered from 1
    portraits: Portraits
    typicality: np.ndarray  # of each of the blocks: the higher, the better it stands for its type

    def numbers(self) -> np.ndarray:
        """The type of each feature of the layer: its number in the legend, or 0 for a block left out."""
        return self.blocks.for_every_feature(self.types + 1, missing=0)

    def picture(self) -> tuple[Grid, np.ndarray] | None:
        """A small map of the types' numbers, with -1 for empty ground, if the blocks were read for a report."""
        sketches = self.blocks.sketches
        if not sketches or not sketches.thumbnail:
            return None
        return sketches.thumbnail.grid, sketches.thumbnail.coloured(self.numbers())

    def examples(self, index: int) -> list[tuple[Example, np.ndarray]]:
        """The most typical blocks of a type, each with its shares."""
        kept = self.blocks.sketches.examples if self.blocks.sketches else {}
        members = np.flatnonzero(self.types == index)
        members = members[np.isin(self.blocks.positions[members], list(kept))]
        best = members[np.argsort(-self.typicality[members], kind="stable")[:_EXAMPLES_PER_TYPE]]
        return [(kept[self.blocks.positions[each]], self.blocks.shares[each]) for each in best]

    def against(self, known: np.ndarray, known_count: int) -> np.ndarray:
        """Counts the blocks by their type here and by another type, which is negative where it is not known."""
        has_type = known >= 0
        return cross_table(self.types[has_type], known[has_type], (len(self.legend), known_count))


def class_titles(fields: list[ShareField], table: Dissimilarities) -> list[str]:
    """What a reader is shown for each field: its class's name, or else the name that the table has for it."""
    rows = table.rows_of(fields)
    return [each.class_name or table.name_of(row) or each.title for each, row in zip(fields, rows, strict=True)]


def _mean_shares(shares: np.ndarray, types: np.ndarray, type_count: int) -> np.ndarray:
    """The mean row of each type. Rows of zeros or of NaN do not count."""
    sums = np.column_stack([np.bincount(types, np.nan_to_num(column), type_count) for column in shares.T])
    return ratio(sums, sums.sum(axis=1, keepdims=True))


def _ramp_order(centres: np.ndarray, greenness: np.ndarray) -> list[int]:
    """The types as the leaves of their dendrogram, with the greener branch of every fork last."""
    from scipy.cluster.hierarchy import linkage  # slow to import
    from scipy.spatial.distance import pdist

    branches = [[index] for index in range(len(centres))]
    for first, second, *_ in linkage(pdist(centres, "cityblock"), "average", optimal_ordering=True).astype(int):
        less_green, greener = sorted((branches[first], branches[second]), key=lambda types: greenness[types].mean())
        branches.append(less_green + greener)
    return branches[-1]


def _colour_at(place: float) -> str:
    """The ramp's colour at a place from 0 to 1."""
    stops = np.linspace(0, 1, len(_RAMP))
    channels = np.array([rgb(colour) for colour in _RAMP]).T
    return hex_colour(round(float(np.interp(place, stops, channel))) for channel in channels)
