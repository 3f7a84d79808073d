"""Gives any model fast variants, calibrated and checked on the user's imagery."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from ..legend import Legend
from ..progress import SILENT, Progress
from ..rasters.bands import band_roles
from ..rasters.raster import Raster
from .network import VARIANT_OF_DEVICE
from .predictor import MAX_SAMPLES, SAMPLE_SIDE, ModelSettings, Predictor

VARIANT_NAMES = {"int8": "INT8 (for the CPU)", "fp16": "float16 (for CUDA)"}


def optimise(raster: Raster, settings: ModelSettings, output: Path, progress: Progress = SILENT) -> dict[str, Any]:
    """Writes a described copy of the model, with the variants that pass beside it. Reports on this device's."""
    with Predictor(replace(settings, fast=False), progress) as predictor:
        imagery = predictor.configure(predictor.imagery_of(raster, progress), progress)
        samples, _ = imagery.sample(4 * MAX_SAMPLES, SAMPLE_SIDE, progress)
        description, roles = predictor.description, tuple(band_roles(raster)[band - 1] for band in imagery.bands)
        # Named bands let segment find them again without BANDS.
        description = replace(description, bands=description.bands or (roles if all(roles) else ()))
        given = {"target": str(output), "metadata": description.to_metadata()}
        reports: dict[str, Any] = predictor.service.call("optimise", samples, progress, **given)[0]["variants"]
        log_variants(reports, predictor.legend(), progress)
    report: dict[str, Any] = reports[VARIANT_OF_DEVICE[predictor.device]]
    return report


def log_variants(reports: dict[str, Any], legend: Legend, progress: Progress) -> None:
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
