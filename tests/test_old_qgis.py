"""On a QGIS or a Python that is too old, the plugin loads, and says so."""

import ast
import configparser
import subprocess
import sys

import pytest
from support import ROOT

from landsight import plugin

OLD_QGIS = """
import sys, types
class Qgis:
    QGIS_VERSION_INT = {qgis}
sys.modules["qgis.core"] = types.SimpleNamespace(Qgis=Qgis, QgsApplication=None, QgsProcessingProvider=None)
sys.version_info = {python}
import landsight
bar = types.SimpleNamespace(pushCritical=print)
loaded = landsight.classFactory(types.SimpleNamespace(messageBar=lambda: bar))
loaded.initGui()
loaded.initProcessing()
loaded.unload()
print(sorted(name for name in sys.modules if name.startswith("landsight")))
"""


@pytest.mark.parametrize(
    ("qgis", "python", "words"),
    [
        (32216, (3, 11, 2), "QGIS 3.40 or later, and this is 3.22"),
        (34005, (3, 9, 5), "Python 3.10 or later, and this QGIS has 3.9"),
    ],
)
def test_the_message_comes_before_any_other_module_is_read(qgis, python, words):
    command = [sys.executable, "-c", OLD_QGIS.format(qgis=qgis, python=python)]
    done = subprocess.run(command, input="", capture_output=True, text=True, timeout=90, check=False)
    assert done.returncode == 0, done.stderr
    assert words in done.stdout and words in done.stderr
    assert done.stdout.endswith("['landsight', 'landsight.plugin']\n")


@pytest.mark.parametrize("name", ["__init__.py", "plugin.py"])
def test_the_first_files_have_the_syntax_of_an_old_python(name):
    ast.parse((ROOT / name).read_text(encoding="utf-8"), feature_version=(3, 7))


def test_the_plugin_manager_is_told_the_same_oldest_qgis():
    metadata = configparser.ConfigParser()
    metadata.read(ROOT / "metadata.txt", encoding="utf-8")
    assert metadata["general"]["qgisMinimumVersion"] == "{}.{}".format(*plugin.OLDEST_QGIS)
