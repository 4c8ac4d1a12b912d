"""The SVM, the trees and their blend, on tables whose true probabilities are known."""

import multiprocessing
from dataclasses import replace
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

from gpucx.analysis import Model, analyze, train
from gpucx.analysis.model.calibration import Calibration
from gpucx.backends import CpuBackend
from gpucx.data import add_label_noise
from gpucx.data.features import encode_for_kernel
from gpucx.data.table import Table
from tests.analysis.tables import all_sentences, tickets

NEW, OUTCOMES, TRUE = tickets(4000, seed=1)


def auc_of(model, X=NEW, y=OUTCOMES):
    return roc_auc_score(y, model.predict_proba(X)[:, 1])


@pytest.mark.parametrize("model", ["auto", "svm", "trees"])
def test_each_choice_learns_categories_codes_gaps_and_tails(model):
    analysis = train(*tickets(3000)[:2], model=model)
    file = BytesIO()
    assert auc_of(analysis.model) > roc_auc_score(OUTCOMES, TRUE) - 0.035
    assert abs(analysis.model.predict_proba(NEW)[:, 1] - TRUE).mean() < 0.1
    assert [one.name for one in analysis.models] == (
        ["svm", "trees"] if model == "auto" else [model]
    )
    assert sum(one.weight for one in analysis.models) == pytest.approx(1)
    assert (analysis.svm is None) == (analysis.model.machines is None) == (model == "trees")
    analysis.model.save(file)
    assert np.array_equal(Model.load(file).predict_proba(NEW), analysis.model.predict_proba(NEW))
    assert analysis.to_dict()["models"][0]["auc"] > 0.8


def test_a_large_table_s_blend_is_weighed_on_rows_that_neither_final_member_saw():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 15_000))
    customer = rng.integers(2500, size=15_000)
    odds = a + b + np.sign(np.sin(9 * a)) + rng.normal(size=2500)[customer]
    X = pd.DataFrame({"a": a, "b": b, "customer": pd.Categorical(customer)})
    y = odds + rng.logistic(size=15_000) > 0
    analysis = train(X[:11_000], y[:11_000])
    assert [one.rows for one in analysis.models] == [1100, 1100]
    for member in analysis.model.members:
        (claimed,) = (one.auc for one in analysis.models if one.name == member.name)
        calibration = Calibration("accuracy", np.ones(1), np.zeros(2), np.ones(2))
        alone = replace(analysis.model, members=(member,), calibration=calibration)
        assert claimed == pytest.approx(auc_of(alone, X[11_000:], y[11_000:]), abs=0.03)


def test_images_do_not_pay_for_trees():
    analysis = train(*load_digits(return_X_y=True))
    assert [member.name for member in analysis.model.members] == ["svm"]
    assert "the SVM alone, as boosted trees added too little" in all_sentences(analysis)


def test_trees_must_earn_more_beside_a_kernel_on_many_columns(analysis_settings):
    rng = np.random.default_rng(0)
    kept = []
    X = rng.normal(size=(1500, 10))
    y = 2 * X[:, 1:].sum(axis=1) + 2 * np.sign(np.sin(6 * X[:, 0])) + rng.logistic(size=1500) > 0
    for columns in 10, 0.01:
        analysis_settings(cheap_tree_columns=columns)
        kept.append([member.name for member in train(X, y).model.members])
    assert kept == [["svm", "trees"], ["svm"]]


@pytest.mark.parametrize("kind", ["category", int])
def test_trees_find_what_only_a_pair_of_categories_tells(kind):
    rng = np.random.default_rng(0)
    shop, item = rng.integers(25, size=(2, 6000))
    y = rng.random((25, 25))[shop, item] < 0.5
    X = pd.DataFrame({"shop": shop, "item": item}, dtype=kind).assign(price=rng.random(6000))
    analysis = train(X[:4000], y[:4000])
    assert auc_of(analysis.model, X[4000:], y[4000:]) > 0.97


def test_a_few_more_categories_do_not_cost_the_svm_its_signal():
    rng = np.random.default_rng(0)
    scores = []
    for levels in 31, 35:
        town = rng.integers(levels, size=5000)
        size = rng.normal(size=5000)
        y = (size > 0) ^ (town % 2 == 0)  # no town tells anything alone
        X = pd.DataFrame({"town": pd.Categorical(town), "size": size})
        scores.append(auc_of(train(X[:3000], y[:3000], model="svm").model, X[3000:], y[3000:]))
    assert min(scores) > 0.97


def test_a_column_that_names_each_group_is_not_memorised():
    rng = np.random.default_rng(0)
    patient = np.arange(2400) // 6
    height, risk = rng.normal(size=(2, 400))
    y = (risk + rng.normal(size=400) > 0)[patient]
    X = pd.DataFrame({"height": height[patient], "risk": risk[patient] + rng.normal(size=2400) / 9})
    model = train(X[:1800], y[:1800], groups=patient[:1800]).model
    assert not any(member.encoder.to_dict().get("lookups") for member in model.members)
    assert auc_of(model, X[1800:], y[1800:]) > roc_auc_score(y[1800:], X.risk[1800:]) - 0.06


def probabilities(backend, rows=600):
    return train(*tickets(rows)[:2], backend=backend).model.predict_proba(NEW[:50], backend=backend)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_forks_change_nothing():
    expected = probabilities(CpuBackend(threads=1))
    assert probabilities(CpuBackend(threads=3)) == pytest.approx(expected, abs=1e-9)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        found = pool.apply_async(probabilities, [CpuBackend(threads=2)]).get(timeout=120)
    assert found == pytest.approx(expected, abs=1e-9)


def test_a_gpu_builds_the_same_model(cuda):
    assert probabilities(cuda, 260) == pytest.approx(probabilities("cpu", 260), abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_a_class_of_one_row_is_not_predicted_everywhere(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2400, 4))
    truth = np.where((X[:, 0] > 0) ^ (X[:, 1] > 0), "a", "b").astype(object)
    y = add_label_noise(truth, 0.08, random_state=seed)
    y[0] = "rare"
    assert (train(X[:1200], y[:1200]).model.predict(X[1200:]) == truth[1200:]).mean() > 0.85


@pytest.mark.parametrize(("levels", "columns"), [(40, 1), (300, 1), (100, 10)])
def test_many_categories_do_not_leak_random_labels(levels, columns):
    rng = np.random.default_rng(levels)
    X = pd.DataFrame(rng.integers(levels, size=(1000, columns)), dtype="category").add_prefix(
        "town"
    )
    X["x"] = rng.random(1000)
    analysis = train(X, rng.random(1000) < 0.5)
    assert max(member.auc for member in analysis.models) < 0.58
    assert analysis.filter.flagged == 0


def test_trees_are_judged_on_later_rows_too():
    rng = np.random.default_rng(0)
    day = np.arange(3000) // 30
    X = pd.DataFrame({"weather": rng.normal(size=100)[day], "size": rng.normal(size=3000)})
    y = 3 * rng.normal(size=100)[day] + rng.logistic(size=3000) > 0
    assert train(X, y, time=day, model="trees").models[0].auc < 0.65


def test_trees_learn_from_a_single_group():
    X, y, _ = tickets(400)
    assert auc_of(train(X, y, groups=np.zeros(400), model="trees").model) > 0.7


def test_a_panel_s_trees_can_use_many_categories():
    rng = np.random.default_rng(0)
    store, week = np.divmod(np.arange(3000), 30)
    item = rng.integers(40, size=3000)
    X = pd.DataFrame({"item": pd.Categorical(item), "price": rng.random(3000)})
    y = rng.normal(0, 3, 40)[item] + rng.logistic(size=3000) > 0
    assert auc_of(train(X, y, groups=store, time=week, model="trees").model, X, y) > 0.85


def test_a_category_of_two_large_groups_does_not_give_either_away():
    rng = np.random.default_rng(0)
    patient = np.arange(6000) // 50
    risk = rng.normal(0, 2, 60)[patient // 2] + rng.logistic(size=120)[patient]
    table = Table.from_input(
        pd.DataFrame({"ward": pd.Categorical(patient // 2), "x": rng.random(6000)}), risk > 0
    )
    rows = encode_for_kernel(replace(table.to_backend(CpuBackend()), groups=patient))[
        np.arange(6000)
    ]
    assert rows[:, 0].any()
    alone = (risk > 0) != (risk > 0)[(patient ^ 1) * 50]  # from the ward's other patient
    assert roc_auc_score(risk[alone] > 0, rows[alone, 0]) < 0.5
    assert not np.array_equal(rows[alone][0, 0], rows[alone][50, 0])


def test_an_analysis_s_audit_names_rows_by_their_positions_in_the_table():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(200, 9)), 2, axis=0) + rng.normal(0, 1e-6, (400, 9))
    audit = analyze(X, X[:, 0] > 0, model="svm").audit
    repeated = audit.rows.duplicate_of.dropna()
    assert (repeated // 2 == repeated.index // 2).all()
    assert audit.neighbors(repeated.index[-1]).row[0] == repeated.iloc[-1]
    with pytest.raises(ValueError, match="not a training row"):
        audit.neighbors(np.setdiff1d(range(400), audit.rows.index)[0])


def test_costly_trees_that_one_fold_shows_far_behind_get_no_more_folds():
    svm, trees = train(*load_digits(return_X_y=True)).models
    assert (trees.weight, trees.log_loss > svm.log_loss) == (0, True)
    assert 0 < trees.rows < svm.rows / 3
