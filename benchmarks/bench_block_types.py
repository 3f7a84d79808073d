"""How good the block types are on real towns, and how fast and lean the tools that make them.

Berlin is fitted on one side of its median easting and tested on the other, with a gap of 1 km, both ways. The French
blocks have no geometry, and are split into random halves. Each score is a mean over 20 seeds, with 10 labels a type.
The methods' constants were chosen on other seeds, and with Berlin split into north and south.
"""

from __future__ import annotations

import csv
import json
import os
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import astuple, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scenes
import shapely
from common import OUT, linear
from osgeo import gdal
from timing import faster, judge, measure, qgis

from landsight.core.blocks.clustering import ClusterSettings, cluster_blocks
from landsight.core.blocks.dissimilarity import ShareField, preset
from landsight.core.blocks.form_fields import FOOTPRINT, JOINED_STRUCTURE, SHARED_WALL
from landsight.core.blocks.labelled import NO_TYPE, Labels
from landsight.core.blocks.learning import LearnSettings, learn_from
from landsight.core.blocks.outlines import measure_outlines
from landsight.core.blocks.scoring import ClusterScores, score_clusters
from landsight.core.blocks.shares import BlockShares, LeftOut
from landsight.core.rasters.vectors import VectorFile

SEEDS = 20
LABELS_A_TYPE = 10
HALF_GAP = 500
FRENCH_COVER = ("building", "road", "impervious", "high_vegetation", "low_vegetation", "water")


class Split(NamedTuple):
    """The indices of the labelled blocks and of the tested ones."""

    labelled: np.ndarray
    tested: np.ndarray
    seed: int


def _blocks(names: list[str], amounts: np.ndarray, types: list[str], **others: object) -> BlockShares:
    plain = BlockShares(
        fields=[ShareField(name) for name in names],
        shares=amounts / amounts.sum(axis=1, keepdims=True),
        form={},
        outlines=None,
        labels={"truth": Labels.of("truth", types)},
        positions=np.arange(len(types)),
        feature_count=len(types),
        left_out=LeftOut(0, 0, 0),
        sketches=None,
    )
    return replace(plain, **others)


def berlin(data: Path) -> tuple[BlockShares, list[Split]]:
    """Berlin's blocks in ten groups. The five kinds of paving are merged, as they would give the type away."""
    folder = scenes.existing(data / "urban" / "berlin")
    groups = json.loads((folder / "type_groups.json").read_text(encoding="utf-8"))
    group_of = {code: name for name, codes in groups.items() for code in codes}
    layer = VectorFile(folder / "blocks_citywide.gpkg")
    batch = layer.read(["type", "roof", "green_roof", "unsealed", *(f"paved{n}" for n in range(1, 6))])
    codes, *covers = np.array(batch.columns, float)
    kept = np.isin(codes, list(group_of))
    blocks = _blocks(
        ["roof", "green_roof", "unsealed", "paving"],
        np.column_stack([*covers[:3], sum(covers[3:])])[kept],
        [group_of[code] for code in codes[kept]],
        outlines=measure_outlines(batch.geometries[kept], layer),
    )
    east = blocks.outlines[:, 0] - np.median(blocks.outlines[:, 0])
    sides = np.flatnonzero(east < -HALF_GAP), np.flatnonzero(east > HALF_GAP)
    return blocks, [_split(blocks, *ways, seed) for seed in range(SEEDS) for ways in (sides, sides[::-1])]


def france(data: Path) -> tuple[BlockShares, list[Split]]:
    """The French blocks whose listed buildings hold half of their roofs, and are mostly of one type."""
    folder = scenes.existing(data / "urban" / "france")
    buildings = defaultdict(list)
    for row in _rows(folder / "buildings.csv"):
        buildings[row["block"]].append(row)
    measures = {FOOTPRINT: ("area_m2", 1), SHARED_WALL: ("shared_wall", 100), JOINED_STRUCTURE: ("structure_m2", 1)}
    covers, types, form = [], [], defaultdict(list)
    for block in _rows(folder / "blocks.csv"):
        members = buildings[block["block"]]
        roofs = np.array([float(each["area_m2"]) for each in members])
        by_type = Counter()
        for each, roof in zip(members, roofs, strict=True):
            by_type[each["type"]] += roof
        [(main_type, main_roofs)] = by_type.most_common(1)
        is_listed = roofs.sum() >= 0.5 * float(block["building"]) * float(block["area_m2"])
        if is_listed and main_type != "local" and main_roofs >= 0.6 * roofs.sum():
            covers.append([float(block[name]) for name in FRENCH_COVER])
            types.append(main_type)
            for histogram, (column, factor) in measures.items():
                bins = np.digitize([factor * float(each[column]) for each in members], histogram.cuts)
                form[histogram].append(np.bincount(bins, roofs, len(histogram.cuts) + 1) / roofs.sum())
    blocks = _blocks(FRENCH_COVER, np.array(covers), types, form={key: np.array(rows) for key, rows in form.items()})
    halves = [np.array_split(np.random.default_rng([seed, 1]).permutation(len(types)), 2) for seed in range(SEEDS)]
    return blocks, [_split(blocks, *each, seed) for seed, each in enumerate(halves)]


def _rows(path: Path) -> Iterator[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        yield from csv.DictReader(file)


def _split(blocks: BlockShares, pool: np.ndarray, tested: np.ndarray, seed: int) -> Split:
    rng = np.random.default_rng(seed)
    types = blocks.labels["truth"].types[pool]
    labelled = [rng.permutation(pool[types == each])[:LABELS_A_TYPE] for each in np.unique(types)]
    return Split(np.concatenate(labelled), tested, seed)


def _with_labels(blocks: BlockShares, split: Split) -> BlockShares:
    truth = blocks.labels["truth"]
    types = np.full(len(truth.types), NO_TYPE)
    types[split.labelled] = truth.types[split.labelled]
    return replace(blocks, labels={"truth": truth, "label": replace(truth, types=types)})


def _learnt_kappa(blocks: BlockShares, splits: list[Split], **options: bool) -> float:
    from sklearn.metrics import cohen_kappa_score

    kappas = []
    truth = blocks.labels["truth"]
    for split in splits:
        typed = learn_from(_with_labels(blocks, split), LearnSettings("label", **options)).typed
        kappas.append(cohen_kappa_score(typed.numbers()[split.tested] - 1, truth.types[split.tested]))
    return float(np.mean(kappas))


def _forest_kappa(blocks: BlockShares, splits: list[Split]) -> float:
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.metrics import cohen_kappa_score

    features, types = np.hstack([blocks.shares, *blocks.form.values()]), blocks.labels["truth"].types
    kappas = []
    for labelled, tested, seed in splits:
        forest = RandomForestClassifier(random_state=seed).fit(features[labelled], types[labelled])
        kappas.append(cohen_kappa_score(forest.predict(features[tested]), types[tested]))
    return float(np.mean(kappas))


def _forest_pair_kappa(blocks: BlockShares, splits: list[Split]) -> float:
    """The pair kappa of a random forest that has every label outside the tested half. K-means can hardly beat it."""
    from sklearn.ensemble import RandomForestClassifier

    features, types = np.hstack([blocks.shares, *blocks.form.values()]), blocks.labels["truth"].types
    kappas = []
    for _, tested, seed in splits:
        others = np.setdiff1d(np.arange(len(types)), tested)
        forest = RandomForestClassifier(min_samples_leaf=3, random_state=seed).fit(features[others], types[others])
        kappas.append(score_clusters(forest.predict(features[tested]), types[tested]).pair_kappa)
    return float(np.mean(kappas))


def _clustered(
    blocks: BlockShares, splits: list[Split], *, fitted: bool, guided: bool, share_scale: str = "auto"
) -> ClusterScores:
    """The mean scores on the tested blocks, of K-means on them and the labelled ones, with a cluster for each type.

    `fitted` says whether the table is fitted to the labels, and `guided` whether K-means gets the labels too.
    """
    scores = []
    for split in splits:
        town = _with_labels(blocks, split).taken(np.concatenate([split.labelled, split.tested]))
        settings = ClusterSettings(len(blocks.labels["truth"].names), seed=split.seed, share_scale=share_scale)
        with_labels = replace(settings, type_field="label")
        table = None if fitted else preset("none", blocks.fields)
        if fitted and not guided:
            table = cluster_blocks(town, None, replace(with_labels, clusters=1, runs=1)).typology.table
        typed = cluster_blocks(town, table, with_labels if guided else settings).typed
        truth = blocks.labels["truth"].taken(split.tested)
        scores.append(astuple(score_clusters(typed.numbers()[split.tested] - 1, truth.types)))
    return ClusterScores(*np.mean(scores, axis=0))


def _as_one_histogram(blocks: BlockShares) -> BlockShares:
    """The bins of building form as further classes, which is how the plain Manhattan distance compares them."""
    bins = [ShareField(name) for histogram in blocks.form for name in histogram.field_names]
    shares = np.hstack([blocks.shares, *blocks.form.values()]) / (1 + len(blocks.form))
    return replace(blocks, fields=blocks.fields + bins, shares=shares, form={})


def _judge_gain(title: str, blocks: BlockShares, splits: list[Split]) -> None:
    """Judges `hsbdkmeans` with labels against the Manhattan distance, and shows where the gain comes from."""
    plain = _as_one_histogram(blocks)
    ours = _clustered(blocks, splits, fitted=True, guided=True)
    rivals = {
        "Manhattan": _clustered(plain, splits, fitted=False, guided=False),
        "Manhattan, same starts": _clustered(plain, splits, fitted=False, guided=True),
    }
    for name, rival in rivals.items():
        detail = f"{ours.pair_kappa:.3f} against {rival.pair_kappa:.3f}; "
        detail += f"matched kappa {ours.matched_kappa:.3f} against {rival.matched_kappa:.3f}"
        judge(f"{title}: pair kappa over {name}", ours.pair_kappa - rival.pair_kappa, "", detail, at_least=0.03)
    parts = {
        "the fitted table, without the labels": _clustered(blocks, splits, fitted=True, guided=False),
        "the labels and root shares, no table": _clustered(
            blocks, splits, fitted=False, guided=True, share_scale="root"
        ),
    }
    for name, scores in parts.items():
        print(f"       {name}: pair kappa {scores.pair_kappa:.3f}; matched kappa {scores.matched_kappa:.3f}")


def berlin_labels(data: Path) -> None:
    """`classifyblocks` on four classes of cover, against a random forest."""
    blocks, splits = berlin(data)
    ours = _learnt_kappa(blocks, splits)
    with_context = _learnt_kappa(blocks, splits, neighbours=True, outline=True)
    detail = f"{ours:.3f}; with neighbours and outline {with_context:.3f}; forest {_forest_kappa(blocks, splits):.3f}"
    judge("Berlin, 10 labels a type: kappa", ours, "", detail, at_least=0.37)


def berlin_clusters(data: Path) -> None:
    """`hsbdkmeans` with a fitted table, against the Manhattan distance."""
    _judge_gain("Berlin", *berlin(data))


def france_types(data: Path) -> None:
    """Both classifiers, with and without building form."""
    blocks, splits = france(data)
    cover_only = replace(blocks, form={})
    for title, each in (("France", cover_only), ("France, form", blocks)):
        _judge_gain(title, each, splits)
        print(f"       a random forest with all labels of one half: pair kappa {_forest_pair_kappa(each, splits):.3f}")
    unlabelled = [split._replace(labelled=np.empty(0, int)) for split in splits]
    with_form = _clustered(blocks, unlabelled, fitted=False, guided=False)
    detail = f"{with_form.matched_kappa:.3f}; pair kappa {with_form.pair_kappa:.3f}"
    judge("France, clusters with form: matched kappa", with_form.matched_kappa, "", detail, at_least=0.34)
    ours = _learnt_kappa(blocks, splits)
    detail = (
        f"{ours:.3f}; without form {_learnt_kappa(cover_only, splits):.3f}; forest {_forest_kappa(blocks, splits):.3f}"
    )
    judge("France, 10 labels a type with form: kappa", ours, "", detail, at_least=0.33)


def _many_helsinkis(data: Path, count: int = 200_000) -> Path:
    """A folder with blocks.gpkg and buildings.gpkg: central Helsinki, repeated until it has `count` buildings."""
    source = scenes.existing(data / "urban" / "helsinki" / "helsinki_osm.gpkg")

    def make(folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        qgis("streetstoblocks", STREETS=f"{source}|layername=streets", blocks=folder / "few_blocks.gpkg")
        gdal.VectorTranslate(str(folder / "few_buildings.gpkg"), str(source), layers=["buildings"])
        few = {
            name: shapely.get_parts(VectorFile(folder / f"few_{name}.gpkg").read([]).geometries)
            for name in ("blocks", "buildings")
        }
        # The copies are moved into the CRS of the other scenes.
        corner = np.array([200_000, 500_000]) - shapely.total_bounds(few["blocks"])[:2]
        shifts = [
            corner + (1200 * (copy % 24), 1900 * (copy // 24)) for copy in range(-(-count // len(few["buildings"])))
        ]
        for name, polygons in few.items():
            copies = [shapely.transform(polygons, lambda points, by=shift: points + by) for shift in shifts]
            scenes.write_polygons(folder / f"{name}.gpkg", np.concatenate(copies))

    return scenes.kept(f"helsinki{count}", make)


def form(data: Path) -> None:
    """`blockform` against momepy on the same measures. MOMEPY_PYTHON names a Python that has momepy."""
    python = os.environ.get("MOMEPY_PYTHON", sys.executable)
    clean = {"PATH": os.defpath}
    if subprocess.run([python, "-c", "import momepy"], env=clean, capture_output=True, check=False).returncode:
        raise scenes.Missing("momepy: install it in an environment of its own, and set MOMEPY_PYTHON to that Python")
    scene = _many_helsinkis(data)
    blocks, buildings = scene / "blocks.gpkg", scene / "buildings.gpkg"
    ours = qgis("blockform", BLOCKS=blocks, BUILDINGS=buildings, OUTPUT=OUT / "form.gpkg")
    script = Path(__file__).with_name("momepy_form.py")
    imports = measure([python, script], env=clean)
    theirs = measure([python, script, blocks, buildings, OUT / "momepy.gpkg"], env=clean)
    faster("blockform / momepy, 200,000 buildings", ours.seconds, theirs.seconds - imports.seconds, 2)
    for histogram in (FOOTPRINT, SHARED_WALL, JOINED_STRUCTURE):
        first, second = (
            np.array(VectorFile(OUT / f"{name}.gpkg").read(histogram.field_names).columns, float)
            for name in ("form", "momepy")
        )
        moved = np.abs(first - second).sum(axis=0) / 2
        print(f"       {histogram.title}: on average, {moved.mean():.1%} of a block's roofs are in another bin")


def million_classified(data: Path) -> None:
    """The memory that `classifyblocks` takes for a million blocks, of which one in 5,000 is labelled."""

    def label(path: Path) -> None:
        source = scenes.many_blocks(1_000_000)
        kind = "CASE WHEN fid % 5000 = 0 THEN CAST(1 + min(share_1 * 20, 4) AS INTEGER) END"
        path.unlink(missing_ok=True)
        gdal.VectorTranslate(str(path), str(source), SQLStatement=f'SELECT *, {kind} AS label FROM "{source.stem}"')

    blocks = scenes.kept("labelled1000000.gpkg", label)
    outputs = {"OUTPUT": OUT / "classified.gpkg", "REPORT": OUT / "classified.html"}
    cost = qgis("classifyblocks", INPUT=blocks, TYPE_FIELD="label", NEIGHBOURS=True, OUTLINE=True, **outputs)
    judge("classifyblocks: memory for a million blocks", cost.megabytes, "MB", f"{cost.seconds:.1f} s", at_most=2000)


def _awkward_blocks(count: int) -> Path:
    """Blocks of 40 classes and 40 types, with ten labels a type. Every second one is a copy, in cover and in place."""
    class_count = type_count = 40

    def make(path: Path) -> None:
        rng = np.random.default_rng(0)
        types = np.arange(count) // 2 % type_count
        amounts = rng.gamma(12 * rng.dirichlet(np.ones(class_count), type_count)[types] + 0.05)
        x, y = 200_000 + 50 * (np.arange(count) % 500), 500_000 + 50 * (np.arange(count) // 500)
        for values in (amounts, x, y):
            values[1::2] = values[1]
        is_labelled = (np.arange(count) < 20 * type_count) & (np.arange(count) % 2 == 0)
        shares = amounts / amounts.sum(axis=1, keepdims=True)
        fields = {f"share_{value}": column for value, column in enumerate(shares.T, 1)}
        labels = np.where(is_labelled, types.astype(str), "")
        scenes.write_polygons(path, shapely.box(x, y, x + 40, y + 40), label=labels, **fields)

    return scenes.kept(f"awkward{count}.gpkg", make)


def block_types_scale(data: Path) -> None:
    """Both classifiers on 25,000 and 100,000 blocks, with many classes, many types and many copies of one block."""
    outputs = {"OUTPUT": OUT / "types.gpkg", "REPORT": OUT / "types.html"}
    for name, options in (("hsbdkmeans", {"CLUSTERS": 40}), ("classifyblocks", {"NEIGHBOURS": True})):
        small, large = (
            qgis(name, INPUT=_awkward_blocks(count), TYPE_FIELD="label", **options, **outputs)
            for count in (25_000, 100_000)
        )
        linear(name, small, large)


BENCHMARKS = [berlin_labels, berlin_clusters, france_types, form, million_classified, block_types_scale]
