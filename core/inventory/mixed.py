"""Mixed forest, by the rule of Korea's forest surveys: a stand is mixed where neither type holds 75 % of its forest."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arithmetic import ratio
from .region_map import RegionMap
from .windows import bits_near, square_sums

PURE_SHARE = 0.75
# Along the border of two pure stands, half of a square looks mixed. Mixed forest must fill more of it than that.
_CORE_SHARE = 0.75
# A square with this share of one type lies inside a pure stand, and not across its border.
_SOLID_SHARE = 0.95
# Shares of exactly 75 % must not fall short by a rounding error.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class ForestTypes:
    """Which class indices are forest, and the index that each type of stand gets."""

    # For each index, how many halves of it are of this type: 2, or 1 for mixed forest, or 0.
    deciduous_halves: np.ndarray
    coniferous_halves: np.ndarray
    deciduous: int
    coniferous: int
    mixed: int


def halo_for(radius: int) -> int:
    """How far beyond a window `with_mixed` must see: it takes three steps of one radius."""
    return 3 * radius


def with_mixed(classes: np.ndarray, types: ForestTypes, radius: int) -> np.ndarray:
    """Marks forest pixels as mixed where neither type holds 75 % of the forest in the square round them.

    The band that looks mixed only because two pure stands meet there keeps its classes.
    """
    halves = (types.deciduous_halves + types.coniferous_halves).take(classes)
    forest = square_sums(halves, radius)  # in halves of pixels
    coniferous = square_sums(types.coniferous_halves.take(classes), radius)
    looks_mixed = (halves > 0) & (np.maximum(coniferous, forest - coniferous) < PURE_SHARE * forest)
    mixed = square_sums(looks_mixed, radius)
    # At the edge of a forest, such a band may hold most of a square's forest, but not most of the square.
    is_core = looks_mixed & (2 * mixed > _CORE_SHARE * forest) & (2 * mixed > (2 * radius + 1) ** 2)
    is_mixed = looks_mixed & bits_near(is_core, radius)
    # Nor does a pure stand give up its edge, to make a mixed one with a narrow fringe of the other type.
    is_well_wooded = forest > (2 * radius + 1) ** 2
    for own_halves, amount in ((types.coniferous_halves, coniferous), (types.deciduous_halves, forest - coniferous)):
        is_own = own_halves.take(classes) == 2
        is_mixed &= ~(is_own & bits_near(is_own & is_well_wooded & (amount >= _SOLID_SHARE * forest), radius))
    return np.where(is_mixed, np.uint16(types.mixed), classes)


def judged_by_shares(stands: RegionMap, types: ForestTypes) -> RegionMap:
    """Gives each forest stand the type that its own pixels call for, and dissolves neighbours of one type.

    Stands of one type together still have that type, so this needs doing only once.
    """
    classes = stands.graph.classes
    by_class = stands.tally[:, : len(types.coniferous_halves)]
    deciduous, coniferous = by_class @ types.deciduous_halves, by_class @ types.coniferous_halves
    is_pure = ratio(np.maximum(deciduous, coniferous), deciduous + coniferous) >= PURE_SHARE - _ROUNDING
    larger_type = np.where(deciduous > coniferous, types.deciduous, types.coniferous)
    own_halves = np.where(deciduous > coniferous, types.deciduous_halves[classes], types.coniferous_halves[classes])
    # A map may have several classes of one type, such as pine and larch. A stand keeps its class if that fits.
    fitting = np.where(is_pure, np.where(own_halves == 2, classes, larger_type), types.mixed)
    is_forest = (types.deciduous_halves + types.coniferous_halves)[classes] > 0
    return stands.reclassified(np.where(is_forest, fitting, classes))
