"""What `predict` writes and says, and the cautions of `analyze`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.leaky_tables import customers
from gpucx.cli.outputs import Outputs
from tests.analysis.test_decisions import TRAINING, X, Y


@pytest.fixture
def trained(gpucx):
    TRAINING[0].assign(loan=TRAINING[1]).to_csv("old.csv", index=False)
    X.to_csv("new.csv", index=False)
    assert gpucx("train old.csv --model svm --cost 4:1 --positive bad").status == 0


def test_the_saved_threshold_is_used_said_and_can_be_replaced(gpucx, trained):
    for options, threshold in ("", 0.2), ("--threshold 0.6", 0.6), ("--cost 1:9", 0.9):
        printed = gpucx(f"predict old.gpucx new.csv --force {options}").out
        written = pd.read_csv("new.predicted.csv")
        assert f"'bad' is predicted when its probability is at least {threshold}." in printed
        assert list(written)[-3:] == ["probability", "probability_bad", "prediction"]
        assert ((written.probability_bad >= threshold) == (written.prediction == "bad")).all()
    assert "such as 10:1" in gpucx("predict old.gpucx new.csv --force --cost 4").err


def test_training_rows_are_not_presented_as_a_test(gpucx, trained):
    again = gpucx("predict old.gpucx old.csv").out
    assert "trained on these rows" in again
    assert "interval" not in again
    X.assign(loan=Y).to_csv("fresh.csv", index=False)
    pd.concat(map(pd.read_csv, ["old.csv", "fresh.csv"])).to_csv("both.csv", index=False)
    fresh, both = (gpucx(f"predict old.gpucx {name}.csv --json").json for name in ("fresh", "both"))
    assert (fresh["training_rows"], both["training_rows"]) == (0, 800)
    assert both["test"] == fresh["test"]


def test_explain_writes_the_strongest_cells(gpucx, trained):
    Path("one.csv").write_text("income,rate,fees,region,noise\n1500,0.15,0,north,0\n")
    assert gpucx("predict old.gpucx one.csv --explain").status == 0
    (row,) = pd.read_csv("one.predicted.csv").to_dict("records")
    assert row["reason_1"].startswith("income = 1500 (+")
    assert list(row)[-4:] == ["reason_1", "reason_2", "reason_3", "prediction"]


def test_broken_columns_are_refused_or_named(gpucx, trained):
    X.assign(income=np.nan).to_csv("empty.csv", index=False)
    assert "empty here: 'income'" in gpucx("predict old.gpucx empty.csv").err
    assert not Path("empty.predicted.csv").exists()
    assert gpucx("predict old.gpucx empty.csv --no-check").status == 0
    X.assign(rate=100 * X.rate).to_csv("percent.csv", index=False)
    outcome = gpucx("predict old.gpucx percent.csv --explain")
    assert (outcome.status, outcome.err.count("check their units: 'rate'")) == (0, 1)


@pytest.mark.parametrize("extension", ["csv", "parquet", "xlsx"])
def test_prediction_is_always_the_new_one_and_none_is_learned_from(gpucx, trained, extension):
    source = "old.csv"
    for turn, threshold in enumerate([0, 1, 0.5]):
        output = f"{turn}.{extension}"
        found = gpucx(f"predict old.gpucx {source} -o {output} --threshold {threshold} --json").json
        source = output
    written = {"csv": pd.read_csv, "parquet": pd.read_parquet}.get(
        extension, lambda path: pd.read_excel(path, engine="calamine")
    )(source)
    assert written.prediction.tolist() == found["predictions"]
    assert set(written["prediction (old) (old)"]) == {"bad"}
    read = gpucx(f"profile {source} --json").json["input"]
    assert (read["target"], len(read["left_out"])) == ("loan", 9)


def test_of_two_commands_that_finish_together_one_is_refused(tmp_path):
    def write(paths, meanwhile):
        with Outputs(paths, [], force=False).writing() as scratch:
            for path in scratch:
                path.write_text(str(len(paths)))
            meanwhile()

    first = tmp_path / "a.csv"
    second = tmp_path / "b.csv"
    with pytest.raises(FileExistsError, match="Use --force"):
        write([first, second], lambda: write([second], lambda: None))
    assert (list(tmp_path.iterdir()), second.read_text()) == ([second], "1")


@pytest.mark.parametrize(("command", "output"), [("clean", "clean"), ("select", "selected")])
def test_analyze_cautions_on_a_file_that_gpucx_narrowed(gpucx, survey, command, output):
    assert gpucx(f"{command} survey.csv --no-validate").status == 0
    notes = gpucx(f"analyze survey.{output}.csv --json").json["notes"]
    assert f"the output of gpucx {command}" in notes[0]
    assert not any("output of" in note for note in gpucx("analyze survey.csv --json").json["notes"])


def test_an_identifier_that_is_left_out_still_keeps_its_rows_together(gpucx):
    rows, churned = customers(300, np.random.default_rng(0), "account_id")
    rows = pd.concat([rows, rows.assign(account_id=-np.arange(300), x1=rows.x2)])
    rows.assign(churned=np.tile(churned, 2)).to_csv("orders.csv", index=False)
    found = gpucx("analyze orders.csv --model svm --json").json
    assert found["input"]["left_out"] == {"account_id": "identifier"}
    assert found["subjects"]["columns"] == ["account_id"]
    assert gpucx("analyze orders.csv --model svm --json --no-group").json["subjects"] is None
