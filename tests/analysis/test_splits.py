"""No score is flattered by what its test rows share with the training rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine

from gpucx import analyze
from gpucx.analysis import evaluation, train
from gpucx.analysis.learners import MemberTrainer, Variant
from gpucx.analysis.settings import Request
from gpucx.analysis.splits import leak_free_splits, with_groups
from gpucx.data.table import Table


def patients(count=80, visits=5):
    """A patient's visits look alike and share a label, which nothing else predicts."""
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(count), visits)
    X = rng.normal(size=(count, 6))[patient] + 0.02 * rng.normal(size=(len(patient), 6))
    return X, patient % 2, patient


def drifting(rows=600):
    """The label follows the level of one column, which wanders with the days."""
    rng = np.random.default_rng(0)
    day = np.arange(rows) // 10
    X = pd.DataFrame({"level": day + rng.random(rows) / 10, "other": rng.random(rows)})
    X["date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D")
    order = rng.permutation(rows)
    return X.iloc[order], (day // 3 % 2)[order]


@pytest.mark.parametrize("seed", range(30))
def test_splits_keep_their_promises(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(20, 200)
    timed = seed % 2
    X = rng.normal(size=(rows, 3))[rng.permutation(2 * rows)[:rows] // 2]
    y, named, times = (rng.integers(top, size=rows) for top in (3, rows, 30))
    table = replace(
        with_groups(Table.from_input(X, y), named), times=times * 1.0 if timed else None
    )
    found = list(leak_free_splits(table, 0.25, rng))
    tested = [row for split in found for row in split.test]
    assert len(set(tested)) == len(tested)
    assert found or timed
    for learn, test in found:
        assert not set(named[learn]) & set(named[test])
        assert not set(X[learn, 0]) & set(X[test, 0])
        assert times[learn].max() < times[test].min() if timed else set(y[learn]) == set(y)


def test_groups_govern_the_test_and_the_validation():
    X, y, patient = patients()
    assert analyze(X, y, groups=False).test.accuracy > 0.9
    honest = analyze(pd.DataFrame(X).add_prefix("v").assign(patient=patient), y, groups="patient")
    assert "no better than guessing" in honest.verdict[0]
    assert "overlap heavily" in repr(honest)
    assert "Every split keeps each group's rows together, going by 'patient'." in honest.notes
    assert "patient" not in honest.features.relevance
    assert max(trial.accuracy for trial in train(X, y, groups=patient).validation) < 0.7


def test_copies_do_not_lift_the_score(split):
    X, y, _ = patients(200, 1)
    analysis = analyze(np.r_[X, X], np.r_[y, y])
    assert not set(split[0] % 200) & set(split[1] % 200)
    assert analysis.test.accuracy < 0.68
    assert any(note.startswith("Copies of other rows: 150") for note in analysis.notes)


def test_oversampling_does_not_lift_the_score():
    X = np.random.default_rng(0).normal(size=(420, 5))
    analysis = analyze(np.r_[X[:400], np.repeat(X[400:], 20, axis=0)], np.arange(800) // 400)
    assert "no better than guessing" in analysis.verdict[0]


def test_a_row_that_every_group_has_does_not_join_them(split):
    X, y, patient = patients(60)
    X[::5] = np.arange(60)[:, None] % 6
    analysis = analyze(X, y, groups=patient)
    assert analysis.test.rows == 60
    assert not set(patient[split[0]]) & set(patient[split[1]])
    assert "15 rows had to be left out of both training and testing" in repr(analysis)


def test_groups_that_recur_through_time_leave_rows_on_both_sides(split):
    X, y, _ = patients(600, 1)
    analyze(X, y, groups=np.arange(600) % 100, time=np.arange(600))
    assert [len(rows) for rows in split] == pytest.approx([225, 75], abs=10)


def test_a_test_table_s_groups_and_times_are_kept_from_training(split):
    X, y, patient = patients(30)
    X = pd.DataFrame(X).add_prefix("v").assign(patient=patient, day=np.arange(150))
    old = X[:102]
    new = (X[102:], y[102:])
    analyze(old, y[:102], test=new, groups="patient")
    assert split[0].tolist() == list(range(100))
    analyze(old, y[:102], test=new, time=np.r_[:102, 90:138])
    assert split[0].tolist() == list(range(90))
    with pytest.raises(ValueError, match="150 rows of X and then of test"):
        analyze(old, y[:102], test=new, groups=patient[:102])


def test_probabilities_that_no_row_could_calibrate_are_said_to_be():
    X, y, _ = patients(40, 1)
    assert "not calibrated" in repr(train(X, y, groups=np.zeros(40)))


def test_natural_repeats_are_split_like_any_rows():
    X = np.random.default_rng(0).integers(2, size=(400, 2))
    assert analyze(X, X[:, 0] ^ X[:, 1]).test.accuracy == 1


def test_time_tests_the_latest_rows(split):
    X, y = drifting()
    analysis = analyze(X, y, time="date")
    assert X.date.iloc[split[0]].max() < X.date.iloc[split[1]].min()
    assert (analysis.data.method, analysis.test.rows, analysis.latest) == ("time", 150, None)
    assert max(trial.accuracy for trial in [*analysis.validation, analysis.test]) < 0.7


def test_a_date_column_adds_the_score_on_the_latest_rows():
    X, y = drifting()
    X.insert(0, "born", pd.to_datetime(np.arange(600), unit="D"))
    analysis = analyze(X, y)
    assert analysis.latest.balanced_accuracy < 0.7 < 0.9 < analysis.test.balanced_accuracy
    assert "of 'date' and tested on the latest 150 rows" in repr(analysis)


def test_a_test_table_is_scored_whole_and_its_copies_are_not_trained_on():
    X, y = load_wine(return_X_y=True, as_frame=True)
    new = X.iloc[np.r_[1:178:2, 0]]
    labels = y.iloc[np.r_[1:178:2, 0]].astype(str)
    labels.iloc[0] = "stranger"
    analysis = analyze(X[::2], y[::2], test=(new.iloc[:, ::-1], labels))
    assert (analysis.data.training_rows, analysis.test.rows) == (88, 90)
    assert analysis.test.accuracy == (analysis.model.predict(new).astype(str) == labels).mean()
    assert analysis.test.recall["stranger"] == 0
    assert ", 1 row had to be left out" in repr(analysis)


def test_a_small_table_is_cross_validated_with_every_stage_inside_the_folds(monkeypatch):
    sizes = []
    fit = evaluation.fit_pipeline

    def counted_fit(space, *rest):
        sizes.append(len(space.table))
        return fit(space, *rest)

    monkeypatch.setattr(evaluation, "fit_pipeline", counted_fit)
    analysis = analyze(np.random.default_rng(0).normal(size=(40, 300)), np.arange(40) % 2)
    assert sizes == [30] * 12
    assert (analysis.data.training_rows, analysis.test.rows) == (40, 40)
    assert "no better than guessing" in analysis.verdict[0]


def test_selected_columns_keep_the_splits_although_their_rows_then_repeat():
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(400, size=(200, 2)).repeat(2, axis=0), rng.normal(size=400)]
    table = replace(Table.from_input(X, rng.integers(2, size=400)), groups=np.arange(400) % 200)
    trainer = MemberTrainer(table, Request(0))
    narrow = trainer.for_columns(table.select_columns(np.arange(2)))
    assert (
        len(narrow.pilot_scores(["svm"], Variant())["svm"]) == len(trainer.validation_rows) == 400
    )
