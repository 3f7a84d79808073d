"""The manual's scripts run as they are printed, and its links lead to headings that exist."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from qgis.core import QgsApplication
from support import BGRN, ROOT, cells, forest_scene, pixels, raster, run, vector

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("models/*.md")])
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
HEIGHT, WIDTH = 120, 160


def install_scripts():
    """The Python scripts of the page on installing: the one with QGIS, then the one without."""
    page = (ROOT / "docs/install.md").read_text(encoding="utf-8")
    return [code for language, code in CODE_BLOCK.findall(page) if language == "python"]


def run_script(script, *import_folders):
    """Runs a script in a fresh Python, in the test's folder, and returns what it printed."""
    Path("script.py").write_text(script, encoding="utf-8")
    folders = [*map(str, import_folders), os.environ.get("PYTHONPATH", "")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(folders)}
    done = subprocess.run([sys.executable, "script.py"], env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def expected_map():
    """Writes the scripts' image.tif, and returns the map that the algorithm makes of it."""
    bands, _ = forest_scene((HEIGHT, WIDTH))
    image = raster("image.tif", bands, pixel=0.6, names=BGRN)
    classes = pixels(run("segment", INPUT=image, OUTPUT=Path("expected.tif").absolute())["OUTPUT"])
    assert classes.shape == (HEIGHT, WIDTH)
    assert set(np.unique(classes)) <= {1, 2, 3}
    return classes


def test_the_script_with_qgis_writes_the_map(expected_map):
    with_qgis, _ = install_scripts()
    run_script(with_qgis, Path(QgsApplication.pkgDataPath(), "python", "plugins"))
    assert np.array_equal(pixels("forest.tif"), expected_map)


def test_the_script_without_qgis_writes_the_map_and_prints_its_scores(expected_map):
    # The image is 96 by 72 metres. Its western quarter is deciduous in the reference, and the rest is other cover.
    vector("landcover.shp", [cells(0, 0, 24, 72), cells(24, 0, 96, 72)], label=[1, 3])
    truth = np.full((HEIGHT, WIDTH), 3)
    truth[:, : WIDTH // 4] = 1

    _, without_qgis = install_scripts()
    printed = run_script(without_qgis)

    assert np.array_equal(pixels("forest.tif"), expected_map)
    # numpy 2 prints its numbers as np.float64(0.5).
    scores = dict(re.findall(r"'(\w+)': (?:np\.float64\()?([^,)}]+)", printed))
    ious = [
        np.sum((expected_map == value) & (truth == value)) / np.sum((expected_map == value) | (truth == value))
        for value in np.union1d(expected_map, truth)
    ]
    assert float(scores["OVERALL_ACCURACY"]) == pytest.approx(np.mean(expected_map == truth))
    assert float(scores["MEAN_IOU"]) == pytest.approx(np.mean(ious))
    described = (ROOT / "docs/scripts.md").read_text(encoding="utf-8")
    assert [name for name in scores if f"`{name}`" not in described] == []


def prose(page):
    """A page without its code blocks, where # starts a comment and not a heading."""
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """The anchor of each heading, as GitHub makes it: in lower case, without punctuation, with - for a space."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_headings_that_exist():
    checked, broken = 0, []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", prose(page)):
            target = page.parent / file if file else page
            checked += 1
            if anchor not in anchors(target):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert checked > 0
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"](docs/{page.name})" not in readme] == []
