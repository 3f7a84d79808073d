"""The parameter EXTENT, which limits a run to a rectangle of its image INPUT."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qgis.core import QgsProcessingParameterExtent

if TYPE_CHECKING:
    from .form import Form

LIMITED_INPUT = "INPUT"


def add_extent(form: Form) -> None:
    """Declares EXTENT. `run.raster()` is then cut to it, and INPUT may also be a web layer."""
    form.add(
        QgsProcessingParameterExtent("EXTENT", "Extent", optional=True),
        "Maps only this rectangle, to try a small area first. An XYZ or WMS layer needs it: that area is downloaded.",
    )


def add_web_pixel_size(form: Form) -> None:
    """Declares WEB_PIXEL_SIZE, which belongs under Advanced."""
    form.number(
        "WEB_PIXEL_SIZE",
        "Pixel size for web layers (m)",
        "How finely an XYZ or WMS layer is downloaded. Unset, it is 0.6 m, or the zoom level next finer than that.",
        default=None,
        least=0.01,
    )
