"""Training and predicting from files, where a mismatch must never pass in silence."""

from pathlib import Path
from shutil import copy

import numpy as np
import pandas as pd
import pytest

from tests.analysis.tables import flowers
from tests.analysis.test_model import VERSION_1
from tests.analysis.test_splits import drifting, patients

pytestmark = pytest.mark.usefixtures("held_out")


@pytest.fixture
def table(gpucx):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(120, 2)).round(3), columns=["a", "b"])
    table["label"] = np.where(table.a + table.b > 0.8, "yes", "no")
    table.to_csv("t.csv", index=False)
    return table


def test_probabilities_and_a_threshold(gpucx, table):
    gpucx("train t.csv")
    gpucx("predict t.gpucx t.csv --probabilities")
    found = pd.read_csv("t.predicted.csv")
    assert list(found)[3:] == ["probability", "probability_no", "probability_yes", "prediction"]
    own = found.probability_yes.where(found.prediction == "yes", found.probability_no)
    assert found.probability.equals(own)
    for option, label in ("", "yes"), ("--positive no", "no"):
        result = gpucx(f"predict t.gpucx t.csv --force --json --threshold 0.9 {option}").json
        chosen = np.array(result["predictions"]) == label
        assert np.array_equal(chosen, found[f"probability_{label}"] >= 0.9)


def test_labelled_rows_get_the_scores_of_an_analysis(gpucx, table):
    table[:80].to_csv("old.csv", index=False)
    table[80:].to_csv("new.csv", index=False)
    gpucx("train old.csv")
    predicted = gpucx("predict old.gpucx new.csv --json").json["test"]
    assert predicted == gpucx("analyze old.csv --test new.csv --json").json["test"]
    assert "Balanced accuracy is" in gpucx("predict old.gpucx new.csv --force").out


def test_the_model_remembers_what_meant_missing(gpucx, table):
    table.assign(a=table.a.mask(table.index % 5 == 0, -999)).to_csv("t.csv", index=False)
    gpucx("train t.csv --missing -999")
    Path("new.csv").write_text("a,b\n-999,2\n,2\n")
    first, second = gpucx("predict t.gpucx new.csv --json").json["probability"]
    assert first == second


def test_numbers_match_however_they_are_spelled_and_unseen_ones_are_counted(gpucx):
    rows = [f"{i % 3 + 1:02d},{i * 7 % 11},{i % 3 + 1}" for i in range(60)]
    Path("t.csv").write_text("\n".join(["code,size,label", *rows]))
    gpucx("train t.csv --nominal code")
    Path("new.csv").write_text("code,size,label\n1,4,1.0\n2.0,4,02\n03,4,3\n9,4,\n")
    result = gpucx("predict t.gpucx new.csv --json").json
    assert (result["predictions"][:3], result["accuracy"]) == ([1, 2, 3], 1)
    assert result["unseen"] == {"code": 0.25}
    assert "25.0% of 'code'" in gpucx("predict t.gpucx new.csv --force").out


def test_a_headerless_file_is_lined_up_or_refused(gpucx, table):
    def predict(columns):
        table[columns].to_csv("new.csv", index=False, header=False)
        return gpucx("predict t.gpucx new.csv --json --force")

    table[["label", "a", "b"]].to_csv("t.csv", index=False, header=False)
    assert gpucx("train t.csv --target x1").status == 0
    labelled = predict(["label", "a", "b"]).json
    assert labelled["accuracy"] > 0.9
    assert predict(["a", "b"]).json["predictions"] == labelled["predictions"]
    assert "cannot be lined up" in predict(["a", "b", "a", "b"]).err
    assert "column 1 does not hold" in predict(["a", "b", "label"]).err

    table["id"], table["label"] = range(120), (table.label == "yes") * 1
    table[["id", "a", "b", "label"]].to_csv("t.csv", index=False, header=False)
    gpucx("train t.csv --force")
    assert np.mean(predict(["id", "a", "b"]).json["predictions"] == table.label) > 0.9
    assert "could be the target" in predict(["a", "b", "label"]).err


def test_the_decimal_mark_holds_for_later_files_that_allow_it(gpucx):
    prices = [f"{1 + i % 8}.{i * 37 % 900 + 100}\t{['low', 'high'][i % 8 > 3]}" for i in range(80)]
    for name, rows in ("t", prices[:64]), ("new", prices[64:]):
        Path(f"{name}.tsv").write_text("\n".join(["price\tlabel", *rows]))
    gpucx("train t.tsv --decimal ,")
    assert gpucx("predict t.gpucx new.tsv --json").json["accuracy"] == 1
    assert gpucx("analyze t.tsv --decimal , --test new.tsv --json").json["test"]["accuracy"] == 1
    Path("plain.csv").write_text("price,label\n1200.5,low\n7000.25,high\n")
    assert gpucx("predict t.gpucx plain.csv --json").json["accuracy"] == 1
    assert "--positive" in gpucx("predict t.gpucx new.tsv --force --threshold 0.3").err


def test_a_file_with_none_of_the_columns_is_refused(gpucx, table):
    gpucx("train t.csv")
    Path("new.libsvm").write_text("1 1:0.5 2:0.1\n")
    assert "are needed: 'a', 'b'" in gpucx("predict t.gpucx new.libsvm").err


def test_a_version_1_model_predicts_but_has_no_probabilities(gpucx):
    copy(VERSION_1, "old.gpucx")
    flowers()[0].to_csv("new.csv", index=False)
    assert "Train it again" in gpucx("predict old.gpucx new.csv --probabilities").err
    assert gpucx("predict old.gpucx new.csv").status == 0
    assert list(pd.read_csv("new.predicted.csv"))[5:] == ["prediction"]


@pytest.mark.parametrize("command", ["profile", "audit", "clean", "select", "analyze", "train"])
def test_a_quantity_is_refused(gpucx, table, command):
    assert "gpucx does classification" in gpucx(f"{command} t.csv --target b").err


def test_nominal_says_that_numbers_are_classes(gpucx, table):
    table.assign(label=np.arange(120) % 40 / 4).to_csv("t.csv", index=False)
    assert "--nominal 'label'" in gpucx("profile t.csv --target label").err
    assert len(gpucx("train t.csv --nominal label --json").json["data"]["classes"]) == 40
    for command in "profile", "audit", "clean", "select --no-validate":
        assert gpucx(f"{command} t.csv --nominal label").status == 0


def test_group_and_time_name_columns_that_are_not_learned_from(gpucx):
    X, y, patient = patients(40)
    pd.DataFrame(X).add_prefix("v").assign(who=patient, label=y).to_csv("p.csv", index=False)
    result = gpucx("analyze p.csv --group who --goal accuracy --json").json
    assert "who" not in result["features"]["relevance"]
    assert result["verdict"][0].startswith("Accuracy is")
    assert result["test"]["accuracy"] < 0.8
    pd.read_csv("p.csv")[:7].assign(v0=0).to_csv("q.csv", index=False)
    assert "10 rows had to be left out" in gpucx("analyze p.csv --group who --test q.csv").out

    X, y = drifting(300)
    X.assign(label=y).to_csv("d.csv", index=False)
    assert gpucx("analyze d.csv --time date --json").json["data"]["method"] == "time"
    assert "Trained on earlier dates" in gpucx("analyze d.csv").out
    assert "is the target" in gpucx("analyze d.csv --target label --group label").err


def test_select_says_how_stable_a_wide_selection_is(gpucx):
    X, y = np.random.default_rng(0).normal(size=(40, 200)).round(2), np.arange(40) % 2
    X[:, 3] += 5 * y
    pd.DataFrame(X).add_prefix("g").assign(label=y).to_csv("w.csv", index=False)
    features = gpucx("select w.csv --json").json["features"]
    assert list(features["stability"]) == features["selected"]
    assert features["stability"]["g3"] == 1
