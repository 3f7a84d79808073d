"""The algorithm landsight:optimisemodel."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .support import parameters
from .support.base import Algorithm
from .support.form import ONNX_FILES, Form

if TYPE_CHECKING:
    from .support.run import Run


class OptimiseModel(Algorithm):
    """Makes the INT8 and float16 variants of an ONNX model."""

    title = "Optimise a model"
    section = "mapping"
    keywords = "onnx,quantise,quantize,int8,float16,speed,deepness"
    summary = (
        "Makes any ONNX segmentation model faster, with an INT8 variant for the CPU and a float16 one for CUDA.",
        "The variants are calibrated and checked on your imagery, and one that fails the check is not written. The log "
        "gives the agreement by class and the speed gained. The original is not changed: use the copy as the model.",
    )

    def define(self, form: Form) -> None:
        form.file("MODEL", "Model", "The ONNX segmentation model to optimise.", ONNX_FILES, optional=False)
        form.raster("INPUT", "Image", "Imagery like that which you will map, with all the classes in it.")
        parameters.model_bands(form)
        form.advanced()
        parameters.value_range(form)
        parameters.model_scaling(form)
        form.file_output(
            "OUTPUT",
            "Optimised model",
            "A self-contained copy that remembers these settings, with the variants beside it.",
            ONNX_FILES,
        )
        form.file_output(
            "DEEPNESS",
            "Copy for Deepness",
            "A copy of fixed size that the Deepness plugin loads. It takes 8-bit images with the bands of this one.",
            ONNX_FILES,
            optional=True,
        )
        form.returns(
            float,
            AGREEMENT="Share of sample pixels on which this device's variant agrees",
            SPEED_UP="Times as fast as float32",
        )

    def work(self, run: Run) -> dict[str, Any]:
        from ..core.inference.optimising import optimise

        output = run.destinations.draft("OUTPUT")
        deepness = run.destinations.optional_draft("DEEPNESS")
        report = optimise(run.raster(), parameters.read_model(run), output, run.progress, deepness)
        speed_up = report.get("speed_up") if report["passed"] else None
        return {"AGREEMENT": report.get("overall"), "SPEED_UP": speed_up}
