import json
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_digits, make_classification
from sklearn.metrics import balanced_accuracy_score, confusion_matrix, recall_score, roc_auc_score

from gpucx import analyze
from gpucx.analysis import pipeline, train
from gpucx.data import add_label_noise, read_table
from gpucx.svm.settings import SubsampleSettings, SvmSettings
from tests.analysis.tables import all_sentences, flowers

pytestmark = pytest.mark.usefixtures("held_out")
DISTINCT = np.arange(80).reshape(20, 4)


def findings(analysis):
    found = json.loads(json.dumps(analysis.to_dict(), allow_nan=False))
    return {key: value for key, value in found.items() if key != "stages"}


def test_digits():
    analysis = analyze(*load_digits(return_X_y=True))
    assert analysis.test.accuracy >= 0.97
    names = [stage.name for stage in analysis.stages]
    assert names == ["profile", "filter", "select", "validate", "train", "test"]
    assert all(stage.backend == "cpu" for stage in analysis.stages)
    assert all(0 < stage.host_seconds <= stage.seconds for stage in analysis.stages)


def test_segment(shared):
    assert analyze(*read_table(shared / "data/segment.csv")).test.accuracy >= 0.94


@pytest.mark.parametrize("name", ["colon.csv", "formats/labor.arff", "formats/zoo.arff"])
@pytest.mark.filterwarnings("ignore:Not learned from")
def test_wide_gappy_and_small_class_files(shared, name):
    test = analyze(*read_table(shared / "data" / name)).test
    assert test.accuracy > test.baseline


def test_the_scores_are_the_models_on_a_stratified_test_set(split):
    X, y = make_classification(160, 5, weights=[0.75], flip_y=0, class_sep=0.6, random_state=0)
    analysis = analyze(X, y)
    truth = y[split[1]]
    predicted = analysis.model.predict(X[split[1]])
    assert np.bincount(truth).tolist() == [30, 10]
    assert analysis.test.confusion == confusion_matrix(truth, predicted).tolist()
    assert analysis.test.accuracy == (truth == predicted).mean() < 1
    assert analysis.test.balanced_accuracy == balanced_accuracy_score(truth, predicted)
    assert (analysis.test.baseline, analysis.test.balanced_baseline) == (0.75, 0.5)
    assert list(analysis.test.recall.values()) == list(recall_score(truth, predicted, average=None))
    probabilities = analysis.model.predict_proba(X[split[1]])[:, 1]
    assert analysis.test.auc == pytest.approx(roc_auc_score(truth, probabilities))


def test_nothing_is_learned_from_the_test_rows(split):
    X, y = flowers()
    first = analyze(X, y)
    changed = X.copy()
    changed.iloc[split[1], :4] *= 100
    changed.iloc[split[1], 4] = "elsewhere"
    second = analyze(changed, y)
    for key in "complexity", "validation", "filter", "features", "models", "svm":
        assert findings(first)[key] == findings(second)[key]
    assert first.model.encoder.to_dict() == second.model.encoder.to_dict()
    assert second.test.accuracy < first.test.accuracy


def test_a_stage_that_does_harm_is_left_out_and_said_to_be(monkeypatch):
    def careless(space, *rest):
        found = audit_space(space, *rest)
        found.rows["sure"] = found.rows["wrong"] = space.table.matrix[:, 0] > 0
        return found

    audit_space = pipeline.audit_space
    monkeypatch.setattr(pipeline, "audit_space", careless)
    X = np.random.default_rng(0).uniform(-2, 2, size=(400, 2))
    analysis = analyze(X, np.floor(X).sum(axis=1) % 2)  # a chessboard: no column helps alone
    assert [(t.filter, t.selection) for t in analysis.validation if t.chosen] == [(False, False)]
    assert analysis.features.selected == analysis.model.columns == ["x0", "x1"]
    assert analysis.filter.removed == 0 < analysis.filter.flagged
    for reason in analysis.filter.reason, analysis.features.reason:
        assert "did not clearly improve the predicted probabilities" in reason
        assert reason in all_sentences(analysis)


def test_stages_that_only_tie_are_reported_but_not_applied(split):
    rng = np.random.default_rng(0)
    truth = np.array(["no", "yes"])[np.arange(300) % 2]
    X = pd.DataFrame(
        {"signal": truth == "yes", "noise": rng.random(300)}, index=rng.permutation(300)
    )
    y = add_label_noise(truth, 0.05, random_state=0)
    analysis = analyze(X, y, row_numbers=np.arange(300) + 2)
    wrong = np.intersect1d(split[0], np.flatnonzero(y != truth))
    assert analysis.filter.flagged >= len(wrong) - 2
    assert (analysis.filter.used, analysis.filter.removed) == (False, 0)
    assert analysis.features.reason.startswith("Every column is kept. Selecting 1 of 2 columns")
    assert analysis.model.columns == ["signal", "noise"]
    suspects = analysis.filter.suspects
    assert [s.score for s in suspects] == sorted((s.score for s in suspects), reverse=True)
    assert all(s.label == y[s.row - 2] for s in suspects)
    assert all(s.suggested == truth[s.row - 2] != s.label for s in suspects[:5])


def test_stages_that_pass_their_bar_are_applied(analysis_settings):
    analysis_settings(min_standard_errors=-100, min_brier_gain=-1)
    rng = np.random.default_rng(0)
    truth = np.arange(400) % 2
    X = np.c_[rng.random(400), 6 * truth + rng.normal(size=400)]
    analysis = train(X, add_label_noise(truth, 0.05, random_state=0))
    assert [(t.filter, t.selection) for t in analysis.validation if t.chosen] == [(True, True)]
    assert analysis.filter.removed == analysis.audit.rows.sure.sum() > 10
    assert analysis.model.columns == ["x1"]
    assert (analysis.model.predict(X) == truth).mean() > 0.99
    assert "cannot tell a wrong label" in repr(analysis)


def test_a_rare_outcome_keeps_its_weak_columns():
    """Selection once kept a single column here, for a hair of balanced accuracy."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 8))
    y = X.sum(axis=1) * 0.4 + rng.logistic(size=5000) > 3.5
    model = train(X[:2500], y[:2500]).model
    best = roc_auc_score(y[2500:], X[2500:].sum(axis=1))
    assert roc_auc_score(y[2500:], model.predict_proba(X[2500:])[:, 1]) > best - 0.04


def test_suspects_come_from_the_audit():
    X, y = flowers()
    y[5] = "virginica"
    analysis = train(X, y)
    assert [(s.row, s.suggested) for s in analysis.filter.suspects] == [(5, "setosa")]
    assert (analysis.test, analysis.data.training_rows) == (None, 150)


def test_overlapping_classes_lose_no_row():
    X, y = make_classification(
        600, 6, class_sep=0.2, flip_y=0, n_clusters_per_class=1, random_state=1
    )
    found = analyze(X + np.random.default_rng(0).normal(size=X.shape), y).filter
    assert found.removed == 0
    assert "cannot tell wrong labels from overlap" in found.reason


def test_a_large_table_s_work_is_bounded_and_said_to_be(analysis_settings):
    svm = SvmSettings(subsample=SubsampleSettings(max_pair_rows=250))
    analysis_settings(large_rows=(400, 400), sample_rows=(300, 300), svm=svm)
    truth = np.arange(900) % 2
    X = np.random.default_rng(0).normal(size=(900, 2)) + 5 * truth[:, None]
    y = add_label_noise(truth, 0.05, random_state=0)
    bounded, exact = (train(X, y, model="svm", exact=exact) for exact in (False, True))
    assert (bounded.complexity.n_rows, exact.complexity.n_rows) == (300, 900)
    assert all(y[s.row] != truth[s.row] == s.suggested for s in bounded.filter.suspects[:10])
    assert bounded.filter.audited == 900
    assert bounded.audit.rows.wrong[y != truth].mean() > 0.9
    assert "300 of the 900 training rows" in repr(bounded)
    assert "the SVM learned from 250 rows" in repr(bounded)
    assert "--exact" not in repr(exact)
    assert (bounded.model.predict(X) == truth).mean() > 0.98


def test_a_sample_keeps_enough_of_a_rare_class_to_judge_it(analysis_settings):
    analysis_settings(large_rows=(400, 400), sample_rows=(200, 200))
    y = np.repeat([0, 1, 2], [600, 600, 5])
    analysis = train(np.random.default_rng(0).normal(size=(1205, 2)) + 20 * y[:, None], y)
    assert (analysis.complexity.class_sizes[2], analysis.data.overlap) == (5, 0)


def test_containers_give_one_result():
    X, y = make_classification(80, 4, random_state=0)
    expected = findings(analyze(X, y))
    for table in X.tolist(), sparse.csr_array(X), pd.DataFrame(X):
        analysis = analyze(table, y.tolist())
        assert findings(analysis) == expected
        assert np.array_equal(analysis.model.predict(table), analysis.model.predict(X))
    assert findings(analyze(X, y, random_state=1)) != expected


@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[0], [1], [2]], list("aab")),
        ([[0], [0], [1], [1]], [0.5, 0.5, 1.5, 1.5]),
        (np.ones((12, 2)), np.arange(12) % 2 == 0),
        ([[x, None, "k"] for x in range(12)], [*"aaaaaaaaaa", "b", "c"]),
        (np.eye(8, 50), pd.to_datetime(["2020", "2021"] * 4)),
    ],
    ids=["three rows", "separable", "all equal", "one-row classes", "wide with dates"],
)
def test_degenerate_tables_give_strict_json_and_a_page(X, y):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        analysis = analyze(X, y)
    assert np.sum(findings(analysis)["test"]["confusion"]) == analysis.data.test_rows > 0
    assert "Confusion matrix" in analysis.to_html()


def test_one_row_classes_are_trained_on_and_named():
    X, y = flowers()
    y[0] = "alone"
    analysis = analyze(X, y)
    assert "alone" in analysis.model.classes
    assert "These classes have only one training row: 'alone'." in analysis.notes
    assert analysis.test.balanced_accuracy > 0.85


@pytest.mark.parametrize(
    ("X", "y", "settings", "message"),
    [
        (np.eye(4), [0, 1, 2, 3], {}, "Every class has only one row"),
        (np.eye(4), [0, 0, 0, 0], {}, "only one class"),
        (np.eye(4), [0, 1, 0], {}, "4 rows but y has 3"),
        (np.eye(4), [0, 1, 0, 1], {"test_size": 1}, "test_size must be"),
        (np.eye(4), [0, 1, 0, 1], {"goal": "auc"}, "goal must be"),
        (np.eye(4), [0, 1, 0, 1], {"model": "forest"}, "model must be"),
        (np.eye(4), [0, 1, 0, 1], {"verified": [True]}, "verified must"),
        (np.eye(4), [0, 1, 0, 1], {"groups": [1, 2]}, "a value for each of the 4 rows"),
        (np.eye(4), [0, 1, 0, 1], {"groups": [1, 1, None, 2]}, "missing value, first in row 2"),
        (np.eye(4), [0, 1, 0, 1], {"groups": [7] * 4}, "second group"),
        (np.eye(4), [0, 1, 0, 1], {"time": "when"}, "no column 'when'"),
        (np.eye(4), [0, 0, 0, 1], {"time": range(4)}, "earlier rows must hold two classes"),
        (np.eye(4), [0, 1, 0, 1], {"test": np.eye(4)}, "must be a pair"),
        (DISTINCT, [0, 1] * 10, {"test": (DISTINCT, [0, 1] * 10)}, "copies of the training"),
        (np.eye(4), [0, 1, 0, 1], {"test": (-np.eye(4), list("abab"))}, "None of the labels"),
        (np.eye(40), np.arange(40) / 3, {}, "does classification"),
        (np.eye(40), np.arange(40), {}, "quantity.*does classification"),
        (np.eye(4), [0, 1, 0, 1], {"row_numbers": [1]}, "row_numbers must be 4"),
        ([[0], [1], [2], [np.inf]], [0, 1, 0, 1], {}, "infinity.* row 3"),
        (pd.DataFrame(np.eye(4), columns=list("abca")), [0, 1, 0, 1], {}, "repeat: 'a'"),
    ],
)
def test_bad_input_is_named(X, y, settings, message):
    with pytest.raises(ValueError, match=message):
        analyze(X, y, **settings)


def test_many_wide_classes_are_profiled_on_a_sample_of_their_pairs(analysis_settings):
    rng = np.random.default_rng(0)
    y = np.arange(600) % 30
    X = rng.normal(size=(30, 4))[y] + rng.normal(size=(600, 4))
    whole = train(X, y).complexity
    analysis_settings(pair_work=0, min_profiled_pairs=200)
    sampled = train(X, y)
    assert any("200 pairs of classes" in note for note in sampled.notes)
    for name in "F3", "L2", "L3":
        assert sampled.complexity[name] != whole[name]
        assert sampled.complexity[name] == pytest.approx(whole[name], rel=0.15)
