"""Text, vectors and dates, from a file to predictions."""

import numpy as np
import pandas as pd
import pytest

from gpucx.analysis import Model
from tests.analysis import test_calendar
from tests.messy_tables import test_text, test_vectors

TABLES = {
    "text": (test_text.X, test_text.Y),
    "vector": (test_vectors.FRAME, test_vectors.Y),
    "date": (test_calendar.X, test_calendar.at_weekends(test_calendar.X)),
}


def saved(kind, name):
    X, y = TABLES[kind]
    table = X.assign(label=y)
    table.to_csv(name, index=False) if name.endswith(".csv") else table.to_parquet(name)
    return X, np.asarray(y).tolist()


@pytest.mark.parametrize(
    ("kind", "name"),
    [("text", "t.csv"), ("text", "t.parquet"), ("vector", "t.parquet"), ("date", "t.csv")],
)
def test_a_model_from_a_file_predicts_the_file_and_the_frame_alike(gpucx, kind, name):
    X, y = saved(kind, name)
    assert gpucx(f"train {name} --model svm").err == ""
    found = gpucx(f"predict t.gpucx {name} --explain --json").json
    assert found["predictions"] == Model.load("t.gpucx").predict(X).tolist() == y
    assert found["training_rows"] == len(y)
    assert any(name in found["reasons"]["reason_1"][1] for name in X)


@pytest.mark.parametrize("kind", ["text", "vector"])
def test_the_other_commands_take_them_and_keep_them_whole(gpucx, kind):
    X, _ = saved(kind, "t.parquet")
    pd.read_parquet("t.parquet")[:5].to_parquet("few.parquet")
    found = gpucx("audit t.parquet --against few.parquet --review check.xlsx --json").json
    assert (found["input"][f"{kind}_columns"], found["other"]["shared"]) == (1, 5)
    for command, output in ("clean", "clean"), ("select", "selected"):
        assert gpucx(f"{command} t.parquet --no-validate").status == 0
        assert list(pd.read_parquet(f"t.{output}.parquet")) == [*X, "label"]
    assert gpucx("profile t.parquet --json").json["complexity"]["N3"] < 0.1


@pytest.mark.parametrize("command", ["audit", "clean --no-validate"])
def test_the_terminal_shows_a_suspect_s_text(gpucx, command):
    y = test_text.Y.copy()
    y[:6] = y[:6].map({"billing": "login", "login": "delivery", "delivery": "billing"})
    test_text.X.assign(label=y).to_csv("t.csv", index=False)
    shown = gpucx(f"{command} t.csv").out
    assert sum(message[:50] in shown for message in test_text.X.message[:6]) >= 4


def test_a_file_s_vectors_may_be_missing_but_not_of_another_length(gpucx):
    X, _ = saved("vector", "t.parquet")
    assert gpucx("train t.parquet --model svm").status == 0
    X[:2].assign(embedding=None).to_parquet("none.parquet")
    assert len(gpucx("predict t.gpucx none.parquet --json").json["predictions"]) == 2
    X[:2].assign(embedding=list(np.ones((2, 30)))).to_parquet("long.parquet")
    assert "has 30 numbers, but had 24" in gpucx("predict t.gpucx long.parquet").err


def test_a_test_file_s_dates_are_read_too(gpucx):
    saved("date", "t.csv")
    later = test_calendar.LATER
    later.assign(label=test_calendar.at_weekends(later)).to_csv("later.csv", index=False)
    for options in "", "--time placed":
        assert (
            gpucx(f"analyze t.csv --test later.csv --json {options}").json["test"]["accuracy"] == 1
        )
