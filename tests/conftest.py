"""Loads the checkout as the package `landsight`, starts QGIS, and gives each test a folder of its own."""

import gc
import importlib.util
import os
import sys
from pathlib import Path

import pytest
import qgis.core  # noqa: F401  It must load its C++ runtime before ONNX Runtime loads an older one.

ROOT = Path(__file__).resolve().parent.parent
os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

# The checkout is the package, whatever its folder is called.
spec = importlib.util.spec_from_file_location("landsight", ROOT / "__init__.py", submodule_search_locations=[str(ROOT)])
sys.modules["landsight"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["landsight"])


@pytest.fixture(scope="session", autouse=True)
def qgis_application():
    """One QGIS without a window, with the plugin's provider, for all the tests."""
    from landsight.tools.headless import start_qgis

    application = start_qgis()
    yield application
    # QGIS shuts GDAL down as it exits, and a dataset that is closed after that crashes Python.
    from qgis.core import QgsMapLayer
    from qgis.PyQt import sip

    from landsight.core.geo.session import close_handles

    close_handles()
    gc.collect()
    for layer in [each for each in gc.get_objects() if issubclass(type(each), QgsMapLayer)]:
        if not sip.isdeleted(layer) and sip.ispyowned(layer):
            sip.delete(layer)
    application.exitQgis()


@pytest.fixture(autouse=True)
def own_folders(tmp_path, tmp_path_factory, monkeypatch):
    """Each test works in an empty folder, and keeps its resumable work apart."""
    from support import close_layers

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LANDSIGHT_HOME", str(tmp_path_factory.mktemp("home")))
    yield
    close_layers()  # This comes before monkeypatch restores the working directory.


@pytest.fixture(scope="session")
def data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real data and published values in ../shared/data")
    return folder
