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
from qgis.core import QgsApplication
from support import ROOT, raster, run

from landsight.core import language
from landsight.tools.make_reference import reference
from landsight.tools.make_zip import make_zip

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib  # pytest brings it on Python 3.10.

SOURCE_PATTERNS = ("*.py", "algorithms/**/*.py", "core/**/*.py", "gui/**/*.py")
SOURCES = [path for pattern in SOURCE_PATTERNS for path in ROOT.glob(pattern)]
ALGORITHM_FILES = [path for path in ROOT.glob("algorithms/*.py") if path.stem not in ("__init__", "provider")]
WORKFLOW_FILES = list(ROOT.glob("models/*.model3"))
KOREAN_FILES = sorted(ROOT.glob("resources/translations/ko/*.json"))


def provider():
    return QgsApplication.processingRegistry().providerById("landsight")


def nodes(path):
    """Every node of a source file's syntax tree."""
    return ast.walk(ast.parse(path.read_text(encoding="utf-8")))


def relative(path):
    return path.relative_to(ROOT).as_posix()


def imported_names(path):
    """The first part of each module name that a file imports, such as osgeo."""
    modules = []
    for node in nodes(path):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules.append(node.module or "")
    return {module.split(".")[0] for module in modules}


@pytest.mark.parametrize(
    ("package", "allowed"),
    [
        ("qgis", ("algorithms/", "gui/", "plugin.py")),
        ("algorithms", ("gui/", "plugin.py")),
        (
            "osgeo",
            ("core/geo/", "core/rasters/", "core/labels/regions.py", "core/labels/spreadsheets.py", "core/prepare/"),
        ),
        ("torch", ("core/training/",)),
        ("distributed", ("core/runtime/cluster.py",)),
    ],
)
def test_imports_point_one_way(package, allowed):
    users = [relative(path) for path in SOURCES if package in imported_names(path)]
    assert users
    assert [user for user in users if not user.startswith(allowed)] == []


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
    "core/inventory",
    "core/training",
    "core/learning",
    "core/environment",
    "core/reports",
    "algorithms/support",
    "algorithms",
    "gui",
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
        return ORDER.index(relative(folder))

    def has_sources(package):
        return any((ROOT / package).glob("*.py"))

    imports = {(path, folder) for path in SOURCES for folder in imported_packages(path)}
    assert {relative(path.parent) for path in SOURCES} - set(ORDER) == set(), "add the package to ORDER"
    assert {relative(path.parent) for path, _ in imports} == {package for package in ORDER if has_sources(package)}
    assert [(str(path), folder.name) for path, folder in imports if rank(folder) > rank(path.parent)] == []


def test_the_docstrings_examples_hold():
    with_examples = [path for path in SOURCES if ">>>" in path.read_text(encoding="utf-8")]
    assert with_examples
    for path in with_examples:
        name = ".".join(("landsight", *path.relative_to(ROOT).with_suffix("").parts))
        if "import torch" not in path.read_text(encoding="utf-8") or importlib.util.find_spec("torch"):
            assert doctest.testmod(importlib.import_module(name)).failed == 0, name


def in_fresh_python(script):
    """What a script prints in a new interpreter, where no test has imported anything."""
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
    assert in_fresh_python(script) == f"{len(ALGORITHM_FILES) + len(WORKFLOW_FILES)} set()"


def test_each_algorithm_and_workflow_has_the_name_of_its_file():
    names = sorted(algorithm.name() for algorithm in provider().algorithms())
    assert names == sorted(path.stem for path in ALGORITHM_FILES + WORKFLOW_FILES)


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
    parent_types = set()
    for algorithm in provider().algorithms():
        for parameter in algorithm.parameterDefinitions():
            if parameter.type() == "field":
                parent = algorithm.parameterDefinition(parameter.parentLayerParameterName())
                parent_types.add(parent.type())
    assert parent_types == {"source"}


def texts_in_dialogs(monkeypatch):
    """The texts that are looked up while the algorithms are listed and their help is shown."""
    texts = set()

    class Recorder(dict):
        def get(self, text, default):
            texts.add(text)
            return default

    monkeypatch.setattr(language, "_catalogue", Recorder())
    provider().refreshAlgorithms()
    for algorithm in provider().algorithms():
        assert algorithm.displayName() and algorithm.group() and algorithm.shortHelpString()
    return texts - {""}


def texts_in_tr_calls():
    """The texts that stand in the source as tr("..."), phrase("...") or translatable("...")."""
    texts = set()
    for path in SOURCES:
        for node in nodes(path):
            is_tr_call = isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("tr", "phrase", "translatable")
            if is_tr_call and isinstance(node.args[0], ast.Constant):
                texts.add(node.args[0].value)
    return texts


def korean_entries():
    """Yields the file's name, the English text and its translation, for every entry of the catalogue."""
    for path in KOREAN_FILES:
        for english, korean in json.loads(path.read_text(encoding="utf-8"), object_pairs_hook=list):
            yield path.name, english, korean


def placeholders(text):
    """Each {name:format!conversion} in a text."""
    return {(name, spec, conversion) for _, name, spec, conversion in string.Formatter().parse(text) if name}


def test_korean_covers_exactly_the_texts_in_use(monkeypatch):
    in_use = texts_in_dialogs(monkeypatch) | texts_in_tr_calls()
    entries = list(korean_entries())
    missing = in_use - {english for _, english, _ in entries}
    problems = [f"Missing: {json.dumps(text, ensure_ascii=False)}" for text in sorted(missing)]
    for file, english, _ in entries:
        if english not in in_use:
            problems.append(f"Unused in {file}: {json.dumps(english, ensure_ascii=False)}")
    if problems:
        pytest.fail("\n".join(["resources/translations/ko/ does not match the code.", *problems]), pytrace=False)


def test_korean_keeps_the_placeholders_and_has_one_translation_for_a_text():
    first_seen = {}
    for file, english, korean in korean_entries():
        assert placeholders(korean) == placeholders(english), f"{file}: {english}"
        first_file, first_korean = first_seen.setdefault(english, (file, korean))
        assert korean == first_korean, f"{first_file} and {file} differ on: {english}"


def raw_words(node):
    """The literal English in an expression, unless `tr` has translated it. Parameter names in capitals do not count."""
    if isinstance(node, ast.Constant):
        return [node.value] if isinstance(node.value, str) and re.search("[a-z]{2}", node.value) else []
    if isinstance(node, ast.IfExp):
        parts = [node.body, node.orelse]
    elif isinstance(node, ast.JoinedStr | ast.FormattedValue | ast.BinOp | ast.BoolOp):
        parts = ast.iter_child_nodes(node)
    elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") in ("format", "join"):
        parts = [node.func.value]
    else:
        parts = []
    return [words for part in parts for words in raw_words(part)]


def error_names():
    """LandsightError and every class that descends from it."""
    classes = [node for path in SOURCES for node in nodes(path) if isinstance(node, ast.ClassDef)]
    names = {"LandsightError"}
    while more := {node.name for node in classes if names & set(map(ast.unparse, node.bases))} - names:
        names |= more
    return names


def test_every_error_and_log_line_goes_through_tr():
    showing = error_names() | {"QgsProcessingException", "gdal_errors", "damaged", "too_many_values"}
    showing |= {"info", "warn", "status", "pushInfo", "pushWarning", "reportError", "setProgressText"}
    assert {"Cancelled", "WriteError"} <= showing
    raw = []
    for path in SOURCES:
        for call in (node for node in nodes(path) if isinstance(node, ast.Call)):
            name = ast.unparse(call.func).rpartition(".")[2]
            arguments = [keyword.value for keyword in call.keywords]
            if name in showing:
                arguments += call.args[-1:] if name.startswith("push") else call.args  # A title may come first.
            elif name in ("tr", "phrase"):
                # A text that is put together before it is looked up is in no catalogue.
                arguments += [text for text in call.args if not isinstance(text, ast.Constant)]
            else:
                continue
            raw += [f"{relative(path)}:{call.lineno}: {words}" for each in arguments for words in raw_words(each)]
    assert raw == [], 'write tr("... {name}", name=value), and add the Korean to resources/translations/ko/'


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


def plugin_files():
    """The files that every way of installing must bring, relative to the root."""
    resources = list(ROOT.glob("resources/**/*.*"))
    assert KOREAN_FILES and set(KOREAN_FILES) <= set(resources)
    return {"metadata.txt", "models/forest.onnx"} | {relative(path) for path in SOURCES + WORKFLOW_FILES + resources}


def pyproject():
    return tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))


def test_the_zip_holds_the_whole_plugin(tmp_path):
    path = make_zip(tmp_path)
    with zipfile.ZipFile(path) as archive:
        names = set(archive.namelist())
    assert names >= {f"landsight/{name}" for name in plugin_files() | {"LICENSE"}}
    assert [name for name in names if re.search("tests/|__pycache__", name)] == []
    assert path.stat().st_size < 25e6


def test_the_wheel_holds_the_whole_plugin():
    setuptools = pyproject()["tool"]["setuptools"]
    assert setuptools["packages"] == ["landsight"]
    names = set()
    for pattern in ["*.py", *setuptools["package-data"]["landsight"]]:
        names |= {relative(path) for path in ROOT.glob(pattern)}
    assert names >= plugin_files()
    assert {name for name in names if name.endswith(".py")} == {relative(path) for path in SOURCES}


def test_the_zip_and_the_wheel_have_the_same_version():
    metadata = configparser.ConfigParser()
    metadata.read(ROOT / "metadata.txt", encoding="utf-8")
    assert pyproject()["project"]["version"] == metadata["general"]["version"]


def test_links_in_the_docs_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("models/*.md")]:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
