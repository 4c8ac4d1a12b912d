import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors as peers
from sklearn.cluster import DBSCAN
from sklearn.datasets import load_wine, make_blobs
from sklearn.manifold import TSNE, Isomap, trustworthiness
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from gpucx.backends import CpuBackend
from gpucx.neighbors import KNeighborsClassifier, KNeighborsTransformer
from tests import oracles
from tests.filters.tables import awkward

METRICS = [{}, {"p": 1}, {"metric": "cosine"}, {"metric": "l1"}, {"metric": "sqeuclidean"}]


def assert_same_graph(ours, theirs):
    assert (ours.format, ours.shape) == (theirs.format, theirs.shape)
    assert_array_equal(ours.indptr, theirs.indptr)
    assert_array_equal(ours.indices, theirs.indices)
    assert_allclose(ours.data, theirs.data, atol=1e-7)


@estimator_checks.parametrize_with_checks([KNeighborsClassifier(), KNeighborsTransformer()])
def test_scikit_learn_conventions(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # without it, one check skips
    check(estimator)


@pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsTransformer])
def test_column_names_are_checked(kind):
    estimator_checks.check_dataframe_column_names_consistency(kind.__name__, kind())


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("metric", METRICS, ids=str)
def test_the_classifier_agrees_with_scikit_learn(metric, weights):
    X, codes = make_blobs(200, 4, centers=4, cluster_std=6, random_state=0)
    y = np.array(["d", "b", "a", "c"])[codes]
    ours, theirs = (
        kind(4, weights=weights, n_jobs=1, **metric).fit(X[:150], y[:150])
        for kind in (KNeighborsClassifier, peers.KNeighborsClassifier)
    )
    for rows in X[150:], None:
        assert_allclose(ours.predict_proba(rows), theirs.predict_proba(rows), atol=1e-9)
        assert_array_equal(ours.predict(rows), theirs.predict(rows))
        assert_allclose(ours.kneighbors(rows, 7), theirs.kneighbors(rows, 7), atol=1e-9)
        assert_same_graph(ours.kneighbors_graph(rows), theirs.kneighbors_graph(rows))


def test_votes_among_many_classes_are_counted_in_several_blocks():
    """3,000 queries by 3,000 classes are over twice the size of a block."""
    X = np.random.default_rng(0).normal(size=(3000, 2))
    y = np.arange(3000)
    assert_array_equal(KNeighborsClassifier(1).fit(X, y).predict(X), y)


@pytest.mark.parametrize("seed", range(1, 30, 2))
def test_tied_rows_share_their_votes_in_any_order(seed):
    X, y = awkward(seed)
    k = min(4, len(X) - 1)
    order = np.random.default_rng(seed).permutation(len(X))
    members = y[:, None] == np.unique(y)
    queries = np.vstack([X, X + 0.5])
    model = KNeighborsClassifier(k).fit(X[order], y[order])
    assert_allclose(
        model.predict_proba(queries), oracles.shares(oracles.sums(queries, X), k) @ members / k
    )
    to_others = oracles.sums(X, X) + np.diag(np.full(len(X), np.inf))
    assert_allclose(model.predict_proba(None), (oracles.shares(to_others, k) @ members / k)[order])


def test_scikit_learn_s_own_parameters_are_taken():
    for ours in KNeighborsClassifier, KNeighborsTransformer:
        parameters = getattr(peers, ours.__name__)().get_params()
        assert ours().get_params().items() >= parameters.items()


def test_copies_of_a_query_alone_vote_by_distance():
    model = KNeighborsClassifier(4, weights="distance").fit([[0], [0], [0], [1e-9]], list("aabc"))
    assert_allclose(model.predict_proba([[0]]), [[2 / 3, 1 / 3, 0]])


def test_every_backend_gives_the_same_votes_and_graph(backend):
    X, y = awkward(5)
    for kind, method in (
        (KNeighborsClassifier, "predict_proba"),
        (KNeighborsTransformer, "transform"),
    ):
        ours, expected = (kind(3, backend=on).fit(X, y) for on in (backend, CpuBackend()))
        assert abs(getattr(ours, method)(X + 0.25) - getattr(expected, method)(X + 0.25)).max() == 0
        pickle.dumps(ours)


def test_a_search_is_built_once_and_never_saved(monkeypatch):
    X, y = load_wine(return_X_y=True)
    model = KNeighborsClassifier().fit(X, y)
    size = len(pickle.dumps(model))
    expected = model.predict(X)
    queries = X.copy()
    X[:] = 0
    assert len(pickle.dumps(model)) == size
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(queries), expected)
    monkeypatch.setattr(CpuBackend, "index", None)
    assert_array_equal(model.predict(queries), expected)


def test_a_row_of_zeros_can_be_asked_about_under_cosine():
    model = KNeighborsClassifier(1, metric="cosine").fit([[1, 0], [0, 2]], [0, 1])
    assert_allclose(model.kneighbors([[0, 0], [0, 5]])[0], [[1], [0]])


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_the_graph_agrees_with_scikit_learn(mode):
    X = make_blobs(80, 3, random_state=0)[0]
    ours, theirs = KNeighborsTransformer(mode=mode), peers.KNeighborsTransformer(mode=mode)
    assert_same_graph(ours.fit_transform(sparse.csr_array(X)), theirs.fit_transform(X))
    assert_same_graph(ours.transform(X + 1), theirs.transform(X + 1))
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@pytest.mark.parametrize("seed", range(12))
def test_fit_transform_is_fit_and_then_transform_even_among_copies(seed):
    X = awkward(seed)[0] // 2
    for k in 1, len(X) - 2, len(X) - 1:
        graph = KNeighborsTransformer(max(k, 1))
        assert_same_graph(graph.fit_transform(X), graph.transform(X))


def test_the_graph_feeds_dbscan_isomap_and_tsne():
    X = make_blobs(120, 5, centers=3, cluster_std=3, center_box=(-4, 4), random_state=0)[0]

    def piped(k, last):
        return make_pipeline(KNeighborsTransformer(k), last.set_params(metric="precomputed"))

    assert_array_equal(piped(40, DBSCAN(3.5)).fit_predict(X), DBSCAN(3.5).fit_predict(X))
    ours, theirs = piped(10, Isomap(n_neighbors=10)), Isomap(n_neighbors=10)
    assert_allclose(abs(ours.fit_transform(X)), abs(theirs.fit_transform(X)), atol=1e-6)
    spots = piped(32, TSNE(perplexity=10, init="random", random_state=0)).fit_transform(X)
    assert trustworthiness(X, spots) > 0.9


@pytest.mark.parametrize(
    ("settings", "X", "cause"),
    [
        ({"n_neighbors": 0}, [[0], [1]], "n_neighbors must be"),
        ({"n_neighbors": 3}, [[0], [1]], "only 2 to choose from"),
        ({"p": 3}, [[0], [1]], "p must be one of 1, 2"),
        ({"metric": "hamming"}, [[0], [1]], "metric must be one of"),
        ({"weights": np.exp}, [[0], [1]], "weights must be one of"),
        ({}, [[0], [np.nan]], "NaN, first in row 1"),
        ({}, pd.DataFrame({"town": ["a", "b"]}), "could not convert"),
    ],
)
def test_bad_input_is_named(settings, X, cause):
    with pytest.raises(ValueError, match=cause):
        KNeighborsClassifier(**settings).fit(X, [0, 1]).predict(X)
