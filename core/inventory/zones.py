"""The hectares of each class in each zone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..blocks.histograms import block_histograms
from ..geo.features import Features
from ..labels.classmap import ClassMap
from ..legend import Legend
from ..progress import SILENT, Progress
from ..rasters.raster import Raster
from .hectares import SQUARE_METRES_PER_HECTARE, require_crs


@dataclass(frozen=True)
class ZoneAreas:
    """The classes in every zone, in the order of the features."""

    legend: Legend  # the classes, in the order of the columns
    suffixes: list[str]  # for field names: the class, or the code where that is text
    hectares: np.ndarray  # (zones, classes); NaN for a zone outside the map
    coverage: np.ndarray  # the share of each zone that has a class


def zone_areas(
    zones: Features,
    cover: Raster | Features,
    field: str = "",
    table: ClassMap | None = None,
    progress: Progress = SILENT,
) -> ZoneAreas:
    """Measures the cover in each zone. `field` holds a polygon cover's codes, and `table` gives codes a class."""
    require_crs(cover)
    histograms = block_histograms(zones, cover, field, table, progress)
    return ZoneAreas(
        legend=histograms.legend,
        suffixes=histograms.suffixes,
        hectares=histograms.shares * histograms.covered[:, None] / SQUARE_METRES_PER_HECTARE,
        coverage=histograms.coverage,
    )
