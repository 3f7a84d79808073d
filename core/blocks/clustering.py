"""Finds block types by HSBD K-means, and describes and scores the result."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..arithmetic import cross_table
from ..errors import LandsightError
from ..language import tr
from ..legend import Entry
from ..options import MAX_CLUSTERS
from ..progress import SILENT, Progress
from .classifier import NearestCentre
from .describing import Portraits, TypedBlocks, class_titles
from .dissimilarity import Dissimilarities
from .form_weights import with_form_weights
from .hsbd import Dendrogram
from .kmeans import Clustering, Examples, cluster, count_distinct
from .labelled import Labels
from .scoring import ClusterScores, pair_kappa, score_clusters
from .shares import BlockShares
from .space import BlockSpace
from .stability import Trial, stability
from .table_fitting import blocks_for_fitting, fitted_table, require_two_types
from .typology import Typology

# The parts of the progress bar. The main clustering gets what the others leave.
_MANHATTAN_PART = 0.25
_TRIALS_PART = 0.45

# Other numbers of clusters are tried up to twice the chosen one, or up to this if that is more.
_TRIALS_REACH_AT_LEAST = 12
_MOST_TRIALS = 20
_LEAST_RUNS_IN_A_TRIAL = 10  # fewer say little about stability


@dataclass(frozen=True)
class ClusterSettings:
    """How to cluster, and what to work out besides."""

    clusters: int = 10
    runs: int = 10  # from different random starts; the best one is kept
    seed: int = 0
    centre: str = "mean"  # or "median"
    share_scale: str = "auto"  # one of SHARE_SCALES
    type_field: str = ""  # holds the labels that guide the clustering
    truth_field: str = ""  # holds known types to score against
    fit_curve: bool = False  # whether to try other numbers of clusters too


@dataclass(frozen=True)
class Clusters:
    """The types that were found, and all that the report says about them."""

    typology: Typology
    typed: TypedBlocks
    distances: np.ndarray  # from each of the typed blocks to its cluster's centre
    stability: float
    scores: dict[str, list[ClusterScores]]  # of each run, by the name of the distance; empty without known types
    best: ClusterScores | None  # of the run that was kept
    trials: list[Trial]


def cluster_blocks(
    blocks: BlockShares, table: Dissimilarities | None, settings: ClusterSettings, progress: Progress = SILENT
) -> Clusters:
    """Clusters the blocks, whose classes must all be in `table`. Without one, it is fitted to `settings.type_field`.

    With or without a table, the labels in that field weigh the building form, start the runs, and choose among them.
    """
    used_labels = np.empty(0, int)  # as positions in the layer
    is_fitted = table is None
    if settings.type_field or table is None:
        blocks = blocks.by_field_name()
        labels = blocks.labels[settings.type_field]
        require_two_types(labels)
        chosen = blocks_for_fitting(labels, settings.seed)
        used_labels = blocks.positions[chosen]
        if table is None:
            scale = _share_scale(blocks, settings)
            table = fitted_table(blocks.fields, blocks.shares[chosen], labels.types[chosen], scale, progress)
    # The fields are taken in the table's order, so that the order of FIELDS changes nothing.
    blocks = blocks.arranged(np.argsort(table.rows_of(blocks.fields)).tolist())
    examples = _examples(blocks, used_labels, settings)
    scored = _blocks_to_score(blocks, used_labels, settings, progress)
    space = _space(blocks, table, examples, settings)
    if (table.matrix + np.eye(len(table.matrix)) == 1).all() and not is_fitted and not _is_manhattan(space):
        table = replace(table, source=tr("all classes are unrelated"))
    progress.info(tr("Dissimilarities: {source}.", source=table.source))
    points = space.points(blocks)
    main_progress, manhattan_progress, trials_progress = _divide_progress(progress, settings)
    runs = _cluster(points, settings.clusters, settings, main_progress, examples)
    best = _best_run(runs, examples, progress)

    scores: dict[str, list[ClusterScores]] = {}
    best_scores = None
    if len(scored):
        truth = blocks.labels[settings.truth_field].taken(scored)
        scores["HSBD"] = _scores(runs, scored, truth)
        [best_scores] = _scores([best], scored, truth)
        if _is_manhattan(space):
            scores["Manhattan"] = scores["HSBD"]
        elif count_distinct(blocks.shares) >= settings.clusters:
            plain_runs = _cluster(blocks.shares, settings.clusters, settings, manhattan_progress, examples)
            scores["Manhattan"] = _scores(plain_runs, scored, truth)

    types = best.labels.astype(int)
    distances = best.distances(points)
    portraits = Portraits.of(blocks, class_titles(blocks.fields, table), types, settings.clusters)
    legend = {
        number: Entry(number, name=f"{number}: {portraits.traits(number - 1)}", colour=colour)
        for number, colour in enumerate(portraits.colours(best.centres), start=1)
    }
    return Clusters(
        typology=Typology(list(legend.values()), blocks.fields, table, space, NearestCentre(best.centres)),
        typed=TypedBlocks(blocks, types, legend, portraits, typicality=-distances),
        distances=distances,
        stability=stability(runs),
        scores=scores,
        best=best_scores,
        trials=_try_other_numbers(points, settings, trials_progress) if settings.fit_curve else [],
    )


def _share_scale(blocks: BlockShares, settings: ClusterSettings) -> str:
    """One of SHARE_SCALES. If it is "auto", the table decides."""
    if settings.share_scale == "auto" and blocks.form:
        return "root"
    return settings.share_scale


def _examples(blocks: BlockShares, used_labels: np.ndarray, settings: ClusterSettings) -> Examples | None:
    """The blocks at the positions `used_labels` in the layer, with their types, if there are labels."""
    if not settings.type_field:
        return None
    indices = np.flatnonzero(np.isin(blocks.positions, used_labels))
    return Examples(indices, blocks.labels[settings.type_field].types[indices])


def _space(
    blocks: BlockShares, table: Dissimilarities, examples: Examples | None, settings: ClusterSettings
) -> BlockSpace:
    scale = _share_scale(blocks, settings)
    roots = table.for_roots if scale == "auto" else scale == "root"
    members, weights = Dendrogram.of(table.matrix).groups(table.rows_of(blocks.fields))
    space = BlockSpace(members, weights, roots=roots, form=tuple(blocks.form)).with_usual(blocks)
    if examples is None or not space.form:
        return space
    return with_form_weights(space, blocks.taken(examples.indices), examples.types).with_usual(blocks)


def _blocks_to_score(
    blocks: BlockShares, used_labels: np.ndarray, settings: ClusterSettings, progress: Progress
) -> np.ndarray:
    """The indices of the blocks with a known type, but for those at the positions `used_labels`."""
    if not settings.truth_field:
        return np.empty(0, int)
    known = blocks.labels[settings.truth_field].labelled
    if not len(known):
        raise LandsightError(
            tr("TRUTH_FIELD is empty for every usable block. Choose another field, or leave it unset.")
        )
    scored = known[~np.isin(blocks.positions[known], used_labels)]
    if not len(scored):
        progress.warn(tr("There are no scores, because every block that has a known type was used as a label."))
    elif len(used_labels):
        progress.info(
            tr("The scores leave out the {count} blocks that were used as labels.", count=len(known) - len(scored))
        )
    return scored


def _divide_progress(progress: Progress, settings: ClusterSettings) -> tuple[Progress, Progress, Progress]:
    """The parts of the bar for the main clustering, for the comparison with Manhattan, and for the trials."""
    trials_start = 1 - _TRIALS_PART if settings.fit_curve else 1
    manhattan_start = trials_start - _MANHATTAN_PART if settings.truth_field else trials_start
    return (
        progress.part(0, manhattan_start),
        progress.part(manhattan_start, trials_start),
        progress.part(trials_start, 1),
    )


def _cluster(
    points: np.ndarray, k: int, settings: ClusterSettings, progress: Progress, examples: Examples | None = None
) -> list[Clustering]:
    return cluster(points, k, settings.runs, settings.seed, settings.centre, progress, examples)


def _best_run(runs: list[Clustering], examples: Examples | None, progress: Progress) -> Clustering:
    """The run that agrees best with the labels, if there are any. Of equals, it is the one with the lowest cost."""
    best = min(runs, key=lambda run: (-_agreement(run, examples), run.cost))
    if not best.settled:
        progress.info(tr("The best run did not settle, as can happen with mean centres. Its best state is used."))
    return best


def _agreement(run: Clustering, examples: Examples | None) -> float:
    """The pair kappa between the clusters and the labels, or 0 where that is undefined."""
    if examples is None:
        return 0.0
    shape = len(run.centres), int(examples.types.max()) + 1
    return float(np.nan_to_num(pair_kappa(cross_table(run.labels[examples.indices], examples.types, shape))))


def _is_manhattan(space: BlockSpace) -> bool:
    """Whether the points are just the shares, which makes HSBD the plain Manhattan distance."""
    is_unrelated = np.array_equal(space.members.sum(axis=0), space.weights) and (space.weights == 1).all()
    return bool(is_unrelated) and not space.roots and not space.form


def _scores(runs: list[Clustering], scored: np.ndarray, truth: Labels) -> list[ClusterScores]:
    """Scores each run on the blocks with the indices `scored`, whose known types are `truth`."""
    return [score_clusters(run.labels[scored], truth.types) for run in runs]


def _try_other_numbers(points: np.ndarray, settings: ClusterSettings, progress: Progress) -> list[Trial]:
    """The fit and the stability of numbers of clusters below and above the chosen one.

    The labels take no part: runs that all start from the labelled types would make their number look stable.
    """
    settings = replace(settings, runs=max(settings.runs, _LEAST_RUNS_IN_A_TRIAL))
    wanted = max(2 * settings.clusters, _TRIALS_REACH_AT_LEAST)
    most = min(wanted, count_distinct(points), MAX_CLUSTERS)
    evenly_spread = np.linspace(1, most, min(most, _MOST_TRIALS)).round().astype(int).tolist()
    cluster_counts = sorted({*evenly_spread, settings.clusters})
    trials = []
    for index, k in enumerate(cluster_counts):
        part = progress.part(index / len(cluster_counts), (index + 1) / len(cluster_counts))
        runs = _cluster(points, k, settings, part)
        trials.append(Trial(k, min(run.cost for run in runs) / len(points), stability(runs)))
    return trials
