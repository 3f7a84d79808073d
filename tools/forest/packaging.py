"""Turns the trained network into the shipped files: the model, its fast variants and its weights."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import shapely
import torch
from safetensors.torch import load_file

from landsight.core.geo.learnt_ground import ground_as_text
from landsight.core.inference.band_order import SPECTRUM
from landsight.core.inference.description import Description
from landsight.core.inference.network import Network
from landsight.core.inference.optimising import log_variants
from landsight.core.inference.radiometry import byte_stretch
from landsight.core.inference.signature import InputScaling
from landsight.core.inference.variants import make_variants
from landsight.core.legend import VEGETATION
from landsight.core.progress import Progress
from landsight.core.rasters.raster import describe
from landsight.core.rasters.vectors import reprojected
from landsight.core.runtime.engine import cores
from landsight.core.training.export import export, save_weights
from landsight.core.training.networks import DeepLab
from landsight.core.training.recipe import with_architecture

from .chips import Mix, Sampler
from .scenes import PIXEL_SIZE, Scene, herault_test_chips

# Half of these calibrate the INT8 variant, and half check it. They come in every look, so that it holds on new imagery.
_CALIBRATION_CHIPS, _CALIBRATION_SIDE = 160, 160
_LARGE_KERNEL = 15_000  # weights
# One CRS for all of the learnt ground, so that scoring a map needs one transformation and no foreign datum grids.
_COMMON_CRS = "EPSG:4326"


def write_model(network: DeepLab, scenes: list[Scene], path: Path, progress: Progress) -> None:
    """`scenes` are those that the network learnt from."""
    description = Description(
        bands=SPECTRUM,
        pixel_size=PIXEL_SIZE,
        classes=VEGETATION,
        stretch=byte_stretch(len(SPECTRUM), tone=True),
        band_sets=(SPECTRUM[:3], SPECTRUM[1:]),
        learnt_ground=_learnt_ground(scenes),
    )
    export(network, with_architecture(description, "medium"), path)
    _shrink_weights(path)
    write_variants(scenes, path, progress)


def write_variants(scenes: list[Scene], path: Path, progress: Progress) -> None:
    """Writes the fast variants beside the model."""
    sampler = Sampler(scenes, Mix(), _CALIBRATION_SIDE)
    chips = [np.moveaxis(sampler.chip().pixels, 0, 2).astype(np.uint8) for _ in range(_CALIBRATION_CHIPS)]
    exported = Network(path, "cpu", cores())
    exported.configure(InputScaling("uint8", [1 / 255] * len(SPECTRUM), [0.0] * len(SPECTRUM)), chips)
    log_variants(make_variants(exported, chips, progress), VEGETATION, progress)


def _learnt_ground(scenes: list[Scene]) -> str:
    """The scenes' footprints, less the test chips. Scenes whose positions are made up have no ground."""
    shapes = []
    for scene in scenes:
        if scene.source != "naip-stands" and scene.place != "YELL":
            grid = describe(scene.path).grid
            shape = shapely.box(*grid.bounds())
            for chip in herault_test_chips(scene.path) if scene.source == "flair-herault" else []:
                shape = shape.difference(shapely.box(*grid.cut(chip).bounds()), grid_size=0.01)
            shapes += list(reprojected(shapely.get_parts(shape), grid.crs, _COMMON_CRS))
    return ground_as_text([(_COMMON_CRS, shapely.multipolygons(shapes))])


def _shrink_weights(model: Path) -> None:
    """Stores the large kernels beside a model as 8-bit floats. The first steps of fine-tuning move them further."""
    weights = load_file(model.with_suffix(".safetensors"))
    shrunk = {
        name: tensor.to(torch.float8_e4m3fn) if tensor.numel() > _LARGE_KERNEL else tensor.clone()
        for name, tensor in weights.items()
    }
    save_weights(shrunk, model)
