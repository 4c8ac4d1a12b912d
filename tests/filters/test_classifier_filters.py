import json

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from gpucx.backends import CpuBackend
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.data.sampling import Split, stratified_folds
from gpucx.data.table import Table
from gpucx.filters import CF, CVCF, EF, FILTERS, INFFC, IPF
from gpucx.filters.learners import C45, LinearDiscriminant
from gpucx.geometry.space import Space
from tests.filters import oracles
from tests.filters.tables import awkward, planted, reference, removed

pytestmark = pytest.mark.filterwarnings("ignore::gpucx.filters.ClassKeptWarning")


@pytest.fixture(scope="module")
def overlapping():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=200)
    return rng.normal(size=(200, 4)) + 1.2 * np.eye(4)[y], y


def predicted(learner, X, y, train, test):
    table = Table.from_input(X, y)
    space = Space(CpuBackend(), table, EUCLIDEAN, None)
    [(labels, confidence)] = learner.predict(space, [Split(train, test)])
    return table.classes[labels], confidence


def wrong_out_of_fold(estimator, X, y, folds):
    split = PredefinedSplit(stratified_folds(y, folds, np.random.default_rng(0)))
    return cross_val_predict(estimator, X, y, cv=split) != y


@pytest.mark.parametrize(("confidence", "values_per_call"), [(0.1, 1), (0.25, 10**9)])
def test_the_tree_is_c45(confidence, values_per_call):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.integers(4, size=(200, 5)).astype(float)
        y = (X[:, :3].sum(axis=1) + rng.normal(size=200)).clip(0, 8).astype(int) // 3
        train, everyone = np.arange(160), np.arange(200)
        expected = oracles.c45(X[train], y[train], confidence)
        labels, _ = predicted(C45(confidence, values_per_call), X, y, train, everyone)
        assert labels.tolist() == [oracles.classify(expected, row) for row in X], seed


def test_the_tree_cuts_between_adjacent_floats():
    y = np.repeat([0, 1], 5)
    X = (np.nextafter(1, 2) + y * np.finfo(float).eps)[:, None]
    labels, _ = predicted(C45(), X, y, np.arange(10), np.arange(10))
    assert np.array_equal(labels, y)


def test_the_discriminant_is_scikit_learns(overlapping):
    X, y = overlapping
    train, test = np.arange(150), np.arange(150, 200)
    peer = LinearDiscriminantAnalysis().fit(X[train], y[train])
    padded = np.column_stack([X, np.zeros((200, 300))])  # wider than it is long, and singular
    for rows in X, padded:
        labels, confidence = predicted(LinearDiscriminant(), rows, y, train, test)
        assert np.array_equal(labels, peer.predict(X[test]))
        assert confidence == pytest.approx(peer.predict_proba(X[test]).max(axis=1), abs=0.01)


@pytest.mark.parametrize("estimator", [None, GaussianNB(), LinearSVC()], ids=str)
def test_cf_removes_the_out_of_fold_errors(overlapping, estimator):
    wrong = wrong_out_of_fold(estimator or KNeighborsClassifier(1), *overlapping, 10)
    assert removed(CF(estimator, scale=None).fit(*overlapping)) == np.flatnonzero(wrong).tolist()


@pytest.mark.parametrize(("voting", "needed"), [("consensus", 4), ("majority", 3)])
def test_ef_counts_the_out_of_fold_errors(overlapping, voting, needed):
    panel = [GaussianNB(), KNeighborsClassifier(1), NearestCentroid(), KNeighborsClassifier(9)]
    errors = sum(wrong_out_of_fold(estimator, *overlapping, 4) for estimator in panel)
    fitted = EF(panel, voting=voting, scale=None).fit(*overlapping)
    assert removed(fitted) == np.flatnonzero(errors >= needed).tolist()


def committee_errors(X, y, fold):
    members = [GaussianNB().fit(X[fold != g], y[fold != g]) for g in np.unique(fold)]
    return np.array([member.predict(X) != y for member in members])


@pytest.mark.parametrize(("voting", "needed"), [("consensus", 4), ("majority", 3)])
def test_cvcf_lets_every_member_vote_on_every_row(overlapping, voting, needed):
    X, y = overlapping
    errors = committee_errors(X, y, stratified_folds(y, 4, np.random.default_rng(0))).sum(axis=0)
    fitted = CVCF(GaussianNB(), voting=voting, scale=None).fit(X, y)
    assert removed(fitted) == np.flatnonzero(errors >= needed).tolist()


def until_quiet(judge, rows):
    alive, counts = np.arange(rows), []
    while len(counts) < 3 or max(counts[-3:]) >= 0.01 * rows:
        gone = judge(alive)
        alive, counts = np.delete(alive, gone), [*counts, len(gone)]
    assert len(counts) > 3
    return alive.tolist()


def test_ipf_repeats_until_three_rounds_are_quiet(overlapping):
    (X, y), rng = overlapping, np.random.default_rng(0)

    def judge(rows):
        fold = stratified_folds(y[rows], 5, rng)
        errors = committee_errors(X[rows], y[rows], fold)
        return np.flatnonzero((errors.sum(axis=0) >= 3) & errors[fold, np.arange(len(rows))])

    fitted = IPF(GaussianNB(), voting="majority", scale=None).fit(X, y)
    assert fitted.sample_indices_.tolist() == until_quiet(judge, len(y))


def test_inffc_matches_the_definition(overlapping):
    (X, y), panel = overlapping, [GaussianNB(), NearestCentroid(), LinearDiscriminantAnalysis()]
    kept = until_quiet(lambda rows: oracles.inffc_round(X[rows], y[rows], panel), len(y))
    assert INFFC(panel, scale=None).fit(X, y).sample_indices_.tolist() == kept


@pytest.mark.parametrize("data", ["iris", "wine", "bupa", "synth2"])
def test_removal_counts_are_near_keels(shared, data):
    X, y = reference(shared, data)
    keel = json.loads((shared / "reference/keel_filters.json").read_text())["removed_counts"][data]
    for name, counts in keel.items():
        ours = [len(removed(FILTERS[name](random_state=seed).fit(X, y))) for seed in range(10)]
        # KEEL's CF measures distance differently, which doubles its errors on iris.
        slack = 7 if name == "CF" else 3
        assert np.mean(ours) == pytest.approx(np.mean(counts), rel=0.3, abs=slack), name


@pytest.mark.parametrize("name", ["CF", "EF", "INFFC"])
def test_same_answer_on_every_backend(name, backend):
    X, y, _, _ = planted(rows=36, flips=2)
    settings = {"patience": 1} if name == "INFFC" else {"folds": 2}
    ours, on_cpu = (FILTERS[name](backend=b, **settings).fit(X, y) for b in (backend, "cpu"))
    assert np.array_equal(ours.noise_score_, on_cpu.noise_score_)


def test_an_unseeded_estimator_is_seeded_and_left_unchanged():
    forest, data = RandomForestClassifier(3), awkward(2)
    first, second = (CF(forest, folds=2).fit(*data).noise_score_ for _ in range(2))
    assert np.array_equal(first, second)
    assert forest.random_state is None
    assert not hasattr(forest, "estimators_")


def test_an_estimator_sees_the_users_labels():
    X, y, _, _ = planted()
    names = np.array(["z", "m", "a"])[y]
    constant = CF(DummyClassifier(strategy="constant", constant="m")).fit(X, names)
    assert set(constant.suggested_labels_) == {"m"}
    weighted = DecisionTreeClassifier(min_samples_leaf=99, class_weight={"z": 1, "m": 1, "a": 9})
    assert set(CVCF(weighted).fit(X, names).suggested_labels_) == {"a"}
