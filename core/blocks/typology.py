"""Sorts blocks into types by their histograms, and describes and scores the result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import LandsightError
from ..geo.features import Features
from ..labels.classmap import as_code, in_order
from ..labels.tables import parse_number
from ..labels.window_labels import too_many_values
from ..legend import MAX_CLASSES, Entry, Legend, palette
from ..progress import SILENT, Progress
from .dissimilarity import Dissimilarities, ShareField
from .hsbd import Dendrogram
from .kmeans import Clustering, canonical_order, cluster, count_distinct
from .scoring import ClusterScores, score_clusters
from .sketch import Sketch


@dataclass(frozen=True)
class ClusterSettings:
    clusters: int = 10
    runs: int = 10
    seed: int = 0
    centre: str = "mean"
    truth_field: str = ""
    fit_curve: bool = False
    sketch: bool = False


@dataclass(frozen=True)
class Typology:
    titles: list[str]  # of the fields
    table: Dissimilarities
    tree: Dendrogram
    clusters: np.ndarray  # of each block, from 1; 0 for one left out
    distances: np.ndarray
    composition: np.ndarray  # (clusters, fields): the members' mean shares
    legend: Legend
    left_out: tuple[int, int]  # for a NULL; for having no cover
    scores: dict[str, list[ClusterScores]]  # by distance, for each run
    best: ClusterScores | None
    curve: list[tuple[int, float]]  # clusters, mean distance
    picture: np.ndarray | None  # of cluster numbers; -1 is empty ground


def classify_blocks(
    blocks: Features,
    fields: Sequence[ShareField],
    table: Dissimilarities,
    settings: ClusterSettings,
    progress: Progress = SILENT,
) -> Typology:
    if not 2 <= len(fields) <= MAX_CLASSES:
        raise LandsightError(
            f"Clustering needs 2 to {MAX_CLASSES} fields of class shares or areas, and "
            f"{blocks.name} has {len(fields)}. "
            "Set FIELDS, or run 'Block histograms' first, which writes the share_ fields."
        )
    rows = table.classes_of(fields)
    # In the table's order, so that the order of FIELDS changes nothing.
    fields, rows = [fields[index] for index in np.argsort(rows)], sorted(rows)
    values, truth, sketch = _read(blocks, fields, settings, progress.part(0, 0.15))
    totals = values.sum(1)
    left_out = int(np.isnan(totals).sum()), int((totals == 0).sum())
    if any(left_out):
        progress.warn(
            f"Blocks kept with a NULL cluster: {left_out[0]} with a NULL share, {left_out[1]} with only zeros."
        )
    usable = np.flatnonzero(totals > 0)
    shares = values[usable] / totals[usable, None]
    order = canonical_order(shares)
    usable, shares = usable[order], shares[order]
    del values

    tree = Dendrogram.of(table.matrix)
    points = shares @ tree.embedding(rows)
    spare = 0.2 * bool(truth is not None) + 0.4 * settings.fit_curve
    how = settings.runs, settings.seed, settings.centre
    runs = cluster(points, settings.clusters, *how, progress.part(0.15, 1 - spare))
    best = min(runs, key=lambda run: run.cost)
    if not best.settled:
        progress.warn(
            "The best run did not settle, as can happen with mean centres. The best state that it met is used."
        )
    clusters, distances = np.zeros(len(totals), int), np.full(len(totals), np.nan)
    clusters[usable], distances[usable] = best.labels.astype(int) + 1, best.distances(points)
    composition = np.array([shares[best.labels == index].mean(0) for index in range(settings.clusters)])
    titles = _titles(fields, table, rows)

    scores, best_score = {}, None
    if truth is not None:
        is_plain = bool((table.matrix + np.eye(len(table.matrix)) == 1).all())
        plain = runs if is_plain else cluster(shares, settings.clusters, *how, progress.part(1 - spare, 1.2 - spare))
        scores = {"HSBD": _scores(runs, truth[usable]), "Manhattan": _scores(plain, truth[usable])}
        best_score = _scores([best], truth[usable])[0]
    curve = _fit_curve(points, settings, progress.part(0.6, 1)) if settings.fit_curve else []
    legend = {n: Entry(n, f"{n}: {_made_of(mean, titles)}", palette(n - 1)) for n, mean in enumerate(composition, 1)}
    picture = sketch.coloured(clusters) if sketch else None
    return Typology(
        titles, table, tree, clusters, distances, composition, legend, left_out, scores, best_score, curve, picture
    )


def _read(
    blocks: Features, fields: Sequence[ShareField], settings: ClusterSettings, progress: Progress
) -> tuple[np.ndarray, np.ndarray | None, Sketch | None]:
    """The histograms with NaN for NULL, each block's type as an index (-1 for none), and where the blocks lie."""
    names = [field.name for field in fields] + [blocks.require_field(name) for name in [settings.truth_field] if name]
    sketch = Sketch(blocks.bounds, blocks.crs) if settings.sketch and blocks.bounds else None
    parts, types = [np.empty((0, len(fields)))], list[Any]()
    for batch in blocks.batches(names, progress=progress, geometry=sketch is not None):
        parts.append(
            np.column_stack(
                [_numbers(field.name, column) for field, column in zip(fields, batch.columns, strict=False)]
            )
        )
        types += batch.columns[-1] if settings.truth_field else []
        if sketch:
            sketch.add(batch.geometries)
    if not settings.truth_field:
        return np.concatenate(parts), None, sketch
    codes = {value: as_code(value) for value in set(types)}
    ranks = {code: rank for rank, code in enumerate(in_order(code for code in codes.values() if code is not None))}
    if len(ranks) > MAX_CLASSES:
        raise too_many_values(f"TRUTH_FIELD {settings.truth_field}", MAX_CLASSES)
    return np.concatenate(parts), np.array([ranks.get(codes[value], -1) for value in types], int), sketch  # type: ignore[arg-type]


def _numbers(name: str, column: list[Any]) -> np.ndarray:
    try:
        values = np.array(column, float)
    except (ValueError, TypeError):  # text, as a CSV layer has
        texts = ["" if value is None else str(value).strip() for value in column]
        if bad := [text for text in texts if text and parse_number(text) is None]:
            raise LandsightError(f"The field '{name}' holds '{bad[0]}', which is not a number. Check FIELDS.") from None
        values = np.array([parse_number(text) for text in texts], float)
    if len(bad_values := values[(values < 0) | np.isinf(values)]):
        raise LandsightError(
            f"The field '{name}' holds {bad_values[0]:g}, which is no share or area. Set such values to NULL."
        )
    return values


def _titles(fields: Sequence[ShareField], table: Dissimilarities, rows: list[int]) -> list[str]:
    """A field's alias, unless that is only a number where the table has a name."""
    return [
        field.alias if field.alias and not field.alias.startswith("Class ") else table.name_of(row) or field.title
        for field, row in zip(fields, rows, strict=True)
    ]


def _made_of(shares: np.ndarray, titles: list[str]) -> str:
    main = [
        index for rank, index in enumerate(np.argsort(-shares, kind="stable")[:3]) if not rank or shares[index] >= 0.1
    ]
    return ", ".join(f"{titles[index]} {shares[index]:.0%}" for index in main)


def _scores(runs: list[Clustering], truth: np.ndarray) -> list[ClusterScores]:
    known = truth >= 0
    if not known.any():
        raise LandsightError("TRUTH_FIELD is empty for every usable block. Choose another field, or leave it unset.")
    types = np.unique(truth[known], return_inverse=True)[1]
    return [score_clusters(run.labels[known], types) for run in runs]


def _fit_curve(points: np.ndarray, settings: ClusterSettings, progress: Progress) -> list[tuple[int, float]]:
    most = min(max(2 * settings.clusters, 12), count_distinct(points), 255)
    counts = np.unique(np.r_[np.linspace(1, most, min(most, 20)).round(), settings.clusters]).astype(int).tolist()
    curve = []
    for index, k in enumerate(counts):
        part = progress.part(index / len(counts), (index + 1) / len(counts))
        runs = cluster(points, k, settings.runs, settings.seed, settings.centre, part)
        curve.append((k, min(run.cost for run in runs) / len(points)))
    return curve
