"""Makes maps through the core alone, so that two systems can be compared: portable_maps.py FOLDER."""

import shutil
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from support import BGRN, centre, raster, vector

from landsight.core.accuracy.assessment import Settings, assess
from landsight.core.inference.job import segment
from landsight.core.inference.predictor import ModelSettings
from landsight.core.legend import VEGETATION
from landsight.core.outputs import Outputs
from landsight.core.rasters.raster import describe
from landsight.core.rasters.vectors import VectorFile
from landsight.core.vegetation.job import NdviImage, map_classes
from landsight.core.vegetation.ndvi import Rule
from landsight.tools.synthetic import forest

NETWORK_MAPS = ("exact.tif", "fast.tif")
PLAIN_MAPS = ("ndvi.tif", "disagreement.tif")
RULE = Rule(thresholds=(0.2, 0.5), classes=(3, 1, 2))


def write_inputs(folder):
    """Writes an image with a hole of nodata, and a reference of 40 discs."""
    bands, _ = forest(320, 400)
    bands[:, 100:130, 200:260] = 0
    raster(folder / "image.tif", bands, names=BGRN, nodata=0, pixel=0.5)
    places = np.random.default_rng(0).integers(0, 160, (40, 2))
    discs = [centre(column, row).buffer(8) for column, row in places]
    vector(folder / "reference.gpkg", discs, class_=[1 + index % 3 for index in range(len(discs))])


def write_maps(inputs, folder):
    image = describe(inputs / "image.tif")
    with Outputs() as outputs:
        for name in NETWORK_MAPS:
            segment(image, ModelSettings(device="cpu", fast=name == "fast.tif"), outputs.draft(folder / name))
        map_classes(NdviImage.of(image), RULE, VEGETATION, outputs.draft(folder / "ndvi.tif"))
    with Outputs() as outputs:
        reference = VectorFile(inputs / "reference.gpkg")
        disagreement = outputs.draft(folder / "disagreement.tif")
        assess([describe(folder / "ndvi.tif")], reference, Settings(field="class"), disagreement=disagreement)


if __name__ == "__main__":
    target = Path(sys.argv[1])
    shutil.rmtree(target, ignore_errors=True)
    write_inputs(target / "inputs")
    write_maps(target / "inputs", target)
    (target / "onnxruntime.txt").write_text(onnxruntime.__version__)
