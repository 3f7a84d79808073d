"""A class keeps its identity from the reference to the score, however it is numbered or named."""

import html
import re
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal
from support import (
    BGRN,
    cells,
    centre,
    forest_scene,
    metric,
    opened,
    patchy,
    pixels,
    raster,
    records,
    refused,
    run,
    text_file,
    vector,
)

from landsight.core.labels import egis
from landsight.core.labels.names import meaning

TYPES = {1: "Deciduous", 2: "Coniferous", 3: "Other"}
WORDINGS = [
    ("Deciduous", "Coniferous", "Non-forest"),
    ("활엽수림", "침엽수림", "기타"),
    ("Broad-leaved forest", "needleleaf", "비산림"),
    ("HARDWOOD", "Softwoods", "Urban"),
    ("Deciduous Forest", "Evergreen Forest", "Open Water"),
]


def named(path, values, names, **more):
    """Writes a class raster with category names."""
    categories = [names.get(value, "") for value in range(max(names) + 1)]
    return raster(path, values, edit=lambda dataset: dataset.GetRasterBand(1).SetCategoryNames(categories), **more)


def strips(path, **columns):
    """Writes one polygon on each pixel of the first row."""
    count = len(next(iter(columns.values())))
    return vector(path, [cells(n, 0, n + 1, 1) for n in range(count)], **columns)


def accuracy(mapped, reference, **more):
    return run("assess", INPUT=mapped, REFERENCE=reference, **more)["OVERALL_ACCURACY"]


def names_of(path):
    dataset = opened(path)
    return {value: name for value, name in enumerate(dataset.GetRasterBand(1).GetCategoryNames()) if name}


def disguises(rng, truth, side, pixel=1):
    """Yields the parameters of one reference of square patches: plain, and then numbered or named in other ways."""
    rows, columns = np.indices(truth[::side, ::side].shape).reshape(2, -1)
    size = side * pixel
    boxes = [cells(c * size, r * size, (c + 1) * size, (r + 1) * size) for r, c in zip(rows, columns, strict=True)]
    classes = truth[::side, ::side].ravel()
    words = ["", *WORDINGS[rng.integers(len(WORDINGS))]]
    numbers = np.r_[0, rng.permutation([1, 2, 3] if rng.random() < 0.5 else [2, 7, 41])].astype(np.uint8)
    names = {int(numbers[value]): words[value] for value in TYPES}
    in_words = [words[value] for value in classes]
    order = np.r_[0, rng.permutation([1, 2, 3])]
    table = "code,class,name\n" + "".join(f"{numbers[value]},{order[value]},{words[value]}\n" for value in TYPES)
    yield {"REFERENCE": raster("plain.tif", truth, pixel=pixel)}
    yield {"REFERENCE": named("named.tif", numbers[truth], names, pixel=pixel)}
    yield {"REFERENCE": raster("bare.tif", numbers[truth], pixel=pixel), "CLASS_MAP": text_file("table.csv", table)}
    yield {"REFERENCE": vector("words.gpkg", boxes, class_=in_words)}
    yield {"REFERENCE": vector("both.gpkg", boxes, class_=numbers[classes], cover=in_words)}


def scores(path):
    """Every figure of a table of metrics, in an order that does not depend on the classes' numbers."""
    rows = records(path)
    return sorted((row["map"], row["basis"], row["measure"], round(row["value"] or 0, 9)) for row in rows)


@pytest.mark.parametrize("seed", range(4))
def test_renumbering_or_naming_the_reference_never_changes_a_score(seed):
    rng = np.random.default_rng(seed)
    truth = patchy(rng, (24, 24), [1, 2, 3], 4)
    first, second = (np.where(patchy(rng, truth.shape, [0, 0, 1], 3), truth % 3 + 1, truth) for _ in range(2))
    maps = [named("first.tif", first, TYPES), named("second.tif", 4 - second, {3: "Broadleaf", 2: "침엽수", 1: "Rest"})]
    found = []
    for reference in disguises(rng, truth, side=4):
        assert accuracy(maps[0], reference["REFERENCE"], CLASS_MAP=reference.get("CLASS_MAP")) == np.mean(
            first == truth
        )
        run("comparemaps", MAPS=maps, METRICS="metrics.gpkg", REPORT=None, **reference)
        assert metric("metrics.gpkg", "overall_accuracy", map_name="second")[None] == np.mean(second == truth)
        objects = run("objectiou", INPUT=maps[0], OUTPUT="objects.gpkg", **reference)
        found.append((scores("metrics.gpkg"), objects["PANOPTIC_QUALITY"], objects["MATCHED"], objects["MISSED"]))
    assert all(each[0] == found[0][0] for each in found)
    # A raster's regions and single squares are different objects, so each is compared with its like.
    assert found[0][1:] == found[1][1:] == found[2][1:]
    assert found[3][1:] == found[4][1:]
    squares = records("words.gpkg")
    plain = vector("plain.gpkg", [row["shape"] for row in squares], class_=truth[::4, ::4].ravel())
    assert run("objectiou", INPUT=maps[0], REFERENCE=plain, OUTPUT="objects.gpkg")["PANOPTIC_QUALITY"] == found[3][1]


def test_renumbering_or_naming_the_reference_never_changes_a_forest_study():
    bands, labels = forest_scene((160, 160))
    image = raster("image.tif", bands, names=BGRN, pixel=0.5)
    found = []
    for reference in disguises(np.random.default_rng(1), labels, side=40, pixel=0.5):
        outputs = {"ndvi_map": "ndvi.tif", "deeplab_map": "deeplab.tif", "metrics": "metrics.gpkg"}
        run("foreststudy", INPUT=image, **outputs, **reference)
        assert metric("metrics.gpkg", "mean_iou", map_name="NDVI")[None] > 0.99
        found.append(scores("metrics.gpkg"))
    assert all(each == found[0] for each in found)


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        (
            "deciduous",
            "Broadleaved woodland;Evergreen Broadleaf Forests;Mixed hardwood;Evergreen oak;신갈나무;상록활엽수림",
        ),
        ("coniferous", "312 - Coniferous forest;Deciduous Needleleaf Forests;Mixed conifer;Scots pine;낙엽송;conifers"),
        ("mixed", "Mixed Forest;mixed;혼효림;침활혼효림;Oak-pine;Mixed deciduous/evergreen;Conifer and broadleaf"),
        ("forest", "Tree cover;Forest land;죽림;산림"),
        ("non-forest", "Non-forest;nonforest;NON_FOREST;Not forested;무립목지/비산림;Clear cut"),
        ("unknown", "No data;Unclassified;Clouds"),
        ("", "Alpha;Plot 7;3"),
    ],
)
def test_usual_names_are_known(kind, names):
    assert {name: meaning(name).kind for name in names.split(";")} == dict.fromkeys(names.split(";"), kind)


def test_all_other_land_cover_of_the_public_maps_is_not_forest():
    corine = (
        "Continuous urban fabric;Industrial or commercial units;Road and rail networks and associated land;Port areas;"
        "Airports;Mineral extraction sites;Dump sites;Green urban areas;Sport and leisure facilities;Rice fields;"
        "Non-irrigated arable land;Permanently irrigated land;Vineyards;Fruit trees and berry plantations;Olive groves;"
        "Pastures;Annual crops associated with permanent crops;Complex cultivation patterns;Agro-forestry areas;"
        "Land principally occupied by agriculture, with significant areas of natural vegetation;Natural grasslands;"
        "Moors and heathland;Sclerophyllous vegetation;Transitional woodland-shrub;Beaches, dunes, sands;Bare rocks;"
        "Sparsely vegetated areas;Burnt areas;Glaciers and perpetual snow;Inland marshes;Peat bogs;Salt marshes;"
        "Salines;Intertidal flats;Water courses;Water bodies;Coastal lagoons;Estuaries;Sea and ocean"
    )
    nlcd = (
        "Open Water;Perennial Ice/Snow;Developed, Open Space;Barren Land (Rock/Sand/Clay);Dwarf Scrub;Shrub/Scrub;"
        "Grassland/Herbaceous;Herbaceuous;Sedge/Herbaceous;Lichens;Moss;Hay/Pasture;Cultivated Crops;Woody Wetlands;"
        "Emergent Herbaceous Wetlands"
    )
    covers = [cover for cover in egis.covers().values() if cover.code // 100 != 3]
    names = [*corine.split(";"), *nlcd.split(";"), *(cover.name_en for cover in covers)]
    names += [cover.name_ko for cover in covers]
    assert [name for name in names if "non-forest" not in meaning(name).within] == []


def test_other_cover_joins_other_and_mixed_forest_is_left_out():
    mapped = named("map.tif", [[1, 2, 3, 3, 1, 1]], TYPES)
    names = {41: "Deciduous Forest", 42: "Evergreen Forest", 43: "Mixed Forest", 11: "Open Water", 52: "Shrub/Scrub"}
    nlcd = named("nlcd.tif", [[41, 42, 11, 52, 43, 52]], names)
    results = run("assess", INPUT=mapped, REFERENCE=nlcd, REPORT="report.html")
    assert results["OVERALL_ACCURACY"] == 4 / 5
    assert "[11 Open Water; 52 Shrub/Scrub] → 3 Other, [43 Mixed Forest] → left out" in results["log"]
    assert "WARNING" not in results["log"]
    assert "<td>11 Open Water; 52 Shrub/Scrub</td>" in Path("report.html").read_text(encoding="utf-8")
    assert accuracy(named("stands.tif", [[1, 2, 3, 3, 4, 1]], TYPES | {4: "Mixed"}), nlcd) == pytest.approx(5 / 6)


def test_layers_are_compared_at_the_detail_that_all_have():
    fine = named("fine.tif", [[1, 2, 3, 4]], {1: "Conifer", 2: "Water", 3: "Broadleaf", 4: "Urban"})
    coarse = named("coarse.tif", [[2, 3, 1, 1]], TYPES)
    truth = strips("truth.gpkg", class_=["침엽수림", "하천", "활엽수림", "도로"])
    for maps in ([fine, coarse], [coarse, fine]):
        run("comparemaps", MAPS=maps, REFERENCE=truth, METRICS="metrics.gpkg")
        assert metric("metrics.gpkg", "overall_accuracy", map_name="fine")[None] == 1
        assert metric("metrics.gpkg", "overall_accuracy", map_name="coarse")[None] == 0.75
    assert accuracy(coarse, strips("two.gpkg", class_=["Forest", "Non-forest", "Forest", "Non-forest"])) == 0.75


def test_what_cannot_be_paired_is_refused_with_a_class_map_that_works():
    mapped = named("map.tif", [[1, 2, 3]], TYPES)
    truth = strips("truth.gpkg", class_=["Broadleaf", "Havu, old", "Water"])
    with pytest.raises(Exception, match=r"1 Deciduous, 2 Coniferous, 3 Other.*Havu, old") as caught:
        accuracy(mapped, truth)
    table = re.search(r"code,class,meaning.*", str(caught.value), re.DOTALL)[0]
    assert accuracy(mapped, truth, CLASS_MAP=text_file("filled.csv", table.replace("?", "2"))) == 1
    other = named("other.tif", [[1, 2, 3]], {1: "Alpha", 2: "Beta", 3: "Gamma"})
    refused("classes of other are: 1 Alpha", "comparemaps", MAPS=[mapped, other], REFERENCE=mapped)


@pytest.mark.parametrize("columns", [("FRTP_CD",), ("FRTP_NM",), ("FRTP_CD", "FRTP_NM")])
def test_the_korean_forest_type_map_is_recognised(columns):
    fields = {"FRTP_CD": list("21034"), "FRTP_NM": ["활엽수림", "침엽수림", "무립목지/비산림", "혼효림", "죽림"]}
    truth = strips("forest.gpkg", AGCLS_CD=list("12345"), **{c: fields[c] for c in columns})
    assert accuracy(named("map.tif", [[1, 2, 3, 1, 1]], TYPES), truth) == 1
    assert accuracy(raster("bare.tif", [[1, 2, 3, 1, 1]]), truth) == 1
    image = raster("image.tif", [[[50] * 5], [[100, 200, 50, 90, 90]]], names=("red", "nir"))
    run("classifyndvi", INPUT=image, REFERENCE=truth, OUTPUT="ndvi.tif")
    assert (pixels("ndvi.tif")[0, :3].tolist(), names_of("ndvi.tif")) == ([1, 2, 3], TYPES)


def test_numbers_get_no_invented_names_and_a_far_better_pairing_is_pointed_out():
    bands, labels = forest_scene()
    swapped = raster("swapped.tif", np.array([0, 2, 1, 3], np.uint8)[labels])
    run("classifyndvi", INPUT=raster("image.tif", bands, names=BGRN), REFERENCE=swapped, OUTPUT="ndvi.tif")
    assert names_of("ndvi.tif") == {1: "Class 1", 2: "Class 2", 3: "Class 3"}
    mapped = named("map.tif", labels, TYPES)
    hint = "WARNING map would score far better with the reference's classes changed like this: 2 → 1, 1 → 2."
    assert hint in run("assess", INPUT=mapped, REFERENCE=swapped)["log"]
    assert hint in run("objectiou", INPUT=mapped, REFERENCE=swapped, OUTPUT="objects.gpkg")["log"]
    unrelated = raster("unrelated.tif", patchy(np.random.default_rng(5), labels.shape, [1, 2, 3]))
    assert "WARNING" not in run("assess", INPUT=mapped, REFERENCE=unrelated)["log"]


def test_a_label_that_the_map_lacks_is_an_error_as_a_number_is():
    mapped = named("map.tif", [[1, 1, 2, 2]], {1: "Forest", 2: "Water"})
    places = [centre(n, 0) for n in range(4)]
    assert accuracy(mapped, vector("numbers.gpkg", places, label=[1, 1, 2, 3])) == 0.75
    for word in ("Wetland", "Zeta"):
        points = vector(f"{word}.gpkg", places, label=["Forest", "Forest", "Water", word])
        assert accuracy(mapped, points, REPORT="report.html") == 0.75
        assert f"3 {word}" in html.unescape(Path("report.html").read_text(encoding="utf-8"))


def test_a_style_names_the_classes_and_what_it_hides_is_no_class():
    entries = '<paletteEntry value="1" label="Conifer" color="#005500" alpha="255"/>'
    entries += '<paletteEntry value="2" label="Broadleaf" color="#00aa00" alpha="255"/>'
    renderer = f'<rasterrenderer type="paletted" band="1"><colorPalette>{entries}</colorPalette></rasterrenderer>'
    text_file("truth.qml", f"<qgis><pipe>{renderer}</pipe></qgis>")
    mapped, truth = named("map.tif", [[1, 2, 3, 3]], TYPES), raster("truth.tif", [[2, 1, 0, 0]])
    results = run("assess", INPUT=mapped, REFERENCE=truth)
    assert results["OVERALL_ACCURACY"] == 1
    assert "[0] → hidden by the layer's style" in results["log"]
    assert run("objectiou", INPUT=mapped, REFERENCE=truth, OUTPUT="objects.gpkg")["MISSED"] == 0


def test_a_field_that_names_single_features_does_not_name_classes():
    truth = strips("truth.gpkg", class_=[1, 2, 3], name=["Plot A", "Plot B", "Plot C"])
    assert accuracy(named("map.tif", [[1, 2, 3]], TYPES), truth) == 1


def test_egis_is_recognised_from_one_corner():
    codes = np.full((2048, 2048), 110, np.uint16)
    codes[1000:] = 210
    codes[-4:, :4] = 310
    image = raster("image.tif", np.full((2, 2048, 2048), 9, np.uint8), names=("red", "nir"))
    run("classifyndvi", INPUT=image, THRESHOLDS="0.2,0.5", OUTPUT="map.tif")
    assert accuracy("map.tif", raster("egis.tif", codes)) == pytest.approx(1 - 16 / 2048**2)


def test_a_trial_within_an_extent_gets_the_thresholds_of_the_whole_image():
    bands, labels = forest_scene()
    inputs = {"INPUT": raster("image.tif", bands, names=BGRN), "REFERENCE": raster("truth.tif", labels)}
    left, bottom, right, top = cells(0, 0, 30, 30).bounds  # It holds one class only.
    trial = run("classifyndvi", **inputs, EXTENT=f"{left},{right},{bottom},{top}", OUTPUT="trial.tif")
    assert trial["THRESHOLDS"] == run("classifyndvi", **inputs, OUTPUT="whole.tif")["THRESHOLDS"]
    assert pixels("trial.tif").tolist() == labels[:30, :30].tolist()


def test_a_forest_study_takes_the_bands_once_and_fails_before_any_map():
    bands, labels = forest_scene((160, 160))
    image = raster("image.tif", bands[[3, 2, 1, 0]], pixel=0.6, options=["PHOTOMETRIC=MINISBLACK"])
    inputs = {"INPUT": image, "REFERENCE": raster("truth.tif", labels, pixel=0.6)}
    outputs = {"ndvi_map": "ndvi.tif", "deeplab_map": "deeplab.tif"}
    foreign = raster("foreign.tif", 10 * labels, pixel=0.6)
    refused("code,class", "foreststudy", INPUT=image, REFERENCE=foreign, BANDS=[4, 3, 2, 1], **outputs)
    for given in ({"RED_BAND": 2, "NIR_BAND": 1}, {"BANDS": [4, 3, 2, 1]}):
        run("foreststudy", **inputs, **given, **outputs)
        assert np.mean(pixels("ndvi.tif") == labels) > 0.999
        with gdal.ExceptionMgr():
            assert opened("deeplab.tif").GetMetadataItem("LANDSIGHT_BANDS") == "4,3,2,1"
