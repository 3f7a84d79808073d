"""The algorithm landsight:stackkompsat."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .support.base import Algorithm
from .support.form import Form
from .support.parameter_types import VirtualRasterOutput

if TYPE_CHECKING:
    from .support.run import Run


class StackKompsat(Algorithm):
    """Joins the band files of a KOMPSAT product into one VRT."""

    title = "Stack a KOMPSAT product"
    section = "preparation"
    keywords = "kompsat,arirang,vrt,stack,radiance"
    summary = (
        "Opens a KOMPSAT-3 or 3A product as one image with named bands: blue, green, red and near infrared.",
        "Each band gets its gain and offset, so NDVI is computed from radiance. The result is a small VRT that "
        "points to the band files, so leave those where they are.",
    )

    def define(self, form: Form) -> None:
        form.file(
            "INPUT",
            "Product",
            "The product's _Aux.xml, or any of its band files.",
            "KOMPSAT files (*.xml *.tif *.tiff)",
            optional=False,
        )
        form.add(VirtualRasterOutput("OUTPUT", "KOMPSAT image"), "A VRT with the four bands.")

    def work(self, run: Run) -> dict[str, Any]:
        from ..core.prepare import kompsat
        from ..core.prepare.products import gdal_path
        from ..core.prepare.stack import stack_product

        stack = stack_product(kompsat.read(gdal_path(run.text("INPUT"))))
        run.outputs.protect(stack.files)
        stack.write(run.destinations.draft("OUTPUT"), run.progress)
        return {}
