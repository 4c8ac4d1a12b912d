"""Sorting a table changes no verdict."""

import numpy as np
import pytest

from gpucx.backends import CpuBackend
from gpucx.complexity import profile
from gpucx.efficacy import measure
from gpucx.filters import FILTERS
from tests.filters.tables import awkward, removed
from tests.messy_tables.tables import few_patterns

pytestmark = pytest.mark.filterwarnings(
    "ignore::gpucx.filters.ClassKeptWarning", "ignore::gpucx.complexity.OneRowClassWarning"
)
NEIGHBOR_FILTERS = list(FILTERS)[:9]


def orders(y):
    by_class = np.argsort(y, kind="stable")
    return by_class, by_class[::-1], np.random.default_rng(0).permutation(len(y))


@pytest.mark.parametrize("name", NEIGHBOR_FILTERS)
@pytest.mark.parametrize("scale", ["auto", "standard"])
def test_neighbor_filters_say_the_same_of_each_row(name, scale):
    for seed in 1, 3, 5, 7:
        X, y = awkward(seed)
        expected = FILTERS[name](scale=scale).fit(X, y)
        for order in orders(y):
            found = FILTERS[name](scale=scale).fit(X[order], y[order])
            assert np.array_equal(found.noise_score_, expected.noise_score_[order])
            assert np.array_equal(found.suggested_labels_, expected.suggested_labels_[order])


@pytest.mark.parametrize("name", ["ENN", "RENN", "AllKNN", "NCNEdit", "TomekLinks", "CF", "INFFC"])
def test_a_sorted_nominal_table_loses_its_flipped_rows_and_no_others(name):
    X, y, flipped = few_patterns(1500)
    order = np.argsort(y, kind="stable")
    fitted = FILTERS[name]().fit(X.iloc[order], y[order])
    assert removed(fitted) == np.flatnonzero(flipped[order]).tolist()


def test_on_every_backend(backend):
    X, y, _ = few_patterns(50)
    order = np.argsort(y, kind="stable")
    found = FILTERS["ENN"](backend=backend).fit(X.iloc[order], y[order])
    assert np.array_equal(found.noise_score_, FILTERS["ENN"]().fit(X, y).noise_score_[order])


@pytest.mark.parametrize("convention", ["classic", "survey"])
def test_measures(convention):
    X, y, flipped = few_patterns()
    options = {"convention": convention, "measures": ["N1", "N2", "N3", "N4"]}
    expected = profile(X, y, **options)
    assert expected["N3"] == pytest.approx(2 * flipped.var(), abs=0.01)
    for order in orders(y):
        found = profile(X.iloc[order], y[order], **options)
        assert [found[name] for name in ("N1", "N2", "N3")] == list(expected.values())[:3]
        assert found.editing_gain == expected.editing_gain > 0.04
        assert found["N4"] == pytest.approx(expected["N4"], abs=0.04)


def test_the_measured_gain_is_that_of_removing_the_flips():
    X, y, _ = few_patterns()
    order = np.argsort(y, kind="stable")
    result = measure(X.iloc[order], y[order], "ENN", backend=CpuBackend())
    assert result.gain == pytest.approx(0.08, abs=0.03)
