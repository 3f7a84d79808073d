"""The parameter IMAGE, of algorithms whose report shows maps over imagery."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .form import Form
from .parameter_types import RasterInput

if TYPE_CHECKING:
    from ...core.geo.grid import Grid
    from ...core.rasters.raster import Raster
    from .run import Run


def declare(form: Form) -> None:
    """Adds the optional input IMAGE."""
    form.add(
        RasterInput("IMAGE", "Image for the report", optional=True),
        "Shown under the maps. If it is empty, the report uses the image that a map was made from, if that is still "
        "there.",
    )


def read(run: Run, maps: Sequence[Raster], grid: Grid) -> Raster | None:
    """The image to show under these maps on `grid`, or None if there is none or no report is wanted."""
    from ...core.reports.maps import image_under

    if not run.destinations.optional_draft("REPORT"):
        return None
    return image_under(maps, grid, run.raster("IMAGE") if run.optional_layer("IMAGE") else None)
