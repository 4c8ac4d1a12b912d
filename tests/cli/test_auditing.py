"""`audit`, and what `clean` and `select` say of their own effect."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpucx import audit
from gpucx.auditing.wording import CAVEAT
from tests.auditing.tables import blobs


@pytest.fixture
def overlapping(tmp_path):
    """True labels, of which a fifth are a class that the columns only hint at."""
    rng = np.random.default_rng(0)
    late = rng.random(600) < 0.2
    table = pd.DataFrame(rng.normal(size=(600, 3)) + 0.5 * late[:, None], columns=list("abc"))
    table.assign(state=np.where(late, "late", "early")).to_csv(tmp_path / "trips.csv", index=False)
    return int(late.sum())


def test_audit_writes_every_line_with_its_findings(gpucx, survey):
    Path("survey.csv").write_text("\n".join([*survey, survey[3].replace("003", "061")]) + "\n")
    outcome = gpucx("audit survey.csv --report page.html")
    assert (outcome.status, outcome.err) == (0, "")
    written = Path("survey.audit.csv").read_text().splitlines()
    assert all(new.startswith(f"{old};") for old, new in zip(survey, written[:-1], strict=True))
    table = pd.read_csv("survey.audit.csv", sep=";", decimal=",").set_axis(range(2, 63))
    assert table.suggested[table.wrong.eq(True)].to_dict() == {7: "dog"}
    assert table.chance_wrong[7] > 0.5 > table.chance_wrong[8]
    assert table.duplicate_of.dropna().to_dict() == {62: 4}
    assert table.loc[12, "chance_wrong":].isna().all()
    assert "Line 7 is labelled 'cat', but looks like 'dog'" in outcome.out
    assert "Which labels look wrong?" in Path("page.html").read_text()
    assert "exists" in gpucx("audit survey.csv").err


@pytest.mark.parametrize("mark", ".,")
def test_added_numbers_take_the_files_decimal_mark(gpucx, survey, mark):
    Path("survey.csv").write_text("\n".join(survey).replace(",", mark))
    for command in "audit survey.csv", "clean survey.csv --no-validate", "train survey.csv":
        assert gpucx(command).status == 0
    assert gpucx("predict survey.gpucx survey.csv").status == 0
    added = {"audit": "chance_wrong", "clean.removed": "noise_score", "predicted": "probability"}
    for word, column in added.items():
        table = pd.read_csv(f"survey.{word}.csv", sep=";", decimal=mark)
        assert table[column].dtype == table["size"].dtype == float


@pytest.mark.parametrize("size", ["{}", "{},25"])
@pytest.mark.parametrize("labels", [("1.1", "2.1"), ("1,5", "2,5")])
def test_a_suggested_label_is_spelled_as_the_file_spells_it(gpucx, size, labels):
    rows = [f"{size.format(i % 2 * 100 + i % 7)};{labels[i % 2]}\n" for i in range(60)]
    Path("marks.csv").write_text("".join(["size;mark\n", *rows]))
    assert gpucx("audit marks.csv").status == 0
    table = pd.read_csv("marks.audit.csv", sep=";", dtype=str)
    assert table["suggested"].equals(table["mark"])


def test_one_column_of_commas_among_points_does_not_change_the_mark(gpucx):
    rows = [f'{i % 2 * 100 + i % 7}.5,"{i % 3},4",{"xy"[i % 2]}\n' for i in range(60)]
    Path("mixed.csv").write_text("".join(["size,codes,kind\n", *rows]))
    assert gpucx("audit mixed.csv").status == 0
    assert pd.read_csv("mixed.audit.csv")["chance_wrong"].dtype == float


def test_audit_finds_the_rows_of_another_file(gpucx, survey):
    Path("test.csv").write_text("site;noise;size\nsouth;9;50,5\n=north;2;100,10\n")
    result = gpucx("audit survey.csv --against test.csv --json -o out.parquet").json
    assert result["other"] == {"rows": 2, "shared": 1}
    assert pd.read_parquet("out.parquet").in_other.dropna().to_dict() == {1: 3}
    assert "is an input" in gpucx("audit survey.csv --against test.csv -o test.csv --force").err


@pytest.mark.parametrize("command", ["audit", "train", "analyze --report page.html"])
def test_suspects_among_overlapping_classes_are_called_hints(gpucx, command):
    X, y, _ = blobs(600, classes=2, gap=1.5)
    pd.DataFrame(X).add_prefix("v").assign(state=y).to_csv("trips.csv", index=False)
    assert "only hints, as the classes overlap" in gpucx(f"{command} trips.csv").out
    assert "--report" not in command or "only hints" in Path("page.html").read_text()


def test_clean_by_default_removes_nothing_from_overlap_and_says_why(gpucx, overlapping):
    printed = gpucx("clean trips.csv").out
    assert Path("trips.clean.csv").read_text() == Path("trips.csv").read_text()
    assert all(words in printed for words in ("Inconclusive", "cross-validated", "run high"))
    assert ["late", str(overlapping), "0"] in [line.split() for line in printed.splitlines()]


def test_a_named_filter_that_does_harm_is_called_out(gpucx, overlapping):
    result = gpucx("clean trips.csv --filter ENN --json").json
    late = result["filter"]["classes"]["late"]
    cautions = " ".join(result["filter"]["cautions"])
    kept = pd.read_csv("trips.clean.csv").state.eq("late").sum()
    assert late == {"rows": overlapping, "removed": overlapping - kept}
    assert "over 25% of these classes: 'late'" in cautions
    assert "ENN is not expected to help" in cautions
    assert result["effect"]["accuracy"]["after"] < 0.83


def test_clean_counts_the_rows_that_it_doubts_but_keeps(gpucx):
    X, y, _ = blobs(300, gap=10, flips=0.1)
    pd.DataFrame(X, columns=list("abcde")).assign(kind=y).to_csv("blobs.csv", index=False)
    result = gpucx("clean blobs.csv --protect 0 --no-validate --json").json
    flips = np.bincount(y[audit(X, y).rows.wrong]).tolist()
    assert min(flips) > 5
    assert [one["removed"] for one in result["filter"]["classes"].values()] == [0, *flips[1:]]
    assert (result["filter"]["worth_a_look"], result["filter"]["cautions"]) == (flips[0], [CAVEAT])
    assert result["effect"] is None


def test_select_prints_its_effect(gpucx):
    assert gpucx("select demo:wine --json").json["effect"]["rows"] == 178
    assert "run high" in gpucx("select demo:wine --force --no-validate").out
