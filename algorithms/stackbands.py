"""The algorithm landsight:stackbands."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from .support.base import Algorithm
from .support.form import Form, Source
from .support.parameter_types import SheetsInput, VirtualRasterOutput

if TYPE_CHECKING:
    from .support.run import Run

SENSORS = (
    "auto", "sentinel2", "landsat4", "landsat5", "landsat7", "landsat8", "landsat9", "planetscope", "kompsat", "plain",
)  # fmt: skip


class StackBands(Algorithm):
    """Joins satellite products and plain rasters into one VRT."""

    title = "Stack bands"
    section = "preparation"
    keywords = "sentinel,landsat,planetscope,kompsat,safe,mtl,vrt,stack,reflectance,height,merge"
    summary = (
        "Joins satellite products and other rasters into one image with named bands, on one grid.",
        "It reads Sentinel-2, Landsat 4 to 9, PlanetScope and KOMPSAT as they are delivered, with their scale, offset "
        "and nodata. Add a height model or a second date in any CRS and pixel size: the first input sets the grid.",
        "The result is a small VRT that points to the input files, so leave those where they are.",
    )

    def define(self, form: Form) -> None:
        form.add(
            SheetsInput("INPUTS", "Products and rasters", Source.Raster),
            "Folders, zip or tar files, metadata files, band files or any rasters. One band file alone stands for its "
            "whole product.",
        )
        form.text(
            "NAMES",
            "Band names",
            "One name for each band, such as blue,green,red,nir,height. Leave it empty to keep the names found.",
        )
        form.number(
            "PIXEL_SIZE",
            "Pixel size of the stack (m)",
            "Leave it unset for the finest pixels of the first input.",
            default=None,
            least=0.0,
        )
        form.advanced()
        form.choice(
            "SENSOR",
            "Sensor",
            "For rasters that do not say which sensor their bands, such as B4, come from. With plain, band files are "
            "stacked as they are, without their product's metadata.",
            SENSORS,
        )
        form.add(VirtualRasterOutput("OUTPUT", "Stacked image"), "A VRT with all the bands.")

    def work(self, run: Run) -> dict[str, Any]:
        from ..core.prepare.stack import stack_inputs

        text = run.text("NAMES").strip("[]")
        names = [name.strip(" '\"") for name in re.split("[,;]", text)] if text else []
        stack = stack_inputs(run.layers("INPUTS"), names, run.text("SENSOR"), run.number("PIXEL_SIZE"), run.progress)
        run.outputs.protect(stack.files)
        stack.write(run.destinations.draft("OUTPUT"), run.progress)
        return {}
