"""Gives any model fast variants, calibrated and checked on the user's imagery."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import LandsightError
from ..language import tr, translatable
from ..legend import Legend
from ..progress import SILENT, Progress
from ..rasters.bands import band_roles
from ..rasters.raster import Raster
from .imagery import Imagery
from .messages import ExportForDeepness, Optimise, VariantReport
from .network import VARIANT_OF_DEVICE
from .predictor import ModelSettings, Predictor

VARIANT_NAMES = {"int8": translatable("INT8 (for the CPU)"), "fp16": translatable("float16 (for CUDA)")}
_SAMPLES = 48  # chips, of which some calibrate a variant and others check it


def optimise(
    raster: Raster, settings: ModelSettings, output: Path, progress: Progress = SILENT, deepness: Path | None = None
) -> VariantReport:
    """Writes a copy of the model that remembers its settings, with the fast variants that pass the check beside it.

    `deepness` gets a copy for that plugin. Returns the report on the variant for this machine's device.
    """
    with Predictor(replace(settings, fast=False), progress) as predictor:
        imagery = predictor.configure(predictor.imagery_of(raster, progress), progress)
        if deepness:
            _export_for_deepness(predictor, imagery, deepness, progress)
        samples, _ = imagery.sample(_SAMPLES, predictor.chip_shape.side, progress)
        description = predictor.description
        roles = tuple(band_roles(raster)[band - 1] for band in imagery.bands)
        if not description.bands and all(roles):
            # Named bands let segment find them again without BANDS.
            description = replace(description, bands=roles)
        request = Optimise(samples=samples, target=output, metadata=description.to_metadata())
        reports = predictor.service.call(request, progress).variants
        log_variants(reports, predictor.legend(), progress, wanted=VARIANT_OF_DEVICE[predictor.device])
    return reports[VARIANT_OF_DEVICE[predictor.device]]


def _export_for_deepness(predictor: Predictor, imagery: Imagery, target: Path, progress: Progress) -> None:
    bands = sorted(set(imagery.bands) - {0})
    if imagery.raster.dtype(bands) != np.uint8:
        raise LandsightError(
            tr(
                "Deepness divides every image by 255, so a copy for it needs 8-bit imagery, and {raster} is not. Use "
                "an 8-bit image, or leave DEEPNESS out.",
                raster=imagery.raster.name,
            )
        )
    description = replace(predictor.description, classes=predictor.legend())
    predictor.service.call(ExportForDeepness(target=target, description=description, bands=imagery.bands), progress)
    progress.info(
        tr("The copy for Deepness takes the image's bands {bands}, in that order.", bands=", ".join(map(str, bands)))
    )
    if imagery.levels:
        progress.info(tr("Deepness does not adjust the image's values as Landsight does, so its map will differ."))


def log_variants(reports: Mapping[str, VariantReport], legend: Legend, progress: Progress, wanted: str = "") -> None:
    """Tells the user how each kind of variant did. `legend` is in channel order.

    A missing variant only makes runs slower. So it is a warning only for the `wanted` kind, which the user asked for.
    """
    names = [entry.name for entry in legend.values()]
    for kind, report in reports.items():
        title = tr(VARIANT_NAMES[kind])
        tell_failure = progress.warn if kind == wanted else progress.info
        if "problem" in report:
            tell_failure(
                tr("{title} could not be made, so float32 will run. {problem}", title=title, problem=report["problem"])
            )
            continue
        classes = ", ".join(f"{names[int(channel)]} {share:.2%}" for channel, share in report["by_channel"].items())
        text = tr(
            "{title} agrees with float32 on {share:.2%} of sample pixels ({classes}).",
            title=title,
            share=report["overall"],
            classes=classes,
        )
        if not report["passed"]:
            tell_failure(tr("{text} That fails the check, so it was not written, and float32 will run.", text=text))
        elif report["speed_up"]:
            progress.info(tr("{text} It is {speed_up:.1f} times as fast here.", text=text, speed_up=report["speed_up"]))
        else:
            progress.info(tr("{text} Its speed cannot be measured on this device.", text=text))
