"""A pytest plugin for a Python that has no QGIS: each test runs until it uses QGIS, and is skipped if it does.

So nobody keeps a list of the tests that need no QGIS. `make test-windows` and `make test-python` load it.
"""

import subprocess
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

import pytest

REASON = "needs QGIS"
# The GDAL for Windows that the tests can get has few drivers. Tests with these words in their ids need another.
OTHER_FORMATS = ("fgb", "flatgeobuf", "gml", "b.tab", "envi_", "-envi", "xlsx", "[ods", "seoul_with_the_egis_hierarchy")
# These make a file whose name Windows forbids.
FORBIDDEN_NAMES = ("test_a_felling_and_a_narrow_road_are_found_beside_a_shift",)


def skip(*_, **__):
    pytest.skip(REASON, allow_module_level=True)


class Absent(type):
    """The type of QGIS's classes here. They can be imported and subclassed, but not used."""

    __call__ = skip

    def __getattr__(cls, name):
        if name.startswith(("_", "pytest")):  # Python and pytest look for such names on any object.
            raise AttributeError(name)
        skip()


class AbsentModule(ModuleType):
    def __getattr__(self, name):
        if name.startswith(("_", "pytest")):
            raise AttributeError(name)
        return Absent(name, (Exception,) if name.endswith("Exception") else (), {})


class AbsentModules:
    """An importer for QGIS's modules."""

    def find_spec(self, name, path, target=None):
        return ModuleSpec(name, self, is_package=True) if name.split(".")[0] in ("qgis", "processing") else None

    def create_module(self, spec):
        return AbsentModule(spec.name)

    def exec_module(self, module):
        pass


sys.meta_path.append(AbsentModules())


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """Windows has no module `resource`. A test file that imports it gets one that skips, but libraries must not."""
    with pytest.MonkeyPatch.context() as patch:
        if isinstance(collector, pytest.Module) and b"\nimport resource" in collector.path.read_bytes():
            patch.setitem(sys.modules, "resource", AbsentModule("resource"))
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """On Linux, the GDAL that stands in for QGIS's cannot write the Korean sheets that some tests start from."""
    try:
        return (yield)
    except RuntimeError as error:
        if sys.platform == "linux" and "cannot convert to CP949" in str(error):
            pytest.skip("needs a GDAL that writes CP949")
        raise


def pytest_collection_modifyitems(items):
    for item in items:
        item.fixturenames = [name for name in item.fixturenames if name != "qgis_application"]
        if any(word in item.name.lower() for word in OTHER_FORMATS):
            item.add_marker(pytest.mark.skip(reason="needs a GDAL with more formats"))
        if item.name in FORBIDDEN_NAMES:
            item.add_marker(pytest.mark.skip(reason="needs a file name that Windows forbids"))


@pytest.fixture(scope="session", autouse=True)
def no_qgis_elsewhere():
    """There are no layers to close, and other processes have no QGIS either."""
    start = subprocess.Popen.__init__

    def start_unless_qgis(process, args, *others, **options):
        if any(sign in str(args) for sign in ("qgis_process", "from qgis", "import qgis", "start_qgis", "full_disk")):
            skip()
        start(process, args, *others, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("support.close_layers", lambda: None)
        patch.setattr(subprocess.Popen, "__init__", start_unless_qgis)
        yield
