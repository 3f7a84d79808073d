"""`segment` with the shipped model."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import onnxruntime
import psutil
import pytest
from qgis.core import QgsProcessingException
from support import (
    BGRN,
    LEFT,
    ROOT,
    TOP,
    Log,
    cells,
    mosaic,
    opened,
    pixels,
    raster,
    refused,
    run,
    vector,
)

from landsight.core.inference.agreement import compare
from landsight.core.inference.tiling import cuts
from landsight.core.inference.units import white_level
from landsight.tools.headless import command, run_command
from landsight.tools.synthetic import forest

MODEL = ROOT / "models" / "forest.onnx"
HAS_CUDA = "CUDAExecutionProvider" in onnxruntime.get_available_providers()


@pytest.fixture(scope="module")
def scene():
    return forest(384, 448)[0][:, :381, :443]


@pytest.fixture(scope="module")
def untiled(scene):
    """Straight from ONNX Runtime, as Deepness would feed the model."""
    session = onnxruntime.InferenceSession(MODEL, providers=["CPUExecutionProvider"])
    return session.run(None, {"pixels": scene[None].astype(np.float32) / 255})[0][0]


def image(bands, **more):
    """Writes image.tif, by default with the shipped model's bands and pixel size."""
    return raster("image.tif", bands, **{"names": BGRN, "pixel": 0.6} | more)


def segment(path, **more):
    """The classes that the algorithm gives, by default in float32."""
    return pixels(run("segment", **{"INPUT": path, "OUTPUT": "map.tif", "PRECISION": "exact"} | more)["OUTPUT"])


def agreement(classes, untiled):
    """The share of pixels that have the class with the highest of the untiled probabilities."""
    return np.mean(classes == untiled.argmax(0) + 1)


def test_exact_equals_onnx_runtime_and_tiles_leave_no_seams(scene, untiled):
    assert len(np.unique(untiled.argmax(0))) == 3
    assert agreement(segment(image(scene), CONFIDENCE="confidence.tif", DEVICE="cpu"), untiled) > 0.9999
    assert np.allclose(pixels("confidence.tif"), untiled.max(0), atol=1e-4)
    assert agreement(segment("image.tif", TILE_SIZE=128), untiled) > 0.995


def test_fast_is_checked_and_reported(scene, untiled):
    results = run("segment", INPUT=image(scene), OUTPUT="map.tif")
    assert results["PRECISION"] == "fast"
    assert "of sample pixels agree" in results["log"]
    assert agreement(pixels("map.tif"), untiled) > 0.99
    assert opened("map.tif").GetRasterBand(1).GetCategoryNames() == ["", "Deciduous", "Coniferous", "Other"]


@pytest.mark.skipif(HAS_CUDA, reason="needs a machine without CUDA")
def test_without_cuda_auto_is_quiet_and_cuda_fails(scene):
    results = run("segment", INPUT=image(scene[:, :40, :40]), OUTPUT="map.tif")
    assert results["DEVICE"] == "cpu"
    assert "WARNING" not in results["log"]
    refused("DEVICE=cuda, but", "segment", INPUT="image.tif", DEVICE="cuda", OUTPUT="map.tif")


def test_a_missing_foreign_or_disagreeing_variant_is_not_used(scene, untiled):
    import onnx

    shutil.copy(MODEL, "own.onnx")
    variant = onnx.load(MODEL.with_suffix(".int8.onnx"))

    def why_exact():
        results = run("segment", INPUT=image(scene), MODEL="own.onnx", DEVICE="cpu", OUTPUT="map.tif")
        assert results["PRECISION"] == "exact"
        assert agreement(pixels("map.tif"), untiled) > 0.9999
        return results["log"]

    assert "there is no own.int8.onnx" in why_exact()
    next(node for node in variant.graph.node if node.op_type == "ArgMax").op_type = "ArgMin"
    onnx.save(variant, "own.int8.onnx")
    assert "differs too much" in why_exact()
    variant.metadata_props[0].value = variant.metadata_props[0].value.replace('"source": "', '"source": "0')
    onnx.save(variant, "own.int8.onnx")
    assert "made from another model" in why_exact()


def test_the_check_fails_a_variant_that_loses_a_rare_class():
    exact = np.zeros((200, 200), np.uint8)
    exact[0] = 1
    unsure = np.stack([0.52 - 0.04 * exact, 0.48 + 0.04 * exact])
    for probabilities in (None, [unsure]):
        found = compare([exact], [np.zeros_like(exact)], probabilities)
        assert (found.overall, found.by_channel, found.passed) == (0.995, {0: 1, 1: 0}, False)


@pytest.mark.parametrize(
    ("size", "lost", "probability", "passed"),
    [(200, 40, 0.52, True), (200, 40, 0.6, False), (200, 101, 0.52, False), (2000, 257, 0.52, False)],
)
def test_a_small_class_may_lose_a_coarse_cell_of_toss_ups_and_no_more(size, lost, probability, passed):
    exact = (np.arange(90_000) < size).astype(np.uint8).reshape(300, 300)
    fast = (np.arange(90_000) < size - lost).astype(np.uint8).reshape(300, 300)
    second = np.where(exact, probability, 0.0)
    assert compare([exact], [fast], [np.stack([1 - second, second])]).passed == passed


@pytest.mark.parametrize(("dtype", "factor"), [("uint16", 64), ("uint16", 257), ("int16", 1), ("float32", 1 / 255)])
def test_other_bit_depths_give_the_same_map(scene, untiled, dtype, factor):
    results = run("segment", INPUT=image((scene * float(factor)).astype(dtype)), PRECISION="exact", OUTPUT="map.tif")
    assert agreement(pixels("map.tif"), untiled) > 0.999
    assert "For the whole scene" in results["log"]


def test_a_few_glints_do_not_set_the_range():
    assert white_level(np.r_[np.arange(10_000.0), 65_535]) == 16_384


def test_bands_in_every_spelling(scene, untiled):
    rgbn = raster("rgbn.tif", scene[[2, 1, 0, 3]], pixel=0.6)
    untagged = raster("untagged.tif", scene, pixel=0.6, options=["PHOTOMETRIC=MINISBLACK"])
    refused("Set BANDS", "segment", INPUT=untagged, OUTPUT="map.tif")
    refused("takes 4 bands.*lists 2", "segment", INPUT=rgbn, BANDS=[3, 2], OUTPUT="map.tif")
    refused("takes 4 bands.*has 1", "segment", INPUT=raster("one.tif", scene[0], pixel=0.6), OUTPUT="map.tif")
    for bands in ("3,2,1,4", [3, 2, 1, 4]):
        run_command("segment", INPUT=rgbn, BANDS=bands, PRECISION="exact", OUTPUT="map.tif")
        assert agreement(pixels("map.tif"), untiled) > 0.9999
    assert agreement(segment(image(scene[::-1], names=BGRN[::-1])), untiled) > 0.9999


def test_finer_imagery_is_resampled_and_coarse_is_refused(scene, untiled):
    fine = scene.repeat(3, 1).repeat(3, 2)
    assert agreement(segment(image(fine, pixel=0.2), TILE_SIZE=192)[1::3, 1::3], untiled) > 0.995
    assert opened("map.tif").GetGeoTransform() == opened("image.tif").GetGeoTransform()
    # 0.2 m at this latitude.
    degrees = image(fine, crs="EPSG:4326", transform=(127, 2.2469e-6, 0, 37, 0, -1.8022e-6))
    assert agreement(segment(degrees)[1::3, 1::3], untiled) > 0.995
    assert segment(image(scene[:, :33, :51], pixel=1.2)).shape == (33, 51)
    refused(
        "1.5 m, more than twice as coarse.*landsight:train", "segment", INPUT=image(scene, pixel=1.5), OUTPUT="map.tif"
    )


def test_without_a_crs_it_runs_and_says_what_it_assumed(scene, untiled):
    results = run("segment", INPUT=image(scene, crs=None), PRECISION="exact", OUTPUT="map.tif")
    assert "has no CRS" in results["log"]
    assert agreement(pixels("map.tif"), untiled) > 0.9999


def test_nan_is_nodata_and_does_not_spread(scene, untiled):
    holed = scene.astype(np.float32)
    holed[1, 100:103, 200:204] = np.nan
    classes = segment(image(holed), CONFIDENCE="confidence.tif")
    assert np.array_equal(classes == 0, np.isnan(holed[1]))
    assert np.array_equal(np.isnan(pixels("confidence.tif")), classes == 0)
    assert agreement(classes, untiled) > 0.995


def test_an_image_of_only_nodata_gives_an_empty_map_and_a_warning(scene):
    results = run("segment", INPUT=image(scene * 0, nodata=0), OUTPUT="map.tif")
    assert "WARNING image has no valid pixels" in results["log"]
    assert not pixels("map.tif").any()


def test_a_mask_limits_the_map(scene, untiled):
    path, inside = image(scene), np.zeros(scene.shape[1:], bool)
    inside[50:150, 100:300] = True
    for mask in (
        vector("mask.gpkg", [cells(60, 30, 180, 90)]),
        raster("mask.tif", inside.astype(np.uint8) * 7, pixel=0.6),
    ):
        classes = segment(path, MASK=mask)
        assert np.array_equal(classes > 0, inside)
        assert agreement(classes[inside], untiled[:, inside]) > 0.995


def test_a_mosaic_has_no_seams_and_its_gaps_are_nodata(scene, untiled):
    corners = [(0, 0), (0, 200), (5000, 5000)]
    sheets = [scene[..., :200], scene[..., 200:], scene[:, :50, :50]]
    paths = [
        raster(
            f"{n}.tif",
            sheet,
            transform=(LEFT + 0.6 * c, 0.6, 0, TOP - 0.6 * r, 0, -0.6),
            options=["PHOTOMETRIC=MINISBLACK"],
        )
        for n, (sheet, (r, c)) in enumerate(zip(sheets, corners, strict=True))
    ]
    mosaic("mosaic.vrt", paths)
    classes = segment("mosaic.vrt", BANDS=[1, 2, 3, 4])
    assert (classes > 0).sum() == scene[0].size + 50 * 50
    # Within a halo of the gaps, the network sees their fill rather than the edge of an image.
    assert agreement(classes[:300, :363], untiled[:, :300, :363]) > 0.999


@pytest.mark.parametrize("seed", range(30))
def test_tiles_cover_a_length_once_with_their_halo(seed):
    rng = np.random.default_rng(seed)
    length, tile, halo = int(rng.integers(1, 3000)), int(rng.integers(64, 700)), int(rng.integers(0, 17))
    found = cuts(length, tile, halo, 8, even=bool(seed % 2))
    assert [index for cut in found for index in range(length)[cut.kept]] == list(range(length))
    for cut in found:
        assert cut.seen.start % 8 == 0 and cut.seen.stop - cut.seen.start <= tile
        assert cut.seen.start <= max(cut.kept.start - halo, 0) and min(cut.kept.stop + halo, length) <= cut.seen.stop


def test_a_cancelled_run_resumes_only_with_the_same_inputs(scene):
    settings = {"INPUT": image(scene), "TILE_SIZE": 64, "PRECISION": "exact", "OUTPUT": "map.tif"}
    whole = segment("image.tif", TILE_SIZE=64, OUTPUT="whole.tif")
    with pytest.raises(QgsProcessingException, match="Cancelled"):
        run("segment", Log(cancel_at=50), **settings)
    assert not list(Path().glob("*map*"))
    assert "Resuming" not in run("segment", **settings | {"TILE_SIZE": 128})["log"]
    assert "Resuming: 21 of 42" in run("segment", **settings)["log"]
    assert np.array_equal(pixels("map.tif"), whole)
    with pytest.raises(QgsProcessingException):
        run("segment", Log(cancel_at=50), **settings)
    assert "Resuming" not in run("segment", **settings | {"INPUT": image(scene[:, ::-1])})["log"]


def test_a_killed_run_keeps_the_old_map_and_resumes(scene):
    settings = {"INPUT": image(np.tile(scene, (1, 3, 3))), "TILE_SIZE": 128, "OUTPUT": "map.tif"}
    whole = pixels(run("segment", **settings | {"OUTPUT": "whole.tif"})["OUTPUT"])
    Path("map.tif").write_text("the old map")

    def journals():
        return list(Path(os.environ["LANDSIGHT_HOME"]).glob("resume/*/journal"))

    with subprocess.Popen(command("segment", **settings), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and sum(journal.stat().st_size for journal in journals()) < 20_000:
            time.sleep(0.02)
        workers = psutil.Process(process.pid).children()
        process.kill()
    assert Path("map.tif").read_text() == "the old map"
    deadline = time.monotonic() + 20
    while any(worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE for worker in workers):
        assert time.monotonic() < deadline, "the worker outlived QGIS"
    [journal] = journals()
    journal.write_bytes(journal.read_bytes()[:-3])
    assert "Resuming" in run("segment", **settings)["log"]
    assert np.array_equal(pixels("map.tif"), whole)
    assert not journal.exists()


def test_a_worker_that_dies_is_a_clear_error(scene):
    log = Log()
    others = set(psutil.Process().children())

    def kill_the_worker(percent):
        if percent <= 5:
            return
        for child in set(psutil.Process().children()) - others:
            others.add(child)
            child.kill()

    log.progressChanged.connect(kill_the_worker)
    refused(
        "ONNX Runtime process stopped unexpectedly",
        "segment",
        log=log,
        INPUT=image(scene),
        TILE_SIZE=64,
        OUTPUT="map.tif",
    )


def test_the_shipped_model_keeps_its_scores_on_places_that_it_has_not_seen(data, tmp_path):
    """The model card's figures, less room for other processors' rounding."""
    from landsight.tools.forest.scenes import TEST, load_scenes
    from landsight.tools.forest.scoring import score_scenes

    scenes = [scene for scene in load_scenes(data / "forest") if scene.role == TEST]
    herault = score_scenes(MODEL, [scene for scene in scenes if scene.source == "flair-herault"], "as it is", tmp_path)
    assert herault.iou.mean() >= 0.755
    assert herault.fast == herault.scenes == 6
    rotterdam = score_scenes(MODEL, [scene for scene in scenes if scene.place == "rotterdam"], "as it is", tmp_path)
    assert rotterdam.found[0] >= 0.82 and rotterdam.found[2] >= 0.97
    assert sum(path.stat().st_size for path in MODEL.parent.glob("forest.*")) < 15e6
