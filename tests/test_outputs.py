"""What holds for every output: styles, safe replacement, cancelling, and running side by side."""

import gc
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from osgeo import gdal
from qgis.core import (
    QgsApplication,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsProject,
    QgsRasterLayer,
)
from support import (
    BGRN,
    LEFT,
    TOP,
    Log,
    cells,
    close_layers,
    folder_state,
    forest_scene,
    metric,
    mosaic,
    opened,
    pixels,
    raster,
    records,
    refused,
    run,
    vector,
)

from landsight.core.geo.grid import Grid, split
from landsight.core.rasters.writing import RasterWriter
from landsight.tools.headless import command, run_command

BIGTIFF_VERSION = 43  # The third byte of the file. A classic TIFF has 42.


@pytest.fixture
def ndvi():
    """Parameters for a run of classifyndvi on an image of several windows."""
    return {
        "INPUT": raster("image.tif", forest_scene((1200, 2000))[0], names=BGRN),
        "THRESHOLDS": "0.1,0.53",
        "OUTPUT": "map.tif",
    }


def test_qgis_process_in_a_folder_with_any_name_gives_a_map_with_its_legend():
    bands, labels = forest_scene()
    image = raster("Grün 地図/영상.tif", bands, names=BGRN)
    names = ["", "Deciduous", "Coniferous", "Other"]
    reference = raster("labels.tif", labels, edit=lambda dataset: dataset.GetRasterBand(1).SetCategoryNames(names))
    results = run_command("classifyndvi", INPUT=image, REFERENCE=reference, OUTPUT="Grün 地図/지도.tif")
    layer = QgsRasterLayer(results["OUTPUT"])
    assert [(c.label, c.color.name()) for c in layer.renderer().classes()] == [
        ("Deciduous", "#ff0000"),
        ("Coniferous", "#ffff00"),
        ("Other", "#000000"),
    ]
    scores = run_command("assess", INPUT=results["OUTPUT"], REFERENCE="labels.tif")
    assert (results["CLASSES"], scores["MEAN_IOU"], Path(scores["REPORT"]).suffix) == ("3,1,2", 1, ".html")


@pytest.mark.parametrize(
    "target", ["TEMPORARY_OUTPUT", "sample.gpkg", "sample.shp", "ogr:dbname='all.gpkg' table=\"sample\" (geom)"]
)
def test_each_loaded_output_gets_its_own_style(ndvi, target):
    context = QgsProcessingContext()
    loaded_index = QgsProcessingOutputLayerDefinition("TEMPORARY_OUTPUT", QgsProject.instance())
    loaded_sample = QgsProcessingOutputLayerDefinition(target, QgsProject.instance())
    index = run("classifyndvi", context=context, NDVI=loaded_index, **ndvi)["NDVI"]
    assessed = run("assess", context=context, INPUT="map.tif", REFERENCE="map.tif", POINTS=5, SAMPLE=loaded_sample)
    sample = assessed["SAMPLE"]
    gc.collect()
    for name, renderer in ((index, "singlebandpseudocolor"), (sample, "categorizedSymbol")):
        layer = QgsProcessingUtils.mapLayerFromString(name, context)
        context.layerToLoadOnCompletionDetails(name).postProcessor().postProcessLayer(
            layer, context, QgsProcessingFeedback()
        )
        assert layer.renderer().type() == renderer
    assert layer.featureCount() == 5


def test_cancelling_keeps_the_old_output_and_leaves_nothing(ndvi):
    run("classifyndvi", **ndvi)
    blocks = vector("blocks.gpkg", [cells(0, 0, 900, 900)])
    for percent in (1, 100):
        refused("Cancelled", "classifyndvi", log=Log(percent), NDVI="ndvi.tif", **ndvi | {"THRESHOLDS": "0,0.1"})
    refused(
        "Cancelled",
        "assess",
        log=Log(50),
        INPUT="map.tif",
        REFERENCE="map.tif",
        DISAGREEMENT="diff.tif",
        REPORT="report.html",
    )
    refused("Cancelled", "blockhistograms", log=Log(30), BLOCKS=blocks, COVER="map.tif", OUTPUT="shares.gpkg")


def test_an_output_that_is_an_input_is_refused(ndvi):
    os.link("image.tif", "alias.tif")
    mosaic("outer.vrt", [mosaic("mosaic.vrt", ["image.tif"])])
    for given, output in (("image.tif", "./image.tif"), ("image.tif", "alias.tif"), ("outer.vrt", "image.tif")):
        refused("also an input", "classifyndvi", **ndvi | {"INPUT": given, "OUTPUT": output})
    refused("Two outputs", "classifyndvi", NDVI="map.tif", **ndvi)
    blocks, cover = vector("blocks.gpkg", [cells(0, 0, 1, 1)]), raster("cover.tif", [[1]])
    for output in (blocks, "ogr:dbname='blocks.gpkg' table=\"blocks\" (geom)"):
        refused("also an input", "blockhistograms", BLOCKS=blocks, COVER=cover, OUTPUT=output)
    run("blockhistograms", BLOCKS=blocks, COVER=cover, OUTPUT="ogr:dbname='blocks.gpkg' table=\"shares\" (geom)")
    assert "share_1" not in records(blocks)[0]


def test_a_mosaic_given_by_path_is_left_exactly_as_it_was(ndvi):
    sheets = Path(mosaic("mosaic.vrt", [raster("sheet.tif", forest_scene()[0].astype(np.uint16))]))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    run_command("classifyndvi", INPUT=sheets, RED_BAND=3, NIR_BAND=4, THRESHOLDS="0.1,0.5", OUTPUT="out/map.tif")
    assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == before


def test_a_layer_loaded_by_a_relative_path_writes_nothing_into_a_later_folder(ndvi, monkeypatch):
    """This guards the tests' own clean-up, which keeps GDAL's statistics out of the checkout."""
    context = run("classifyndvi", **ndvi)["context"]
    mosaic("mosaic.vrt", ["image.tif"])
    assert QgsProcessingUtils.mapLayerFromString("mosaic.vrt", context).isValid()
    close_layers()
    Path("later").mkdir()
    monkeypatch.chdir("later")
    del context
    gc.collect()
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("suffix", ["xlsx", "ods", "csv", "dbf"])
def test_tables_can_be_saved_in_each_usual_format(suffix):
    mapped = raster("map.tif", [[1, 1, 2]])
    run("assess", INPUT=mapped, REFERENCE=mapped, MATRIX=f"matrix.{suffix}")
    assert float(records(f"matrix.{suffix}")[0]["ref_1"]) == 2


def test_wrong_parameters_are_named(ndvi):
    refused("INPUT cannot be 'absent.tif'", "classifyndvi", **ndvi | {"INPUT": "absent.tif"})
    refused("INPUT is needed", "classifyndvi", THRESHOLDS="0.1,0.5", OUTPUT="map.tif")
    refused("one of auto, cuda, cpu", "segment", INPUT="image.tif", DEVICE="gpu", OUTPUT="map.tif")
    polygons = vector("blocks.gpkg", [cells(0, 0, 1, 1)])
    refused("Cannot open .*blocks.gpkg as a raster", "classifyndvi", **ndvi | {"INPUT": polygons})
    refused("must be rasters", "comparemaps", MAPS=["image.tif", polygons], REFERENCE=polygons)


def test_a_locked_output_is_a_clear_error(ndvi, monkeypatch):
    run("classifyndvi", **ndvi)
    replace = os.replace

    def as_on_windows(source, target):
        if Path(target).name == "map.tif":
            raise PermissionError(13, "The file is being used by another process")
        replace(source, target)

    monkeypatch.setattr(os, "replace", as_on_windows)
    refused("map.tif.*close it", "classifyndvi", NDVI="ndvi.tif", **ndvi | {"THRESHOLDS": "0,0.1"})
    assert Path("map.tif.aux.xml").exists()


def gdal_settings():
    """GDAL's global settings, without the one that QGIS's own vector writer sets on its first use."""
    return gdal.GetUseExceptions(), gdal.GetCacheMax(), gdal.GetConfigOptions() | {"SHAPE_ENCODING": ""}


def test_a_new_output_drops_the_old_overviews_and_no_file_stays_open(ndvi):
    Path("map.tif.ovr").write_text("of the old map")
    settings = gdal_settings()
    run("classifyndvi", **ndvi)
    assert not Path("map.tif.ovr").exists()
    run("assess", INPUT="map.tif", REFERENCE="map.tif", SAMPLE="sample.gpkg")
    assert [file.path for file in psutil.Process().open_files() if file.path.startswith(os.getcwd())] == []
    assert gdal_settings() == settings


@pytest.mark.parametrize("output", ["raster", "points.gpkg", "points.shp", "points.csv"])
def test_a_full_disk_keeps_the_old_output(output):
    noise = np.random.default_rng(0).integers(1, 255, (2, 2200, 2200), np.uint8)
    if output == "raster":
        output = "map.tif"
        image = raster("image.tif", noise, names=("red", "nir"))
        arguments = command("classifyndvi", INPUT=image, THRESHOLDS="-0.2,0.2", OUTPUT=output)
    else:
        arguments = command(
            "samplepoints", INPUT=raster("classes.tif", noise[0, :300, :300] % 3), POINTS=30_000, OUTPUT=output
        )
    Path(output).write_text("the old output")
    before = folder_state()

    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))

    done = subprocess.run(
        arguments, preexec_fn=limit_file_size, restore_signals=False, capture_output=True, text=True, check=False
    )
    assert done.returncode != 0
    assert "disk" in done.stderr + done.stdout and "Traceback" not in done.stderr + done.stdout
    assert folder_state() == before


def test_two_algorithms_run_at_once_as_background_tasks(ndvi):
    registry = QgsApplication.processingRegistry()
    done = []
    tasks = []  # Keeps alive what the running tasks use.
    for name, classes in (("a.tif", "3,1,2"), ("b.tif", "1,2,3")):
        context, feedback = QgsProcessingContext(), QgsProcessingFeedback()
        task = QgsProcessingAlgRunnerTask(
            registry.algorithmById("landsight:classifyndvi"),
            ndvi | {"OUTPUT": name, "CLASSES": classes},
            context,
            feedback,
        )
        task.executed.connect(lambda succeeded, _: done.append(succeeded))
        tasks.append((task, context, feedback))
        QgsApplication.taskManager().addTask(task)
    deadline = time.monotonic() + 60
    while len(done) < 2 and time.monotonic() < deadline:
        QgsApplication.processEvents()
        time.sleep(0.01)
    assert done == [True, True]
    assert np.array_equal(pixels("a.tif") % 3 + 1, pixels("b.tif"))


def test_a_sparse_50000_pixel_mosaic_is_quick_and_a_bigtiff():
    bands, labels = forest_scene((100, 100))
    sheets = [
        raster(
            f"{n}.tif",
            bands,
            transform=(LEFT + 49_900 * n, 1, 0, TOP - 49_900 * n, 0, -1),
            options=["PHOTOMETRIC=MINISBLACK"],
        )
        for n in (0, 1)
    ]
    mosaic("mosaic.vrt", sheets)
    run("classifyndvi", INPUT="mosaic.vrt", RED_BAND=3, NIR_BAND=4, THRESHOLDS="0.1,0.53", OUTPUT="map.tif")
    dataset = opened("map.tif")
    assert np.array_equal(dataset.ReadAsArray(49_900, 49_900, 100, 100), labels)
    assert Path("map.tif").read_bytes()[2] == BIGTIFF_VERSION
    assert dataset.GetRasterBand(1).GetOverviewCount() > 3
    run("assess", INPUT="map.tif", REFERENCE=raster("labels.tif", labels), METRICS="metrics.gpkg")
    assert sum(metric("metrics.gpkg", "left_out").values()) == 50_000**2 - 100**2


@pytest.mark.parametrize("height", [8, 256, 700])
def test_every_overview_is_the_decimated_map(height):
    values = np.random.default_rng(0).integers(0, 9, (4300, 2101), np.uint8)
    grid = Grid(4300, 2101, (0, 1, 0, 0, 0, -1))
    with RasterWriter(Path("map.tif"), grid, values.dtype, 0, {}) as writer:
        for window in split(grid.whole, height, 1000):
            writer.write(window, values[window.within(grid.whole)])
    dataset = opened("map.tif")
    assert np.array_equal(dataset.ReadAsArray(), values)
    for index, factor in enumerate((4, 8, 16)):
        assert np.array_equal(dataset.GetRasterBand(1).GetOverview(index).ReadAsArray(), values[::factor, ::factor])
