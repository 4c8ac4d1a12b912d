import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm as libsvm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpucx.backends import CpuBackend
from gpucx.svm import SVC
from gpucx.svm.settings import SolverSettings, SvmSettings
from tests.svm import oracles

GRPF = {"d": 2, "r": 1.3, "sigma": 1.5}
X, y = oracles.overlapping(120, classes=3)


def grpf(A, B):
    return oracles.grpf(A, B, **GRPF)


def assert_same_machines(ours, theirs, rows, new):
    assert_allclose(ours.decision_function(new), theirs.decision_function(new), atol=1e-3)
    assert_array_equal(ours.predict(new), theirs.predict(new))
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-3)
    assert_allclose(*(oracles.coefficients_by_row(m, rows) for m in (ours, theirs)), atol=1e-2)


def expected_failures(estimator):
    reason = "weighted and repeated rows agree to the solver's tolerance, and the check wants 1e-7"
    strict = estimator.tol < 1e-7 or estimator.kernel == "precomputed"
    return {} if strict else dict.fromkeys(oracles.WEIGHT_EQUIVALENCE_CHECKS, reason)


@parametrize_with_checks(
    [SVC(), SVC(tol=1e-10), SVC(kernel="precomputed")], expected_failed_checks=expected_failures
)
def test_scikit_learn_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # or the array API check skips itself
    check(estimator)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kernel", ["grpf", "rbf", "linear", "precomputed"])
@pytest.mark.parametrize("shape", ["ovr", "ovo"])
def test_has_libsvms_layout_and_signs(kernel, classes, shape):
    rows, labels = oracles.overlapping(200, classes)
    (train, new), labels = np.split(rows, [150]), np.array(list("dbca"))[labels[:150]]
    if kernel == "precomputed":
        train, new = grpf(train, train), grpf(new, train)
    options = {"C": 2.0, "tol": 1e-7, "decision_function_shape": shape}
    ours = SVC(kernel=kernel, **GRPF, **options).fit(train, labels)
    theirs = libsvm.SVC(kernel=grpf if kernel == "grpf" else kernel, **options).fit(train, labels)
    assert_same_machines(ours, theirs, 150, new)
    for name in ("classes_", "support_", "n_support_", "class_weight_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name))
    vectors = train[theirs.support_] if kernel == "grpf" else theirs.support_vectors_
    assert_array_equal(ours.support_vectors_, vectors)
    assert hasattr(ours, "coef_") == (kernel == "linear")
    if kernel == "linear":
        assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)


@pytest.mark.parametrize("kernel", ["grpf", "precomputed"])
def test_agrees_with_libsvm_on_every_backend(backend, kernel):
    rows = X[:40] if kernel == "grpf" else grpf(X[:40], X[:40])
    ours = SVC(kernel=kernel, **GRPF, tol=1e-5, backend=backend).fit(rows, y[:40])
    theirs = libsvm.SVC(kernel=grpf if kernel == "grpf" else kernel, tol=1e-5).fit(rows, y[:40])
    assert_same_machines(ours, theirs, 40, rows[:9])
    assert ours.backend_ == backend.name
    on_a_laptop = pickle.loads(pickle.dumps(ours.set_params(backend="cpu")))
    assert_array_equal(on_a_laptop.predict(rows), theirs.predict(rows))


@pytest.mark.parametrize("C", [0.01, 1, 100, 1e5])
@pytest.mark.parametrize("kernel", ["grpf", "rbf"])
def test_reaches_libsvms_dual_objective(kernel, C):
    rows, labels = oracles.overlapping(500)
    K = grpf(rows, rows) if kernel == "grpf" else oracles.grpf(rows, rows, 0, 2, 5**0.5)
    ours = SVC(C, kernel, **GRPF, gamma=0.1).fit(rows, labels)
    theirs = libsvm.SVC(C=C, kernel="precomputed", tol=1e-6).fit(K, labels)
    assert oracles.dual_objective(ours, K) == pytest.approx(oracles.dual_objective(theirs, K), 1e-5)


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 5, 2: 0.3}])
@pytest.mark.parametrize("gamma", ["scale", "auto", 0.4])
def test_honours_weights_with_several_classes(class_weight, gamma):
    weights = np.random.default_rng(0).uniform(0.1, 4, 100)
    options = {"kernel": "rbf", "gamma": gamma, "class_weight": class_weight, "tol": 1e-7}
    ours, theirs = (make(**options).fit(X[:100], y[:100], weights) for make in (SVC, libsvm.SVC))
    assert_same_machines(ours, theirs, 100, X[100:])


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("shift", [0, 30])
def test_pairs_of_wide_classes_share_their_kernel_values(kernel, shift):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.arange(5).repeat([40, 55, 70, 85, 100]))
    rows = (rng.normal(size=(350, 100)) + 2 * np.eye(100)[labels]) / 10
    rows[labels == 0] += shift * (kernel == "rbf")  # far from the common centre
    options = {"kernel": kernel, "gamma": 0.5, "tol": 1e-7, "decision_function_shape": "ovo"}
    ours, theirs = (own(**options).fit(rows, labels) for own in (SVC, libsvm.SVC))
    assert_same_machines(ours, theirs, 350, rows[::7])


def test_a_row_of_weight_0_is_left_out_and_keeps_its_number():
    kept = np.flatnonzero(np.arange(len(y)) % 3)
    weighted = SVC().fit(X, y, np.isin(np.arange(len(y)), kept))
    dropped = SVC().fit(X[kept], y[kept])
    assert_array_equal(weighted.support_, kept[dropped.support_])
    assert_allclose(weighted.decision_function(X), dropped.decision_function(X), atol=1e-2)


@pytest.mark.parametrize("absent", [0, 1, 2])
def test_a_class_of_weight_0_is_never_predicted(absent):
    weighted = SVC(class_weight={absent: 0}).fit(X, y)
    assert weighted.n_support_[absent] == 0
    assert_array_equal(weighted.predict(X), SVC().fit(X[y != absent], y[y != absent]).predict(X))


def test_breaks_ties_like_scikit_learn():
    rows, labels = oracles.overlapping(200, classes=6)
    found = {}
    for break_ties in (False, True):
        options = {"kernel": "linear", "break_ties": break_ties, "tol": 1e-7}
        ours, theirs = (make(**options).fit(rows, labels) for make in (SVC, libsvm.SVC))
        found[break_ties] = ours.predict(rows)
        assert_array_equal(found[break_ties], theirs.predict(rows))
    assert (found[False] != found[True]).any()


def test_precomputed_kernel_under_cross_validation():
    scores = cross_val_score(SVC(kernel="precomputed"), grpf(X, X), y)
    assert_array_equal(scores, cross_val_score(SVC(**GRPF), X, y))


def test_probabilities_through_calibration():
    ours, theirs = (
        CalibratedClassifierCV(make(kernel="rbf", tol=1e-6), cv=3).fit(X, y).predict_proba(X)
        for make in (SVC, libsvm.SVC)
    )
    assert_allclose(ours, theirs, atol=1e-3)


@pytest.mark.parametrize(("scale", "offset"), [(1e-140, 0), (1e140, 0), (1, [1e6, 0, 0, 0])])
def test_defaults_suit_data_of_any_scale(scale, offset):
    rows, labels = load_iris(return_X_y=True)
    plain, moved = SVC().fit(rows, labels), SVC().fit(rows * scale + offset, labels)
    assert plain.score(rows, labels) > 0.97
    assert_array_equal(moved.predict(rows * scale + offset), plain.predict(rows))


def test_hundreds_of_classes_in_several_batches():
    class InSmallBatches(SVC):
        settings = SvmSettings(solver=SolverSettings(max_batch_variables=50_000))

    rows, labels = oracles.clusters(200, 3)
    options = {"kernel": "rbf", "decision_function_shape": "ovo", "tol": 1e-6}
    ours, theirs = (make(**options).fit(rows, labels) for make in (InSmallBatches, libsvm.SVC))
    assert_allclose(ours.decision_function(rows[:9]), theirs.decision_function(rows[:9]), atol=1e-3)
    assert_array_equal(ours.predict(rows), labels)


def test_tiles_and_threads_change_nothing():
    svm = SVC().fit(X, y)
    expected = svm.decision_function(X)
    many = np.tile(X, (400, 1))
    assert_allclose(svm.decision_function(many), np.tile(expected, (400, 1)), atol=1e-10)
    svm.set_params(backend=CpuBackend(threads=1, memory_budget=10_000))
    assert_allclose(svm.decision_function(X), expected, atol=1e-10)


def test_equal_rows_give_the_majority():
    assert SVC().fit(np.ones((5, 2)), [0, 1, 1, 1, 0]).predict([[1, 1]]) == [1]


def test_a_tolerance_that_needs_no_support_vectors():
    assert SVC(tol=10).fit(X, y).predict(X).shape == y.shape


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda rows: rows.astype(np.int16),
        lambda rows: rows.astype(np.float32),
        lambda rows: np.repeat(rows, 2, axis=1)[:, ::2],
        np.ndarray.tolist,
        pd.DataFrame,
        sparse.csr_array,
    ],
)
def test_any_container_gives_the_same_model(convert):
    whole = (10 * X).round()
    whole.flags.writeable = False
    expected = SVC().fit(whole, y).decision_function(whole)
    assert_array_equal(SVC().fit(convert(whole), y).decision_function(convert(whole)), expected)


def test_checks_feature_names():
    frame = pd.DataFrame(X, columns=list("abcdef"))
    svm = SVC().fit(frame, y)
    assert list(svm.feature_names_in_) == list("abcdef")
    with pytest.raises(ValueError, match="feature names"):
        svm.predict(frame.iloc[:, ::-1])


def test_warns_when_stopped_early():
    with pytest.warns(ConvergenceWarning):
        SVC(max_iter=2).fit(X, y)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, (np.where(X > 3, np.inf, X), y), "infinity"),
        ({}, (np.where(X > 3, np.nan, X), y), "NaN"),
        ({}, (X * 1e200, y), "magnitude"),
        ({}, (X[:0], y[:0]), "0 sample"),
        ({}, (X, y[1:]), "120 rows but y has 119"),
        ({}, (X, 0 * y), "one class"),
        ({}, (X, X[:, 0]), "continuous"),
        ({}, (np.ones((1001, 1)), pd.Categorical(range(1001))), "1,001 classes"),
        ({}, (X, y, -np.ones(120)), "sample_weight must hold"),
        ({}, (X, y, np.ones(3)), "sample_weight must have shape"),
        ({}, (X, y, y == 1), "weights are zero"),
        ({"class_weight": {0: -1}}, (X, y), "class_weight must hold"),
        ({"kernel": "precomputed"}, (X, y), "square"),
        ({"kernel": "poly"}, (X, y), "kernel must be"),
        ({"C": 0}, (X, y), "C must be"),
        ({"C": 1e300}, (X, y), "C must be"),
        ({}, (X, y, np.full(120, 1e300)), "sample_weight must hold"),
        ({"tol": 0}, (X, y), "tol must be"),
        ({"max_iter": 0}, (X, y), "max_iter must be"),
        ({"r": 2.5}, (X, y), "r must be"),
        ({"d": 0.5}, (X, y), "d must be"),
        ({"sigma": "auto"}, (X, y), "sigma must be"),
        ({"kernel": "rbf", "gamma": -1}, (X, y), "gamma must be"),
        ({"decision_function_shape": "ova"}, (X, y), "decision_function_shape must be"),
    ],
)
def test_names_the_cause_of_bad_input(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        SVC(**options).fit(*arguments)


def test_refuses_a_test_kernel_of_the_wrong_shape():
    svm = SVC(kernel="precomputed").fit(grpf(X, X), y)
    with pytest.raises(ValueError, match="a column for each training row"):
        svm.predict(grpf(X, X[:10]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gamma": 0.1}, "kernel='grpf' ignores gamma: use kernel='rbf'"),
        ({"kernel": "rbf", "d": 2, "sigma": 3.0}, "kernel='rbf' ignores d, sigma"),
        ({"kernel": "linear", "gamma": "auto"}, "kernel='linear' ignores gamma"),
    ],
)
def test_a_parameter_that_the_kernel_ignores_is_named(settings, message):
    with pytest.warns(UserWarning, match=message):
        SVC(**settings).fit([[0], [1]], [0, 1])
