"""Missing and broken packages, and installing. pip runs for real, against wheels made here."""

import os
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support import BGRN, raster, refused, run

from landsight.core.environment import install
from landsight.core.errors import LandsightError
from landsight.core.runtime import paths

ABSENT = "raise ModuleNotFoundError('No module named onnxruntime', name='onnxruntime')"
BROKEN = "raise ImportError('DLL load failed')"
# Offers CUDA like the GPU wheel. Unless it `starts`, it prints why not and falls back, as that does.
GPU_WHEEL = """
import sys
sys.path.pop(0)
del sys.modules["onnxruntime"]
import onnxruntime as real
real.get_available_providers = lambda: ["CUDAExecutionProvider", "CPUExecutionProvider"]
real.preload_dlls = lambda: None
class Session(real.InferenceSession):
    def __init__(self, path, options, providers):
        self.on_cuda = len(providers) > 1 and {starts}
        if len(providers) > 1 and not self.on_cuda:
            print("EP Error libcudnn.so.9: cannot open shared object file")
        super().__init__(path, options, ["CPUExecutionProvider"])
    def get_providers(self):
        return real.get_available_providers() if self.on_cuda else ["CPUExecutionProvider"]
real.InferenceSession = Session
"""


def as_runtime(source):
    """Puts a stand-in where the worker looks first."""
    folder = paths.group_folder("runtime") / "stand-in"
    folder.mkdir(parents=True)
    (folder / "onnxruntime.py").write_text(source)
    (folder.parent / "current").write_text(folder.name)


@pytest.fixture
def image():
    return raster("image.tif", np.full((4, 64, 64), 200, np.uint8), names=BGRN, pixel=0.6)


@pytest.mark.parametrize(
    ("source", "message"), [(ABSENT, "not installed"), (BROKEN, "installed but broken.*DLL load failed")]
)
def test_absent_is_told_from_broken_and_other_algorithms_run(image, source, message):
    as_runtime(source)
    refused(f"onnxruntime is {message}.*checkenvironment", "segment", INPUT=image, OUTPUT="map.tif")
    assert run("classifyndvi", INPUT=image, THRESHOLDS="0.2,0.5", OUTPUT="map.tif")["CLASSES"] == "3,1,2"


def test_a_gpu_wheel_without_its_libraries_finishes_on_the_cpu_and_says_why(image):
    as_runtime(GPU_WHEEL.format(starts=False))
    results = run("segment", INPUT=image, OUTPUT="map.tif")
    assert results["DEVICE"] == "cpu" and "libcudnn.so.9" in results["log"]
    refused("DEVICE=cuda.*cuDNN", "segment", INPUT=image, DEVICE="cuda", OUTPUT="map.tif")


def test_where_cuda_starts_the_float16_variant_is_chosen(image):
    as_runtime(GPU_WHEEL.format(starts=True))
    results = run("segment", INPUT=image, OUTPUT="map.tif")
    assert (results["DEVICE"], results["PRECISION"]) == ("cuda", "fast") and "float16" in results["log"]


def test_the_report_gives_cures_that_hold_numpy_and_nothing_is_installed_unasked(monkeypatch):
    monkeypatch.setattr("landsight.core.environment.check.TRAINING_PACKAGES", ())
    working = run("checkenvironment")
    assert working["DEVICE"] in ("cpu", "cuda") and "CPUExecutionProvider" in working["log"]
    assert not list(Path(os.environ["LANDSIGHT_HOME"]).iterdir())
    as_runtime(ABSENT)
    assert run("checkenvironment", REPORT="report.html")["DEVICE"] == "none"
    assert f"numpy=={np.__version__}" in Path("report.html").read_text(encoding="utf-8")


def test_an_algorithm_without_shapely_points_to_the_check(monkeypatch):
    monkeypatch.setitem(sys.modules, "shapely", None)
    monkeypatch.delitem(sys.modules, "landsight.core.prepare.sheets", raising=False)
    refused(
        "shapely is not installed.*checkenvironment",
        "prepareegis",
        LAYERS=[raster("sheet.tif", [[1]])],
        OUTPUT="cover.gpkg",
    )


def wheel(name, version, source, requires=""):
    """Writes a wheel of one module into the folder that pip is told to install from."""
    Path("wheels").mkdir(exist_ok=True)
    with zipfile.ZipFile(f"wheels/{name}-{version}-py3-none-any.whl", "w") as archive:
        archive.writestr(f"{name}/__init__.py", f"__version__ = '{version}'\n{source}")
        about = f"{name}-{version}.dist-info"
        archive.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}")
        archive.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{about}/RECORD", "")


def test_installing_leaves_numpy_alone_and_a_failure_keeps_the_earlier_one(monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(Path("wheels").absolute()))
    for version in (np.__version__, "99.0"):
        wheel("numpy", version, "raise SystemExit('a second numpy')")
    wheel("sapling", "1.0", "import numpy", "Requires-Dist: numpy\n")
    install._install_group("training", ("sapling",), install.SILENT)
    folder = paths.installed_folder("training")
    assert sorted(path.name for path in folder.iterdir()) == ["sapling", "sapling-1.0.dist-info"]
    wheel("sapling", "2.0", BROKEN)
    for package, message in (("sapling", "do not work here.*DLL load failed"), ("absent", "installation failed")):
        with pytest.raises(LandsightError, match=message):
            install._install_group("training", (package,), install.SILENT)
        assert paths.installed_folder("training") == folder
        assert sorted(folder.parent.iterdir()) == sorted([folder, folder.parent / "current"])


@pytest.mark.parametrize(
    ("has_card", "platform", "wanted"),
    [
        (True, "win-amd64", "onnxruntime-gpu[cuda,cudnn]"),
        (False, "linux-x86_64", "onnxruntime>"),
        (True, "linux-aarch64", "onnxruntime>"),
    ],
)
def test_the_right_runtime_for_the_machine(has_card, platform, wanted):
    runtime, numpy = install.requirements_for(("onnxruntime",), has_card, platform)
    assert runtime.startswith(wanted) and numpy == f"numpy=={np.__version__}"


@pytest.mark.parametrize(
    ("platform", "executable", "prefix", "python"),
    [
        ("win32", "OSGeo4W/bin/qgis-ltr-bin.exe", "OSGeo4W/apps/Python312", "OSGeo4W/apps/Python312/python.exe"),
        ("darwin", "QGIS.app/Contents/MacOS/QGIS", "QGIS.app/Contents/MacOS", "QGIS.app/Contents/MacOS/bin/python3"),
        ("darwin", "QGIS.app/Contents/MacOS/QGIS", "QGIS.app/Contents/Frameworks", "QGIS.app/Contents/MacOS/python"),
        ("linux", "usr/bin/qgis.bin", "usr", "usr/bin/python{}.{}".format(*sys.version_info)),
    ],
)
def test_python_is_found_where_the_executable_is_qgis(monkeypatch, platform, executable, prefix, python):
    for name in (executable, python, "usr/bin/python"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    with monkeypatch.context() as patched:
        for name, value in (("platform", platform), ("executable", executable), ("exec_prefix", prefix)):
            patched.setattr(sys, name, value)
        found = paths.python_executable()
    assert found == python
