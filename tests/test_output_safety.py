"""No output damages an input or an earlier output, and a failure to write names its true cause."""

import errno
import os
import resource
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from qgis.core import (
    QgsProcessingException,
    QgsProcessingOutputLayerDefinition,
    QgsRemappingSinkDefinition,
)
from support import (
    BGRN,
    ROOT,
    Log,
    cells,
    column,
    folder_state,
    forest_scene,
    pixels,
    raster,
    records,
    refused,
    run,
    text_file,
    vector,
)

from landsight.core import disk
from landsight.core.errors import LandsightError, explain
from landsight.core.geo.grid import Grid, split
from landsight.core.outputs import Outputs, delete_when_published
from landsight.core.rasters.writing import RasterWriter

USERS_STYLE = "<qgis><!-- the user's own --></qgis>"


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(disk, "_RETRY_SECONDS", (0,))


@pytest.fixture
def blocks():
    """Parameters for blockhistograms, with the shapefile blk.shp."""
    return {
        "BLOCKS": vector("blk.shp", [cells(0, 0, 2, 1), cells(2, 0, 4, 1)], code=[1, 2]),
        "COVER": raster("cover.tif", [[1, 1, 2, 2]]),
    }


@pytest.fixture
def ndvi():
    return {"INPUT": raster("image.tif", forest_scene()[0], names=BGRN), "THRESHOLDS": "0.1,0.53", "OUTPUT": "map.tif"}


def refused_at_once(pattern, name, **parameters):
    """The run must be refused before it reports any progress."""
    log = Log()
    refused(pattern, name, log=log, **parameters)
    assert log.progress() == 0


@pytest.mark.parametrize(
    "output",
    [
        {"METRICS": "blk.dbf"},
        {"METRICS": "blk.DBF"},
        {"METRICS": "ogr:blk.dbf"},
        {"METRICS": "ogr:dbname='blk.dbf' table=\"other\""},
        {"REPORT": "blk.prj"},
        {"REPORT": "blk.cpg"},  # It does not exist yet, but would change how the input's text is read.
        {"REPORT": "blk.qml"},
        {"REPORT": "cover.tif.aux.xml"},
    ],
    ids=str,
)
def test_no_output_replaces_a_companion_of_an_input(blocks, output):
    refused_at_once("also an input", "assess", INPUT=blocks["COVER"], REFERENCE=blocks["BLOCKS"], **output)


def test_an_output_whose_own_part_is_an_input_is_refused_at_once(blocks):
    run("blockhistograms", OUTPUT="shares.dbf", **blocks)
    refused_at_once("would replace shares.dbf", "hsbdkmeans", INPUT="shares.dbf", OUTPUT="shares.shp")
    shutil.copy(ROOT / "tests/stored/format-1/model.onnx", "model.onnx")
    for output in ("model.int8.onnx", "model.safetensors"):
        refused_at_once("also an input", "optimisemodel", MODEL="model.onnx", INPUT="cover.tif", OUTPUT=output)


def test_two_outputs_that_share_a_file_are_refused(blocks):
    refused_at_once("Two outputs", "assess", INPUT="cover.tif", REFERENCE="cover.tif", SAMPLE="a.shp", METRICS="a.dbf")


def test_appending_to_an_input_is_refused(blocks):
    appended = QgsProcessingOutputLayerDefinition(blocks["BLOCKS"])
    appended.setRemappingDefinition(QgsRemappingSinkDefinition())
    refused_at_once("also an input", "blockhistograms", OUTPUT=appended, **blocks)


def test_an_input_keeps_its_style_and_is_given_none(blocks):
    run("blockhistograms", OUTPUT="blk.geojson", **blocks)
    assert not Path("blk.qml").exists()
    text_file("blk.qml", USERS_STYLE)
    run("blockhistograms", OUTPUT="blk.csv", **blocks)
    assert Path("blk.qml").read_text() == USERS_STYLE
    assert column("blk.csv", "share_1") == ["1", "0"]


def test_the_style_of_another_layer_is_spared_and_ours_goes_with_its_output(ndvi):
    text_file("index.qml", USERS_STYLE)
    run("classifyndvi", NDVI="index.tif", **ndvi)
    assert Path("index.qml").read_text() == USERS_STYLE
    run("classifyndvi", NDVI="reused.tif", **ndvi)
    assert Path("reused.qml").exists()
    run("classifyndvi", **ndvi | {"OUTPUT": "reused.tif"})
    assert not Path("reused.qml").exists()


def test_only_a_geodatabase_that_holds_no_input_is_replaced(blocks):
    run("blockhistograms", OUTPUT="shares.gdb", **blocks)
    run("blockhistograms", OUTPUT="shares.gdb", **blocks | {"COVER": raster("other.tif", [[2, 2, 1, 1]])})
    assert column("shares.gdb", "share_1") == [0, 1]
    refused_at_once("also an input", "blockhistograms", **blocks | {"BLOCKS": "shares.gdb", "OUTPUT": "shares.gdb"})
    raster("photos.gdb/photo.tif", [[1]])
    refused_at_once("is a folder", "blockhistograms", OUTPUT="photos.gdb", **blocks)


def sweep(*arguments, prefix=()):
    """What full_disk.py finds wrong."""
    Path("disk").mkdir()
    script = [sys.executable, str(ROOT / "tests/full_disk.py"), *arguments]
    done = subprocess.run([*prefix, *script], capture_output=True, text=True, errors="replace", check=False)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout.splitlines()


def test_a_disk_that_fills_up_at_any_moment_is_a_clear_error():
    mounting = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=8m tmpfs "$0" && exec "$@"']
    if not shutil.which("unshare") or subprocess.run([*mounting, ".", "true"], check=False).returncode:
        pytest.skip("needs to mount a small disk of its own, with Linux's unshare")
    assert sweep("tmpfs", "14", "tif", "gpkg", "shp", prefix=[*mounting, "disk"]) == []


def test_a_file_that_cannot_grow_at_any_moment_is_a_clear_error():
    assert sweep("limit", "14", "tif", "gpkg", "csv") == []


def test_a_full_disk_keeps_the_old_table_of_a_geopackage():
    classes = raster("classes.tif", np.ones((60, 60), np.uint8))
    run("samplepoints", INPUT=classes, POINTS=10, OUTPUT="all.gpkg")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (Path("all.gpkg").stat().st_size, usual[1]))
    try:
        refused("disk", "samplepoints", INPUT=classes, POINTS=3000, OUTPUT="ogr:dbname='all.gpkg' table=\"all\" (geom)")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def test_a_disk_that_is_full_for_a_moment_never_leaves_a_damaged_raster():
    grid = Grid(768, 2100, (0, 1, 0, 0, 0, -1))
    values = np.random.default_rng(0).integers(1, 4, (26, 70), np.uint8).repeat(30, 0).repeat(30, 1)[:768]
    windows = split(grid.whole, 256, 1024)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)

    def write(path, full_at):
        with RasterWriter(path, grid, values.dtype, 0, {}) as writer:
            for window in windows:
                if window == full_at:
                    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size, usual[1]))
                try:
                    writer.write(window, values[window.within(grid.whole)])
                finally:
                    resource.setrlimit(resource.RLIMIT_FSIZE, usual)

    failures = 0
    for number, window in enumerate(windows):
        try:
            write(Path(f"{number}.tif"), full_at=window)
        except LandsightError:
            failures += 1
        else:
            assert np.array_equal(pixels(f"{number}.tif"), values)
    assert failures


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("n" * 300 + ".tif", "name is too long"),
        ("n" * 250 + ".tif", "name is too long"),  # Only its .aux.xml is too long.
        ("image.tif/map.tif", "a file, not a folder"),
        ("image.tif/below/map.tif", "a file, not a folder"),
    ],
    ids=["long", "long sidecar", "in a file", "below a file"],
)
def test_a_bad_path_is_named_at_once(ndvi, output, cause):
    refused_at_once(cause, "classifyndvi", **ndvi | {"OUTPUT": output})


@pytest.mark.parametrize(
    ("number", "cause"),
    [
        (errno.EACCES, "do not have permission"),
        (errno.EROFS, "read-only"),
        (errno.ENOENT, "does not exist"),
        (errno.EMFILE, "too many files are open"),
        (errno.ENOSPC, "disk is full"),
    ],
)
def test_an_error_of_the_system_names_its_own_cause_and_the_output(ndvi, monkeypatch, number, cause):
    def failing(path, *_, **__):
        raise OSError(number, os.strerror(number), str(path))

    monkeypatch.setattr(Path, "write_text", failing)
    with pytest.raises(QgsProcessingException, match=f"report.html: .*{cause}") as caught:
        run("assess", INPUT=raster("map.tif", [[1]]), REFERENCE="map.tif", REPORT="report.html")
    assert ("space" in str(caught.value)) == (number == errno.ENOSPC)


def test_windows_tells_a_file_in_use_from_a_lack_of_permission():
    error = PermissionError(errno.EACCES, "Permission denied", "map.tif")
    error.winerror = 32
    assert explain(error).startswith("Cannot use map.tif: it is in use")


def lock(monkeypatch, name, at_the_end=False):
    """Makes replacing a file fail as on Windows, at the end only or all along."""
    replace = os.replace

    def as_on_windows(source, target):
        if Path(target).name == name and not (at_the_end and source == target):
            raise PermissionError(errno.EACCES, "The file is being used by another process")
        replace(source, target)

    monkeypatch.setattr(os, "replace", as_on_windows)


def test_an_output_in_use_is_noticed_before_the_work(blocks, monkeypatch):
    run("blockhistograms", OUTPUT="shares.shp", **blocks)
    lock(monkeypatch, "shares.dbf")
    refused_at_once("shares.dbf.*in use", "blockhistograms", OUTPUT="shares.shp", **blocks)


def test_a_failed_rename_keeps_all_the_old_outputs_and_the_finished_work(ndvi, monkeypatch):
    run("classifyndvi", NDVI="ndvi.tif", **ndvi)
    text_file("map.tif.ovr", "of the old map")
    before, old_map = folder_state(), pixels("map.tif")
    lock(monkeypatch, "ndvi.tif", at_the_end=True)
    with pytest.raises(QgsProcessingException, match="close it") as caught:
        run("classifyndvi", NDVI="ndvi.tif", CLASSES="1,2,3", **ndvi)
    assert before.items() <= folder_state().items()
    (kept,) = Path().glob("*-finished/map.tif")
    assert str(kept.parent) in str(caught.value)
    assert np.array_equal(pixels(kept), old_map % 3 + 1)


def test_a_run_resumes_after_a_failed_rename(ndvi, monkeypatch):
    journals = Path(os.environ["LANDSIGHT_HOME"], "resume")
    with monkeypatch.context() as patch:
        lock(patch, "map.tif", at_the_end=True)
        with pytest.raises(QgsProcessingException, match="close it"):
            run("segment", INPUT="image.tif", OUTPUT="map.tif", DEVICE="cpu")
    assert "Resuming: 1 of 1" in run("segment", INPUT="image.tif", OUTPUT="map.tif", DEVICE="cpu")["log"]
    assert list(journals.iterdir()) == []


def test_resumable_work_is_deleted_only_once_the_output_has_its_name():
    Path("checkpoint").mkdir()
    with Outputs() as outputs:
        draft = outputs.draft("model.onnx")
        draft.write_text("trained")
        delete_when_published(draft, Path("checkpoint"))
        assert Path("checkpoint").exists()
    assert os.listdir() == ["model.onnx"]


def test_drafts_have_the_permissions_of_any_new_folder():
    """On Windows, an output takes the permissions of the folder that it was made in."""
    Path("usual").mkdir()
    with Outputs() as outputs:
        folder = outputs.draft("report.html").parent
        assert stat.S_IMODE(folder.stat().st_mode) == stat.S_IMODE(Path("usual").stat().st_mode)


def test_a_draft_that_vanishes_while_it_is_looked_at_does_no_harm(blocks):
    Path(".shares-gpkg-other.partial").mkdir()
    Path(".shares-gpkg-other.partial/gone").symlink_to("nowhere")  # It is listed, but cannot be looked at.
    run("blockhistograms", OUTPUT="shares.gpkg", **blocks)
    assert len(records("shares.gpkg")) == 2
