"""The algorithm landsight:segment."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..core.options import MAX_TILE, MIN_TILE, PRECISIONS
from .support import parameters
from .support.base import Algorithm
from .support.extent import add_extent, add_web_pixel_size
from .support.form import ONNX_FILES, Form

if TYPE_CHECKING:
    from .support.run import Run


class Segment(Algorithm):
    """Maps an image with an ONNX segmentation model."""

    title = "Segment with a network"
    section = "mapping"
    keywords = "deeplab,onnx,deep learning,segmentation,forest,cuda,gpu"
    summary = (
        "Maps deciduous, coniferous and other cover with a DeepLab network, or runs any ONNX segmentation model.",
        "The shipped model takes true colour, true colour with near infrared, or colour infrared, at 1.2 m or finer. "
        "It was trained on French, German and American aerial imagery in leaf. Elsewhere, assess its map, and "
        "fine-tune it with 'Train a model'.",
        "Any units and bit depth will do, and the log says which bands were used. "
        "A run that is cancelled or killed resumes when you start it again.",
    )

    def define(self, form: Form) -> None:
        form.raster("INPUT", "Image", "The imagery to map. It may be a VRT of many sheets.")
        form.file(
            "MODEL",
            "Model",
            "An ONNX model from 'Train a model', Deepness or another tool. Leave it empty "
            "for the shipped forest model.",
            ONNX_FILES,
        )
        parameters.model_bands(form)
        form.layer(
            "MASK",
            "Only within",
            "Polygons, or a raster whose valid pixels other than 0 mark where to map. The rest becomes nodata.",
            optional=True,
        )
        add_extent(form)
        form.advanced()
        add_web_pixel_size(form)
        parameters.device(form)
        form.choice(
            "PRECISION",
            "Precision",
            "'fast' runs the model's INT8 variant on the CPU or its float16 one on CUDA, if that agrees with float32 "
            "on 99 % of sample pixels of this image, and on 90 % in each class. Otherwise, and with 'exact', float32 "
            "runs.",
            PRECISIONS,
        )
        parameters.value_range(form)
        parameters.model_scaling(form)
        form.number(
            "TILE_SIZE",
            "Tile size (pixels)",
            "Leave it unset, unless a large model needs smaller tiles to fit in memory.",
            default=None,
            least=MIN_TILE,
            most=MAX_TILE,
        )
        parameters.scheduler(form)
        form.raster_output(
            "OUTPUT", "Network classes", "A class raster on the image's grid, with its colours and class names."
        )
        form.raster_output(
            "CONFIDENCE",
            "Confidence",
            "The probability of each pixel's class, from 0 to 1. Asking for it runs float32.",
            optional=True,
        )
        form.returns(str, DEVICE="Device used", PRECISION="Precision used")

    def work(self, run: Run) -> dict[str, Any]:
        from ..core.inference.job import segment
        from ..core.labels.reference import open_reference
        from .support import styles

        raster = run.raster()
        settings = parameters.read_model(run, device=run.text("DEVICE"), fast=run.text("PRECISION") == "fast")
        mask = None
        if mask_layer := run.optional_layer("MASK"):
            # A mask has no codes, so it needs no code field.
            mask = open_reference(mask_layer, raster, code_field=None, progress=run.progress.part(0, 0))
        output = run.destinations.draft("OUTPUT")
        with run.cluster() as cluster:
            outcome = segment(
                raster,
                settings,
                output,
                confidence=run.destinations.optional_draft("CONFIDENCE"),
                mask=mask,
                tile=run.optional_integer("TILE_SIZE"),
                progress=run.progress,
                cluster=cluster,
                run_name=run.destinations.run_name("OUTPUT"),
            )
        run.destinations.style("CONFIDENCE", styles.CONFIDENCE)
        return {"DEVICE": outcome.device, "PRECISION": outcome.precision}
