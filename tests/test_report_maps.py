"""Reports begin in plain words, say how the maps were made, and show them over the imagery."""

import base64
import re
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal
from support import BGRN, forest_scene, opened, raster, refused, run

from landsight.core.blocks.thumbnail import Thumbnail
from landsight.core.legend import VEGETATION, complete, rgb
from landsight.core.rasters import preview
from landsight.core.rasters.origin import recorded_image
from landsight.core.rasters.raster import describe
from landsight.core.reports.maps import map_figures, raster_figures
from landsight.core.reports.pictures import class_picture


def report(name="assess", **parameters):
    run(name, REPORT="report.html", **parameters)
    return Path("report.html").read_text(encoding="utf-8")


def photographs(page):
    """Each picture of imagery, as (3, rows, columns)."""
    found = []
    for index, text in enumerate(re.findall(r'data:image/jpeg;base64,([^"]+)', page)):
        Path(f"{index}.jpg").write_bytes(base64.b64decode(text))
        with gdal.ExceptionMgr():
            found.append(gdal.Open(f"{index}.jpg").ReadAsArray().astype(int))
    return found


def ndvi_map():
    bands, labels = forest_scene()
    image = raster("Kim Minji/scene.tif", bands, names=BGRN, pixel=2)
    run("classifyndvi", INPUT=image, THRESHOLDS="0.15,0.52", OUTPUT="map.tif")
    return {"INPUT": "map.tif", "REFERENCE": raster("truth.tif", labels, pixel=2)}


def test_the_report_finds_the_image_and_says_how_the_map_was_made(tmp_path):
    given = ndvi_map()
    page = report(**given)
    assert len(photographs(page)) == 3
    for fact in ("<td>scene</td>", "EPSG:5186", "<td>2 m</td>", "<td>0.15, 0.52</td>", "Landsight version"):
        assert fact in page
    assert "Kim Minji" not in page and tmp_path.name not in page

    Path("Kim Minji/scene.tif").rename("scene.tif")  # It is still found beside the map.
    assert len(photographs(report(**given))) == 3
    raster("scene.tif", np.ones((3, 200, 260), np.uint8), pixel=2)  # Another image has taken its name.
    page = report(**given)
    assert not photographs(page) and page.count("data:image/png") == 2 and "<td>scene</td>" in page


def test_the_summary_comes_first_and_is_right():
    mapped, truth = raster("map.tif", [[1, 1, 1, 2, 2]], pixel=100), raster("truth.tif", [[1, 1, 2, 2, 2]], pixel=100)
    page = report(INPUT=mapped, REFERENCE=truth).replace("\N{NO-BREAK SPACE}", " ")
    assert (
        '</h1><p class="summary">The map covers 5.00 ha. Its largest classes are: Class 1 (60.0 %), Class 2 (40.0 %). '
        "The map agrees with the reference on 80.0 % of the scored ground. The largest error is that 33.3 % of what "
        "the reference calls Class 2 is mapped as Class 1.</p>"
    ) in page
    page = report("comparemaps", MAPS=[mapped, truth], NAMES="A,B", REFERENCE=truth)
    assert '"summary">B agrees with the reference most often' in page and "these two could be chance" in page


@pytest.mark.parametrize(
    ("crs", "transform", "metres_wide"),
    [("EPSG:5186", None, 100), ("EPSG:4326", (10, 0.001, 0, 60.05, 0, -0.001), 5580)],
)
def test_the_scale_bar_is_true_on_the_ground(crs, transform, metres_wide):
    mapped = raster("map.tif", np.ones((100, 100), np.uint8), crs=crs, transform=transform)
    bar = re.search(r'<i style="width:([\d.]+)%"></i>(\d+) (k?)m', report(INPUT=mapped, REFERENCE=mapped))
    assert int(bar[2]) * (1000 if bar[3] else 1) == pytest.approx(metres_wide * float(bar[1]) / 100, rel=0.002)


def test_an_image_in_another_crs_lies_in_the_right_place():
    colours = np.full((3, 300, 300), 20, np.uint8)
    colours[0, :150, :150] = 220  # The north-west is red, and the map shows the middle.
    whole = raster("image.tif", colours)
    with gdal.ExceptionMgr():
        gdal.Warp("degrees.tif", whole, dstSRS="EPSG:4326").Close()
        gdal.Translate(
            "map.tif", raster("ones.tif", np.ones((300, 300), np.uint8)), srcWin=[125, 100, 100, 100]
        ).Close()
    red = photographs(report(INPUT="map.tif", REFERENCE="map.tif", IMAGE="degrees.tif"))[0][0] > 128
    assert (red[10].mean(), red[:, 10].mean()) == pytest.approx((0.25, 0.5), abs=0.015) and red[10, 10]


def test_an_image_of_another_place_is_refused():
    far = raster("far.tif", np.ones((3, 5, 5), np.uint8), transform=(0, 1, 0, 0, 0, -1))
    mapped = raster("map.tif", [[1, 2]])
    refused("IMAGE, far, does not overlap", "assess", INPUT=mapped, REFERENCE=mapped, IMAGE=far, REPORT="report.html")


def test_a_large_image_is_shown_in_a_close_up_until_it_has_overviews(monkeypatch):
    monkeypatch.setattr(preview, "MOST_BYTES", 3 * 2**20)
    image = raster("image.tif", np.full((3, 2000, 2000), 9, np.uint8), options=["TILED=YES"])
    mapped = raster("map.tif", np.ones((2000, 2000), np.uint8))
    page = report(INPUT=mapped, REFERENCE=mapped, IMAGE=image)
    assert "Close-up" in page and len(photographs(page)) == 2 and "</i>200 m" in page
    with gdal.ExceptionMgr(), gdal.Open(image, gdal.GA_Update) as dataset:
        dataset.BuildOverviews("NEAREST", [2, 4, 8])
    page = report(INPUT=mapped, REFERENCE=mapped, IMAGE=image)
    assert "Close-up" not in page and len(photographs(page)) == 3


def test_changes_are_shown_over_the_image():
    given = ndvi_map()
    page = report("changes", BEFORE=given["INPUT"], AFTER=given["INPUT"], OUTPUT="changes.gpkg")
    assert len(photographs(page)) == 2 and 'class="scale"' in page and "0.15, 0.52" in page


def test_a_map_on_disk_is_drawn_over_its_image():
    ndvi_map()
    assert len(photographs(raster_figures(describe("map.tif"), "Map", describe("Kim Minji/scene.tif")))) == 2


@pytest.mark.parametrize(("side", "has_bar"), [(0, False), (1000, True)])
def test_a_picture_of_blocks_has_a_scale_bar_unless_it_is_one_point(side, has_bar):
    thumbnail = Thumbnail((200_000, 500_000, 200_000 + side, 500_000 + side), "EPSG:5186")
    figures = map_figures(thumbnail.grid, [("Map", thumbnail.coloured(np.empty(0, int)))], VEGETATION)
    assert ("</i>200 m" in figures) == ('class="scale"' in figures) == has_bar


def test_a_map_does_not_tell_in_which_folder_its_image_lies():
    image = raster("secret client/image.tif", forest_scene()[0], names=BGRN)
    run("classifyndvi", INPUT=image, THRESHOLDS="0.1,0.53", OUTPUT="maps/map.tif")
    assert not [path for path in Path("maps").iterdir() if b"secret client" in path.read_bytes()]
    assert recorded_image(describe("maps/map.tif")).path == image


@pytest.mark.parametrize("count", [3, 255, 256])
def test_a_class_picture_shows_each_class_in_its_colour(count):
    legend = complete(range(1, count + 1))
    classes = np.random.default_rng(0).integers(0, count + 1, (30, 41))
    encoded = re.search(r"base64,([^\"]+)", str(class_picture(classes, legend, "map")))[1]
    Path("picture.png").write_bytes(base64.b64decode(encoded))
    dataset = opened("picture.png")
    shown, palette = dataset.ReadAsArray(), dataset.GetRasterBand(1).GetColorTable()
    if palette:
        shown = np.array([palette.GetColorEntry(index)[:3] for index in range(palette.GetCount())])[shown]
    else:
        shown = np.moveaxis(shown, 0, -1)
    dataset.Close()
    colours = np.array([(255, 255, 255), *(rgb(entry.colour) for entry in legend.values())])
    assert np.array_equal(shown, colours[classes])
