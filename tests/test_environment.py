"""Missing and broken packages, and installing. pip runs for real, against wheels made here."""

import os
import subprocess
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
def test_absent_is_told_from_broken_and_other_algorithms_run(image, source, message, monkeypatch):
    offered = []
    monkeypatch.setattr("landsight.algorithms.support.base.offer_installation", offered.append)
    as_runtime(source)
    refused(f"onnxruntime is {message}.*checkenvironment", "segment", INPUT=image, OUTPUT="map.tif")
    assert [(error.package, error.for_training) for error in offered] == [("onnxruntime", False)]
    assert run("classifyndvi", INPUT=image, THRESHOLDS="0.2,0.5", OUTPUT="map.tif")["CLASSES"] == "3,1,2"


def test_the_report_gives_cures_that_hold_numpy_and_nothing_is_installed_unasked(monkeypatch):
    monkeypatch.setattr("landsight.core.environment.check.TRAINING_PACKAGES", ())
    working = run("checkenvironment")
    assert working["DEVICE"] in ("cpu", "cuda") and "CPUExecutionProvider" in working["log"]
    assert not list(Path(os.environ["LANDSIGHT_HOME"]).iterdir())
    as_runtime(ABSENT)
    assert run("checkenvironment", REPORT="report.html")["DEVICE"] == "none"
    report = Path("report.html").read_text(encoding="utf-8")
    assert f"numpy=={np.__version__}" in report and "pip download" in report


def test_an_algorithm_without_shapely_points_to_the_check(monkeypatch):
    monkeypatch.setitem(sys.modules, "shapely", None)
    monkeypatch.delitem(sys.modules, "landsight.core.prepare.sheets", raising=False)
    refused(
        "shapely is not installed.*checkenvironment",
        "prepareegis",
        LAYERS=[raster("sheet.tif", [[1]])],
        OUTPUT="cover.gpkg",
    )


OFFER = """
import sys, threading, types
import qgis.utils
from qgis.core import QgsApplication
from qgis.PyQt.QtCore import QTimer
application = QgsApplication([], True)
from landsight.algorithms.support.base import _readable_error
from landsight.core.runtime.imports import missing
qgis.utils.iface = types.SimpleNamespace(mainWindow=lambda: None)
sys.modules["processing"] = types.SimpleNamespace(execAlgorithmDialog=print)
def answer(label):
    box = application.activeModalWidget()
    print(box.text())
    next(button for button in box.buttons() if button.text() == label).click()
for label in ("Not now", "Install\\N{HORIZONTAL ELLIPSIS}"):
    task = threading.Thread(target=_readable_error, args=[missing("torch", for_training=True)])
    task.start()
    task.join()
    QTimer.singleShot(50, lambda: answer(label))
    application.processEvents()
"""


def test_a_missing_package_is_offered_in_a_window_and_only_a_yes_opens_the_installer():
    """The tests' own QGIS has no windows, so this takes a process of its own."""
    done = subprocess.run([sys.executable, "-c", OFFER], capture_output=True, text=True, timeout=60, check=False)
    question = "This tool needs the Python package torch. Do you want to install it?"
    opened = "landsight:checkenvironment {'INSTALL': True, 'TRAINING': True}"
    assert done.stdout.splitlines() == [question, question, opened], done.stderr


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
    for package, message in (("sapling", "do not work here.*DLL load failed"), ("absent", "No matching distribution")):
        with pytest.raises(LandsightError, match=message):
            install._install_group("training", (package,), install.SILENT)
        assert paths.installed_folder("training") == folder
        assert sorted(folder.parent.iterdir()) == sorted([folder, folder.parent / "current"])


def test_a_computer_without_network_installs_from_a_folder_of_wheels(monkeypatch):
    monkeypatch.setattr(install, "BASE_PACKAGES", ())
    monkeypatch.setattr(install, "RUNTIME_PACKAGES", ("sapling",))
    monkeypatch.setattr("landsight.core.environment.check.TRAINING_PACKAGES", ())
    Path("wheels").mkdir()
    refused("Tick INSTALL", "checkenvironment", WHEELS="wheels")
    refused(r"no \.whl files(?s:.*)pip download.*sapling", "checkenvironment", INSTALL=True, WHEELS="wheels")
    wheel("sapling", "1.0", "import numpy, soil", "Requires-Dist: numpy\nRequires-Dist: soil\n")
    refused("lacks a package(?s:.*)soil", "checkenvironment", INSTALL=True, WHEELS="wheels")
    assert paths.installed_folder("runtime") is None
    wheel("soil", "1.0", "")
    folder = Path("wheels").rename("휠 folder")
    assert "WARNING" not in run("checkenvironment", INSTALL=True, WHEELS=folder)["log"]
    assert sorted(path.name for path in paths.installed_folder("runtime").glob("*[!o]")) == ["sapling", "soil"]


def test_packages_that_only_training_needs_are_no_warning(monkeypatch):
    monkeypatch.setattr("landsight.core.environment.check.TRAINING_PACKAGES", ("absent",))
    log = run("checkenvironment")["log"]
    assert "absent: not installed. Needed only to train" in log and "WARNING" not in log
