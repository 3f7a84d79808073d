"""Gives any model fast variants, calibrated and checked on the user's imagery."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ..legend import Legend
from ..progress import SILENT, Progress
from ..rasters.bands import band_roles
from ..rasters.raster import Raster
from .messages import Optimise, VariantReport
from .network import VARIANT_OF_DEVICE
from .predictor import MAX_SAMPLES, SAMPLE_SIDE, ModelSettings, Predictor

VARIANT_NAMES = {"int8": "INT8 (for the CPU)", "fp16": "float16 (for CUDA)"}
# More chips than a run checks a variant on: half of them calibrate it, and the other half check it.
_SAMPLES = 4 * MAX_SAMPLES


def optimise(raster: Raster, settings: ModelSettings, output: Path, progress: Progress = SILENT) -> VariantReport:
    """Writes a copy of the model that remembers its settings, with the fast variants that pass the check beside it.

    Returns the report on the variant for this machine's device.
    """
    with Predictor(replace(settings, fast=False), progress) as predictor:
        imagery = predictor.configure(predictor.imagery_of(raster, progress), progress)
        samples, _ = imagery.sample(_SAMPLES, SAMPLE_SIDE, progress)
        description = predictor.description
        roles = tuple(band_roles(raster)[band - 1] for band in imagery.bands)
        if not description.bands and all(roles):
            # Named bands let segment find them again without BANDS.
            description = replace(description, bands=roles)
        request = Optimise(samples=samples, target=output, metadata=description.to_metadata())
        reports = predictor.service.call(request, progress).variants
        log_variants(reports, predictor.legend(), progress)
    return reports[VARIANT_OF_DEVICE[predictor.device]]


def log_variants(reports: Mapping[str, VariantReport], legend: Legend, progress: Progress) -> None:
    """Tells the user how each kind of variant did. `legend` is in channel order."""
    names = [entry.name for entry in legend.values()]
    for kind, report in reports.items():
        title = VARIANT_NAMES[kind]
        if "problem" in report:
            progress.warn(f"{title} could not be made: {report['problem']}")
            continue
        classes = ", ".join(f"{names[int(channel)]} {share:.2%}" for channel, share in report["by_channel"].items())
        text = f"{title} agrees with float32 on {report['overall']:.2%} of sample pixels ({classes})."
        if not report["passed"]:
            progress.warn(f"{text} That fails the check, so it was not written.")
        elif report["speed_up"]:
            progress.info(f"{text} It is {report['speed_up']:.1f} times as fast here.")
        else:
            progress.info(f"{text} Its speed cannot be measured on this device.")
