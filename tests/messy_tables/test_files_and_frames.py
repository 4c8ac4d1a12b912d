"""A table means the same as a file and as a frame, to train on and to predict."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from gpucx.analysis import Model, analyze, train
from gpucx.analysis.model.alignment import file_reading
from gpucx.auditing import audit
from gpucx.cli import run
from gpucx.data import read_table
from gpucx.data.schema import Schema
from gpucx.data.table import Table
from gpucx.io.cells import Options
from gpucx.io.table import load_for_model, load_table
from gpucx.svm import TunedSVC

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = 60
GAPS = ["", "N/A", "NA", "?", "null", "NaN", " n/a "]


def messy_table(rng):
    """Text as people and programs write it, with a label that several columns predict."""
    truth = rng.random(ROWS) < 0.5

    def with_gaps(cells):
        return np.where(rng.random(ROWS) < 0.15, rng.choice(GAPS, ROWS), cells)

    def spelled(words):
        styles = [str, str, str.upper, str.title, " {} ".format]
        return [styles[rng.integers(len(styles))](word) for word in words]

    amounts = rng.integers(900, 90_000, ROWS) + 40_000 * truth
    money = rng.choice(["${:,}", "${:,}.50", "({:,}.25)", " {} ", "{}%"])
    no_yes = [("false", "true"), ("False", "True"), ("FALSE", "TRUE"), ("0", "1")][rng.integers(4)]
    columns = {
        "price": with_gaps([money.format(amount) for amount in amounts]),
        "ripe": np.array(no_yes)[truth ^ (rng.random(ROWS) < 0.1) * 1],
        "member": with_gaps(rng.choice(["true", "false"], ROWS)),
        "colour": with_gaps(spelled(np.where(truth, "red", rng.choice(["blue", "teal"], ROWS)))),
        "garage": rng.choice(["None", "Brick", "Wood"], ROWS),
        "doors": rng.choice(["2", "3", "5more"], ROWS),
        "blank": rng.choice(GAPS[:3], ROWS),
        "customer_id": (rng.permutation(ROWS) * 7 + 100).astype(str),
        "n": rng.permutation(ROWS).astype(str),
        "name": [f"person {row}" for row in range(ROWS)],
        "seen": with_gaps([f"2024-03-{row % 28 + 1:02d}" for row in range(ROWS)]),
    }
    order = rng.permutation(list(columns)).tolist()
    return pd.DataFrame(columns)[order].assign(label=np.where(truth, "yes", "no"))


READERS = {
    "pandas": pd.read_csv,
    "text": lambda path: pd.read_csv(path, dtype=str, keep_default_na=False),
    "nullable": lambda path: pd.read_csv(path, dtype_backend="numpy_nullable"),
    "polars": pl.read_csv,
}


def features(frame):
    return frame[[name for name in frame.columns if name != "label"]]


def file_cells(path, schema):
    wanted = dict(zip(schema.names, schema.categories, strict=True))
    X = load_for_model(str(path), Options(), wanted, "label", ["no", "yes"]).X
    return Table.unlabelled(X, schema).matrix


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("reader", READERS.values(), ids=READERS)
def test_both_give_the_same_cells_whichever_was_trained_on(tmp_path, seed, reader):
    messy_table(np.random.default_rng(seed)).to_csv(path := tmp_path / "t.csv", index=False)
    file = load_table(str(path), Options())
    frame = features(reader(path))
    from_file = Table.unlabelled(file.X).drop_unused_columns()
    whole = Table.unlabelled(frame)
    from_frame = whole.drop_unused_columns()

    reasons = dict(zip(whole.schema.names, whole.schema.left_out, strict=True))
    assert {name: why for name, why in reasons.items() if why} == file.left_out | {"blank": "empty"}
    assert from_frame.schema.nominal.tolist() == from_file.schema.nominal.tolist()
    for trained in from_file, from_frame:
        schema = trained.schema
        again = Table.unlabelled(frame[schema.names], schema).matrix
        np.testing.assert_array_equal(again, trained.matrix)
        np.testing.assert_array_equal(file_cells(path, schema), trained.matrix)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def predicted(model, file):
    assert run(["predict", model, file, "-o", "out.parquet", "--force"]) == 0
    return pd.read_parquet("out.parquet").probability.to_numpy()


def probability(model, X):
    probabilities = model.predict_proba(X)
    return probabilities[np.arange(len(probabilities)), model.decide(probabilities)].round(6)


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.xlsx"])
def test_models_predict_alike_on_both(folder, name):
    messy_table(np.random.default_rng(0)).to_csv("raw.csv", index=False)
    frame = pd.read_csv("raw.csv")
    kind = {"t.csv": "csv", "t.parquet": "parquet", "t.xlsx": "excel"}[name]
    getattr(frame, f"to_{kind}")(name, index=False)
    assert run(["train", name, "-o", "file.gpucx"]) == 0
    train(features(frame), frame.label).model.save("frame.gpucx")
    for path in "file.gpucx", "frame.gpucx":
        model = Model.load(path)
        expected = predicted(path, name)
        assert np.array_equal(probability(model, getattr(pd, f"read_{kind}")(name)), expected)
        assert np.array_equal(probability(model, frame.to_dict("records")), expected)
        assert not model.unseen(frame)


def cells(trained, later):
    return (
        Schema.infer(pd.DataFrame({"x": trained})).read(pd.DataFrame({"x": later})).ravel().tolist()
    )


@pytest.mark.parametrize("trained", [[False, True], ["false", "true"], [0, 1], ["FALSE", "TRUE"]])
@pytest.mark.parametrize("later", [[True, False], [" true", "False"], [1, 0], [1.0, 0.0]])
def test_booleans_match_however_they_are_written(trained, later):
    assert cells(trained, later) == cells(pd.Categorical(trained), later) == [1, 0]


def test_case_counts_in_short_codes_and_in_categoricals():
    assert cells(["Aa", "aa"], ["aa", "AA"]) == [1, 2]
    assert cells(pd.Categorical(["Red", "red"]), ["red", "Red ", "RED"]) == [1, 0, 2]
    with pytest.warns(UserWarning, match="'Red', 'red' are read as one"):
        Table.unlabelled(pd.DataFrame({"colour": ["Red", "red", "blue"]}))


def test_a_lone_cell_follows_the_decimal_mark_of_training():
    assert cells(["1.204,5", "3"], ["1.204", "2,500"]) == [1204, 2.5]
    assert cells(["1,204.5", "3"], ["1.204", "2,500"]) == [1.204, 2500]
    with pytest.warns(UserWarning, match="'1,204' is read as 1204. If it is 1.204"):
        Table.unlabelled(pd.DataFrame({"x": ["1,204", "3"]}))


def test_a_model_keeps_the_conventions_of_its_file(folder):
    rows = [f"{i % 2 * 5 + 1}.{100 + i},5;{['ash', 'elm'][i % 2]}" for i in range(40)]
    Path("t.csv").write_text("\n".join(["mass;kind", *rows, "-999;ash"]))
    assert run(["train", "t.csv", "--missing", "-999"]) == 0
    model = Model.load("t.gpucx")
    assert file_reading(model).proven_decimal == ","
    assert model.predict({"mass": ["6.100", "1.100", "6,100"]}).tolist() == ["elm", "ash", "ash"]
    gaps = model.predict_proba({"mass": [None, -999, "-999,0", "N/A"]})
    assert (gaps == gaps[0]).all()


def test_a_column_that_was_empty_may_hold_anything_later(folder):
    y = np.arange(40) % 2
    X = pd.DataFrame({"size": y + np.arange(40) / 100, "note": np.nan})
    X.assign(label=y).to_csv("t.csv", index=False)
    X.assign(note="late", label=y).to_csv("new.csv", index=False)
    assert TunedSVC().fit(X, y).score(X.assign(note="late"), y) == 1
    assert run(["analyze", "t.csv", "--test", "new.csv"]) == 0
    assert run(["train", "t.csv"]) == run(["predict", "t.gpucx", "new.csv"]) == 0
    assert pd.read_csv("new.predicted.csv").prediction.tolist() == y.tolist()


def test_other_and_test_are_read_as_the_table_was(tmp_path):
    messy_table(np.random.default_rng(1)).to_csv(path := tmp_path / "t.csv", index=False)
    X, y = read_table(path)
    other = pd.read_csv(path).rename(columns=str.upper).iloc[:, ::-1]
    assert audit(X, y, other=other).other.tolist() == list(range(ROWS))
    expected = analyze(X[:40], y[:40], test=(X[40:], y[40:])).test
    result = analyze(X[:40], y[:40], test=(other[40:], other.LABEL[40:].str.title())).test
    assert result == expected


def test_a_float_among_text_is_not_read_by_a_decimal_mark():
    assert cells(["1.204,5", "3"], [6.125, "6.125", "7,5"]) == [6.125, 6125, 7.5]


def test_a_later_comma_that_nothing_explains_is_named():
    with pytest.warns(UserWarning, match="'1,204' is read as 1204"):
        assert cells([1.5, 2.5], ["1,204"]) == [1204]


def test_lettered_codes_are_categories_and_units_are_named(tmp_path):
    codes = [f"{row % 20}{'ABCD'[row % 4]}" for row in range(ROWS)]
    frame = pd.DataFrame({"sponsor": codes, "label": ["a", "b"] * 30})
    frame.to_csv(tmp_path / "t.csv", index=False)
    for X in features(frame), read_table(tmp_path / "t.csv")[0]:
        assert (len(Schema.infer(X).categories[0]), Schema.infer(X).notes()) == (20, [])
    loads = pd.DataFrame({"load": [f"{row % 20} kg" for row in range(ROWS)]})
    assert "numbers with units" in Schema.infer(loads).notes()[0]
