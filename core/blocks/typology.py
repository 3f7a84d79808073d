"""Sorts blocks into types by their histograms, and describes and scores the result."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..errors import LandsightError
from ..legend import Entry, Legend, palette
from ..options import MAX_CLUSTERS
from ..progress import SILENT, Progress
from .dissimilarity import Dissimilarities, ShareField
from .hsbd import Dendrogram
from .kmeans import Clustering, canonical_order, cluster, count_distinct
from .scoring import ClusterScores, score_clusters
from .shares import NO_TYPE, BlockShares, LeftOut

# The parts of the progress bar. The main clustering gets what the others leave.
_MANHATTAN_PART = 0.2
_CURVE_PART = 0.4

# A cluster is named after its largest classes. After the first, a class needs this share to be named.
_MOST_CLASSES_IN_A_NAME = 3
_LEAST_SHARE_IN_A_NAME = 0.1

# The curve of fit runs to twice the chosen number of clusters, or to this if that is more.
_CURVE_REACHES_AT_LEAST = 12
_CURVE_POINTS = 20


@dataclass(frozen=True)
class ClusterSettings:
    """How to cluster, and what to work out besides."""

    clusters: int = 10
    runs: int = 10  # from different random starts; the best one is kept
    seed: int = 0
    centre: str = "mean"  # or "median"
    truth_field: str = ""  # holds known types to score against
    fit_curve: bool = False  # whether to try other numbers of clusters too


@dataclass(frozen=True)
class Typology:
    """The types that were found, and all that the report says about them."""

    titles: list[str]  # of the fields
    table: Dissimilarities
    tree: Dendrogram
    clusters: np.ndarray  # of each block, from 1; 0 for one left out
    distances: np.ndarray  # from each block to its cluster's centre; NaN for one left out
    composition: np.ndarray  # (clusters, fields): the members' mean shares
    legend: Legend  # of the clusters
    left_out: LeftOut
    scores: dict[str, list[ClusterScores]]  # of each run, by the name of the distance; empty without known types
    best: ClusterScores | None  # of the run that was kept
    curve: list[tuple[int, float]]  # a number of clusters, and the mean distance to the centres that it gives
    picture: np.ndarray | None  # of cluster numbers; -1 is empty ground


def classify_blocks(
    usable: BlockShares,
    table: Dissimilarities,
    settings: ClusterSettings,
    progress: Progress = SILENT,
) -> Typology:
    """Clusters the blocks by HSBD K-means on their shares, whose classes must all be in `table`."""
    # The fields are taken in the table's order, so that the order of FIELDS changes nothing.
    rows = table.rows_of(usable.fields)
    columns = np.argsort(rows)
    titles = [_title(usable.fields[column], table.name_of(rows[column])) for column in columns]
    rows.sort()
    shares = usable.shares[:, columns]
    order = canonical_order(shares)
    types = None if usable.types is None else usable.types[order]
    usable = replace(usable, shares=shares[order], positions=usable.positions[order], types=types)

    tree = Dendrogram.of(table.matrix)
    points = usable.shares @ tree.embedding(rows)
    main_progress, manhattan_progress, curve_progress = _divide_progress(progress, settings)
    runs = _cluster(points, settings.clusters, settings, main_progress)
    best = _best_run(runs, progress)

    scores: dict[str, list[ClusterScores]] = {}
    best_scores = None
    if usable.types is not None:
        manhattan_runs = runs
        if not _is_manhattan(table):
            manhattan_runs = _cluster(usable.shares, settings.clusters, settings, manhattan_progress)
        scores = {"HSBD": _scores(runs, usable.types), "Manhattan": _scores(manhattan_runs, usable.types)}
        [best_scores] = _scores([best], usable.types)

    clusters, distances = _for_every_feature(best, points, usable)
    composition = np.array([usable.shares[best.labels == label].mean(axis=0) for label in range(settings.clusters)])
    return Typology(
        titles=titles,
        table=table,
        tree=tree,
        clusters=clusters,
        distances=distances,
        composition=composition,
        legend=_legend(composition, titles),
        left_out=usable.left_out,
        scores=scores,
        best=best_scores,
        curve=_fit_curve(points, settings, curve_progress) if settings.fit_curve else [],
        picture=usable.thumbnail.coloured(clusters) if usable.thumbnail else None,
    )


def _divide_progress(progress: Progress, settings: ClusterSettings) -> tuple[Progress, Progress, Progress]:
    """The parts of the bar for the main clustering, for the comparison with Manhattan, and for the curve of fit."""
    curve_start = 1 - _CURVE_PART if settings.fit_curve else 1
    manhattan_start = curve_start - _MANHATTAN_PART if settings.truth_field else curve_start
    return (
        progress.part(0, manhattan_start),
        progress.part(manhattan_start, curve_start),
        progress.part(curve_start, 1),
    )


def _cluster(points: np.ndarray, k: int, settings: ClusterSettings, progress: Progress) -> list[Clustering]:
    return cluster(points, k, runs=settings.runs, seed=settings.seed, centre=settings.centre, progress=progress)


def _best_run(runs: list[Clustering], progress: Progress) -> Clustering:
    best = min(runs, key=lambda run: run.cost)
    if not best.settled:
        progress.warn(
            "The best run did not settle, as can happen with mean centres. The best state that it met is used."
        )
    return best


def _for_every_feature(run: Clustering, points: np.ndarray, usable: BlockShares) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's cluster and distance to its centre, in the layer's order: 0 and NaN for one left out."""
    clusters = np.zeros(usable.feature_count, int)
    clusters[usable.positions] = run.labels.astype(int) + 1
    distances = np.full(usable.feature_count, np.nan)
    distances[usable.positions] = run.distances(points)
    return clusters, distances


def _is_manhattan(table: Dissimilarities) -> bool:
    """Whether all the classes are wholly unlike, which makes HSBD the plain Manhattan distance."""
    return bool((table.matrix + np.eye(len(table.matrix)) == 1).all())


def _title(field: ShareField, name_in_table: str) -> str:
    """A field's alias, unless that is only a number, as in 'Class 7', and the table has a name."""
    if field.alias and not field.alias.startswith("Class "):
        return field.alias
    return name_in_table or field.title


def _legend(composition: np.ndarray, titles: list[str]) -> Legend:
    """Colours the clusters, and names each by what it is made of, as in '2: Forest 61%, Road 20%'."""
    legend = {}
    for number, shares in enumerate(composition, start=1):
        largest, *others = np.argsort(-shares, kind="stable")[:_MOST_CLASSES_IN_A_NAME]
        named = [largest, *(index for index in others if shares[index] >= _LEAST_SHARE_IN_A_NAME)]
        made_of = ", ".join(f"{titles[index]} {shares[index]:.0%}" for index in named)
        legend[number] = Entry(value=number, name=f"{number}: {made_of}", colour=palette(number - 1))
    return legend


def _scores(runs: list[Clustering], types: np.ndarray) -> list[ClusterScores]:
    """Scores each run on the blocks whose type is known."""
    known = types != NO_TYPE
    if not known.any():
        raise LandsightError("TRUTH_FIELD is empty for every usable block. Choose another field, or leave it unset.")
    # A type may occur only in blocks that were left out, and scoring allows no gaps.
    _, renumbered = np.unique(types[known], return_inverse=True)
    return [score_clusters(run.labels[known], renumbered) for run in runs]


def _fit_curve(points: np.ndarray, settings: ClusterSettings, progress: Progress) -> list[tuple[int, float]]:
    """The best run's mean distance to the centres, for numbers of clusters below and above the chosen one."""
    wanted = max(2 * settings.clusters, _CURVE_REACHES_AT_LEAST)
    most = min(wanted, count_distinct(points), MAX_CLUSTERS)
    evenly_spread = np.linspace(1, most, min(most, _CURVE_POINTS)).round().astype(int).tolist()
    cluster_counts = sorted({*evenly_spread, settings.clusters})
    curve = []
    for index, k in enumerate(cluster_counts):
        part = progress.part(index / len(cluster_counts), (index + 1) / len(cluster_counts))
        lowest_cost = min(run.cost for run in _cluster(points, k, settings, part))
        curve.append((k, lowest_cost / len(points)))
    return curve
