from pathlib import Path

import pandas as pd
import pytest
from sklearn.datasets import load_iris, load_wine

from gpucx.complexity import profile
from tests.pages.reading import Page


@pytest.fixture
def folder(tmp_path):
    (data := tmp_path / "data").mkdir()
    load_iris(as_frame=True).frame.to_csv(data / "iris.csv", index=False)
    load_wine(as_frame=True).frame.to_parquet(data / "wine.parquet")
    (data / "broken.csv").write_text("a,b\n1,x\n")
    (data / ".hidden").write_text("")


def test_a_folder_gives_a_row_for_each_file_and_a_bad_one_stops_nothing(gpucx, folder):
    outcome = gpucx("profile data absent.csv demo:iris")
    assert outcome.status == 0
    assert "Skipped: data/broken.csv" in outcome.err
    assert "3 files to profiles.csv" in outcome.out
    table = pd.read_csv("profiles.csv", index_col="file")
    assert table.error.notna().to_dict() == {
        "data/broken.csv": True,
        "data/iris.csv": False,
        "data/wine.parquet": False,
        "absent.csv": True,
        "demo:iris": False,
    }
    expected = profile(*load_wine(return_X_y=True))
    wine = table.loc["data/wine.parquet"]
    assert wine[list(expected)].to_dict() == pytest.approx(dict(expected))
    assert wine[["rows", "columns", "classes"]].tolist() == [178, 13, 3]


def test_each_file_s_json_is_that_of_the_file_alone(gpucx, folder):
    broken, iris, _ = gpucx("profile data --convention survey -o all.xlsx --json").json["files"]
    alone = gpucx("profile data/iris.csv --convention survey --json").json
    assert iris == {"file": "data/iris.csv"} | alone
    assert set(broken) == {"file", "error"}
    assert pd.read_excel("all.xlsx", engine="openpyxl").LSC[1] == pytest.approx(
        alone["complexity"]["LSC"]
    )


@pytest.mark.parametrize("name", ["all.csv", "all.xlsx"])
def test_a_rerun_replaces_its_own_table_and_never_a_data_file(gpucx, folder, name):
    gpucx(f"profile data -o data/{name}")
    assert "exists" in gpucx(f"profile data -o data/{name}").err
    assert len(gpucx(f"profile data -o data/{name} --force --json").json["files"]) == 3
    for data in "iris.csv", "broken.csv":
        assert "is an input" in gpucx(f"profile data -o data/{data} --force").err


def test_odd_names_are_spelled_out_and_warnings_stay_with_their_file(gpucx, folder):
    Path("data/caf\udce9.csv").write_text("x,y\n1.5,a\n2.5,a\n7.5,a\n3.5,b\n")
    assert "Warning" not in gpucx("profile data").err
    assert "only one row" in pd.read_csv("profiles.csv", index_col=0).notes[r"data/caf\udce9.csv"]


def test_a_file_s_name_does_not_become_a_formula(gpucx, folder):
    Path("data/iris.csv").rename("=1+1.csv")
    gpucx("profile =1+1.csv -o one.csv")
    assert pd.read_csv("one.csv").file.tolist() == ["'=1+1.csv"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("profile data/broken.csv absent.csv", "No file could be profiled"),
        ("profile data --report page.html", "--report takes one data file"),
        ("profile data --convention modern", "no convention 'modern'"),
        ("profile data -o table.txt", "must end in"),
    ],
)
def test_what_cannot_work_writes_nothing(gpucx, folder, line, cause):
    outcome = gpucx(line)
    assert (outcome.status, cause in outcome.err) == (1, True)
    assert [path.name for path in Path().iterdir()] == ["data"]


@pytest.mark.parametrize("options", ["", "--convention survey --sample 30 --metric cosine"])
def test_the_report_says_what_was_read_and_places_the_measures(gpucx, survey, options):
    result = gpucx(f"profile survey.csv --report page.html --json {options}").json
    page = Page(Path("page.html").read_text())
    assert {*result["input"]["notes"], result["advice"]["summary"]} <= set(page.texts)
    assert page.after("N3")[3] == f"{result['standings']['N3']['harder_than']:.0%}"
    assert any("a sample of 30 rows" in text for text in page.texts) == bool(options)
    assert page.tags.count("circle") == (30 if options else 59)


def test_advice_has_one_shape_in_every_command(gpucx, survey, held_out):
    first, *rest = (
        gpucx(f"{name} survey.csv --json").json["advice"]
        for name in ("profile", "analyze", "train")
    )
    for advice in rest:
        assert advice.keys() == first.keys()
        assert advice["filters"]["ENN"].keys() == first["filters"]["ENN"].keys()
