"""`predict` on a file without a header, when the training table had one."""

import numpy as np
import pandas as pd
import pytest

from gpucx.analysis import Model, train

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(rng.normal(size=(80, 2)).round(3), columns=["a", "b"])
TABLE = TABLE.assign(id=range(80), label=(TABLE.a > TABLE.b) * 1)


def predict(gpucx, table):
    table.to_csv("new.csv", index=False, header=False)
    return gpucx("predict t.gpucx new.csv --json --force")


@pytest.mark.parametrize("source", ["file", "frame"])
def test_it_has_the_training_columns_with_or_without_the_target(gpucx, source):
    table = TABLE[["id", "a", "b", "label"]]
    if source == "file":
        table.to_csv("t.csv", index=False)
        gpucx("train t.csv")
    else:
        train(table.drop(columns="label"), table.label).model.save("t.gpucx")
    model = Model.load("t.gpucx")
    expected = model.predict(table).tolist()
    assert predict(gpucx, table).json["accuracy"] > 0.9
    unlabelled = predict(gpucx, table.drop(columns="label")).json
    assert unlabelled["predictions"] == expected
    assert "The file has no header, so its columns are taken as" in unlabelled["input"]["notes"][0]
    assert model.predict(pd.read_csv("new.csv", header=None)).tolist() == expected
    assert "could be the target" in predict(gpucx, table.drop(columns="id")).err
    message = "2 non-empty columns, but the training table had 3 plus the target"
    assert message in predict(gpucx, table[["a", "b"]]).err


def test_a_first_row_of_categories_is_not_lost_as_a_header(gpucx):
    words = pd.DataFrame(
        {"sky": ["sun", "rain"] * 20, "wind": ["calm", "calm", "gale", "gust"] * 10}
    )
    words.assign(play=["yes", "no"] * 20).to_csv("t.csv", index=False)
    gpucx("train t.csv")
    assert predict(gpucx, words[:2]).json["predictions"] == ["yes", "no"]


def test_a_workbook_is_lined_up_too(gpucx):
    TABLE[["label", "a", "b"]].to_csv("t.csv", index=False)
    gpucx("train t.csv --target label")
    TABLE[["a", "b"]].to_excel("new.xlsx", index=False, header=False)
    assert gpucx("predict t.gpucx new.xlsx").status == 0
    found = pd.read_excel("new.predicted.xlsx", engine="openpyxl")
    assert found[["a", "b"]].equals(TABLE[["a", "b"]])
    assert (found.prediction == TABLE.label).mean() > 0.9
