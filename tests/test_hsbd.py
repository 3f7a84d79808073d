"""The distance and the clustering, on arrays."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import cdist, squareform
from sklearn.metrics import adjusted_rand_score

from landsight.core.arithmetic import cross_table
from landsight.core.blocks import kmeans
from landsight.core.blocks.dissimilarity import preset
from landsight.core.blocks.hsbd import Dendrogram
from landsight.core.blocks.scoring import pair_counts, score_clusters


def hsbd(matrix, a, b):
    return np.abs(np.subtract(a, b) @ Dendrogram.of(np.array(matrix)).embedding(range(len(matrix)))).sum(-1)


def normalised(counts):
    return np.divide(counts, sum(counts))


def test_the_worked_examples_and_the_stages_of_table_one(published):
    worked, table = published("hsbd_worked"), published("kurtz2012_table1")
    matrix = np.array(table["inputs"]["dissimilarity"])
    tree = Dendrogram.of(matrix)
    assert tree.stage_heights == pytest.approx([stage["height"] for stage in worked["stages"]], abs=1e-9)
    assert len(tree.stage_heights) == table["expected"]["stage_count"]["value"]
    columns = {tuple(np.flatnonzero(column)): column.max() for column in tree.embedding(range(11)).T}
    assert columns == pytest.approx({tuple(node["classes"]): node["weight"] for node in worked["embedding"]})
    for case in worked["cases"] + worked["other_matrices"]:
        own = case.get("dissimilarity", matrix)
        assert hsbd(own, normalised(case["a"]), normalised(case["b"])) == pytest.approx(
            case["normalised"]["hsbd"], abs=1e-9
        )
        if "raw_counts" in case:
            assert hsbd(own, case["a"], case["b"]) == pytest.approx(case["raw_counts"]["hsbd"], abs=1e-9)
    shipped = preset("kurtz2012", [])
    assert [shipped.name_of(row) for row in range(11)] == table["inputs"]["classes"]
    assert np.array_equal(shipped.matrix, matrix)


@pytest.mark.parametrize("seed", range(10))
def test_the_embedding_equals_the_definition_and_is_a_metric(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(2, 12))
    matrix = squareform(rng.uniform(0.05, 1, size * (size - 1) // 2))
    a, b, c = rng.dirichlet(np.ones(size), 3)
    joins = squareform(cophenet(linkage(squareform(matrix), "average")))
    heights = np.unique(joins)
    by_stage = [np.abs(np.unique(joins <= height, axis=0) @ (a - b)).sum() for height in heights[:-1]]
    assert hsbd(matrix, a, b) == pytest.approx(np.diff(heights) @ by_stage)
    assert 0 == hsbd(matrix, a, a) < hsbd(matrix, a, b) == hsbd(matrix, b, a) <= np.abs(a - b).sum()
    assert hsbd(matrix, a, c) <= hsbd(matrix, a, b) + hsbd(matrix, b, c) + 1e-12
    assert hsbd(1 - np.eye(size), a, b) == pytest.approx(np.abs(a - b).sum())
    # A subset of the classes is measured on the whole table's tree.
    subset = normalised(a[:2]) - normalised(b[:2])
    assert np.abs(subset @ Dendrogram.of(matrix).embedding([0, 1])).sum() == pytest.approx(
        hsbd(matrix, np.pad(subset, (0, size - 2)), 0)
    )


@pytest.mark.parametrize("centre", [np.mean, np.median])
@pytest.mark.parametrize("seed", range(4))
def test_the_bounds_change_nothing_from_plain_lloyd_steps(seed, centre):
    points = np.random.default_rng(seed).dirichlet(np.ones(6), 900)
    centres, previous = kmeans._seeds(points, 7, np.random.default_rng([seed, 0])), None
    for _ in range(300):
        labels = cdist(points, centres, "cityblock").argmin(1)
        if np.array_equal(labels, previous):
            break
        centres, previous = np.array([centre(points[labels == k], 0) for k in range(7)]), labels
    [run] = kmeans.cluster(points, 7, 1, seed, centre.__name__)
    assert adjusted_rand_score(run.labels, labels) == 1
    assert run.cost == pytest.approx(np.abs(points - centres[labels]).sum())


def test_a_run_that_does_not_settle_returns_its_best_state(monkeypatch):
    points = np.random.default_rng(0).dirichlet(np.ones(6), 900)
    costs = []
    for steps in (1, 2, 5):
        monkeypatch.setattr(kmeans, "MAX_STEPS", steps)
        [run] = kmeans.cluster(points, 7, 1, 0)
        assert not run.settled
        costs.append(run.cost)
    assert costs[0] > costs[1] > costs[2]


def test_an_empty_cluster_takes_the_farthest_point():
    points = np.array([[0.0], [1.0], [2.0], [9.0]])
    labels, _, settled = kmeans._iterate(points, np.array([[1.0], [50.0]]), False, 0, kmeans.SILENT)
    assert settled and labels.tolist() == [0, 0, 0, 1]


def test_many_blocks_find_their_planted_types():
    rng = np.random.default_rng(0)
    types = rng.integers(0, 5, 30_000)
    points = np.eye(5)[types] + rng.uniform(0, 0.2, (30_000, 5))
    assert adjusted_rand_score(min(kmeans.cluster(points, 5, 5, 0), key=lambda run: run.cost).labels, types) == 1


def test_scores_of_manning_2008(published):
    example = published("manning_pair_counting")
    clusters, types = (
        np.subtract(example["inputs"]["cluster"], 1),
        np.unique(example["inputs"]["reference"], return_inverse=True)[1],
    )
    assert pair_counts(cross_table(clusters, types, (3, 3))) == tuple(
        each["value"] for each in list(example["expected"].values())[:4]
    )
    s, computed = score_clusters(clusters, types), example["computed"]
    assert (s.pair_f, s.pair_kappa) == pytest.approx((computed["pair_f"], computed["pair_kappa"]))
    assert (s.matched_f, s.weighted_f, s.matched_kappa) == pytest.approx(
        [computed["matched"][key] for key in ("mean_f1", "size_weighted_f1", "kappa")]
    )


def test_pair_kappa_is_the_adjusted_rand_index_where_int64_would_overflow():
    rng = np.random.default_rng(0)
    types = rng.integers(0, 3, 400_000)
    clusters = np.where(rng.random(len(types)) < 0.3, rng.integers(0, 4, len(types)), types)
    assert score_clusters(clusters, types).pair_kappa == pytest.approx(adjusted_rand_score(types, clusters))
