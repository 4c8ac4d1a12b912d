"""The audit finds wrong labels, and leaves alone those that are only hard to predict."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import f1_score
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC

from gpucx import audit
from gpucx.auditing import AuditFilter
from gpucx.backends import CpuBackend
from gpucx.data import add_label_noise, read_table
from gpucx.efficacy import measure
from gpucx.errors import MemoryBudgetError
from gpucx.filters import ENN
from tests.auditing.tables import blobs
from tests.messy_tables.tables import SENTINELS, few_patterns, towns, two_blobs


@pytest.mark.parametrize("share", [0.05, 0.2])
def test_flips_in_real_data_are_found_counted_and_corrected(share):
    X, truth = load_digits(return_X_y=True)
    y = add_label_noise(truth, share, random_state=0)
    found = audit(X, y)
    flipped = y != truth
    rows = found.rows
    assert found.conclusive
    assert f1_score(flipped, rows.wrong) > 0.95
    assert found.noise_rate == pytest.approx(share, abs=0.01)
    assert (rows.suggested == truth).mean() > 0.985
    assert rows.sure[flipped].mean() > 0.9
    assert rows.wrong.equals(rows.suggested != y)
    assert rows.wrong[rows.sure].all()
    assert np.array_equal(AuditFilter().fit(X, y).sample_indices_, np.flatnonzero(~rows.sure))


def test_the_matrix_says_which_class_is_taken_for_which():
    X, _, truth = blobs(1800)
    names = np.array(["pig", "cat", "dog"])
    y = np.where((truth == 0) & (np.random.default_rng(0).random(len(X)) < 0.25), 2, truth)
    matrix = audit(X, names[y]).noise_matrix
    expected = pd.crosstab(names[truth], names[y], normalize="index")
    assert list(matrix.index) == list(matrix) == ["cat", "dog", "pig"]
    assert np.abs(matrix.to_numpy() - expected.to_numpy()).max() < 0.01


def test_probabilities_are_calibrated():
    X, y, truth = blobs(6000, classes=2, gap=3.2, flips=0.1)
    chance = audit(X, y).rows.chance_wrong
    bins = (
        pd.DataFrame({"predicted": chance, "observed": y != truth})
        .groupby(pd.cut(chance, [0, 0.2, 0.8, 1]))
        .mean()
    )
    assert np.abs(bins.predicted - bins.observed).max() < 0.1


def test_one_wrong_label_among_thousands_is_found():
    X, y, _ = blobs(3000, gap=9)
    y[17] = 0
    assert np.flatnonzero(audit(X, y).rows.sure).tolist() == [17]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("gap", [1.0, 2.0, 3.0])
@pytest.mark.parametrize("rare", [0.5, 0.08])
def test_overlap_is_not_removed(gap, rare, seed):
    rng = np.random.default_rng(seed)
    y = rng.random(1000) < rare
    X = rng.normal(size=(1000, 4)) + gap / 2 * y[:, None]
    kept, edited = (judge.fit_resample(X, y)[1].sum() for judge in (AuditFilter(), ENN()))
    assert edited < kept >= 0.94 * y.sum()


def test_a_real_table_without_flips_loses_little(shared):
    X, y = read_table(shared / "data/segment.csv")
    assert audit(X, y).rows.sure.groupby(y).mean().max() < 0.03


def test_a_rare_class_s_odd_members_are_mostly_kept():
    X = np.random.default_rng(0).normal(size=(2000, 5))
    y = np.arange(2000) < 40
    X[10:40] += 5  # the first ten look like the large class
    assert AuditFilter().fit_resample(X, y)[1].sum() >= 38


def test_a_small_class_gives_up_the_rows_that_an_easy_class_lost_to_it():
    rng = np.random.default_rng(0)
    truth = np.arange(1200) < 150
    X = rng.normal(size=(1200, 6)) + 1.5 * truth[:, None]
    y = truth | (rng.random(1200) < 0.2)
    sure = audit(X, y).rows.sure
    assert sure[y != truth].mean() > 0.7
    assert sure[truth].mean() < 0.04


@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.9, 0.1], [0.1] * 10])
@pytest.mark.parametrize("rows", [40, 1000])
def test_random_labels_are_inconclusive(rows, shares):
    """By chance, the voters seem to know something about one such table in fifty."""
    rng = np.random.default_rng(rows)
    flagging = 0
    for _ in range(5):
        y = np.repeat(range(len(shares)), (rows * np.array(shares)).astype(int))
        found = audit(rng.normal(size=(rows, 6)), y)
        assert repr(found).startswith("Inconclusive")
        assert not found.conclusive
        assert not found.rows.sure.any()
        flagging += found.rows.wrong.any()
    assert flagging <= 1


def test_a_weak_clue_in_a_large_table_is_not_taken_for_noise():
    rng = np.random.default_rng(0)
    clue = rng.random(5000) < 0.5
    found = audit(np.c_[clue, rng.random(5000)], clue ^ (rng.random(5000) < 0.35))
    assert not found.conclusive
    assert not found.rows.sure.any()


def test_a_class_too_small_to_judge_is_kept_and_named():
    X, y, _ = blobs(flips=0.05)
    y[[0, 4]] = 9
    found = audit(X, y)
    assert found.conclusive
    assert not found.rows.wrong[[0, 4]].any()
    assert "too small to judge: '9'" in repr(found)


@pytest.mark.parametrize("times", [2, 7])
def test_a_wrong_label_is_found_although_its_copies_agree_with_it(times):
    X, y, truth = blobs(flips=0.1)
    rows = audit(np.tile(X, (times, 1)), np.tile(y, times)).rows
    assert f1_score(np.tile(y != truth, times), rows.sure) > 0.95


def test_copies_that_were_labelled_apart_are_each_judged():
    X, _, truth = blobs(600)
    truth = np.tile(truth, 4)
    y = add_label_noise(truth, 0.1, random_state=0)
    assert f1_score(y != truth, audit(np.tile(X, (4, 1)), y).rows.sure) > 0.95


def test_copied_random_labels_stay_inconclusive():
    X = np.random.default_rng(0).normal(size=(300, 4))
    y = np.arange(300) % 2
    assert not audit(X.repeat(5, axis=0), y.repeat(5)).conclusive


@pytest.mark.parametrize("seed", range(8))
def test_a_few_rows_of_two_close_classes_are_not_taken_for_noise(seed):
    X, y, _ = blobs(200, classes=4, gap=8, seed=seed)
    X[y == 3] = X[y == 2][::-1] + np.random.default_rng(seed).normal(0.6, 0.7, (50, 5))
    assert np.bincount(AuditFilter().fit_resample(X, y)[1]).min() >= 47


def test_its_gain_for_a_nearest_neighbour_can_be_measured():
    X, y, _ = blobs(200, flips=0.15)
    assert measure(X, y, AuditFilter(), folds=3, repeats=1).gain > 0.05


def test_rows_that_repeat_naturally_each_have_a_vote():
    X, y, flipped = few_patterns()
    assert np.array_equal(audit(X, y).rows.sure, flipped)


def test_extreme_values_and_many_categories_do_not_blind_it():
    X, truth = two_blobs()
    X["a"] = SENTINELS["one high"](X["a"])
    for table, classes in (X, truth), towns(3000, 100):
        y = add_label_noise(classes, 0.1, random_state=0)
        assert f1_score(y != classes, audit(table, y).rows.wrong) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_order_and_names_change_nothing(seed):
    X, y, _ = blobs(300, gap=4, flips=0.1, seed=seed)
    X = pd.DataFrame(X[:, :3].round()).assign(town=np.resize(list("pqrs"), 300)).rename(columns=str)
    order = np.argsort(y, kind="stable")[::-1]
    names = np.array(["z", "b", "k"])
    plain = audit(X, y).rows
    moved = audit(X.iloc[order], names[y[order]]).rows.sort_index()
    same = ["chance_wrong", "sure", "outlier_score", "conflict"]
    pd.testing.assert_frame_equal(plain[same], moved[same], check_exact=True)
    assert np.array_equal(names[plain.suggested], moved.suggested)


def test_every_backend_gives_the_same_findings(backend):
    X, y, _ = blobs(120, gap=5, flips=0.1)
    X[7] = X[8]
    tight = CpuBackend(threads=1, memory_budget=300_000)
    found, expected = (audit(X, y, other=X[5:9], backend=one) for one in (backend, tight))
    pd.testing.assert_frame_equal(found.rows, expected.rows, atol=1e-5)
    assert found.rows.sure.any()
    assert found.backend == backend.name


def test_probabilities_from_outside_tell_what_the_columns_cannot():
    _, y, truth = blobs(flips=0.1)
    names = np.array(["c", "a", "b"])
    X = np.random.default_rng(0).random((len(y), 3))
    known = pd.get_dummies(names[truth]) * 1.0
    assert not audit(X, names[y]).conclusive
    assert np.array_equal(audit(X, names[y], probabilities=known).rows.sure, y != truth)
    assert not audit(
        X, names[y], probabilities=known[::-1].sample(frac=1, random_state=0)
    ).conclusive


def test_an_estimator_votes_out_of_fold():
    rng = np.random.default_rng(0)
    truth = np.arange(400) % 2
    X = rng.normal(size=(400, 200))
    X *= 1 + 0.3 * (truth[:, None] == np.arange(200) % 2)  # only the spreads tell them apart
    y = add_label_noise(truth, 0.1, random_state=0)
    alone, helped = (audit(X, y, estimator=one).rows.wrong for one in (None, GaussianNB()))
    assert f1_score(y != truth, helped) > f1_score(y != truth, alone) + 0.1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"probabilities": np.ones((30, 2)) / 2}, r"each class, \(30, 3\), not \(30, 2\)"),
        ({"probabilities": np.ones((30, 3))}, "add up to 1, but row 0"),
        ({"probabilities": np.full((30, 3), np.nan)}, "add up to 1"),
        ({"estimator": LinearSVC()}, "with predict_proba"),
        ({"other": np.ones((4, 2))}, "other has 2 columns, but the training table had 5"),
        ({"metric": "near"}, "metric must be one of"),
        ({"scale": "unit"}, "scale must be one of"),
        ({"row_numbers": [1]}, "30 whole numbers"),
        ({"random_state": -1}, "random_state must be"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        audit(*blobs(30)[:2], **settings)


def test_too_many_classes_are_refused_at_once():
    X = np.arange(2000.0)[:, None]
    y = np.arange(2000) // 2
    with pytest.raises(MemoryBudgetError, match="every pair of 1,000 classes"):
        audit(X, y, backend=CpuBackend(memory_budget=5e7))


def test_half_precision_labels_are_labels_like_any_other():
    X, y, _ = blobs(300, flips=0.05)
    assert audit(X, y.astype(np.float16)).rows.wrong.equals(audit(X, y).rows.wrong)
