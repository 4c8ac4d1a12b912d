"""The review loop, with the sheet handled as people handle it; and gpucx's own columns."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from gpucx.analysis import Model
from gpucx.io.formats import arrays
from tests.auditing.tables import blobs
from tests.auditing.test_exceptions import approvals

NAMES = np.array(["=ash", "elm, red", "oak"])
X, y, truth = blobs(300, gap=9, flips=0.1, seed=1)
FLIPPED = np.flatnonzero(y != truth)


@pytest.fixture
def sheet(gpucx):
    """A sheet for trees.csv, filled in but for its first row, which is confirmed as it was."""
    table = pd.DataFrame(X, columns=list("abcde")).round(3).assign(kind=NAMES[y])
    table.to_csv("trees.csv", index=False)
    assert gpucx("audit trees.csv --review sheet.xlsx -o trees.audit.csv").status == 0
    found = pd.read_excel("sheet.xlsx", engine="openpyxl")
    found["true_label"] = NAMES[truth[found.row - 2]]
    found.loc[0, "true_label"] = found.label[0]
    return found


def test_the_sheet_starts_with_what_a_checker_needs(sheet):
    assert list(sheet)[:5] == ["row", "label", "suggested", "reason", "true_label"]
    assert sorted(sheet.row[: len(FLIPPED)] - 2) == FLIPPED.tolist()
    assert sheet.reason[len(FLIPPED) :].str.startswith("Random sample").sum() == 20
    assert sheet.a.tolist() == X[sheet.row - 2, 0].round(3).tolist()
    book = openpyxl.load_workbook("sheet.xlsx")
    (rule,) = book.active.data_validations.dataValidation
    choices = book[rule.formula1.partition("!")[0]]["A"]
    assert (book.active.freeze_panes, str(rule.sqref)) == ("A2", f"E2:E{len(sheet) + 1}")
    assert [(cell.value, cell.data_type) for cell in choices] == [(name, "s") for name in NAMES]
    assert not any(cell.value for cell in book.active["E"][1:])


def test_asking_for_a_sheet_writes_nothing_else(gpucx, sheet):
    before = set(Path().iterdir())
    assert gpucx("audit trees.csv --review check.csv --json").json["output"] == "check.csv"
    assert set(Path().iterdir()) - before == {Path("check.csv")}


SAVINGS = {
    "done.xlsx": lambda sheet, path: sheet.replace("^=", " =", regex=True).to_excel(path),
    "sorted.csv": lambda sheet, path: sheet.sort_values("a").to_csv(path, index=False),
    "german.csv": lambda sheet, path: sheet.to_csv(path, sep=";", decimal=",", index=False),
    "cut.tsv": lambda sheet, path: sheet[["true_label", "row"]].to_csv(path, sep="\t", index=False),
    "loud.csv": lambda sheet, path: sheet.assign(true_label=sheet.true_label.str.upper()).to_csv(
        path, index=False, encoding="utf-8-sig"
    ),
}


@pytest.mark.parametrize("name", SAVINGS)
def test_corrections_are_applied_and_checked_rows_not_flagged_again(gpucx, sheet, name):
    SAVINGS[name](sheet, name)
    found = gpucx(f"audit trees.csv --reviewed {name} -o again.csv --json").json
    assert (found["verified"], found["wrong"]) == (len(sheet), 0)
    assert np.flatnonzero(pd.read_csv("again.csv").kind != NAMES[truth]) == [sheet.row[0] - 2]
    assert ("fingerprint" in " ".join(found["input"]["notes"])) == (name == "cut.tsv")


def test_sheets_add_up_and_blank_answers_are_not_checks(gpucx, sheet):
    sheet[:5].to_csv("one.csv", index=False)
    sheet.assign(true_label=sheet.true_label[5:12]).to_csv("two.csv", index=False)
    found = gpucx("audit trees.csv --reviewed one.csv --reviewed two.csv --force --json").json
    assert (found["verified"], found["wrong"]) == (12, len(FLIPPED) - 12)


@pytest.mark.usefixtures("held_out")
def test_clean_analyze_and_train_take_the_sheet(gpucx, sheet):
    sheet.to_csv("done.csv", index=False)
    assert gpucx("clean trees.csv --reviewed done.csv --no-validate").status == 0
    assert (pd.read_csv("trees.clean.csv").kind != NAMES[truth]).sum() == 1
    found = gpucx("analyze trees.csv --reviewed done.csv --json").json
    assert found["test"]["accuracy"] > 0.98
    assert found["filter"]["flagged"] == 0
    assert gpucx("train trees.csv --reviewed done.csv --model trees").status == 0
    assert [member.name for member in Model.load("trees.gpucx").members] == ["trees"]


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("true_label", "yew", "Line 5, for row {row}, has 'yew', which is not a class"),
        ("row", 9999, "Line 5, for row 9999, names a row that has no label"),
        ("row", 2, "Line 5, for row 2, does not match that row"),
        ("row", None, "needs its number"),
    ],
)
def test_a_faulty_line_is_refused_by_its_number(gpucx, sheet, column, value, message):
    row = sheet.row[3]
    sheet.loc[3, column] = value
    sheet.to_csv("done.csv", index=False)
    outcome = gpucx("clean trees.csv --reviewed done.csv")
    assert message.format(row=row) in " ".join(outcome.err.split())
    assert not Path("trees.clean.csv").exists()


def test_a_sheet_for_data_that_has_changed_is_refused(gpucx, sheet):
    sheet.to_csv("done.csv", index=False)
    pd.read_csv("trees.csv").sort_values("a").to_csv("trees.csv", index=False)
    assert "data has changed" in " ".join(gpucx("train trees.csv --reviewed done.csv").err.split())
    assert "No true_label" in gpucx("train trees.csv --reviewed sheet.xlsx").err
    assert "not a review sheet" in gpucx("train trees.csv --reviewed trees.audit.csv").err


@pytest.mark.usefixtures("sheet")
def test_no_command_learns_from_gpucx_s_own_columns(gpucx):
    assert gpucx("audit trees.audit.csv -o again.csv --json").json["wrong"] == len(FLIPPED)
    assert Path("again.csv").read_bytes() == Path("trees.audit.csv").read_bytes()
    gpucx("clean trees.csv --no-validate")
    gpucx("train trees.csv --model svm")
    gpucx("predict trees.gpucx trees.csv")
    for name in "trees.audit.csv", "trees.predicted.csv", "trees.clean.removed.csv", "sheet.xlsx":
        read = gpucx(f"profile {name} --json").json["input"]
        assert (read["numeric_columns"], read["nominal_columns"]) == (5, 0), name
        assert read["target"] == ("label" if name == "sheet.xlsx" else "kind")


def test_a_user_s_column_with_one_of_those_names_is_a_feature(gpucx):
    pd.DataFrame(X, columns=["wrong", "row", "reason", "sure", "prediction"]).assign(y=y).to_csv(
        "own.csv", index=False
    )
    assert gpucx("profile own.csv --json").json["input"]["numeric_columns"] == 5


@pytest.mark.parametrize("name", ["named.csv", "predicted.parquet", "bare.csv", "bare.npy"])
def test_a_file_of_probabilities_votes(gpucx, name):
    noise = np.random.default_rng(0).random((300, 2))
    pd.DataFrame(noise, columns=["a", "b"]).assign(kind=NAMES[y]).to_csv("t.csv", index=False)
    frame = pd.DataFrame(np.eye(3)[truth] * 0.85 + 0.05, columns=NAMES)
    frame.iloc[:, ::-1].to_csv("named.csv")
    frame.add_prefix("probability_").rename(columns=str.upper).to_parquet("predicted.parquet")
    frame.to_csv("bare.csv", header=False, index=False)
    np.save("bare.npy", frame.to_numpy())
    assert gpucx(f"audit t.csv --probabilities {name}").status == 0
    assert (pd.read_csv("t.audit.csv").wrong == (y != truth)).mean() > 0.98
    frame[1:].to_csv("short.csv")
    assert "299 rows" in gpucx("audit t.csv --probabilities short.csv --force").err


def test_a_large_matrix_is_audited_in_place_and_its_rows_are_named(gpucx, monkeypatch):
    np.save("X.npy", X.astype(np.float32))
    np.save("y.npy", y)
    gpucx("audit X.npy --labels y.npy -o small.csv")
    monkeypatch.setattr(arrays, "MIN_MAPPED_CELLS", 100)
    assert gpucx("audit X.npy --labels y.npy -o large.csv --review sheet.csv").status == 0
    small = pd.read_csv("small.csv")
    large = pd.read_csv("large.csv")
    assert large.row.tolist() == list(range(1, 301))
    assert large.wrong.equals(small.wrong)
    pd.read_csv("sheet.csv").eval("true_label = suggested").to_csv("done.csv", index=False)
    assert gpucx("clean X.npy --labels y.npy --reviewed done.csv --no-validate").status == 0
    cleaned = pd.read_csv("X.clean.csv")
    assert cleaned.iloc[:, :5].to_numpy() == pytest.approx(X, abs=1e-5)
    assert cleaned.label.tolist() == truth.tolist()


def test_a_large_matrix_s_row_numbers_are_not_learned_from(gpucx, monkeypatch):
    monkeypatch.setattr(arrays, "MIN_MAPPED_CELLS", 100)
    np.save("X.npy", np.c_[np.arange(300), X])
    np.save("y.npy", y)
    read = gpucx("profile X.npy --labels y.npy --json").json["input"]
    assert read["left_out"] == {"x1": "identifier"}


def test_the_data_s_own_row_and_label_columns_do_not_shadow_the_sheet_s(gpucx):
    """Its classes also come from Parquet, so one of them is guarded in the CSV sheet."""
    table = pd.DataFrame(X, columns=["a", "b", "c", "Row", "Label"]).assign(kind=NAMES[y])
    table.to_parquet("own.parquet")
    gpucx("audit own.parquet --target kind --review sheet.csv")
    pd.read_csv("sheet.csv").eval("true_label = suggested").to_csv("done.csv", index=False)
    outcome = gpucx("clean own.parquet --target kind --reviewed done.csv --no-validate")
    assert outcome.status == 0, outcome.err
    assert pd.read_parquet("own.clean.parquet").kind.tolist() == NAMES[truth].tolist()


@pytest.mark.usefixtures("sheet")
@pytest.mark.parametrize("kept", [["chance_wrong", "suggested"], ["wrong", "suggested", "sure"]])
def test_an_audit_s_output_is_known_by_what_is_left_of_it(gpucx, kept):
    pd.read_csv("trees.audit.csv")[[*"abcde", "kind", *kept]].to_csv("cut.csv", index=False)
    assert gpucx("audit cut.csv --json").json["wrong"] == len(FLIPPED)


def test_the_column_of_times_still_explains_exceptions(gpucx):
    table, labels, _ = approvals("date", 1)
    table.assign(approved=labels).to_csv("loans.csv", index=False)
    found = gpucx("train loans.csv --time clue --model svm --json").json
    assert not any(trial["filter"] for trial in found["validation"])
