import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import svm as libsvm
from sklearn.datasets import load_digits, load_wine, make_moons
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpucx.svm import TunedSVC
from gpucx.svm.tuning.criteria import CRITERIA
from gpucx.svm.tuning.families import FAMILIES
from gpucx.svm.tuning.search import Objective
from tests.svm import oracles

X, y = oracles.overlapping(150, classes=3)


def learned_kernel(svm, A, B):
    A, B, best = svm.encoder_.transform(A), svm.encoder_.transform(B), svm.best_params_
    if svm.kernel != "mixture":
        return oracles.grpf(A, B, best["d"], best["r"], best["sigma"])
    terms = zip(best["weight"], best["r"], best["sigma"], strict=True)
    return sum(weight * oracles.grpf(A, B, 0, r, sigma) for weight, r, sigma in terms)


def expected_failures(estimator):
    reason = "the search leaves a row of weight 2 out whole, but two copies one at a time"
    return dict.fromkeys(oracles.WEIGHT_EQUIVALENCE_CHECKS, reason)


@parametrize_with_checks([TunedSVC()], expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # or the array API check skips itself
    check(estimator)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("kernel", FAMILIES)
def test_refits_on_every_row_with_the_loss_that_was_tuned(kernel, criterion):
    rows, labels = make_moons(300, noise=0.25, random_state=0)
    weights = np.random.default_rng(0).uniform(0.5, 3, 300)
    svm = TunedSVC(kernel, criterion, max_samples=100).fit(rows, labels, weights)
    K, costs = learned_kernel(svm, rows, rows), svm.best_params_["C"] * weights / weights.mean()
    peer = libsvm.SVC(kernel="precomputed", tol=1e-6)
    if criterion == "cv":
        peer.fit(K, labels, costs)
    else:
        peer.set_params(C=1e12).fit(K + np.diag(1 / costs), labels)
    assert_allclose(svm.decision_function(rows), peer.decision_function(K), atol=2e-2)
    assert svm.score(rows, labels) > 0.9
    criteria = [point["criterion"] for point in svm.search_path_]
    assert min(criteria) < criteria[0]


def test_path_starts_at_the_defaults_and_holds_the_result():
    svm = TunedSVC().fit(*load_wine(return_X_y=True))
    path = pd.DataFrame(json.loads(json.dumps(svm.search_path_)))
    assert path.loc[0, ["C", "d", "r"]].tolist() == [1, 1, 1.5]
    assert (path.d % 1).any()
    assert isinstance(svm.best_params_["d"], int)
    best = path.loc[path.criterion[path.d == svm.best_params_["d"]].idxmin()]
    assert best.drop("criterion").to_dict() == svm.best_params_


def test_rbf_stays_gaussian_and_a_mixture_is_convex():
    assert {(p["d"], p["r"]) for p in TunedSVC("rbf").fit(X, y).search_path_} == {(0, 2)}
    weights = np.array(TunedSVC("mixture").fit(X, y).best_params_["weight"])
    assert 0 < weights.min() < weights.max() / 1.1
    assert weights.sum() == pytest.approx(1)


def test_same_model_on_every_backend(backend):
    ours, reference = (TunedSVC(backend=b).fit(X[:30], y[:30]) for b in (backend, "cpu"))
    assert ours.backend_ == backend.name
    assert ours.best_params_ == pytest.approx(reference.best_params_, rel=1e-6)
    assert_allclose(ours.decision_function(X[:9]), reference.decision_function(X[:9]), atol=1e-2)


def test_digits():
    rows, labels = load_digits(return_X_y=True)
    assert TunedSVC().fit(rows[::2], labels[::2]).score(rows[1::2], labels[1::2]) > 0.97


@pytest.mark.parametrize(
    ("kernel", "criterion"), [("grpf", "span"), ("rbf", "span"), ("rbf", "cv")]
)
def test_finds_the_narrow_kernel_that_a_chequerboard_needs(kernel, criterion):
    rows = np.random.default_rng(0).random((1000, 2))
    labels = (8 * rows).astype(int).sum(axis=1) % 2
    svm = TunedSVC(kernel, criterion).fit(rows[:600], labels[:600])
    assert svm.score(rows[600:], labels[600:]) > 0.75


def test_units_and_class_names_change_nothing():
    plain = TunedSVC(max_samples=60).fit(X, y)
    units = 10.0 ** np.array([-140, -3, 0, 5, 70, 140])
    changed = TunedSVC(max_samples=60).fit(X * units, np.array(["z", "a", "m"])[y])
    assert changed.best_params_ == pytest.approx(plain.best_params_, rel=1e-6)


def test_weights_are_relative_and_0_leaves_a_row_out():
    kept = np.arange(len(y)) % 4 > 0
    weighted = TunedSVC().fit(np.where(kept[:, None], X, 1e3), y, 7.0 * kept)
    dropped = TunedSVC().fit(X[kept], y[kept])
    assert weighted.best_params_ == pytest.approx(dropped.best_params_)
    assert_array_equal(weighted.predict(X), dropped.predict(X))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("criterion", CRITERIA)
def test_vanishing_weights_do_no_harm(criterion):
    rows, labels = oracles.clusters(3, 30)
    weights = np.where(np.arange(90) < 45, 1, np.logspace(0, -320, 90))
    assert TunedSVC(criterion=criterion).fit(rows, labels, weights).score(rows, labels) == 1


def test_class_weights_move_the_boundary():
    rng = np.random.default_rng(0)
    labels = rng.random(1500) < 0.08
    rows = rng.normal(size=(1500, 2)) + labels[:, None]
    plain, balanced = (
        balanced_accuracy_score(labels[300:], svm.fit(rows[:300], labels[:300]).predict(rows[300:]))
        for svm in (TunedSVC(), TunedSVC(class_weight="balanced"))
    )
    assert balanced > max(0.7, plain + 0.1)


def test_a_class_too_rare_for_a_proportional_sample_is_still_learned():
    rng = np.random.default_rng(0)
    labels = np.arange(4000) % 200 == 0
    rows = rng.normal(size=(4000, 3))
    rows[labels] = 0.2 * rows[labels] + 2.2
    svm = TunedSVC(max_samples=100).fit(rows, labels)
    assert balanced_accuracy_score(labels, svm.predict(rows)) > 0.95


def test_copies_of_rows_do_not_teach_it_to_memorise():
    rows, labels = oracles.overlapping(700, classes=3)
    once, thrice = (
        TunedSVC().fit(rows[chosen], labels[chosen]).score(rows, labels)
        for chosen in (np.arange(100), np.tile(np.arange(100), 3))
    )
    assert thrice > once - 0.04


def test_an_oversampled_class_is_not_memorised():
    rows, labels = oracles.overlapping(1000)
    common, rare = np.flatnonzero(labels == 0)[:200], np.flatnonzero(labels == 1)[:40]
    chosen = np.concatenate([common, np.tile(rare, 5)])
    svm = TunedSVC().fit(rows[chosen], labels[chosen])
    assert np.delete(svm.predict(rows) == labels, chosen).mean() > 0.65


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        ([[0], [1]], [0, 1]),
        ([[0], [1], [2]], ["a", "b", "c"]),
        ([[0], [0.1], [3], [3.1]], [0, 0, 1, 1]),
        ([[0], [0.1], [3], [3.1], [9]], [0, 0, 1, 1, 2]),
        ([[0, 5]] * 4 + [[1, 5]] * 3, [0] * 4 + [1] * 3),
        ([[0, 0], [1, 1], [0, 1], [1, 0]] * 9, [0, 0, 1, 1] * 9),
    ],
)
def test_tiny_problems_are_learned(rows, labels, criterion):
    assert TunedSVC(criterion=criterion).fit(rows, labels).predict(rows).tolist() == labels


@pytest.mark.parametrize("criterion", CRITERIA)
def test_equal_rows_give_the_majority(criterion):
    svm = TunedSVC(criterion=criterion).fit(np.ones((7, 2)), [0, 1, 1, 1, 0, 1, 1])
    assert svm.predict([[1, 1]]) == [1]


def test_hundreds_of_classes():
    rows, labels = oracles.clusters(200, 5)
    svm = TunedSVC().fit(rows[:900], labels[:900])
    assert svm.score(rows[900:], labels[900:]) > 0.98


def test_nominal_columns_and_missing_cells():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"hue": rng.choice(["r", "g", "b"], 120), "size": rng.normal(size=120)})
    labels = (frame.hue == "g") ^ (frame["size"] > 0)
    frame.loc[:2, "size"] = None
    svm = TunedSVC().fit(frame, labels)
    assert svm.score(frame, labels) > 0.93
    assert (svm.n_features_in_, list(svm.feature_names_in_)) == (2, ["hue", "size"])


def test_the_search_steps_back_from_an_indefinite_kernel(monkeypatch):
    evaluate, refused = Objective.__call__, []

    def only_small_C(objective, point):
        if point[-1] > 1:
            refused.append(point)
            raise np.linalg.LinAlgError
        return evaluate(objective, point)

    monkeypatch.setattr(Objective, "__call__", only_small_C)
    svm = TunedSVC().fit(*load_wine(return_X_y=True))
    assert refused
    assert 1 < svm.best_params_["C"] <= np.e


@pytest.mark.parametrize(
    "options",
    [{"kernel": "linear"}, {"criterion": "loo"}, {"max_samples": 3}, {"max_samples": 10**6}],
)
def test_names_a_bad_option(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        TunedSVC(**options).fit(X, y)


def test_probabilities_are_near_the_true_ones_and_serve_scikit_learn():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3000, 3))
    true = expit(2.5 * rows[:, 0] * np.sign(rows[:, 1] + 1))
    labels = np.where(rng.random(3000) < true, "yes", "no")
    svm = TunedSVC().fit(rows[:1000], labels[:1000])
    found = svm.predict_proba(rows[1000:])
    assert abs(found[:, 1] - true[1000:]).mean() < 0.08
    assert np.array_equal(svm.classes_[found.argmax(axis=1)], svm.predict(rows[1000:]))
    losses = cross_val_score(TunedSVC(), rows[:300], labels[:300], cv=2, scoring="neg_log_loss")
    assert -losses.mean() < np.log(2)


@pytest.mark.parametrize(("values", "width"), [(16, 2), (100, 3)])
def test_exact_values_are_encoded_only_if_there_are_many(values, width):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(values, size=3000), rng.normal(size=3000)]
    y = rng.normal(size=values)[X[:, 0].astype(int)] > X[:, 1] / 4
    svm = TunedSVC().fit(X[:2000], y[:2000])
    assert svm.encoder_.transform(X[:1]).shape[1] == width
    assert svm.score(X[2000:], y[2000:]) > 0.9
