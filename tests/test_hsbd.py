"""The distance and the clustering, on arrays."""

import numpy as np
import published_blocks as published
import pytest
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import cdist, squareform
from sklearn.metrics import adjusted_rand_score

from landsight.core.arithmetic import cross_table
from landsight.core.blocks import kmeans, lloyd
from landsight.core.blocks.dissimilarity import preset
from landsight.core.blocks.hsbd import Dendrogram
from landsight.core.blocks.scoring import pair_counts, score_clusters
from landsight.core.progress import SILENT


def hsbd(matrix, a, b):
    """The distance between two histograms, under a table of dissimilarities."""
    embedding = Dendrogram.of(np.array(matrix)).embedding(range(len(matrix)))
    return np.abs(np.subtract(a, b) @ embedding).sum(axis=-1)


def normalised(counts):
    return np.divide(counts, sum(counts))


def test_the_preset_is_table_one_of_kurtz_2012():
    shipped = preset("kurtz2012", [])
    assert [shipped.name_of(row) for row in range(11)] == published.KURTZ_CLASSES
    assert np.array_equal(shipped.matrix, published.KURTZ_TABLE)


def test_the_stages_and_the_embedding_of_table_one():
    tree = Dendrogram.of(np.array(published.KURTZ_TABLE))
    assert tree.stage_heights == pytest.approx(published.WORKED_STAGE_HEIGHTS, abs=published.WORKED_TOLERANCE)
    assert len(tree.stage_heights) == published.KURTZ_STAGE_COUNT
    weights = {tuple(np.flatnonzero(column)): column.max() for column in tree.embedding(range(11)).T}
    assert weights == pytest.approx(published.WORKED_EMBEDDING)


@pytest.mark.parametrize("name", published.WORKED_PAIRS)
def test_the_worked_examples(name):
    pair = published.WORKED_PAIRS[name]
    of_shares = hsbd(pair.table, normalised(pair.a), normalised(pair.b))
    assert of_shares == pytest.approx(pair.of_shares, abs=published.WORKED_TOLERANCE)
    if pair.of_counts is not None:
        assert hsbd(pair.table, pair.a, pair.b) == pytest.approx(pair.of_counts, abs=published.WORKED_TOLERANCE)


@pytest.mark.parametrize("seed", range(10))
def test_the_embedding_equals_the_definition_and_is_a_metric(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(2, 12))
    matrix = squareform(rng.uniform(0.05, 1, size * (size - 1) // 2))
    a, b, c = rng.dirichlet(np.ones(size), 3)

    # The definition, on SciPy's tree: the Manhattan distance at each stage, times the rise to the next.
    joins = squareform(cophenet(linkage(squareform(matrix), "average")))
    heights = np.unique(joins)
    by_stage = []
    for height in heights[:-1]:
        groups = np.unique(joins <= height, axis=0)
        by_stage.append(np.abs(groups @ (a - b)).sum())
    assert hsbd(matrix, a, b) == pytest.approx(np.diff(heights) @ by_stage)

    assert 0 == hsbd(matrix, a, a) < hsbd(matrix, a, b) == hsbd(matrix, b, a) <= np.abs(a - b).sum()
    assert hsbd(matrix, a, c) <= hsbd(matrix, a, b) + hsbd(matrix, b, c) + 1e-12
    assert hsbd(1 - np.eye(size), a, b) == pytest.approx(np.abs(a - b).sum())

    # A subset of the classes is measured on the whole table's tree.
    difference = normalised(a[:2]) - normalised(b[:2])
    on_subset = np.abs(difference @ Dendrogram.of(matrix).embedding([0, 1])).sum()
    assert on_subset == pytest.approx(hsbd(matrix, np.pad(difference, (0, size - 2)), 0))


@pytest.mark.parametrize("centre", [np.mean, np.median])
@pytest.mark.parametrize("seed", range(4))
def test_the_bounds_change_nothing_from_plain_lloyd_steps(seed, centre):
    points = np.random.default_rng(seed).dirichlet(np.ones(6), 900)
    centres = kmeans.initial_centres(points, 7, np.random.default_rng([seed, 0]))
    previous = None
    for _ in range(300):
        labels = cdist(points, centres, "cityblock").argmin(1)
        if np.array_equal(labels, previous):
            break
        centres = np.array([centre(points[labels == label], axis=0) for label in range(7)])
        previous = labels
    [run] = kmeans.cluster(points, k=7, runs=1, seed=seed, centre=centre.__name__)
    assert adjusted_rand_score(run.labels, labels) == 1
    assert run.cost == pytest.approx(np.abs(points - centres[labels]).sum())


def test_a_run_that_does_not_settle_returns_its_best_state(monkeypatch):
    points = np.random.default_rng(0).dirichlet(np.ones(6), 900)
    costs = []
    for steps in (1, 2, 5):
        monkeypatch.setattr(lloyd, "MAX_STEPS", steps)
        [run] = kmeans.cluster(points, k=7, runs=1, seed=0)
        assert not run.settled
        costs.append(run.cost)
    assert costs[0] > costs[1] > costs[2]


def test_an_empty_cluster_takes_the_farthest_point():
    points = np.array([[0.0], [1.0], [2.0], [9.0]])
    centres = np.array([[1.0], [50.0]])
    outcome = lloyd.iterate(points, centres, median=False, movers_allowed=0, progress=SILENT)
    assert outcome.settled
    assert outcome.labels.tolist() == [0, 0, 0, 1]


def test_many_blocks_find_their_planted_types():
    rng = np.random.default_rng(0)
    types = rng.integers(0, 5, 30_000)
    points = np.eye(5)[types] + rng.uniform(0, 0.2, (30_000, 5))
    best = min(kmeans.cluster(points, k=5, runs=5, seed=0), key=lambda run: run.cost)
    assert adjusted_rand_score(best.labels, types) == 1


def test_scores_of_manning_2008():
    clusters = np.subtract(published.MANNING_CLUSTERS, 1)
    _, types = np.unique(published.MANNING_TYPES, return_inverse=True)
    assert pair_counts(cross_table(clusters, types, (3, 3))) == published.MANNING_PAIR_COUNTS
    assert vars(score_clusters(clusters, types)) == pytest.approx(published.MANNING_SCORES)


def test_pair_kappa_is_the_adjusted_rand_index_where_int64_would_overflow():
    rng = np.random.default_rng(0)
    types = rng.integers(0, 3, 400_000)
    clusters = np.where(rng.random(len(types)) < 0.3, rng.integers(0, 4, len(types)), types)
    assert score_clusters(clusters, types).pair_kappa == pytest.approx(adjusted_rand_score(types, clusters))
