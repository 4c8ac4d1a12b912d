import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import minimum_spanning_tree

from gpucx import MemoryBudgetError
from gpucx.backends import CpuBackend
from gpucx.selection import DCBFS, MDLDiscretizer, NoRelevantFeatureWarning
from tests.selection.oracles import su
from tests.selection.tables import read


def planted(rows, groups, size, noise_columns, seed=0):
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(rows, groups))
    copies = np.repeat(factors, size, axis=1) + 0.3 * rng.normal(size=(rows, groups * size))
    return np.hstack([copies, rng.normal(size=(rows, noise_columns))]), factors.sum(axis=1) > 0


@pytest.mark.parametrize(
    ("name", "split", "maximum", "minimum"),
    [
        ("spect_train.csv", [12, 15, 16], [12], 20),
        ("chess.csv", [20, 9, 32, 31, 14, 15, 2], [20], 31),
        ("segment.csv", [10, 18, 1, 13, 7, 0], [10, 18, 1, 0], 18),
    ],
)
def test_reference_selections(shared, name, split, maximum, minimum):
    X, y = read(shared, name)
    assert DCBFS().fit(X, y).selected_.tolist() == split
    assert DCBFS("maximum").fit(X, y).selected_.tolist() == maximum
    assert len(DCBFS("minimum").fit(X, y).selected_) == minimum


def test_reference_relevance(shared):
    relevance = DCBFS().fit(*read(shared, "chess.csv")).relevance_
    assert_allclose(relevance[[20, 9, 32]], [0.235390, 0.114564, 0.100753], atol=5e-7)


def test_a_wide_table_shrinks_to_relevant_columns(shared):
    X, y = read(shared, "leukemia.csv")
    selector = DCBFS().fit(X, y)
    assert sum(map(len, selector.clusters_)) <= np.sqrt(7070) * np.log2(7070)
    assert 1 < len(selector.selected_) < 100
    expected = [su(X.iloc[:, column], y) for column in selector.selected_]
    assert_allclose(selector.relevance_[selector.selected_], expected, atol=1e-11)


@pytest.mark.parametrize("tree", ["split", "maximum"])
def test_planted_groups_are_the_clusters(tree):
    clusters = DCBFS(tree).fit(*planted(1000, 5, 8, 160)).clusters_
    actual = sorted(sorted(cluster) for cluster in clusters if cluster[0] < 40)
    assert actual == np.arange(40).reshape(5, 8).tolist()
    assert len(clusters) <= 6


def test_chance_relevance_is_not_significant():
    X, y = planted(1000, 5, 8, 160)
    X[:, 40:] = X[:, 40:] > 0
    assert (DCBFS().fit(X, y).selected_ >= 40).sum() <= 4
    assert (DCBFS(threshold=0).fit(X, y).selected_ >= 40).sum() >= 10


@pytest.mark.parametrize("tree", ["split", "maximum", "minimum"])
def test_the_tree_and_clusters_meet_their_definitions(tree):
    X, y = planted(200, 3, 4, 4, seed=1)
    X = X.round()
    selector = DCBFS(tree, threshold=0.001).fit(X, y)
    bins = MDLDiscretizer().fit_transform(X, y).T
    relevance = np.array([su(column, y) for column in bins])
    pairwise_su = np.array([[su(a, b) for a in bins] for b in bins])
    nodes = np.flatnonzero(relevance > 0.001)
    assert sorted(np.concatenate(selector.clusters_)) == nodes.tolist()

    sign = 1 if tree == "minimum" else -1
    lightest = minimum_spanning_tree(2 + sign * pairwise_su[np.ix_(nodes, nodes)]).sum()
    assert (2 + sign * selector.tree_weights_).sum() == pytest.approx(lightest)
    a, b = selector.tree_edges_.T
    assert_allclose(selector.tree_weights_, pairwise_su[a, b], atol=1e-11)
    weak = (pairwise_su[a, b] < relevance[a]) & (pairwise_su[a, b] < relevance[b])
    assert_array_equal(selector.tree_cut_, weak)
    for representative, *members in selector.clusters_:
        assert (relevance[members] <= relevance[representative]).all()
        assert tree != "split" or (pairwise_su[representative, members] >= relevance[members]).all()
    assert tree == "split" or len(selector.clusters_) == weak.sum() + 1


def test_a_count_takes_representatives_then_the_most_relevant():
    X, y = planted(300, 3, 3, 3)
    default = DCBFS().fit(X, y)
    seven = DCBFS(n_features_to_select=7).fit(X, y)
    rest = [c for c in np.argsort(-default.relevance_, kind="stable") if c not in default.selected_]
    assert seven.selected_.tolist() == [*default.selected_, *rest][:7]


def test_the_best_column_is_kept_when_none_passes():
    X, y = planted(300, 2, 2, 3)
    with pytest.warns(NoRelevantFeatureWarning):
        selector = DCBFS(threshold=0.99).fit(X, y)
    assert selector.selected_.tolist() == [selector.relevance_.argmax()]


def test_missing_numbers_are_filled_with_the_median():
    X, y = planted(300, 2, 2, 1)
    incomplete = pd.DataFrame(X).mask(np.random.default_rng(0).random(X.shape) < 0.2)
    expected = DCBFS().fit(incomplete.fillna(incomplete.median()), y).relevance_
    assert_array_equal(DCBFS().fit(incomplete, y).relevance_, expected)


def test_every_backend_gives_the_same_clusters(backend):
    X, y = planted(120, 2, 3, 2)
    expected = DCBFS(backend="cpu").fit(X, y)
    actual = DCBFS(backend=backend).fit(X, y)
    assert_array_equal(actual.relevance_, expected.relevance_)
    assert_array_equal(actual.tree_edges_, expected.tree_edges_)
    assert_array_equal(actual.selected_, expected.selected_)
    assert actual.backend_ == backend.name


def test_too_many_columns_to_cluster_are_refused():
    X = np.random.default_rng(0).integers(0, 2, (31, 2000))
    with pytest.raises(MemoryBudgetError, match="Raise the threshold"):
        DCBFS(threshold=0, backend=CpuBackend(memory_budget=10**7)).fit(X, np.arange(31) % 2)
