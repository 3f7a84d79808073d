"""Whole jobs through the core, in a folder with a Korean name. They run on Linux, and under Wine on code page 949."""

import locale
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import portable_maps
import pytest
import shapely
from support import BGRN, ROOT, forest_scene, pixels, raster

from landsight.core.errors import Cancelled, LandsightError
from landsight.core.geo.grid import Grid, Window
from landsight.core.geo.scanline import Outlines
from landsight.core.inference.job import segment
from landsight.core.inference.predictor import ModelSettings
from landsight.core.outputs import Outputs
from landsight.core.progress import SILENT, Progress
from landsight.core.rasters.raster import describe
from landsight.core.rasters.resampling import nearest
from landsight.core.training.dataset import Sources
from landsight.core.training.job import Choices, train

on_windows = pytest.mark.skipif(sys.platform != "win32", reason="only Windows behaves so; see make test-windows")
LINUX_MAPS = ROOT / "build" / "linux-maps"


@pytest.fixture(autouse=True)
def korean_folder(own_folders, monkeypatch):
    """Code page 949 has the Korean letters of this name, but not the last one."""
    folder = Path("산림 지도 ő").absolute()
    (folder / "집").mkdir(parents=True)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("LANDSIGHT_HOME", str(folder / "집"))


def image():
    return describe(raster("영상.tif", forest_scene()[0], names=BGRN, pixel=0.6))


def mapped(source, name, progress=SILENT, model=None):
    with Outputs() as outputs:
        settings = ModelSettings(model=model, device="cpu", fast=False)
        segment(source, settings, outputs.draft(name), tile=128, progress=progress)
    return pixels(name)


def unfinished_work():
    return list(Path("집").glob("resume/*")) + list(Path().glob(".*"))


@pytest.mark.skipif("LANDSIGHT_OLD_RUNTIME" not in os.environ, reason="needs make test-windows")
def test_wine_has_a_korean_code_page_and_integers_of_32_bits():
    assert (sys.platform, locale.getpreferredencoding(), np.arange(1).dtype) == ("win32", "cp949", np.int32)


@on_windows
def test_the_maps_equal_those_made_on_linux():
    shutil.copytree(LINUX_MAPS / "inputs", "입력")
    portable_maps.write_maps(Path("입력").absolute(), Path.cwd())
    os.rename("ndvi.tif", "moved.tif")  # Windows would refuse if `assess` had left it open.
    os.rename("moved.tif", "ndvi.tif")
    for name in portable_maps.PLAIN_MAPS:
        assert np.array_equal(pixels(name), pixels(LINUX_MAPS / name)), name
    # Another release of ONNX Runtime may round differently, which can tip a pixel between two classes.
    is_same_release = (LINUX_MAPS / "onnxruntime.txt").read_text() == onnxruntime.__version__
    for name in portable_maps.NETWORK_MAPS:
        assert len(np.unique(pixels(name))) > 2
        assert np.mean(pixels(name) != pixels(LINUX_MAPS / name)) <= (0 if is_same_release else 0.001), name


def test_a_cancelled_map_leaves_no_file_and_resumes():
    source = image()
    fractions, log = [0], []
    cancelling = Progress(on_fraction=fractions.append, is_cancelled=lambda: 0.3 < fractions[-1] < 1)
    with pytest.raises(Cancelled):
        mapped(source, "지도.tif", cancelling)
    assert sorted(path.name for path in Path().iterdir()) == ["영상.tif", "집"]
    resumed = mapped(source, "지도.tif", Progress(info=log.append))
    assert any(line.startswith("Resuming") for line in log)
    assert np.array_equal(resumed, mapped(source, "straight.tif"))
    assert unfinished_work() == []
    os.remove("영상.tif")  # Windows would refuse if the runs had left it open.


@on_windows
def test_an_output_that_is_open_is_refused_before_the_work():
    Path("지도.tif").write_bytes(b"old")
    with open("지도.tif", "rb"), pytest.raises(LandsightError, match=r"지도\.tif: it is in use"), Outputs() as outputs:
        outputs.draft("지도.tif")
        pytest.fail("The work began.")
    assert Path("지도.tif").read_bytes() == b"old" and unfinished_work() == []


@on_windows
def test_finished_work_survives_an_output_that_is_opened_meanwhile():
    Path("지도.tif").write_bytes(b"old")
    outputs = Outputs()
    outputs.draft("지도.tif").write_bytes(b"new")
    with open("지도.tif", "rb"), pytest.raises(LandsightError, match="finished work is kept"), outputs:
        pass
    assert {path.read_bytes() for path in Path().rglob("지도.tif")} == {b"old", b"new"}
    assert Path("지도.tif").read_bytes() == b"old"


def test_polygons_stay_apart_when_their_numbers_have_32_bits():
    grid = Grid(2, 4, (0, 1, 0, 0, 0, 1))
    outlines = Outlines.of(shapely.box([0, 1], 0, [3, 4], 1), grid)
    spans = outlines.owned_by(np.array([7, 9], np.int32)).spans(grid.whole)
    assert (spans.owners.tolist(), spans.starts.tolist(), spans.ends.tolist()) == ([7, 9], [0, 1], [3, 4])


def test_the_far_corner_of_a_large_raster_is_resampled_rightly():
    coarse = Grid(40_000, 40_000, (0, 2, 0, 0, 0, -2))
    held, corner = Window(39_998, 39_998, 2, 2), Window(79_996, 79_996, 4, 4)
    values = np.array([[1, 2], [3, 4]])
    enlarged = nearest(values, held, coarse, corner, coarse.resized(80_000, 80_000))
    assert np.array_equal(enlarged, values.repeat(2, 0).repeat(2, 1))


def test_training_resumes_and_replaces_the_checkpoint_that_it_read():
    pytest.importorskip("timm")
    source = image()
    sources = Sources([source], [describe(raster("정답.tif", forest_scene()[1], pixel=0.6))])
    choices = Choices(steps=20, batch=2, pretrained=False, device="cpu")
    log = []

    def trained(progress):
        with Outputs() as outputs:
            train(sources, choices, outputs.draft("모델.onnx"), progress, run_name="모델")

    with pytest.raises(Cancelled):
        trained(Progress(info=log.append, is_cancelled=lambda: any(Path("집").rglob("checkpoint.safetensors"))))
    trained(Progress(info=log.append))
    assert any(line.startswith("Resuming an interrupted run") for line in log)
    assert unfinished_work() == []
    onnx.checker.check_model(onnx.load("모델.onnx"))
    assert set(np.unique(mapped(source, "지도.tif", model="모델.onnx"))) <= {1, 2, 3}
