"""Nominal columns of any number of categories."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from gpucx.analysis import Model, analyze
from gpucx.complexity import profile
from gpucx.data import TableEncoder
from gpucx.filters import CVCF, ENN, FILTERS
from gpucx.selection import DCBFS, SELECTORS
from gpucx.svm import TunedSVC
from tests import oracles
from tests.filters.tables import removed
from tests.messy_tables.tables import towns, two_blobs


def test_a_mismatch_counts_one_however_many_categories_there_are(backend):
    X, y = towns(120, 50)
    y[::7] ^= 1
    numbers = X[["u", "v"]].to_numpy()
    town = X.town.to_numpy()
    sums = oracles.sums(numbers, numbers) + (town[:, None] != town) + np.diag(np.full(120, np.inf))
    against = (oracles.shares(sums, 3) * (y[:, None] != y)).sum(axis=1)
    fitted = ENN(scale=None, backend=backend).fit(X, y)
    assert removed(fitted) == np.flatnonzero(against > 1.5).tolist()


def test_thousands_of_categories_still_tell_the_class_in_little_memory():
    X, y = towns(24_000, 3000)
    profile(X[:99], y[:99])  # so that compiling is not measured
    CVCF().fit(X[:99], y[:99])
    tracemalloc.start()
    measured = profile(X, y)
    enn = ENN().fit(X, y)
    cvcf = CVCF().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(measured["N3"], measured["L2"], len(removed(enn)) / len(y)) < 0.01
    assert len(removed(cvcf)) < 0.01 * len(y)
    assert peak < 8 * 24_000 * 3000 / 10


@pytest.mark.parametrize("classes", [2, 5, 20])
def test_a_model_learns_from_hundreds_of_categories(classes):
    X, y = towns(3000, 300, classes)
    assert TunedSVC().fit(X[:2500], y[:2500]).score(X[2500:], y[2500:]) > 0.95


def test_the_analysis_keeps_the_column_and_its_saved_model_reads_it(tmp_path):
    X, y = towns(8000, 1200)
    result = analyze(X, y)
    assert result.test.accuracy > 0.95
    result.model.save(tmp_path / "model.gpucx")
    model = Model.load(tmp_path / "model.gpucx")
    assert np.array_equal(model.predict(X), result.model.predict(X))
    assert set(model.predict(X[:5].assign(town="nowhere"))) <= {0, 1}


def test_labels_do_not_leak_through_rare_categories():
    X, _ = towns(3000, 1500)
    y = np.random.default_rng(1).integers(2, size=3000)
    assert min(profile(X, y, measures=["L2", "N3"]).values()) > 0.45
    encoded = TableEncoder("evidence").fit_transform(X, y)
    assert abs(np.corrcoef(encoded[:, -1], y)[0, 1]) < 0.1


@pytest.mark.filterwarnings("ignore::gpucx.selection.NoRelevantFeatureWarning")
def test_an_identifier_changes_nothing():
    X, y = two_blobs(1500)
    named = X.assign(name=[f"row {row}" for row in range(1500)])
    measures = {"measures": ["N1", "N2", "N3", "F1", "L2"]}
    assert dict(profile(named, y, **measures)) == pytest.approx(dict(profile(X, y, **measures)))
    assert DCBFS().fit(named, y).relevance_[-1] == 0


@pytest.mark.parametrize("kind", [*FILTERS.values(), *SELECTORS.values()], ids=lambda k: k.__name__)
def test_every_method_takes_over_a_thousand_categories(kind):
    X, y = towns(1300, 1100)
    X.loc[:500, "town"] = "capital"
    y[:501] = 0
    fitted = kind().fit(X, y)
    if hasattr(fitted, "selected_"):
        assert np.isfinite(fitted.feature_importances_).all()
    else:
        assert (fitted.suggested_labels_[:501] == 0).mean() > 0.95


def test_indicators_are_kept_for_the_commonest_thousand():
    X = pd.DataFrame({"town": [f"t{row:04}" for row in [*range(1200), *range(200, 1200)]]})
    encoded = TableEncoder().fit_transform(X)
    assert encoded.shape == (2200, 1000)
    assert encoded.sum(axis=1).tolist() == [0] * 200 + [1] * 2000


@pytest.mark.parametrize(
    ("rows", "count", "classes"), [(300, 50, 2), (2000, 400, 2), (2000, 400, 4)]
)
def test_dcbfs_tells_a_predictive_column_from_a_useless_one(rows, count, classes):
    X, y = towns(rows, count, classes)
    selector = DCBFS().fit(X.assign(other=towns(rows, count, seed=1)[0].town), y)
    assert selector.relevance_[2] > 0.6 > 0.1 > selector.relevance_[3]


def test_the_column_can_be_the_only_one():
    X, y = towns(1000, 100)
    assert TunedSVC().fit(X[["town"]][:800], y[:800]).score(X[["town"]][800:], y[800:]) > 0.97


def test_target_encoding_follows_sample_weights():
    X, y = towns(400, 40)
    both = (pd.concat([X, X]), np.r_[y, 1 - y])
    weights = np.repeat([9, 1], 400)
    assert TunedSVC().fit(*both, sample_weight=weights).score(X, y) > 0.95


def test_copies_of_a_row_do_not_give_its_label_away():
    X = towns(1000, 600)[0]
    y = np.arange(1000) % 2
    encoded = TableEncoder("evidence").fit_transform(pd.concat([X] * 5), np.tile(y, 5))
    assert abs(np.corrcoef(encoded[:, -1], np.tile(y, 5))[0, 1]) < 0.15
