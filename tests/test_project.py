"""The rules of the layout, and that help, translation, reference and packages match the code."""

import ast
import configparser
import doctest
import importlib.util
import json
import re
import string
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import tomllib
from qgis.core import QgsApplication
from support import ROOT, raster, run

from landsight.core import language
from landsight.core.legend import VEGETATION
from landsight.tools.make_reference import reference
from landsight.tools.make_zip import make_zip

SOURCES = [path for pattern in ("*.py", "algorithms/**/*.py", "core/**/*.py") for path in ROOT.glob(pattern)]


def provider():
    return QgsApplication.processingRegistry().providerById("landsight")


def nodes(path):
    return ast.walk(ast.parse(path.read_text(encoding="utf-8")))


@pytest.mark.parametrize(
    ("package", "allowed"),
    [
        ("qgis", ("algorithms/", "plugin.py")),
        ("algorithms", ("plugin.py",)),
        (
            "osgeo",
            ("core/geo/", "core/rasters/", "core/labels/regions.py", "core/labels/spreadsheets.py", "core/prepare/"),
        ),
        ("torch", ("core/training/",)),
        ("distributed", ("core/runtime/cluster.py",)),
    ],
)
def test_imports_point_one_way(package, allowed):
    users = set()
    for path in SOURCES:
        modules = [alias.name for node in nodes(path) if isinstance(node, ast.Import) for alias in node.names]
        modules += [node.module or "" for node in nodes(path) if isinstance(node, ast.ImportFrom)]
        users |= {path.relative_to(ROOT).as_posix() for module in modules if module.split(".")[0] == package}
    assert users and [user for user in users if not user.startswith(allowed)] == []


# A package may import those above it in this list, and none below it.
ORDER = [
    "core",
    "core/runtime",
    "core/geo",
    "core/rasters",
    "core/labels",
    "core/quantisation",
    "core/prepare",
    "core/vegetation",
    "core/accuracy",
    "core/inference",
    "core/blocks",
    "core/training",
    "core/environment",
    "core/reports",
    "algorithms/support",
    "algorithms",
    ".",
]


def imported_packages(path):
    """The folder of each module of ours that a file imports, inside functions too."""
    for node in nodes(path):
        if isinstance(node, ast.ImportFrom) and node.level:
            source = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for alias in node.names:
                yield next(place for place in (source / alias.name, source, source.parent) if place.is_dir())


def test_packages_import_only_those_before_them():
    def rank(folder):
        return ORDER.index(folder.relative_to(ROOT).as_posix())

    imports = {(path, folder) for path in SOURCES for folder in imported_packages(path)}
    assert {rank(path.parent) for path, _ in imports} == set(range(len(ORDER)))
    assert [(str(path), folder.name) for path, folder in imports if rank(folder) > rank(path.parent)] == []


def test_the_docstrings_examples_hold():
    with_examples = [path for path in SOURCES if ">>>" in path.read_text(encoding="utf-8")]
    assert with_examples
    for path in with_examples:
        name = ".".join(("landsight", *path.relative_to(ROOT).with_suffix("").parts))
        if "import torch" not in path.read_text(encoding="utf-8") or importlib.util.find_spec("torch"):
            assert doctest.testmod(importlib.import_module(name)).failed == 0, name


def in_fresh_python(script):
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_listing_the_algorithms_loads_nothing_heavy():
    script = """
import sys
from qgis.core import QgsApplication
application = QgsApplication([], False)
application.initQgis()
before = set(sys.modules)
import landsight
plugin = landsight.classFactory(None)
plugin.initGui()
count = len(application.processingRegistry().providerById("landsight").algorithms())
plugin.unload()
application.exitQgis()
print(count, {"numpy", "osgeo", "shapely", "scipy", "onnxruntime", "distributed"} & (sys.modules.keys() - before))
"""
    assert in_fresh_python(script) == "16 set()"


def test_the_worker_needs_only_numpy_and_onnxruntime():
    others = {"osgeo", "qgis", "shapely", "onnx", "torch"}
    script = f"import sys, landsight.core.inference.worker; print({others} & set(sys.modules))"
    assert in_fresh_python(script) == "set()"


def test_every_parameter_has_help_and_the_reference_is_current():
    for algorithm in provider().algorithms():
        assert algorithm.shortHelpString()
        assert [p.name() for p in algorithm.parameterDefinitions() if not p.help()] == [], algorithm.id()
    assert reference() == (ROOT / "docs/reference.md").read_text(encoding="utf-8"), "run: make generated"


def test_no_field_chooser_hangs_on_a_layer_that_may_be_a_raster():
    """Opening such a dialog crashes QGIS."""
    choosers = [(a, p) for a in provider().algorithms() for p in a.parameterDefinitions() if p.type() == "field"]
    assert {a.parameterDefinition(p.parentLayerParameterName()).type() for a, p in choosers} == {"source"}


def test_korean_covers_every_text_with_the_same_placeholders(monkeypatch):
    texts = {entry.name for entry in VEGETATION.values()}

    class Recorder(dict):
        def get(self, text, default):
            texts.add(text)
            return default

    monkeypatch.setattr(language, "_catalogue", Recorder())
    provider().refreshAlgorithms()
    for algorithm in provider().algorithms():
        assert algorithm.displayName() and algorithm.group() and algorithm.shortHelpString()
    calls = (
        node
        for path in SOURCES
        for node in nodes(path)
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "tr"
    )
    texts |= {call.args[0].value for call in calls if isinstance(call.args[0], ast.Constant)}
    korean = json.loads((ROOT / "resources/translations/ko.json").read_text(encoding="utf-8"))
    assert korean.keys() == texts - {"", "language"}
    for pair in korean.items():
        english, translated = ({part[1:] for part in string.Formatter().parse(text) if part[1]} for text in pair)
        assert english == translated, pair


def test_a_korean_report_and_dialog_say_that_they_are_model_translated():
    mapped = raster("map.tif", [[1, 2]])
    language.use_language("ko")
    try:
        run("assess", INPUT=mapped, REFERENCE=mapped, REPORT="report.html")
        help_text = provider().algorithm("assess").shortHelpString()
    finally:
        language.use_language("en")
    page = Path("report.html").read_text(encoding="utf-8")
    assert "전체 정확도" in page and "model-translated" in page and "model-translated" in help_text


def test_the_zip_and_the_wheel_hold_the_whole_plugin(tmp_path):
    path = make_zip(tmp_path)
    with zipfile.ZipFile(path) as archive:
        names = set(archive.namelist())
    assert names >= {f"landsight/{source.relative_to(ROOT).as_posix()}" for source in SOURCES}
    assert names >= {
        f"landsight/{name}"
        for name in ("LICENSE", "metadata.txt", "models/forest.onnx", "resources/translations/ko.json")
    }
    assert path.stat().st_size < 25e6 and not [name for name in names if re.search("tests/|__pycache__", name)]
    project, metadata = (
        tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8")),
        configparser.ConfigParser(),
    )
    metadata.read(ROOT / "metadata.txt", encoding="utf-8")
    assert project["project"]["version"] == metadata["general"]["version"]
    packages = {".".join(("landsight", *source.relative_to(ROOT).parts[:-1])) for source in SOURCES}
    assert set(project["tool"]["setuptools"]["packages"]) == packages


def test_links_in_the_docs_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("models/*.md")]:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
