"""Agreement with the programs of the measures' authors: ECoL, KEEL and DCoL."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine

from gpucx.complexity import profile
from tests.complexity import oracles


def read(shared, name):
    table = pd.read_csv(shared / "reference/data" / f"{name}.csv")
    return table.iloc[:, :-1].to_numpy(), table["y"].to_numpy()


def recorded(shared, name):
    return json.loads((shared / "reference" / f"{name}.json").read_text())


def assert_close(result, expected, tolerances, default):
    for name, value in expected.items():
        assert result[name] == pytest.approx(value, abs=tolerances.get(name, default)), name


def test_wine_matches_ecol():
    # From ECoL 0.2.0.
    expected = {"F1": 0.2722245, "F1v": 0.0174385, "F3": 0.1532644, "N1": 0.0898876}
    expected |= {"N2": 0.3586430, "T1": 0.3483146, "LSC": 0.8547532, "Hubs": 0.7672513}
    result = profile(*load_wine(return_X_y=True), convention="survey", backend="cpu")
    assert_close(result, expected, {}, 1e-6)


@pytest.mark.parametrize("name", ["iris", "wine", "bupa", "wdbc", "synth2"])
def test_ecol(shared, name):
    X, y = read(shared, name)
    expected = recorded(shared, "ecol")["values"][name]
    result = profile(X, y, convention="survey", scale="minmax", backend="cpu")
    assert set(result) == set(expected)
    row = 1.001 / len(y)
    tolerances = {"L1": 1e-3, "L2": row, "N4": 0.07, "L3": 0.07}
    tolerances |= {"iris": {"ClsCoef": 3e-4}, "bupa": {"N1": 2 * row}}.get(name, {})
    assert_close(result, expected, tolerances | {"T1": 3 * row}, 1e-6)


@pytest.mark.parametrize("name", ["iris", "wine", "bupa", "wdbc", "synth2"])
def test_the_oracles_match_ecol_exactly_when_the_lower_row_wins_ties(shared, name):
    """So gpucx, which equals the oracles, differs from ECoL only in how it breaks ties."""
    X, y = read(shared, name)
    scaled = oracles.minmax(X)
    distances = oracles.sums(scaled, scaled, classic=False)
    to_enemies = np.where(y[:, None] == y, np.inf, distances)
    values = oracles.graph_measures(distances + np.diag(np.full(len(y), np.inf)), y)
    values["T1"] = oracles.greedy_cover(
        distances, to_enemies.argmin(axis=1), to_enemies.min(axis=1), larger_wins=False
    )
    assert_close(recorded(shared, "ecol")["values"][name], values, {}, 1e-6)


@pytest.mark.parametrize(
    ("block", "rows"),
    [
        ("same_in_0_2_0", slice(None)),
        ("first_100_rows", slice(100)),
        ("last_100_rows", slice(50, None)),
    ],
)
def test_ecols_own_tests(shared, block, rows):
    X, y = read(shared, "iris")
    result = profile(X[rows], y[rows], convention="survey", scale="minmax", backend="cpu")
    assert_close(result, recorded(shared, "published_ecol_tests_iris")[block], {"L1": 1e-3}, 1e-6)


def test_keel(shared):
    for key, expected in recorded(shared, "keel_measures")["values"].items():
        name, *pair = key.split("_")
        X, y = read(shared, name)
        rows = np.isin(y, [int(code) for code in pair])
        result = profile(X[rows], y[rows], scale="minmax", backend="cpu")
        if result["F3"] == 1:  # KEEL neither clamps F2 nor counts F3 right on separable pairs
            expected |= {"F2": 0, "F3": 1}
        tolerances = {"L1": 3e-3, "L2": 1.001 / rows.sum(), "N4": 0.05, "L3": 0.05}
        assert_close(result, expected, tolerances, 1e-6)


DCOL_DEPARTURES = {
    "irs.2c0": ["F2", "F3", "F4"],
    "ion": ["F4", "L1"],
    "wdbc": ["F4"],
    "hab": ["N1", "N3"],  # full of ties, which DCoL gives to the first row
}


@pytest.mark.parametrize("name", ["bpa", "hab", "ion", "irs.2c0", "pim", "wdbc", "win.2c0"])
def test_dcol(shared, name):
    expected = pd.read_csv(shared / "reference/dcol_table5.csv", index_col=0).loc[name]
    result = profile(*read(shared, f"dcol_{name}"), scale="minmax", backend="cpu")
    # DCoL's variances divide by n.
    assert result["F1"] == pytest.approx(expected["F1"], rel=0.02, abs=2e-3)
    comparable = expected.drop(["F1", "F1v", *DCOL_DEPARTURES.get(name, [])])
    assert_close(result, comparable, {"N4": 0.05, "L3": 0.05, "L1": 1e-3}, 5.1e-4)
