import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from gpucx.backends import CpuBackend
from gpucx.selection import BayesErrorSelector, bayes_error
from tests.selection.oracles import bayes_estimates
from tests.selection.tables import awkward

methods = pytest.mark.parametrize(("method", "k"), [("parzen", None), ("knn", 4)])


@methods
@pytest.mark.parametrize("seed", range(8))
def test_estimates_equal_brute_force(method, k, seed):
    X, frame, y, nominal = awkward(seed)
    for estimate, expected in bayes_estimates(X, y, nominal, k).items():
        actual = bayes_error(frame, y, method=method, n_neighbors=k, estimate=estimate)
        assert actual == pytest.approx(expected, abs=1e-9)


@methods
def test_every_backend_equals_brute_force(method, k, backend):
    X, frame, y, nominal = awkward(1, rows=40)
    actual = bayes_error(frame, y, method=method, n_neighbors=k, estimate="soft", backend=backend)
    assert actual == pytest.approx(bayes_estimates(X, y, nominal, k)["soft"], abs=1e-9)


@pytest.mark.parametrize("method", ["parzen", "knn"])
def test_two_gaussians_give_their_true_error(method):
    y = np.arange(3000) % 2
    X = np.random.default_rng(1).normal(size=(3000, 1)) + 2 * y[:, None]
    assert bayes_error(X, y, method=method) == pytest.approx(norm.cdf(-1), abs=0.015)


def test_constant_columns_and_the_budget_change_nothing():
    X, _, y, _ = awkward(3, rows=300)
    padded = np.column_stack([X, np.ones(300)])
    tight = CpuBackend(threads=2, memory_budget=2**20)
    actual = bayes_error(padded, y, estimate="soft", backend=tight)
    assert actual == pytest.approx(bayes_error(X, y, estimate="soft"), abs=1e-10)


@pytest.mark.parametrize("method", ["parzen", "knn"])
def test_equal_rows_leave_only_the_majority_guess(method):
    assert bayes_error(np.ones((10, 2)), [0] * 7 + [1] * 3, method=method) == 0.3


@methods
@pytest.mark.parametrize("seed", [3, 7, 10])
def test_selection_is_greedy_on_the_soft_estimate(method, k, seed):
    X, frame, y, nominal = awkward(seed)
    selector = BayesErrorSelector(1.0, method=method, n_neighbors=k).fit(frame, y)

    def estimates(columns):
        nominal_indices = [i for i, column in enumerate(columns) if column in nominal]
        return bayes_estimates(X[:, columns], y, nominal_indices, k)

    chosen = []
    errors = []
    for _ in range(X.shape[1]):
        left = set(range(X.shape[1])) - set(chosen)
        error, column = min((round(estimates([*chosen, c])["soft"], 12), c) for c in left)
        chosen.append(column)
        errors.append(error)
    assert selector.selected_.tolist() == chosen
    assert_allclose(selector.errors_, errors, atol=1e-9)
    assert_allclose(selector.feature_importances_[chosen[1:]], -np.diff(errors), atol=1e-9)
    assert selector.bayes_error_ == pytest.approx(estimates(chosen)["counting"])


@pytest.mark.parametrize("method", ["parzen", "knn"])
def test_the_search_stops_by_itself_and_skips_constants(method):
    X = np.random.default_rng(0).normal(size=(2000, 6))
    X[:, 0] = 1
    y = 2 * X[:, 4] + X[:, 2] > 0
    selector = BayesErrorSelector(method=method, max_samples=400).fit(X, y)
    assert selector.selected_.tolist() == [4, 2]
    assert selector.ranking_[0] == 6
