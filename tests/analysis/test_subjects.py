"""Rows that evidently belong together are found, and others are left alone."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score, balanced_accuracy_score

from benchmarks import leaky_tables as tables
from gpucx.analysis import analyze, train
from gpucx.analysis.subjects import detect_groups
from gpucx.analysis.subjects.settings import SubjectSettings
from gpucx.data.table import Table


def grouping(X, y, backend=None, **identifiers):
    table = Table.from_input(X, y)
    return detect_groups(
        table.to_backend(backend) if backend else table, identifiers, SubjectSettings()
    )


def shuffled(X, y, rng):
    order = rng.permutation(len(y))
    return X.iloc[order], y[order], order


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("jitter", [1e-6, 0.02])
def test_near_duplicates_are_grouped_exactly(seed, jitter):
    rng = np.random.default_rng(seed)
    X, y, order = shuffled(*tables.jittered_copies(600, rng, jitter), rng)
    found = grouping(X, y)
    assert found.evidence == "near duplicates"
    assert adjusted_rand_score(order // 3, found.groups) == 1


def test_a_few_near_duplicates_in_a_wide_table_are_grouped():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 300))
    X[800:] = X[:100] + 1e-3 * rng.normal(size=(100, 300))
    truth = np.arange(900) % 800
    assert adjusted_rand_score(truth, grouping(X, truth % 2).groups) == 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("rows", "visits"), [(200, 4), (600, 2), (2000, 4), (3000, 30)])
def test_a_patient_s_visits_are_grouped_although_they_are_not_neighbours(seed, rows, visits):
    rng = np.random.default_rng(seed)
    X, y, order = shuffled(*tables.patients(rows, rng, visits), rng)
    found = grouping(X, y)
    assert found.evidence == "similar rows"
    assert "visit" not in found.columns
    assert adjusted_rand_score(order // visits, found.groups) > 0.9


def test_missing_cells_and_noise_columns_do_not_hide_a_patient():
    rng = np.random.default_rng(0)
    X, y = tables.patients(1000, rng)
    noise = pd.DataFrame(rng.normal(size=(1000, 10))).add_prefix("noise")
    for table in X.mask(rng.random(X.shape) < 0.03), X.join(noise):
        assert adjusted_rand_score(np.arange(1000) // 4, grouping(table, y).groups) > 0.9


def test_every_backend_finds_the_same_groups(backend):
    X, y = tables.patients(120, np.random.default_rng(0))
    assert grouping(X, y, backend).groups.tolist() == grouping(X, y).groups.tolist()


@pytest.mark.parametrize(
    ("name", "spelling", "dropped"),
    [("customer", int, True), ("c", "K-{}".format, False), ("c", int, False)],
)
def test_an_identifier_that_repeats_is_a_group(name, spelling, dropped):
    X, y = tables.customers(600, np.random.default_rng(0), name)
    found = grouping(X.assign(**{name: X[name].map(spelling)}), y)
    assert (found.evidence, found.columns, bool(found.excluded_columns)) == (
        "identifier",
        [name],
        dropped,
    )
    assert adjusted_rand_score(X[name], found.groups) == 1


def test_an_identifier_is_found_when_it_is_left_out_or_sorted_by_label():
    X, y = tables.customers(600, np.random.default_rng(0))
    assert grouping(X.drop(columns="customer"), y, ref=X.customer).columns == ["ref"]
    assert grouping(X.assign(customer=X.customer + 10**6 * y), y).columns == ["customer"]


def honest_tables():
    rng = np.random.default_rng(0)
    cells = rng.integers(10, size=(3000, 3))
    product = rng.integers(300, size=3000)
    X = pd.DataFrame({"product": np.char.add("p", product.astype(str)), "x": rng.random(3000)})
    return {
        "digits": load_digits(return_X_y=True),
        "cancer": load_breast_cancer(return_X_y=True),
        "dense moons": make_moons(5000, noise=0.1, random_state=0),
        "a class to each cluster": make_blobs(
            1000, 8, centers=100, cluster_std=0.01, random_state=0
        ),
        "few patterns": tables.few_patterns(1000, rng),
        "a rule on few patterns": (cells % 4, (cells[:, 0] % 4 == 1) & (cells[:, 1] % 4 > 1)),
        "a rule on rare patterns": (np.c_[cells, rng.random(3000)], cells.sum(axis=1) % 2),
        "a useful category": (X, rng.random(3000) < rng.beta(0.3, 0.3, 300)[product]),
        "a rule on whole numbers": (np.c_[product, rng.random(3000)], product > 100),
    }


@pytest.mark.parametrize("name", honest_tables())
def test_a_table_without_subjects_gets_no_groups(name):
    assert grouping(*honest_tables()[name]) is None


@pytest.mark.parametrize(
    ("make", "rows"),
    [(tables.jittered_copies, 900), (tables.patients, 600), (tables.customers, 600)],
)
def test_the_interval_holds_the_fresh_score_and_seen_subjects_score_higher(make, rows):
    rng = np.random.default_rng(0)
    analysis = analyze(*make(rows, rng))
    X, y = make(6000, rng)
    low, high = analysis.test.interval
    assert low < balanced_accuracy_score(y, analysis.model.predict(X)) < high
    assert analysis.subjects.seen.balanced_accuracy > high
    assert "On further rows of groups that it has seen" in repr(analysis)
    assert "customer" not in analysis.model.columns


def test_oversampling_a_table_of_few_patterns_does_not_lift_the_score():
    rng = np.random.default_rng(0)
    X, y = tables.oversampled(*tables.few_patterns(1000, rng), rng)
    analysis = analyze(X, y)
    assert (analysis.subjects.classes, analysis.subjects.seen) == ([1], None)
    assert analysis.test.interval[0] < 0.52 < analysis.test.interval[1]
    assert analyze(X, y, groups=False).test.balanced_accuracy > 0.85


def test_train_validates_on_new_subjects_too():
    X, y = tables.customers(600, np.random.default_rng(0))
    assert max(trial.accuracy for trial in train(X, y).validation) < 0.8


def test_a_test_table_loses_its_few_shared_subjects_or_is_said_to_be_of_seen_ones():
    X, y = tables.patients(600, np.random.default_rng(0))
    mostly_new = analyze(X[:450], y[:450], test=(X[450:], y[450:]), model="svm")
    assert mostly_new.subjects.scope == "every split"
    assert 2 <= mostly_new.duplicates.set_aside < 20
    last = (X.visit == 3).to_numpy()
    seen = analyze(X[~last], y[~last], test=(X[last], y[last]), model="svm")
    assert (seen.subjects.scope, seen.duplicates.set_aside) == ("none", 0)
    assert "do not show how the model does on new ones" in repr(seen)


def test_dates_written_as_numbers_give_a_score_on_the_latest_rows():
    rng = np.random.default_rng(0)
    days = pd.date_range("2020-01-01", periods=400)
    X = pd.DataFrame({"x": rng.normal(size=400), "day": days.strftime("%Y%m%d").astype(int)})
    analysis = analyze(X, (X.x > 0) ^ (np.arange(400) >= 300), model="svm")
    assert (analysis.data.calendar, analysis.latest.rows) == ("day", 100)
    assert analysis.latest.interval[1] < 0.5 < analysis.test.interval[0]
    assert any("latest 100 rows" in said and "interval" in said for said in analysis.verdict)
    assert analyze(X.assign(day=X.day + 50), X.x > 0, model="svm").latest is None


def test_an_accurate_model_is_not_said_to_have_overlapping_classes():
    X = np.random.default_rng(0).normal(size=(400, 40))
    analysis = analyze(X, X[:, 0] > 0)
    assert analysis.test.accuracy > 0.95
    assert analysis.data.overlap > 0.25
    assert "overlap little in the columns that the model relies on" in repr(analysis)


def test_an_unnamed_identifier_is_found_although_some_labels_differ():
    rng = np.random.default_rng(0)
    X, y = tables.customers(1500, rng, "ref7")
    analysis = analyze(X.drop(columns="x0"), y ^ (rng.random(1500) < 0.05))
    assert (analysis.subjects.columns, analysis.subjects.scope) == (["ref7"], "test")
    assert analysis.test.accuracy < 0.6 < 0.8 < analysis.subjects.seen.accuracy
    assert "ref7" in analysis.model.columns


@pytest.mark.parametrize(("name", "kept"), [("product", []), ("customer", ["customer"])])
def test_codes_that_may_be_products_or_are_kept_are_learned_with_a_caution(name, kept):
    rng = np.random.default_rng(0)
    code = rng.integers(100, size=1600)
    department = rng.integers(3, size=100)
    X = pd.DataFrame({name: np.char.add("P", code.astype(str)), "noise": rng.normal(size=1600)})
    X.attrs["keep"] = kept
    analysis = analyze(X, department[code], model="svm")
    assert analysis.test.accuracy > 0.95
    assert "do not show how the model does on new ones" in repr(analysis)
    model = train(X[:1500], department[code[:1500]], model="svm").model
    assert model.score(X[1500:], department[code[1500:]]) > 0.95
    assert len(model.predict(X.assign(**{name: "new"}))) == 1600
