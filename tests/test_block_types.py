"""Learning block types from labels, fitted tables, typologies, and how the results read."""

import colorsys
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from qgis.core import QgsVectorLayer
from sklearn.metrics import adjusted_rand_score, cohen_kappa_score
from support import ROOT, cells, column, raster, records, refused, run, text_file, vector

from landsight.core.blocks.dissimilarity import ShareField, read_dissimilarities
from landsight.core.blocks.form_fields import HEIGHT
from landsight.core.blocks.shares import ReadSettings, read_shares
from landsight.core.blocks.space import with_surroundings
from landsight.core.blocks.table_fitting import fitted_table
from landsight.core.legend import rgb
from landsight.core.progress import SILENT
from landsight.core.rasters.vectors import VectorFile

NAMES = np.array(["Villas", "Terraces", "도심"])
COUNT = 240


def town(name="town.gpkg", seed=0, order=slice(None), **others):
    """Three types by their roof share. Slate or tile is chance, but is the largest difference. 30 have a label."""
    rng = np.random.default_rng(seed)
    types = np.arange(COUNT) % 3
    roofs = 0.3 + 0.25 * types + rng.uniform(-0.04, 0.04, COUNT)
    is_red = rng.integers(0, 2, COUNT)
    columns = {
        "share_slate": roofs * (1 - is_red),
        "share_tile": roofs * is_red,
        "share_grass": 1 - roofs,
        "truth": NAMES[types],
        "label": np.where(np.arange(COUNT) < 30, NAMES[types], None),
        "key": np.arange(COUNT),
    } | others
    shapes = np.array([cells(n % 20, n // 20, n % 20 + 1, n // 20 + 1) for n in range(COUNT)])
    return vector(name, shapes[order], **{key: values[order] for key, values in columns.items() if values is not None})


def categories(path):
    layer = QgsVectorLayer(path)
    return {each.label(): each.symbol().color().name() for each in layer.renderer().categories()}


def test_a_few_labels_type_the_town_and_fit_a_table_for_kmeans():
    outputs = {"OUTPUT": "types.gpkg", "TABLE": "table.csv", "REPORT": "report.html"}
    results = run("classifyblocks", INPUT=town(), TYPE_FIELD="label", **outputs)
    assert column("types.gpkg", "type") == column("types.gpkg", "truth")
    assert results["KAPPA"] == 1
    assert 0.9 < np.mean(column("types.gpkg", "confidence")) <= 1
    assert "WARNING" not in results["log"]
    assert set(categories("types.gpkg")) == set(NAMES)
    page = Path("report.html").read_text(encoding="utf-8")
    for words in ("Cross-validation", "Example blocks", "도심", "<path"):
        assert words in page
    table = read_dissimilarities("table.csv")
    assert table.headings == ["share_grass", "share_slate", "share_tile"]
    assert table.matrix.tolist() == [[0, 1, 1], [1, 0, 0.05], [1, 0.05, 0]]

    common = {"INPUT": "town.gpkg", "CLUSTERS": 3, "TRUTH_FIELD": "truth", "OUTPUT": "clusters.gpkg"}
    assert run("hsbdkmeans", **common)["PAIR_KAPPA"] < 0.5
    assert run("hsbdkmeans", DISSIMILARITY="table.csv", **common)["PAIR_KAPPA"] == 1
    with_table = column("clusters.gpkg", "distance")
    fitted = run("hsbdkmeans", TYPE_FIELD="label", REPORT="report.html", **common)
    assert column("clusters.gpkg", "distance") == pytest.approx(with_table)
    assert "leave out the 30 blocks" in fitted["log"]
    assert "Clusters by known type" in Path("report.html").read_text(encoding="utf-8")
    assert run("hsbdkmeans", TYPE_FIELD="label", **common | {"TRUTH_FIELD": "label"})["KAPPA"] is None


def labelled_groups(sizes, roofs, types):
    """Tight groups of blocks along the share of roofs. The first five of each group have its type as their label."""
    group = np.repeat(np.arange(len(sizes)), sizes)
    roof = np.array(roofs)[group] + np.random.default_rng(0).uniform(-0.01, 0.01, len(group))
    truth = np.array(types)[group]
    labels = np.where(np.concatenate([np.arange(size) for size in sizes]) < 5, truth, None)
    return vector("blocks.gpkg", [None] * len(group), share_1=roof, share_2=1 - roof, truth=truth, label=labels)


def test_labels_keep_rare_types_that_the_lowest_cost_would_merge():
    blocks = labelled_groups([200, 200, 10, 10], [0.1, 0.2, 0.7, 0.8], ["a", "a", "b", "c"])
    common = {"INPUT": blocks, "CLUSTERS": 3, "TRUTH_FIELD": "truth", "OUTPUT": "clusters.gpkg"}
    assert run("hsbdkmeans", **common)["PAIR_KAPPA"] < 0.3
    assert run("hsbdkmeans", TYPE_FIELD="label", RUNS=1, **common)["PAIR_KAPPA"] == 1


def test_labels_choose_among_the_runs():
    # With two clusters, the lowest cost parts the two large groups. Only some starts end there.
    blocks = labelled_groups([200, 200, 6, 6], [0.1, 0.3, 0.9, 0.95], ["a", "b", "c", "c"])
    run("hsbdkmeans", INPUT=blocks, CLUSTERS=2, SHARES="plain", OUTPUT="clusters.gpkg")
    assert column("clusters.gpkg", "cluster")[0] != column("clusters.gpkg", "cluster")[200]
    run("hsbdkmeans", INPUT=blocks, CLUSTERS=2, SHARES="plain", TYPE_FIELD="label", OUTPUT="clusters.gpkg")
    assert column("clusters.gpkg", "cluster") == [1] * 400 + [2] * 12


@pytest.mark.parametrize("clusters", [1, 2, 3, 7])
@pytest.mark.parametrize("labelled", [2, 30])
def test_labels_suit_any_number_of_clusters_even_if_their_blocks_are_identical(clusters, labelled):
    roofs = np.where(np.arange(COUNT) < 30, 0.5, np.linspace(0, 1, COUNT))
    labels = np.where(np.arange(COUNT) < labelled, NAMES[np.arange(COUNT) % 3], None)
    walls = {"wall_0": roofs, "wall_10": 0 * roofs, "wall_35": 1 - roofs}
    blocks = vector("blocks.gpkg", [None] * COUNT, share_1=roofs, share_2=1 - roofs, label=labels, **walls)
    run("hsbdkmeans", INPUT=blocks, TYPE_FIELD="label", CLUSTERS=clusters, OUTPUT="clusters.gpkg")
    assert set(column("clusters.gpkg", "cluster")) == set(range(1, clusters + 1))
    assert np.isfinite(column("clusters.gpkg", "distance")).all()


def test_roots_are_dropped_where_they_magnify_traces_that_mean_nothing():
    rng = np.random.default_rng(0)
    types = np.arange(60) % 3
    traces = rng.choice([0, 0.01], (60, 6))
    roofs = 0.4 + 0.05 * types + rng.uniform(-0.02, 0.02, 60)
    fields = [ShareField(f"share_{n}") for n in range(8)]
    shares = np.column_stack([roofs, 1 - roofs - traces.sum(axis=1), traces])
    assert not fitted_table(fields, shares, types, "auto").for_roots
    assert fitted_table(fields, shares, types, "root").for_roots
    shares[:, 2:5] = 0.01 * np.eye(3)[types]
    shares[:, 0] = rng.permutation(roofs)
    assert fitted_table(fields, shares, types, "auto").for_roots


def town_with_form():
    """Shared walls tell the two types apart. The heights vary more, but by chance, and some are not known."""
    rng = np.random.default_rng(0)
    types = np.arange(COUNT) % 2
    roofs = rng.uniform(0.4, 0.6, COUNT)
    joined = 0.3 + 0.3 * types + rng.uniform(-0.05, 0.05, COUNT)
    heights = np.eye(6)[rng.choice([0, 1], COUNT)]
    heights[::17] = np.nan
    fields = {"share_1": roofs, "share_2": 1 - roofs, "wall_0": 1 - joined, "wall_10": 0 * joined, "wall_35": joined}
    fields |= dict(zip(HEIGHT.field_names, heights.T, strict=True))
    labels = np.where(np.arange(COUNT) < 20, types, None)
    return vector("blocks.gpkg", [None] * COUNT, truth=types, label=labels, **fields)


def test_labels_weigh_building_form_and_the_table_and_typology_repeat_the_result():
    common = {"INPUT": town_with_form(), "CLUSTERS": 2, "TRUTH_FIELD": "truth", "OUTPUT": "clusters.gpkg"}
    assert run("hsbdkmeans", **common)["PAIR_KAPPA"] < 0.1
    outputs = {"TABLE": "table.csv", "OUTPUT_TYPOLOGY": "t.json", "REPORT": "report.html"}
    assert run("hsbdkmeans", TYPE_FIELD="label", **outputs, **common)["PAIR_KAPPA"] == 1
    assert "weighted by how well" in Path("report.html").read_text(encoding="utf-8")
    clusters, distances = column("clusters.gpkg", "cluster"), column("clusters.gpkg", "distance")
    record = json.loads(Path("t.json").read_text(encoding="utf-8"))
    assert record["landsight_typology"] == 2
    assert min(record["form_weights"][:2]) > 5 * max(record["form_weights"][2:])

    run("hsbdkmeans", TYPE_FIELD="label", DISSIMILARITY="table.csv", **common)
    assert column("clusters.gpkg", "distance") == pytest.approx(distances)
    table = text_file("edited.csv", "root shares,1,2\n1,-,0.5\n2,,-")
    assert "edited.csv" in run("hsbdkmeans", TYPE_FIELD="label", DISSIMILARITY=table, **common)["log"]
    assert column("clusters.gpkg", "distance") != pytest.approx(distances)

    run("classifyblocks", INPUT="blocks.gpkg", TYPOLOGY="t.json", OUTPUT="again.gpkg")
    assert [int(name[0]) for name in column("again.gpkg", "type")] == clusters
    damaged = edited("t.json", lambda record: record["form_weights"].pop())
    refused("'form_weights' does not fit", "classifyblocks", INPUT="blocks.gpkg", TYPOLOGY=damaged, OUTPUT="a.gpkg")


def test_many_blocks_at_one_place_are_each_others_neighbours():
    place = np.arange(60) % 2
    roofs = 0.2 + 0.6 * place + np.linspace(0, 0.01, 60)
    shapes = [cells(50 * x, 0, 50 * x + 1, 1) for x in place]
    layer = VectorFile(vector("blocks.gpkg", shapes, share_1=roofs, share_2=1 - roofs))
    blocks = with_surroundings(read_shares(layer, ReadSettings(with_outlines=True), SILENT))
    assert blocks.surroundings == pytest.approx(blocks.shares, abs=0.01)


def test_root_shares_by_hand():
    blocks = vector(
        "blocks.gpkg", [cells(0, 0, 1, 1)] * 2, share_1=[0.36, 0.0], share_2=[0.0, 0.64], share_3=[0.64, 0.36]
    )
    table = text_file("table.csv", ",1,2,3\n1,-,0.25,1\n2,,-,1\n3,,,-")
    run("hsbdkmeans", INPUT=blocks, DISSIMILARITY=table, SHARES="root", CLUSTERS=1, OUTPUT="types.gpkg")
    between = 0.25 * (0.6 + 0.8) + 0.75 * (0.8 - 0.6) + (0.8 - 0.6)
    assert column("types.gpkg", "distance") == pytest.approx([between / 2] * 2)


def fit_matrix(shares, types):
    return fitted_table([ShareField(f"share_{n}") for n in range(shares.shape[1])], shares, types, "root").matrix


@pytest.mark.parametrize("seed", range(3))
def test_the_fit_finds_twins_among_many_classes_and_invents_none(seed):
    rng = np.random.default_rng(seed)
    types = np.arange(60) % 6
    amounts = rng.gamma(60 * rng.dirichlet(np.full(5, 2.0), 6)[types] + 0.5)
    amounts /= amounts.sum(axis=1, keepdims=True)
    assert np.array_equal(fit_matrix(amounts, types), 1 - np.eye(5))
    is_first_twin = rng.integers(0, 2, amounts.shape)
    matrix = fit_matrix(np.hstack([amounts * is_first_twin, amounts * (1 - is_first_twin)]), types)
    assert (matrix[:5, 5:].diagonal() <= 0.2).all()
    assert (matrix < 1).sum() == 10 + 10


def test_meaningless_labels_get_no_score_and_little_confidence():
    labels = np.where(np.arange(COUNT) < 90, np.random.default_rng(1).integers(1, 4, COUNT), None)
    results = run("classifyblocks", INPUT=town(label=labels), TYPE_FIELD="label", OUTPUT="types.gpkg")
    assert abs(results["KAPPA"]) < 0.2
    assert column("types.gpkg", "type")[:90] == labels[:90].tolist()
    assert np.mean(column("types.gpkg", "confidence")) < 0.5


def test_the_order_of_features_and_the_spelling_of_labels_change_nothing():
    labels = np.where(np.arange(COUNT) < 30, NAMES[np.arange(COUNT) % 3], "")
    labels[[0, 1]] = "villas ", "TERRACES"
    results = []
    for blocks in (town(), town("other.gpkg", order=np.random.default_rng(0).permutation(COUNT), label=labels)):
        run("classifyblocks", INPUT=blocks, TYPE_FIELD="label", OUTPUT="types.gpkg")
        results.append({row["key"]: (row["type"], round(row["confidence"], 9)) for row in records("types.gpkg")})
    assert results[0] == results[1]


def test_too_few_labels():
    def with_labels(*labels):
        return {"INPUT": town(f"{len(labels)}.gpkg", label=np.array([*labels] + [None] * (COUNT - len(labels))))}

    common = {"TYPE_FIELD": "label", "OUTPUT": "types.gpkg"}
    refused("only the type 'a'", "classifyblocks", **with_labels("a"), **common)
    refused("either TYPE_FIELD", "classifyblocks", **with_labels(), OUTPUT="types.gpkg")
    assert run("classifyblocks", **with_labels("a", "b"), **common)["KAPPA"] is None
    assert set(column("types.gpkg", "type")) == {"a", "b"}


def test_neighbours_outline_and_form_tell_what_the_cover_cannot():
    rng = np.random.default_rng(0)
    types = np.arange(400) // 200
    x, y = np.divmod(np.arange(400), 20)
    shapes = [cells(99 * i, 99 * j, 99 * i + 90, 99 * j + 90 - 70 * t) for i, j, t in zip(x, y, types, strict=True)]
    roofs = (0.4 + 0.2 * types + rng.normal(0, 0.15, 400)).clip(0, 1)
    labels = np.where(rng.random(400) < 0.15, types, None)
    walls = {"wall_0": 1.0 - types, "wall_10": 0.0 * types, "wall_35": 1.0 * types}
    blocks = vector("blocks.gpkg", shapes, share_1=roofs, share_2=1 - roofs, label=labels, **walls)

    def kappa(**options):
        run("classifyblocks", INPUT=blocks, TYPE_FIELD="label", OUTPUT="a.gpkg", OUTPUT_TYPOLOGY="t.json", **options)
        run("classifyblocks", INPUT=blocks, TYPOLOGY="t.json", OUTPUT="b.gpkg")
        unlabelled = np.equal(labels, None)
        learnt, applied = (np.array(column(name, "type"))[unlabelled] for name in ("a.gpkg", "b.gpkg"))
        assert np.array_equal(learnt, applied)
        return cohen_kappa_score(learnt, types[unlabelled])

    assert kappa(FORM=False) < 0.6
    assert kappa(FORM=False, NEIGHBOURS=True) > 0.75
    assert kappa(FORM=False, OUTLINE=True) > 0.75
    assert kappa() == 1
    bare = vector("bare.gpkg", shapes, share_1=roofs, share_2=1 - roofs)
    refused(
        "building form that bare lacks: Shared wall", "classifyblocks", INPUT=bare, TYPOLOGY="t.json", OUTPUT="c.gpkg"
    )


def test_from_an_image_alone_as_the_tutorial_prints_it():
    # Blocks of 16 by 16 pixels have 4 or 12 rows of roof, in red or in grey, and grass below.
    rng = np.random.default_rng(0)
    types, is_red = np.arange(64) % 2, np.arange(64) // 2 % 2
    is_roof = np.arange(16)[None, :, None] < (4 + 8 * types)[:, None, None]
    classes = np.broadcast_to(is_roof * (1 + is_red[:, None, None]), (64, 16, 16))
    classes = classes.reshape(8, 8, 16, 16).swapaxes(1, 2).reshape(128, 128)
    colours = np.array([[60, 130, 50], [140, 140, 150], [200, 70, 60]])
    raster("image.tif", (colours.T[:, classes] + rng.integers(-9, 10, (3, 128, 128))).astype(np.uint8))
    corners = [(16 * (n % 8), 16 * (n // 8)) for n in range(64)]
    samples = [cells(x + 4, y + top, x + 12, y + top + 3) for top in (0, 13) for x, y in corners[:16]]
    vector("samples.gpkg", samples, label=[("grey roof", "red roof")[red] for red in is_red[:16]] + ["grass"] * 16)
    labels = [*NAMES[types[:20]].tolist(), *[None] * 44]
    vector("blocks.gpkg", [cells(x, y, x + 16, y + 16) for x, y in corners], label=labels)

    section = (ROOT / "docs/block-study.md").read_text(encoding="utf-8").split("## From an image alone")[1]
    for name, arguments in re.findall(r"^qgis_process run (\S+) -- (.*)$", section, re.MULTILINE):
        run(name, **dict(argument.split("=") for argument in arguments.split()))
    assert column("types.gpkg", "type") == NAMES[types].tolist()


def edited(path, change):
    record = json.loads(Path(path).read_text(encoding="utf-8"))
    change(record)
    return text_file("edited.json", json.dumps(record, ensure_ascii=False, indent=2), encoding="utf-8-sig")


def test_clusters_are_renamed_and_applied_to_another_town():
    run("hsbdkmeans", INPUT=town(), TYPE_FIELD="label", CLUSTERS=3, OUTPUT="clusters.gpkg", OUTPUT_TYPOLOGY="t.json")
    assert json.loads(Path("t.json").read_text(encoding="utf-8"))["landsight_typology"] == 1
    run("classifyblocks", INPUT="town.gpkg", TYPOLOGY="t.json", OUTPUT="again.gpkg")
    assert [int(name[0]) for name in column("again.gpkg", "type")] == column("clusters.gpkg", "cluster")

    def rename(record):
        for number, name in zip(column("clusters.gpkg", "cluster"), ["Open", "<b>Dense", "<b>dense "], strict=False):
            record["types"][number - 1] = {"name": name, "colour": "red"}

    other = "other.shp"  # which cuts the names of the fields short
    run("native:savefeatures", INPUT=town("o.gpkg", seed=5, label=None, share_foreign=np.arange(COUNT)), OUTPUT=other)
    results = run("classifyblocks", INPUT=other, TYPOLOGY=edited("t.json", rename), OUTPUT="b.gpkg", REPORT="b.html")
    assert [name.lower() for name in column("b.gpkg", "type")] == ["open", "<b>dense", "<b>dense"] * 80
    assert list(categories("b.gpkg").values()) == ["#ff0000"] * 2
    assert "<b>dense" not in Path("b.html").read_text(encoding="utf-8").lower()
    assert results["KAPPA"] is None


def test_a_typology_follows_its_classes_and_refuses_others():
    blocks = vector("blocks.gpkg", [cells(n, 0, n + 1, 1) for n in range(3)], label=["built", "green", None])
    cover = raster("cover.tif", [[1, 2, 2]])

    def histograms(name, *rows):
        table = text_file("classes.csv", "\n".join(["code,class,name", *rows]))
        return run("blockhistograms", BLOCKS=blocks, COVER=cover, CLASS_MAP=table, OUTPUT=name)["OUTPUT"]

    first = histograms("first.gpkg", "1,1,Roof", "2,2,Grass")
    run("classifyblocks", INPUT=first, TYPE_FIELD="label", OUTPUT="types.gpkg", OUTPUT_TYPOLOGY="t.json")
    common = {"TYPOLOGY": "t.json", "OUTPUT": "types.gpkg"}
    run("classifyblocks", INPUT=histograms("renumbered.gpkg", "1,2,Roof", "2,1,Grass"), **common)
    assert column("types.gpkg", "type") == ["built", "green", "green"]
    other = histograms("other.gpkg", "1,1,Roof", "2,2,Water")
    refused(r"typology: share_2 \(Grass\).*layer: share_2 \(Water\)", "classifyblocks", INPUT=other, **common)
    more = histograms("more.gpkg", "1,1,Roof", "2,2,Grass", "3,3,Water")
    refused(r"typology: none.*layer: share_3", "classifyblocks", INPUT=more, **common)


@pytest.fixture
def stored():
    """Copies of typologies in formats 1 and 2, with blocks and the types that they were given then."""
    shutil.copytree(ROOT / "tests/stored/typology-1", ".", dirs_exist_ok=True)
    shutil.copytree(ROOT / "tests/stored/typology-2", ".", dirs_exist_ok=True)
    weighted = json.loads(Path("weighted-expected.json").read_text(encoding="utf-8"))
    return json.loads(Path("expected.json").read_text(encoding="utf-8")) | {"weighted": weighted}


@pytest.mark.parametrize("name", ["learnt", "clustered", "weighted"])
def test_stored_typologies_give_the_same_types(stored, name):
    run("classifyblocks", INPUT="blocks.geojson", TYPOLOGY=f"{name}.json", OUTPUT="types.gpkg", REPORT="report.html")
    assert column("types.gpkg", "type") == stored[name]["type"]
    assert column("types.gpkg", "confidence") == pytest.approx(stored[name]["confidence"], abs=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda record: record.update(landsight_typology=3), "format 3.*Update Landsight"),
        (lambda record: record.pop("landsight_typology"), "is not a typology"),
        (lambda record: record.pop("centres"), "lacks 'centres'"),
        (lambda record: record["types"].pop(), "names 2 types, but was made with 3"),
        (lambda record: record["types"][1].update(name=" "), "type 2 has no name"),
        (lambda record: record["types"][1].update(colour="reddish"), "not a colour"),
        (lambda record: record.update(neighbours=False), "do not fit"),
    ],
)
def test_a_damaged_typology_is_named(stored, change, message):
    refused(message, "classifyblocks", INPUT="blocks.geojson", TYPOLOGY=edited("learnt.json", change), OUTPUT="t.gpkg")


def test_stability_finds_the_number_of_types_which_get_telling_names_and_like_colours():
    # Road is the largest class of every type. Two types are green and two are built up.
    means = np.array([[50, 45, 3, 2], [50, 30, 18, 2], [50, 2, 3, 45], [50, 2, 18, 30]])
    types = np.arange(400) % 4
    amounts = np.random.default_rng(0).gamma(10 * means[types])
    fields = dict(zip(["share_Road", "share_Forest", "share_Water", "share_Roof"], amounts.T, strict=True))
    blocks = vector("blocks.gpkg", [None] * 400, **fields)
    results = run("hsbdkmeans", INPUT=blocks, CLUSTERS=4, FIT_CURVE=True, OUTPUT="types.gpkg")
    assert (results["SUGGESTED_CLUSTERS"], results["STABILITY"]) == (4, 1)
    clusters = column("types.gpkg", "cluster")
    assert adjusted_rand_score(clusters, types) == 1

    shown = list(categories("types.gpkg").items())
    names, colours = zip(*(shown[number - 1] for number in clusters[:4]), strict=True)
    assert not any("Road" in name for name in names)
    assert names[0].endswith("Forest 45%, little Roof")
    assert "Water 18%" in names[3]
    # As angles, red is 0, and green is 120 degrees.
    hues = [(360 * colorsys.rgb_to_hsv(*rgb(colour))[0] + 90) % 360 - 90 for colour in colours]
    assert all(80 < hue < 180 for hue in hues[:2])
    assert all(-40 < hue < 30 for hue in hues[2:])


def test_berlin_from_ten_labels_a_type(data):
    groups = json.loads((data / "urban/berlin/type_groups.json").read_text(encoding="utf-8"))
    group_of = {code: name for name, codes in groups.items() for code in codes}
    names = ["type", "roof", "green_roof", "unsealed", *(f"paved{n}" for n in range(1, 6))]
    values = np.array(VectorFile(data / "urban/berlin/blocks_citywide.gpkg").read(names).columns, float).T[::3]
    rows = [dict(zip(names, row, strict=True)) for row in values.tolist() if row[0] in group_of]
    truth = np.array([group_of[row["type"]] for row in rows])
    labels = np.full(len(rows), None)
    rng = np.random.default_rng(0)
    for name in groups:
        labels[rng.choice(np.flatnonzero(truth == name), 10, replace=False)] = name
    fields = {name: [row[name] for row in rows] for name in ("roof", "green_roof", "unsealed")}
    fields["paving"] = [sum(row[f"paved{n}"] for n in range(1, 6)) for row in rows]
    blocks = vector("blocks.gpkg", [None] * len(rows), label=labels, **fields)
    run(
        "classifyblocks",
        INPUT=blocks,
        FIELDS=list(fields),
        TYPE_FIELD="label",
        OUTPUT="a.gpkg",
        OUTPUT_TYPOLOGY="t.json",
    )
    run("classifyblocks", INPUT=blocks, TYPOLOGY="t.json", OUTPUT="types.gpkg")
    types = np.array(column("types.gpkg", "type"))
    assert cohen_kappa_score(types, truth) > 0.3
    assert np.mean(column("types.gpkg", "confidence")) == pytest.approx(np.mean(types == truth), abs=0.15)
