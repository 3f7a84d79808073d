"""The histograms of building form: their bins, and the fields that hold them."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

from ..language import tr

BUILT_FIELD = "built_frac"  # the share of the block that is under a roof


@dataclass(frozen=True)
class FormHistogram:
    """One measure of buildings, cut into ordered bins. A bin includes its lower end."""

    name: str  # begins the names of its fields, which must fit the ten letters of a Shapefile
    cuts: tuple[int, ...]
    unit: str

    @property
    def field_names(self) -> list[str]:
        """A field for each bin, named after its lower end.

        >>> SHARED_WALL.field_names
        ['wall_0', 'wall_10', 'wall_35']
        """
        return [f"{self.name}_{low}" for low in (0, *self.cuts)]

    @property
    def bin_titles(self) -> list[str]:
        """What a reader is shown for each bin."""
        inner = [f"{low}\N{EN DASH}{high}" for low, high in pairwise(self.cuts)]
        return [f"{bounds} {self.unit}" for bounds in (f"< {self.cuts[0]}", *inner, f"≥ {self.cuts[-1]}")]

    @property
    def title(self) -> str:
        """What a reader is shown for the measure."""
        return self._wording()[0]

    def remark(self, is_high: bool) -> str:
        """A few words for blocks in which the measure is unusually high, or low."""
        _, low, high = self._wording()
        return high if is_high else low

    def _wording(self) -> tuple[str, str, str]:
        return {
            "foot": (tr("Footprint"), tr("small buildings"), tr("large buildings")),
            "wall": (tr("Shared wall"), tr("detached buildings"), tr("attached buildings")),
            "join": (tr("Joined structure"), tr("small structures"), tr("large structures")),
            "height": (tr("Height"), tr("low buildings"), tr("tall buildings")),
        }[self.name]


FOOTPRINT = FormHistogram("foot", (50, 100, 200, 400, 800, 1600), "m²")
SHARED_WALL = FormHistogram("wall", (10, 35), "%")
JOINED_STRUCTURE = FormHistogram("join", (100, 250, 600, 1500, 4000, 10_000), "m²")
# About 2, 4, 6, 10 and 20 storeys.
HEIGHT = FormHistogram("height", (6, 12, 18, 30, 60), "m")
FORM_HISTOGRAMS = (FOOTPRINT, SHARED_WALL, JOINED_STRUCTURE, HEIGHT)
