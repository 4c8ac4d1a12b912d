import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpucx.backends import CpuBackend
from gpucx.selection import MAPRelief, ParzenRelief, Relief, ReliefF
from tests.selection import oracles
from tests.selection.tables import awkward

pytestmark = pytest.mark.filterwarnings("ignore::gpucx.selection.NoRelevantFeatureWarning")
family = pytest.mark.parametrize("selector", [Relief, ReliefF, MAPRelief, ParzenRelief])


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        (Relief(), [0.46, -0.32]),
        (ReliefF(n_neighbors=2), [0.55, -0.31]),
        (MAPRelief(n_neighbors=2), [0.545833, -0.333333]),
        (ParzenRelief(bandwidth=0.5), [0.513978, -0.378737]),
    ],
)
def test_reference_weights(selector, expected):
    selector.fit([[0, 0], [0.1, 1], [0.3, 0.4], [0.8, 0.1], [1, 0.8]], [0, 0, 0, 1, 1])
    assert_allclose(selector.feature_importances_, expected, atol=5e-7)
    assert selector.get_support().tolist() == [True, False]


@family
@pytest.mark.parametrize("seed", range(12))
def test_weights_equal_brute_force(selector, seed):
    X, frame, y, nominal = awkward(seed)
    expected = oracles.relief(selector.__name__, X, y, nominal)
    assert_allclose(selector().fit(frame, y).feature_importances_, expected, atol=1e-10)


@pytest.mark.parametrize("selector", [Relief, ReliefF, ParzenRelief])
def test_every_backend_equals_brute_force(selector, backend):
    X, frame, y, nominal = awkward(1, rows=40)
    fitted = selector(backend=backend).fit(frame, y)
    expected = oracles.relief(selector.__name__, X, y, nominal)
    assert_allclose(fitted.feature_importances_, expected, atol=1e-10)
    assert fitted.backend_ == backend.name


@family
@pytest.mark.parametrize("columns", [3, 12, 40])
def test_ties_are_shared_in_any_row_order_and_budget(selector, columns):
    rng = np.random.default_rng(columns)
    X = 1.0 * (rng.random((300, columns)) < 2 / columns)
    y = rng.integers(0, 3, 300)
    expected = oracles.relief(selector.__name__, X, y)
    shuffle = rng.permutation(300)
    tight = selector(backend=CpuBackend(threads=2, memory_budget=2**20))
    assert_allclose(tight.fit(X[shuffle], -y[shuffle]).feature_importances_, expected, atol=1e-10)


@pytest.mark.parametrize("k", [1, 3, 10**9])
def test_any_number_of_neighbours(k):
    X, frame, y, nominal = awkward(2)
    actual = ReliefF(n_neighbors=k).fit(frame, y).feature_importances_
    assert_allclose(actual, oracles.relief("ReliefF", X, y, nominal, k=k), atol=1e-10)


def test_a_narrow_window_is_relief():
    _, frame, y, _ = awkward(3)
    narrow = ParzenRelief(bandwidth=1e-200).fit(frame, y).feature_importances_
    assert_allclose(narrow, Relief().fit(frame, y).feature_importances_, atol=1e-10)


@family
def test_an_interaction_is_found(selector):
    X = np.random.default_rng(0).normal(size=(400, 12))
    assert sorted(selector(2).fit(X, X[:, 3] * X[:, 8] > 0).selected_) == [3, 8]


@family
def test_copies_of_a_column_tie_to_the_first(selector):
    X = np.random.default_rng(0).normal(size=(99, 3))[:, [0, 1, 2] + [1] * 8]
    assert selector(9).fit(X, X[:, 1] > 0).selected_.tolist() == [1, *range(3, 11)]
