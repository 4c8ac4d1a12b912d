"""Thresholds, explanations, and what a model knows of its training rows."""

from dataclasses import replace
from io import BytesIO
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import balanced_accuracy_score, precision_score

from gpucx.analysis import Model, analyze, train
from gpucx.analysis.model.explanation import column_contributions
from gpucx.data.table import Table


def loans(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": rng.normal(5000, 1500, rows).round(),
            "rate": rng.uniform(0, 0.3, rows).round(4),
            "fees": rng.exponential(40, rows).round(2) * (rng.random(rows) < 0.3),
            "region": rng.choice(["north", "south", "west"], rows),
            "noise": rng.normal(size=rows),
        }
    )
    odds = (5000 - X.income) / 800 + 20 * X.rate + X.fees / 40 + 1.5 * (X.region == "west") - 6
    return X, pd.Series(np.where(odds + rng.logistic(size=rows) > 0, "bad", "good"), name="loan")


TRAINING = loans(800)
X, Y = loans(400, seed=1)


def reloaded(model):
    model.save(file := BytesIO())
    return Model.load(file)


@pytest.fixture(scope="module")
def model():
    return reloaded(train(*TRAINING).model)


def test_the_default_threshold_is_the_one_that_decides(model):
    assert model.positive == "bad"
    assert model.threshold == pytest.approx(np.mean(TRAINING[1] == "bad"), abs=0.01)
    flagged = model.predict_proba(X)[:, 0] >= model.threshold
    assert (model.predict(X) == "bad").tolist() == flagged.tolist()


@pytest.mark.parametrize(("given", "cut"), [({"threshold": 0.7}, 0.7), ({"cost": (9, 1)}, 0.1)])
def test_a_threshold_or_a_cost_is_tested_and_saved(given, cut):
    analysis = analyze(*TRAINING, test=(X, Y), positive="bad", model="svm", **given)
    model = reloaded(analysis.model)
    assert (model.positive, model.threshold) == ("bad", pytest.approx(cut))
    predicted = model.predict(X)
    bad = model.predict_proba(X)[:, 0]
    assert (predicted == "bad").tolist() == (bad >= cut).tolist()
    assert (model.predict(X, threshold=0.4) == "bad").tolist() == (bad >= 0.4).tolist()
    assert analysis.test.precision["bad"] == precision_score(Y, predicted, pos_label="bad")
    (line,) = (line for line in analysis.test.thresholds if line.chosen)
    assert line.flagged == np.sum(predicted == "bad")
    assert "Precision against recall" in analysis.to_html()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"threshold": 0.2}, "Say which class is positive"),
        ({"threshold": 2, "positive": "bad"}, "probability from 0 to 1"),
        ({"cost": (1, 0), "positive": "bad"}, "two numbers above 0"),
        ({"cost": (1, 2), "threshold": 0.5}, "not both"),
        ({"positive": "ugly"}, "There is no class 'ugly'"),
    ],
)
def test_an_unclear_threshold_is_refused(given, message):
    with pytest.raises(ValueError, match=message):
        train(*TRAINING, **given)


def test_contributions_are_shapley_values_where_columns_interact_in_pairs():
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(6, 4))
    typical = rng.normal(size=4)
    pairs = rng.normal(size=(4, 4))

    def odds(rows):
        return (np.sin(rows) @ pairs * rows).sum(axis=-1)

    expected = np.zeros(cells.shape)
    for order in permutations(range(4)):
        mixed = np.tile(typical, (6, 1))
        for column in order:
            before = odds(mixed)
            mixed[:, column] = cells[:, column]
            expected[:, column] += (odds(mixed) - before) / 24

    def logits(table):
        return np.c_[np.zeros(len(table)), odds(table.matrix)]

    found = column_contributions(
        logits, Table.unlabelled(cells), typical[None], *np.indices((2, 6))[0], np.arange(4)
    )
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("members", ["svm", "trees", "auto"])
def test_a_row_s_contributions_add_up_and_point_to_its_decisive_value(members):
    model = train(*TRAINING, model=members).model
    typical = {"income": 5000, "rate": 0.15, "fees": 0, "region": "north", "noise": 0}
    rows = pd.DataFrame([typical | {"income": 1500}, typical | {"rate": 0.01}], index=[7, 3])
    rows = rows.assign(loan="?").iloc[:, ::-1]
    found = model.explain(rows)
    assert (found.index.tolist(), found.columns.tolist()) == ([7, 3], rows.columns.tolist())
    assert found.idxmax(axis=1).tolist() == ["income", "rate"]
    assert not found.loan.any()

    bad = X[model.predict(X) == "bad"]
    typical_odds = logit(model.predict_proba(bad, check=False)[:, 0]) - model.explain(
        bad, check=False
    ).sum(axis=1)
    assert np.ptp(typical_odds) < 1e-6


def test_the_members_contributions_add_up_to_the_blend_s():
    svm, trees = (train(*TRAINING, model=name).model for name in ("svm", "trees"))
    calibration = replace(svm.calibration, weights=np.array([0.7, 0.5]))
    blend = replace(svm, members=(*svm.members, *trees.members), calibration=calibration)
    parts = [blend.explain(X[:20], member=name).to_numpy() for name in ("svm", "trees")]
    assert all(part.any() for part in parts)
    assert sum(parts) == pytest.approx(blend.explain(X[:20]).to_numpy())


def test_every_backend_explains_alike(model, backend):
    expected = model.explain(X[:2], backend="cpu").to_numpy()
    assert model.explain(X[:2], backend=backend).to_numpy() == pytest.approx(expected, abs=1e-6)


def test_importance_shows_columns_that_say_nothing_alone():
    cells = np.random.default_rng(0).normal(size=(600, 6))
    analysis = train(cells, cells[:, 1] * cells[:, 4] > 0)
    assert set(list(analysis.importance)[:2]) == {"x1", "x4"}
    assert analysis.importance["x1"] + analysis.importance["x4"] > 0.8
    assert analysis.model.explain(cells[:3]).shape == (3, 6)


def test_scikit_learn_can_inspect_it(model):
    assert model.score(X, Y) == pytest.approx(balanced_accuracy_score(Y, model.predict(X)))
    for scoring in None, "roc_auc":
        found = permutation_importance(model, X, Y, scoring=scoring, random_state=0)
        assert set(X.columns[np.argsort(found.importances_mean)[-2:]]) == {"income", "rate"}
    good = partial_dependence(model, X, ["income"], grid_resolution=4).average[0]
    assert (np.diff(good) > 0).all()


def test_it_takes_dicts(model):
    records = X[:3].to_dict("records")
    assert model.predict_proba(records) == pytest.approx(model.predict_proba(X[:3]))
    assert model.explain(records[0]).to_numpy() == pytest.approx(model.explain(X[:1]).to_numpy())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"income": np.nan}, "empty here: 'income'"),
        ({"region": None}, "empty here: 'region'"),
        ({"region": "N"}, "none of its categories here: 'region'.* had 'north'"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_column_that_is_wholly_unusable_is_refused_but_a_few_rows_are_not(model, change, message):
    broken = X.assign(**change)
    with pytest.raises(ValueError, match=message):
        model.predict(broken)
    assert model.predict(broken[:3]).tolist() == model.predict(broken, check=False)[:3].tolist()


@pytest.mark.parametrize("factor", [100, 0.01])
@pytest.mark.parametrize("column", ["income", "rate", "fees"])
def test_a_change_of_unit_is_named(model, column, factor):
    with pytest.warns(UserWarning, match=f"check their units: '{column}' is") as caught:
        model.predict_proba(X.assign(**{column: X[column] * factor}))
    assert [warning.filename for warning in caught] == [__file__]


def test_one_extreme_row_and_a_mostly_missing_column_are_named(model):
    with pytest.warns(UserWarning, match="'income' is 512300 here"):
        model.predict(X[:1].assign(income=512_300))
    with pytest.warns(UserWarning, match="missing or unknown in 'rate'"):
        model.predict(X.assign(rate=X.rate.where(X.index < 40)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [1, 10, 50, 400])
def test_ordinary_rows_raise_no_alarm(model, size):
    batches = [model.predict(X[start : start + size]) for start in range(0, 400, size)]
    assert np.concatenate(batches).tolist() == model.predict(X).tolist()


def test_it_knows_its_training_rows_also_in_float32(model):
    mixed = pd.concat([X, TRAINING[0][:50].astype({"rate": np.float32, "noise": np.float32})])
    assert model.trained_on(mixed).tolist() == [False] * 400 + [True] * 50


def test_new_rows_of_few_patterns_are_not_taken_for_training_rows():
    known, new = np.random.default_rng(0).integers(3, size=(2, 300, 3))
    model = train(known, known.sum(axis=1) > 3, model="svm").model
    assert not model.trained_on(new).any()
    assert model.trained_on(known[::-1]).all()


def test_the_common_class_is_explained_by_its_decisive_column_too():
    cells = np.random.default_rng(0).normal(size=(400, 2))
    found = train(cells, cells[:, 0] > -0.5).model.explain(cells[cells[:, 0] > -0.3])
    assert (found[0] > found[1].abs()).mean() > 0.97


def test_a_threshold_for_the_other_class_than_the_model_s_is_pointed_out(model):
    with pytest.warns(UserWarning, match="is for 'good', but the model's own is for 'bad'"):
        good = model.predict(X, threshold=0.9) == "good"
    assert good.tolist() == (model.predict_proba(X)[:, 1] >= 0.9).tolist()
    same = model.predict(X, threshold=model.threshold, positive="bad")
    assert same.tolist() == model.predict(X).tolist()


@pytest.mark.filterwarnings("error")
def test_later_dates_written_as_numbers_are_no_change_of_unit():
    days = pd.date_range("2022-01-01", periods=900).strftime("%Y%m%d").astype(int)
    table = pd.DataFrame({"day": days, "x": np.random.default_rng(0).normal(size=900)})
    model = train(table[:200], table.x[:200] > 0, model="svm").model
    assert len(model.predict(table[700:])) == 200
