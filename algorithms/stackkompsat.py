"""The algorithm landsight:stackkompsat."""

from __future__ import annotations

from pathlib import Path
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
        from ..core.prepare.kompsat import read_product, write_stack

        bands = read_product(Path(run.text("INPUT")))
        for band in bands:
            run.progress.info(f"{band.name}: {band.path.name}, gain {band.gain:g}, offset {band.offset:g}.")
        write_stack(bands, run.destinations.draft("OUTPUT"))
        return {}
