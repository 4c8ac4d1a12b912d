"""What every filter promises, whatever its rule."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils import estimator_checks

from gpucx import filters
from gpucx.auditing import AuditFilter
from gpucx.backends import CpuBackend
from gpucx.filters import ENN, FILTERS, ClassKeptWarning
from tests.filters.tables import awkward, planted, removed

pytestmark = pytest.mark.filterwarnings("ignore::gpucx.filters.ClassKeptWarning")


@pytest.fixture(params=[*FILTERS.values(), AuditFilter], ids=lambda kind: kind.__name__)
def kind(request):
    return request.param


def test_all_fifteen_are_listed():
    assert len(FILTERS) == 15
    assert all(getattr(filters, name) is kind for name, kind in FILTERS.items())


@estimator_checks.parametrize_with_checks([kind() for kind in [*FILTERS.values(), AuditFilter]])
def test_scikit_learn_conventions(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # without it, one check skips
    check(estimator)


def test_planted_errors_are_ranked_first_and_corrected(kind):
    X, y, truth, flipped = planted()
    fitted = kind().fit(X, y)
    assert roc_auc_score(y != truth, fitted.noise_score_) > 0.95
    assert np.array_equal(fitted.suggested_labels_[flipped], truth[flipped])
    assert fitted.backend_ == "cpu"


def test_the_score_passes_one_half_exactly_where_a_row_is_edited(kind):
    X, y, _, _ = planted(flips=20)
    fitted = kind().fit(X, y)
    edited = sorted([*removed(fitted), *getattr(fitted, "relabeled_indices_", [])])
    assert np.flatnonzero(fitted.noise_score_ > 0.5).tolist() == edited != []
    assert 0 < fitted.noise_score_.min() < fitted.noise_score_.max() < 1


def test_dataframes_keep_their_rows_order_and_types(kind):
    numbers, codes, _, _ = planted()
    index = np.arange(len(codes))[::-1] // 2
    X = pd.DataFrame(numbers, index, ["a", "b", "c"]).assign(town=list("pqr") * 40, zero=0)
    X.iloc[3, 0], X.iloc[4, 3] = np.nan, None
    y = pd.Series(pd.Categorical.from_codes(codes, ["z", "NA", "a"]), index, name="kind")
    before, fitted = X.copy(), kind()
    with config_context(transform_output="pandas"):
        X_kept, y_kept = fitted.fit_resample(X, y)
    expected = y.copy()
    for row in getattr(fitted, "relabeled_indices_", []):
        expected.iloc[row] = fitted.suggested_labels_[row]
    pd.testing.assert_frame_equal(X, before)
    pd.testing.assert_frame_equal(X_kept, X.iloc[fitted.sample_indices_])
    pd.testing.assert_series_equal(y_kept, expected.iloc[fitted.sample_indices_])
    assert (np.diff(fitted.sample_indices_) > 0).all()
    assert set(fitted.suggested_labels_) == {"z", "NA", "a"}
    assert fitted.feature_names_in_.tolist() == list(X)


def test_other_containers_come_back_as_they_went_in():
    X, y, _, _ = planted()
    kept = ENN().fit(X, y).sample_indices_
    X_kept, y_kept = ENN().fit_resample(X.tolist(), y.tolist())
    assert (X_kept, y_kept) == (X[kept].tolist(), y[kept].tolist())
    assert np.array_equal(ENN().fit_resample(sparse.csr_array(X), y)[0].toarray(), X[kept])
    frozen = np.asfortranarray(X, dtype=np.float32)
    frozen.flags.writeable = False
    assert ENN().fit_resample(frozen, y)[0].dtype == np.float32


def test_read_only_rows_are_used_as_they_are(kind):
    X, y, _, _ = planted()
    expected = kind(scale=None).fit(X, y).noise_score_
    X.flags.writeable = False
    assert np.array_equal(kind(scale=None).fit(X, y).noise_score_, expected)


def test_a_nominal_mismatch_counts_one():
    X = pd.DataFrame({"x": [0, 0.99, 0, 5, 6.01, 5], "c": list("aabccd")})
    fitted = ENN(1, scale=None).fit(X, list("pqrpqr"))
    assert fitted.suggested_labels_[[0, 3]].tolist() == ["q", "r"]


def test_renaming_classes_and_changing_threads_change_nothing(kind):
    names = np.array(["e", "b", "d", "a", "c"])
    for seed in range(4):
        X, y = awkward(seed)
        plain = kind(backend=CpuBackend(threads=1)).fit(X, y)
        renamed = kind(backend=CpuBackend(threads=3)).fit(X, names[y])
        assert np.array_equal(renamed.noise_score_, plain.noise_score_)
        assert np.array_equal(renamed.suggested_labels_, names[plain.suggested_labels_])


@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[0], [1]], [0, 1]),
        ([[0], [1], [2]], [0, 1, 0]),
        (np.ones((20, 2)), np.arange(20) % 2),
        (np.arange(12)[:, None], np.arange(12)),
        (np.eye(6, 40), [0.5, 0.5, 0.5, 1.5, 1.5, 1.5]),
    ],
    ids=["two rows", "three rows", "all equal", "one row a class", "wide"],
)
def test_no_class_is_ever_emptied(kind, X, y):
    fitted = kind()
    assert set(fitted.fit_resample(X, y)[1]) == set(y)
    assert np.isfinite(fitted.noise_score_).all()


def test_a_class_that_would_vanish_is_kept_whole_and_named():
    X, labels = np.c_[[0, 1, 2, 3, 4, 15, 16, 17, 18, 19]], ["rare", *"aaababbb", "rare"]
    with pytest.warns(ClassKeptWarning, match="kept whole: 'rare'") as caught:
        fitted = ENN().fit(X, labels)
    assert caught[0].filename == __file__
    assert removed(fitted) == [4, 5]
    assert fitted.spared_classes_.tolist() == ["rare"]


def test_protected_classes_are_left_alone(kind):
    X, y, _, _ = planted(flips=20)
    y = np.array(["one", "two", "three"])[y]
    fitted = kind(protect="two")
    _, y_kept = fitted.fit_resample(X, y)
    assert (y_kept[y[fitted.sample_indices_] == "two"] == "two").sum() == (y == "two").sum()
    assert not np.array_equal(y_kept, y)


def test_works_in_a_pipeline_under_grid_search(kind):
    X, y, truth, _ = planted(rows=90)
    name = kind.__name__.lower()
    pipeline = make_pipeline(kind(), KNeighborsClassifier(5))
    search = GridSearchCV(pipeline, {f"{name}__scale": ["minmax", None]}, cv=2, error_score="raise")
    fitted = search.fit(X, y).best_estimator_
    assert fitted.score(X, truth) > 0.95
    assert fitted[-1].n_samples_fit_ == len(fitted[0].sample_indices_)
    copy = pickle.loads(pickle.dumps(fitted[0]))
    assert clone(copy).get_params() == fitted[0].get_params()


@pytest.mark.parametrize("name", ["ENN", "RENN", "ENNTh", "RNG", "GE", "CF"])
def test_votes_need_no_table_of_rows_by_classes(name):
    y = np.arange(12_000) // 6
    X = np.column_stack([10.0 * y, np.random.default_rng(0).random(len(y))])
    FILTERS[name](scale=None).fit(X[:60], y[:60])
    tracemalloc.start()
    fitted = FILTERS[name](scale=None).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(fitted.suggested_labels_, y)
    assert peak < len(y) * (y.max() + 1)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("ENN", {"k": 0}, "k must be a whole number of at least 1"),
        ("RENN", {"k": 2.5}, "k must be a whole number"),
        ("ENN", {"scale": "unit"}, "scale must be one of"),
        ("ENN", {"protect": [7]}, "protect must be one of 0, 1, 2, not 7"),
        ("ENNTh", {"threshold": 1}, "threshold must be at least 0 and below 1"),
        ("NCR", {"rare": 7}, "rare must be one of 0, 1, 2, not 7"),
        ("NCR", {"threshold": -1}, "threshold must be a number"),
        ("RNG", {"graph": "delaunay"}, "graph must be one of"),
        ("RNG", {"order": 3}, "order must be one of"),
        ("GE", {"quorum": 6}, "quorum must be a whole number from 1 to 5"),
        ("CF", {"folds": 1}, "folds must be a whole number of at least 2"),
        ("CF", {"estimator": "tree"}, "must be a scikit-learn classifier"),
        ("EF", {"estimators": []}, "estimators must be a list"),
        ("CVCF", {"voting": "all"}, "voting must be one of"),
        ("IPF", {"patience": 0}, "patience must be"),
        ("INFFC", {"tol": np.nan}, "tol must be"),
    ],
)
def test_bad_settings_are_named(name, settings, message):
    with pytest.raises(ValueError, match=message):
        FILTERS[name](**settings).fit(*planted()[:2])


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[0], [np.inf]], [0, 1], "infinity"),
        ([[0], [1]], [0, 0], "only one class"),
        ([[0], [1]], [0, 1, 1], "2 rows but y has 3"),
        (np.zeros((0, 2)), [], "0 sample"),
        (np.eye(30), np.linspace(0, 1, 30), "continuous"),
    ],
)
def test_bad_tables_are_named(X, y, message):
    with pytest.raises(ValueError, match=message):
        ENN().fit(X, y)
