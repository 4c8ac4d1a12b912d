"""Labels keep their type from any table to any output, and a quantity is refused everywhere."""

from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import accuracy_score

from gpucx.analysis import Model, train
from gpucx.auditing import audit
from gpucx.cli import run
from gpucx.complexity import profile
from gpucx.efficacy import advise
from gpucx.filters import ENN
from gpucx.neighbors import KNeighborsClassifier
from gpucx.selection import MRMR
from gpucx.svm import SVC, TunedSVC

rng = np.random.default_rng(0)
CODES = np.arange(60) % 2
X = pd.DataFrame({"mass": rng.normal(size=60) + 12 * CODES, "width": rng.normal(size=60)})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "classes",
    [
        pd.Series([False, True]),
        pd.Series([3, 7], dtype="int8"),
        pd.Series([0.0, 1.0]),
        pd.Series(["1", "2"]),
        pd.Series(["false", "true"]),
        pd.Series([date(2020, 1, 1), date(2021, 1, 1)]),
        pd.Series(pd.to_datetime(["2020-01-01 10:00", "2021-01-01 00:00"])),
        pd.Series([Decimal("1.50"), Decimal("2.25")]),
    ],
    ids=["bool", "int8", "float", "digits", "words", "date", "timestamp", "decimal"],
)
def test_parquet_labels_come_back_in_their_type(classes):
    X.assign(label=classes.to_numpy()[CODES]).to_parquet("t.parquet")
    assert run(["train", "t.parquet"]) == run(["predict", "t.gpucx", "t.parquet"]) == 0
    assert run(["audit", "t.parquet"]) == 0
    for name, column in ("predicted", "prediction"), ("audit", "suggested"):
        result = pl.read_parquet(f"t.{name}.parquet")
        assert result[column].equals(result["label"], check_dtypes=True)


@pytest.mark.parametrize("words", [["False", "True"], ["FALSE", "TRUE"]])
def test_booleans_in_text_are_booleans_and_keep_their_spelling(words):
    X.assign(ripe=np.array(words)[CODES]).to_csv("t.csv", index=False)
    X.to_csv("new.csv", index=False)
    assert run(["train", "t.csv"]) == run(["predict", "t.gpucx", "new.csv"]) == 0
    frame = pd.read_csv("t.csv")
    assert accuracy_score(frame.ripe, Model.load("t.gpucx").predict(frame)) == 1
    assert pd.read_csv("new.predicted.csv", dtype=str).prediction.tolist() == words * 30
    for name, read in ("o.parquet", pd.read_parquet), ("o.xlsx", pd.read_excel):
        assert run(["predict", "t.gpucx", "t.csv", "-o", name]) == 0
        assert accuracy_score(frame.ripe, read(name).prediction) == 1
        assert accuracy_score(frame.ripe, read(name).ripe) == 1


def test_intervals_are_written_as_pandas_writes_them():
    y = pd.cut(X.mass, 2).rename("band")
    train(X, y).model.save("t.gpucx")
    X.assign(band=y).to_csv("t.csv", index=False)
    assert run(["predict", "t.gpucx", "t.csv"]) == 0
    result = pd.read_csv("t.predicted.csv")
    assert accuracy_score(result.band, result.prediction) == 1


@pytest.mark.parametrize("kind", [TunedSVC, SVC, KNeighborsClassifier])
@pytest.mark.parametrize(
    "y", [pd.cut(X.mass, 2), CODES + 0.5, CODES.astype(bool).astype(object)], ids=["cut", "f", "o"]
)
def test_any_labels_that_are_fitted_can_be_scored(kind, y):
    model = kind().fit(X, y)
    assert model.score(X, y) == 1
    flipped = np.asarray(y)[[1, *range(1, 60)]]
    assert model.score(X, flipped, sample_weight=[59, *[1] * 59]) == 0.5


PRICES = pd.Series(rng.permutation(np.arange(60) % 40 * 500 + 9000), name="price")
METHODS = [audit, profile, advise, train, TunedSVC().fit, SVC().fit, MRMR().fit, ENN().fit]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("y", [PRICES, PRICES.map("${:,}".format), PRICES.astype(str)])
def test_a_quantity_is_refused_by_name(method, y):
    with pytest.raises(ValueError, match="The target 'price' looks like a quantity"):
        method(X, y)


def test_categorical_numbers_are_classes():
    y = (PRICES / 7).astype("category")
    assert len(TunedSVC().fit(X, y).classes_) == len(SVC().fit(X, y).classes_) == 40


def test_nearest_neighbours_may_have_a_number_for_each_row():
    assert KNeighborsClassifier(1).fit(X, np.arange(60) * 7).score(X, np.arange(60) * 7) == 1


def test_suggested_integers_stay_integers_beside_a_row_without_a_label():
    X.assign(label=pd.array([None, *CODES[1:]])).to_csv("t.csv", index=False)
    assert run(["audit", "t.csv", "-o", "o.parquet"]) == 0
    assert pl.read_parquet("o.parquet")["suggested"].equals(
        pl.Series([None, *CODES[1:].tolist()]), check_dtypes=True
    )
