"""The workflow `foreststudy` on imagery that suits only some of its methods."""

from pathlib import Path

import numpy as np
import pytest
from qgis.core import QgsProcessingOutputLayerDefinition, QgsProject
from support import BGRN, column, forest_scene, metric, pixels, raster, refused, run, text_file


@pytest.mark.parametrize(
    ("bands", "pixel", "reasons"),
    [
        ([0, 1, 2, 3], 10, {"DeepLab": "twice as coarse"}),
        ([2, 1, 0], 0.6, {"NDVI": "infrared"}),
        ([3], 10, {"NDVI": "red", "DeepLab": "optical colour image"}),
    ],
)
def test_methods_that_do_not_suit_the_image_are_left_out_with_the_reason(bands, pixel, reasons):
    values, labels = forest_scene((160, 160))
    image = raster("image.tif", values[bands], names=[BGRN[band] for band in bands], pixel=pixel)
    paths = {"NDVI": "ndvi.tif", "DeepLab": "deeplab.tif", "Learn": "learn.tif"}
    for method in reasons:
        text_file(paths[method], "an earlier map")
    maps = {
        f"{method.lower()}_map": QgsProcessingOutputLayerDefinition(str(Path(path).absolute()), QgsProject.instance())
        for method, path in paths.items()
    }
    truth = raster("truth.tif", labels, pixel=pixel)
    done = run("foreststudy", INPUT=image, REFERENCE=truth, report="report.html", metrics="metrics.gpkg", **maps)

    used = paths.keys() - reasons.keys()
    assert paths.keys() & set(column("metrics.gpkg", "map")) == used
    assert {Path(path).name for path in done["context"].layersToLoadOnCompletion()} == {paths[name] for name in used}
    assert np.mean(pixels("learn.tif") == labels) > 0.9
    assert metric("metrics.gpkg", "count", map_name="Learn")[None] == 160 * 160 / 2
    report = Path("report.html").read_text(encoding="utf-8")
    for method, reason in reasons.items():
        assert reason in report.split(f"{method} was left out")[1].split("</p>")[0]
        assert not done.get(f"{method.lower()}_map")
        assert Path(paths[method]).read_text(encoding="utf-8") == "an earlier map"


def test_no_method_learns_from_the_squares_that_are_scored():
    values, labels = forest_scene((160, 160))
    is_scored = np.add.outer(np.arange(160) // 20, np.arange(160) // 20) % 2 == 1
    # The scored squares call every class by another's number. Only a method that had seen them could get any right.
    truth = raster("truth.tif", np.where(is_scored, labels % 3 + 1, labels), pixel=10)
    image = raster("image.tif", values, names=BGRN, pixel=10)
    maps = {"ndvi_map": "TEMPORARY_OUTPUT", "deeplab_map": "TEMPORARY_OUTPUT"}
    run("foreststudy", INPUT=image, REFERENCE=truth, metrics="metrics.gpkg", **maps)
    for method in ("NDVI", "Learn"):
        assert metric("metrics.gpkg", "mean_iou", map_name=method)[None] < 0.03

    broken = text_file("broken.onnx", "no model")
    refused("Cannot load the model", "foreststudy", INPUT=image, REFERENCE=truth, MODEL=broken, **maps)
