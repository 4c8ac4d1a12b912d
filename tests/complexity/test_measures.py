"""The measures against brute force."""

import numpy as np
import pandas as pd
import pytest

from gpucx.backends import CpuBackend
from gpucx.backends.metrics import METRICS
from gpucx.complexity import profile
from gpucx.complexity.catalog import CONVENTIONS
from gpucx.complexity.settings import ComplexitySettings
from gpucx.complexity.subject import Subject
from gpucx.data.containers import take_rows
from gpucx.data.table import Table
from gpucx.geometry.space import Space
from tests.complexity import oracles

pytestmark = pytest.mark.filterwarnings("ignore::gpucx.complexity.OneRowClassWarning")
conventions = pytest.mark.parametrize("convention", ["classic", "survey"])


def blobs(rows, width, classes, gap, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(rows) % classes
    return rng.normal(size=(rows, width)) + gap * rng.normal(size=(classes, width))[y], y


def tied(seed):
    rng = np.random.default_rng(seed)
    rows, width, classes = rng.integers(4, 140), rng.integers(1, 6), rng.integers(2, 5)
    y = rng.permutation(rows) % classes
    return rng.integers(rng.choice([2, 3, 5, 9]), size=(rows, width)) + y[:, None] * (seed % 3), y


TABLES = {
    "overlapping": blobs(129, 5, 3, 0.5),
    "separable": blobs(260, 2, 2, 6),
    "one column": blobs(150, 1, 3, 3),
    "wide": blobs(24, 90, 2, 0.2),
    "many classes": blobs(70, 3, 11, 2),
    "one row a class": blobs(5, 2, 5, 1),
    "two rows": blobs(2, 3, 2, 1),
    "all rows equal": (np.full((20, 3), 0.1), np.arange(20) % 2),
    "constant column": (
        np.column_stack([blobs(40, 2, 2, 1)[0], np.full(40, 0.7)]),
        np.arange(40) % 2,
    ),
    "conflicting duplicates": (np.tile(blobs(15, 2, 2, 1)[0], (2, 1)), np.repeat([0, 1], 15)),
    "constant within classes": (np.repeat([[0.1, 1], [0.7, 1]], 9, axis=0), np.repeat([0, 1], 9)),
    "xor": (np.tile([[0, 0], [1, 1], [0, 1], [1, 0]], (5, 1)), np.tile([0, 0, 1, 1], 5)),
    "chain of enemies": (np.arange(65)[:, None], np.arange(65) % 2),
} | {f"tied {seed}": tied(seed) for seed in range(15)}


def in_tie_order(X, y):
    """Sorted so that the oracles, which give ties to the lower row, break them as gpucx does."""
    order, _ = Table.from_input(X, y).copies.rows_by_site()
    return take_rows(X, order), y[order]


def check(X, y, convention, backend):
    classic = convention == "classic"
    X, y = in_tie_order(X, y)
    result = profile(X, y, convention=convention, scale="minmax", backend=backend)
    Z = oracles.minmax(X)
    expected, rows = oracles.distance_measures(oracles.sums(Z, Z, classic), y, classic)
    expected |= oracles.feature_measures(X.astype(float), y, classic)
    for name, value in expected.items():
        assert result[name] == pytest.approx(value, 1e-6, 1e-4 if name == "L1" else 1e-9), name
    site = np.unique(X, axis=0, return_inverse=True)[1].ravel()
    for name, values in rows.items():
        unit = X.shape[1] if "distance" in name and not classic else 1
        # Which of several equal rows the spanning tree leads to is arbitrary.
        found, wanted = (np.bincount(site, each) for each in (result.per_row[name], values / unit))
        np.testing.assert_allclose(found, wanted, rtol=1e-14, err_msg=name)
    assert not np.isnan(list(result.values())).any()
    return result


@conventions
@pytest.mark.parametrize("name", TABLES)
def test_equals_brute_force(name, convention):
    check(*TABLES[name], convention, "cpu")


@conventions
def test_every_backend(backend, convention):
    X, y = blobs(70, 3, 2, 1.5)
    if convention == "classic":  # N4's thousands of rows are too slow for the emulator
        names = ["N1", "N2", "N3", "T1", "F2", "L2"]
        result, on_cpu = (profile(X, y, measures=names, backend=on) for on in (backend, "cpu"))
        rounded = {"F2": pytest.approx(on_cpu["F2"], rel=1e-12)}  # a product, in any order
        assert dict(result) == dict(on_cpu) | rounded
    else:
        result = check(X.round(1), y, convention, backend)
        assert result["N4"] == check(X.round(1), y, convention, "cpu")["N4"]
    assert result.backend == backend.name


@conventions
@pytest.mark.parametrize("threads", [1, 3])
def test_a_small_budget_changes_nothing(convention, threads):
    X, y = blobs(700, 2, 2, 1.5)
    tight = CpuBackend(threads=threads, memory_budget=200_000)
    expected = profile(X, y, convention=convention, backend="cpu")
    assert profile(X, y, convention=convention, backend=tight) == pytest.approx(dict(expected))


def survey_measure(name, X, y, backend, **settings):
    survey = CONVENTIONS["survey"]
    space = Space(backend, Table.from_input(X, y), METRICS[survey.metric], "minmax")
    subject = Subject(space, survey, seed=0, settings=ComplexitySettings(**settings))
    return survey.measures[name].compute(subject)


def test_hubs_without_keeping_the_weights(backend):
    X, y = blobs(140, 3, 2, 1)
    expected = survey_measure("Hubs", X, y, CpuBackend())
    result = survey_measure("Hubs", X, y, backend, max_stored_weight_bytes=0)
    assert result == pytest.approx(expected, abs=1e-9)


def test_cover_in_many_batches():
    X, y = blobs(300, 2, 4, 2)
    expected = check(X, y, "survey", "cpu")["T1"]
    assert survey_measure("T1", X, y, CpuBackend(), max_listed_sphere_members=40) == expected


@conventions
def test_interpolated_rows(convention):
    # Class 1 sits in the middle of class 0, where no plane can single it out.
    rng = np.random.default_rng(0)
    X = np.repeat([0.0, 4.0, 1.9, 2.1], [1500, 1500, 500, 500])[:, None]
    y = np.repeat([0, 1], [3000, 1000])
    order = rng.permutation(4000)
    result = profile(
        X[order], y[order], convention=convention, measures=["N4", "L3"], backend="cpu"
    )
    share = 0.5 if convention == "classic" else 0.75  # of the interpolated rows, in class 0
    # Half of class 0's pairs span 0 to 4, and of that span 0.95 to 3.05 is nearer to class 1.
    assert result["N4"] == pytest.approx(share * 0.5 * 2.1 / 4, abs=0.02)
    assert result["L3"] == 1 - share


def test_classic_rows_leave_the_line_between_their_parents():
    X, y = [[0, 0], [1, 1], [0, 1], [0, 1]], [0, 0, 1, 1]
    # Class 1's corner is nearest to a quarter of the square, and to none of its diagonal.
    assert profile(X, y, measures="N4")["N4"] == pytest.approx(0.25 / 2, abs=0.02)
    assert profile(X, y, convention="survey", measures="N4")["N4"] == 0


@conventions
def test_nominal_and_missing_cells(convention):
    rng = np.random.default_rng(1)
    y = rng.integers(3, size=90)
    size = np.where(rng.random(90) < 0.1, np.nan, rng.integers(9, size=90) + 0.0)
    colour = np.where(rng.random(90) < 0.6, y, rng.integers(4, size=90))
    flag = rng.random(90) < 0.5
    names = np.array(["red", "green", "blue", None])
    frame = pd.DataFrame({"size": size, "colour": names[colour], "flag": flag})
    order, _ = Table.from_input(frame, y).copies.rows_by_site()
    frame, y, size, colour, flag = (take_rows(a, order) for a in (frame, y, size, colour, flag))
    result = profile(frame, y, convention=convention, backend="cpu")

    classic = convention == "classic"
    filled = np.column_stack([np.nan_to_num(size, nan=np.nanmedian(size)), flag])
    S = oracles.sums(oracles.minmax(filled), oracles.minmax(filled), classic)
    expected, _ = oracles.distance_measures(S + (colour[:, None] != colour), y, classic)
    indicators = np.column_stack([filled[:, 0], np.eye(4)[colour][:, [2, 1, 0, 3]], flag])
    expected |= oracles.feature_measures(indicators, y, classic) | ({"T2": 30} if classic else {})
    assert {name: result[name] for name in expected} == pytest.approx(expected, abs=1e-4)


@conventions
@pytest.mark.parametrize("factor", [2.0**-498, 2.0**498])
def test_magnitude_changes_nothing(convention, factor):
    X, y = blobs(60, 3, 3, 1)
    expected = dict(profile(X, y, convention=convention))
    assert profile(X * factor, y, convention=convention) == pytest.approx(expected)


@conventions
def test_hundreds_of_classes(convention):
    X, y = blobs(450, 2, 150, 9)
    result = profile(X, y, convention=convention, backend="cpu")
    Z, classic = oracles.minmax(X), convention == "classic"
    expected, _ = oracles.distance_measures(oracles.sums(Z, Z, classic), y, classic)
    assert {name: result[name] for name in expected} == pytest.approx(expected)
    assert np.isfinite(list(result.values())).all()
    assert result["L3"] < 0.01
