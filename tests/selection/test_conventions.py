import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.utils import estimator_checks

from gpucx.selection import (
    DCBFS,
    SELECTORS,
    BayesErrorSelector,
    MDLDiscretizer,
    NoRelevantFeatureWarning,
    ParzenRelief,
    ReliefF,
)
from tests.selection.tables import awkward, read

pytestmark = pytest.mark.filterwarnings("ignore::gpucx.selection.NoRelevantFeatureWarning")
every_selector = pytest.mark.parametrize("selector", SELECTORS.values())


@estimator_checks.parametrize_with_checks([selector() for selector in SELECTORS.values()])
def test_scikit_learn_conventions(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # without it, one check skips
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("estimator", [*SELECTORS.values(), MDLDiscretizer])
def test_feature_names_and_set_output(estimator):
    for check in (
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
    ):
        check(estimator.__name__, estimator())


@every_selector
def test_the_users_own_columns_come_back(selector):
    _, frame, y, _ = awkward(7)
    frame = frame.assign(label=pd.Categorical(y.astype(str))).set_axis(frame.index[::-1] + 100)
    before = frame.copy()
    fitted = pickle.loads(pickle.dumps(selector(n_features_to_select=3).fit(frame, y)))
    names = fitted.get_feature_names_out()
    assert "label" in names
    assert_frame_equal(fitted.transform(frame), frame[names])
    with sklearn.config_context(transform_output="pandas"):
        assert_frame_equal(selector(n_features_to_select=3).fit_transform(frame, y), frame[names])
    assert_frame_equal(frame, before)
    assert_array_equal(fitted.ranking_[fitted.selected_], [1, 2, 3])


@every_selector
def test_lists_with_text_and_missing_values(selector):
    X = [["a", 1, None], ["a", 2, 0.5], ["b", 1, 0.5], ["b", 2, None]] * 3
    assert selector(n_features_to_select=1).fit(X, [0, 0, 1, 1] * 3).selected_.tolist() == [0]
    kept = selector(n_features_to_select=2).fit(X, [0, 0, 1, 1] * 3)
    assert kept.transform([["z", 1, 1]]).tolist() == [["z", 1]]


@every_selector
def test_sparse_word_counts_equal_dense(selector, shared):
    X, y = (part.to_numpy()[::16] for part in read(shared, "pcmac.csv.gz"))
    X = X[:, :60] if selector is BayesErrorSelector else X
    dense = selector(n_features_to_select=3).fit(X, y)
    actual = selector(n_features_to_select=3).fit(sparse.csr_array(X), y)
    assert_array_equal(actual.feature_importances_, dense.feature_importances_)
    assert_array_equal(actual.transform(sparse.csr_array(X)).toarray(), dense.transform(X))


@pytest.mark.parametrize("selector", [ReliefF, BayesErrorSelector])
def test_a_sparse_matrix_that_cannot_fit_is_refused(selector):
    with pytest.raises(MemoryError, match="sparse"):
        selector().fit(sparse.csr_array((10**6, 10**7)), np.arange(10**6) % 2)


@every_selector
@pytest.mark.parametrize("scale", [1e-150, 1e145])
def test_magnitude_does_not_matter(selector, scale):
    X, _, y, _ = awkward(3)
    expected = selector().fit(X, y).feature_importances_
    assert_allclose(selector().fit(X * scale, y).feature_importances_, expected, atol=1e-10)


@every_selector
def test_equal_rows_keep_the_first_column_with_a_warning(selector):
    with pytest.warns(NoRelevantFeatureWarning):
        fitted = selector().fit(np.ones((8, 3)), np.arange(8) % 2)
    assert fitted.selected_.tolist() == [0]
    assert fitted.feature_importances_.tolist() == [0, 0, 0]


@every_selector
def test_one_row_a_class(selector):
    fitted = selector(n_features_to_select=0.5).fit(
        np.random.default_rng(0).random((30, 4)), np.arange(30)
    )
    assert len(fitted.selected_) == 2
    assert np.isfinite(fitted.feature_importances_).all()


@pytest.mark.parametrize(
    ("selector", "cause"),
    [
        (DCBFS(tree="literal"), "tree must be one of"),
        (DCBFS(threshold=-0.1), "threshold must be"),
        (DCBFS(threshold=np.nan), "threshold must be"),
        (DCBFS(n_features_to_select=4), "n_features_to_select .* from 1 to 3"),
        (ReliefF(0), "n_features_to_select"),
        (ReliefF(1.5), "n_features_to_select"),
        (ReliefF(n_neighbors=0), "n_neighbors"),
        (ParzenRelief(bandwidth=0), "bandwidth"),
        (BayesErrorSelector(method="kde"), "method must be one of"),
        (BayesErrorSelector(n_neighbors=3), "n_neighbors has no meaning"),
        (BayesErrorSelector(method="knn", n_neighbors=6), "n_neighbors .* from 1 to 5"),
        (BayesErrorSelector(max_samples=1), "max_samples"),
    ],
)
def test_bad_parameters_are_named(selector, cause):
    with pytest.raises(ValueError, match=cause):
        selector.fit(np.arange(18).reshape(6, 3), [0, 0, 0, 1, 1, 1])


@every_selector
@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        ([[0], [np.inf]], [0, 1], "infinity"),
        ([[0], [1]], [0, 0], "one class"),
        ([[0], [1]], [0, 1, 0], "2 rows but y has 3"),
        (np.ones((9, 1)), np.arange(9) / 10, "continuous"),
    ],
)
def test_bad_data_is_named(selector, X, y, cause):
    with pytest.raises(ValueError, match=cause):
        selector().fit(X, y)


@pytest.mark.parametrize("estimator", [DCBFS, MDLDiscretizer])
def test_device_arrays_stay_on_the_device(estimator, cuda):
    X, _, y, _ = awkward(3)
    with cuda.active():
        actual = estimator(backend="cpu").fit_transform(cuda.asarray(X), cuda.asarray(y))
        assert_array_equal(actual.get(), estimator().fit_transform(X, y))
