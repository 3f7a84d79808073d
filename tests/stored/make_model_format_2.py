"""Writes tests/stored/model-format-2: two small models in format 2, and the maps that they gave.

It is kept to show how the files came about. Do not run it again: the point is that they stay as they were.

    PYTHONPATH=tests:tools tools/in-qgis python tests/stored/make_model_format_2.py FOLDER
"""

import os
import sys

import numpy as np
import onnx
import shapely
from headless import start_qgis
from onnx import TensorProto, helper, numpy_helper
from support import BGRN, cells, raster, run, vector
from synthetic import forest

from landsight.core.geo.learnt_ground import ground_as_text
from landsight.core.inference.description import Description
from landsight.core.inference.radiometry import byte_stretch
from landsight.core.legend import VEGETATION


def write_images():
    bands, labels = forest(160, 160, seed=3)
    light = (bands + np.random.default_rng(0).uniform(-0.5, 0.5, bands.shape)) ** 2 / 6 + 300
    raster("sensor.tif", light.astype(np.uint16), names=BGRN, pixel=1, options=["COMPRESS=DEFLATE"])
    raster("rgb.tif", bands[2::-1], names=("red", "green", "blue"), pixel=1, options=["COMPRESS=DEFLATE"])
    return labels


def write_tone_model():
    """Thresholds on each pixel's tones, so that any change of the tone curve changes the map."""
    weights = np.array([[0, 0, 0, 9], [-9, -9, -9, 0], [4, 4, 4, 0]], np.float32)[..., None, None]
    constants = {"weights": weights, "biases": np.array([0, 12, -1.5], np.float32)}
    graph = helper.make_graph(
        [
            helper.make_node("Conv", ["pixels", *constants], ["logits"]),
            helper.make_node("Softmax", ["logits"], ["p"], axis=1),
        ],
        "tones",
        [helper.make_tensor_value_info("pixels", TensorProto.FLOAT, ["n", 4, "h", "w"])],
        [helper.make_tensor_value_info("p", TensorProto.FLOAT, ["n", 3, "h", "w"])],
        [numpy_helper.from_array(values, name) for name, values in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    description = Description(
        bands=BGRN,
        pixel_size=1.0,
        classes=VEGETATION,
        stretch=byte_stretch(4, tone=True),
        halo=16,
        architecture="medium",
        stride=16,
        band_sets=(BGRN[:3],),
        learnt_ground=ground_as_text([("EPSG:5186", shapely.multipolygons([cells(0, 0, 40, 160)]))]),
    )
    helper.set_model_props(model, description.to_metadata())
    onnx.save(model, "tones.onnx")
    for image in ("sensor", "rgb"):
        run("segment", INPUT=f"{image}.tif", MODEL="tones.onnx", OUTPUT=f"tones_{image}.tif")


def write_learnt_model(labels):
    corners = [(row, column) for row in range(4, 150, 24) for column in range(4, 150, 24)]
    pure = [(row, column) for row, column in corners if np.ptp(labels[row : row + 6, column : column + 6]) == 0]
    squares = [cells(column, row, column + 6, row + 6) for row, column in pure]
    names = [("Oak", "소나무", "Field")[labels[corner] - 1] for corner in pure]
    vector("labels.gpkg", squares, class_=names)
    run("learn", INPUT="sensor.tif", REFERENCE="labels.gpkg", OUTPUT="learnt_sensor.tif", MODEL="learnt.onnx")
    os.remove("labels.gpkg")


if __name__ == "__main__":
    application = start_qgis()
    os.chdir(sys.argv[1])
    write_learnt_model(write_images())
    write_tone_model()
