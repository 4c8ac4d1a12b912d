"""Duplicates, outliers, neighbours, and the forms that the findings come in."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.preprocessing import minmax_scale

from gpucx import audit
from tests.analysis.tables import flowers
from tests.analysis.test_report import MARKUP, Page
from tests.auditing.tables import blobs
from tests.messy_tables.tables import LONG_TAILS, SENTINELS, two_blobs


def marked(column):
    return np.flatnonzero(column).tolist()


def test_exact_and_near_duplicates_and_their_conflicts():
    X, y, _ = blobs()
    X[[300, 600]] = X[0]
    X[31] = X[30]
    X[92] = X[2] + 1e-3
    X[103:143] = X[100] + np.random.default_rng(0).normal(0, 1e-9, (40, 5))
    y[103:143] = y[100]
    rows = audit(X, y).rows
    expected = {300: 0, 600: 0, 31: 30, 92: 2} | dict.fromkeys(range(103, 143), 100)
    assert rows.duplicate_of.dropna().to_dict() == expected
    assert marked(rows.conflict) == [30, 31]


@pytest.mark.parametrize("seed", range(3))
def test_duplicates_of_nominal_rows_are_pandas_own(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.choice(["a", "b", "c", None], (300, 4)))
    y = pd.Series(rng.integers(2, size=300))
    rows = audit(X, y).rows
    groups = X.groupby(list(X), dropna=False).ngroup()
    first = X.index.to_series().groupby(groups).transform("first")
    assert rows.duplicate_of.dropna().to_dict() == first[X.duplicated()].to_dict()
    assert rows.conflict.tolist() == (y.groupby(groups).transform("nunique") > 1).tolist()


@pytest.mark.parametrize("columns", [1, 2, 5, 40])
def test_rows_that_lie_close_by_chance_are_not_duplicates(columns):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, columns))).rename(columns=str)
    for table in X, X.assign(town=rng.choice(list("abcdefghijklmnopqrstuvwxyz"), 1500)):
        assert audit(table, X["0"] > 0).rows.duplicate_of.count() <= 1


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_rows_of_a_second_table_are_found_by_their_columns_names(metric):
    X, y = flowers()
    other = X.iloc[[60, 5, 101, 7, 9, 20]].reset_index(drop=True)
    other.loc[1, "sepal width"] += 1e-4
    other.loc[4, "bed"] = "east"
    other.loc[5, "petal length"] = 40
    found = audit(X, y, other=other.iloc[:, ::-1].assign(extra=1), metric=metric)
    assert found.other.dropna().to_dict() == {0: 60, 1: 5, 2: 101, 3: 7}
    assert found.rows.in_other.dropna().to_dict() == {60: 0, 5: 1, 101: 2, 142: 2, 7: 3}
    assert "4 of the other table's 6 rows" in repr(found)
    with pytest.raises(ValueError, match="columns that are needed: 'bed'"):
        audit(X, y, other=other.drop(columns="bed"))


def test_numbered_columns_are_found_by_name_too():
    X, y, _ = blobs(60)
    frame = pd.DataFrame(X)
    assert audit(frame, y, other=frame.iloc[:5, ::-1]).other.tolist() == [0, 1, 2, 3, 4]


def test_far_rows_are_outliers_alone_or_together():
    X, y, _ = blobs(1500)
    X[5] -= 7
    X[20:26] += 12
    rows = audit(X, y).rows
    assert marked(rows.outlier) == [5, *range(20, 26)]
    assert rows.outlier.equals(rows.outlier_score > 1)


def test_a_rare_extreme_value_is_an_outlier_and_a_common_code_is_not():
    X, y = two_blobs()
    X["b"] = SENTINELS["one high"](X["b"])
    X["c"] = X["c"].mask(X.index % 10 == 0, -999)
    X["d"] = LONG_TAILS["log-normal"](X["d"])
    assert marked(audit(X, y).rows.outlier) == [7]


def test_neighbours_are_the_nearest_rows_with_copies_first():
    X, y, _ = blobs(200)
    X[[50, 150]] = X[9]
    found = audit(X, y)
    distances = cdist(*[minmax_scale(X)] * 2)
    for row in 0, 9, 150:
        expected = [other for other in distances[row].argsort(kind="stable") if other != row][:10]
        near = found.neighbors(row, 10)
        assert (near.row.tolist(), near.label.tolist()) == (expected, y[expected].tolist())
        assert near.distance.to_numpy() == pytest.approx(distances[row, expected])
    with pytest.raises(ValueError, match="row must be a whole number from 0 to 199"):
        found.neighbors(200)


def test_containers_give_one_result_and_a_frame_its_index():
    X, y, _ = blobs(150, flips=0.1)
    expected = audit(X, y).rows
    index = np.arange(150)[::-1] // 2
    frame = pd.DataFrame(X, index).rename(columns=str)
    found = audit(frame, pd.Series(y, index))
    pd.testing.assert_frame_equal(found.rows, expected.set_axis(index))
    assert pickle.loads(pickle.dumps(found)).to_dict() == audit(frame, y).to_dict()
    pd.testing.assert_frame_equal(audit(sparse.csr_array(X), y.tolist()).rows, expected)


def test_the_summary_adds_up_and_calls_rows_by_their_numbers():
    X, y, truth = blobs(300, flips=0.1)
    X[40] = X[0]
    y[40] = 1 - min(y[0], 1)
    found = audit(X, y, row_numbers=np.arange(300) + 1000)
    summary = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    rows = found.rows
    assert [one["wrong"] for one in summary["classes"].values()] == np.bincount(
        y[rows.wrong]
    ).tolist()
    worst = summary["suspects"][0]
    assert worst["row"] - 1000 == rows.chance_wrong.argmax()
    assert worst["suggested"] == truth[worst["row"] - 1000] != worst["label"]
    assert worst["neighbors"][0]["row"] - 1000 == found.neighbors(worst["row"] - 1000).row[0]
    assert [(c["row"], c["duplicate_of"]) for c in summary["worst_conflicts"]] == [(1040, 1000)]


def test_users_text_stays_text_on_the_page():
    X, y, _ = blobs(300, flips=0.1)
    X[1] = X[0]
    X[2] = 1e9
    found = audit(X, np.array([MARKUP, "\x1b[2J", "<b>"])[y])
    page = Page(found.to_html(MARKUP))
    assert {MARKUP, r"\x1b[2J", "<b>", *repr(found).splitlines()} <= set(page.texts)
    assert not {"script", "img", "b"} & set(page.tags)
    assert "<html" not in found._repr_html_()


@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[0], [1]], [0, 1]),
        ([[0], [0]], [True, False]),
        ([[0], [1], [2]], [0.5, 1.5, 0.5]),
        (np.ones((20, 2)), np.arange(20) % 2),
        (np.full((20, 2), np.nan), np.arange(20) % 2),
        (np.arange(12)[:, None], np.arange(12)),
        (np.eye(8, 50), pd.to_datetime(["2020", "2021"] * 4)),
        ([["a"], ["b"], [None]] * 3, [0, 1, 1, 1, 0, 0, 1, 0, 1]),
    ],
)
@pytest.mark.parametrize("settings", [{}, {"metric": "cosine"}, {"scale": None}])
def test_degenerate_tables_are_inconclusive(X, y, settings):
    found = audit(X, y, other=X, **settings)
    assert not found.conclusive
    assert np.isfinite(found.rows[["chance_wrong", "outlier_score"]]).all(axis=None)
    assert found.rows.in_other.count() == len(y)
    assert "Inconclusive" in json.dumps(found.to_dict(), allow_nan=False)
    assert "By class" in found.to_html()
