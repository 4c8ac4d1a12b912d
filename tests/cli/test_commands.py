from pathlib import Path

import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_iris

from gpucx import complexity
from gpucx.filters import FILTERS
from gpucx.selection import SELECTORS
from tests.messy_tables.tables import SENTINELS, two_blobs

pytestmark = pytest.mark.usefixtures("held_out")


def lines_of(name):
    return Path(name).read_text().splitlines()


def test_info_says_whether_tensor_cores_passed(gpucx, cuda, monkeypatch):
    assert "Tensor cores: passed their test" in gpucx("info --backend cuda").out
    monkeypatch.setattr("gpucx.backends.cuda.tensor.run_self_test", lambda *_: "of a planted fault")
    features = gpucx("info --backend cuda --json").json["features"]
    assert features == {"tensor cores": "off, because of a planted fault"}


def test_info_gives_the_backend_and_the_reason(gpucx, monkeypatch):
    monkeypatch.setenv("GPUCX_BACKEND", "cpu")
    assert gpucx("info --json").json["backend"] == "cpu"
    assert "GPUCX_BACKEND is cpu" in gpucx("info").out


def test_profile_prints_the_library_s_measures_and_advice(gpucx):
    result = gpucx("profile demo:iris --json").json
    assert result["complexity"] == pytest.approx(
        dict(complexity.profile(*load_iris(return_X_y=True)))
    )
    assert "ENN" in result["advice"]["filters"]
    printed = gpucx("profile demo:iris --convention survey")
    assert all(
        text in printed.out for text in ("150 rows, 4 numeric", "setosa (50)", "LSC", "Advice")
    )


def test_clean_splits_the_input_and_changes_no_cell(gpucx, survey):
    outcome = gpucx("clean survey.csv")
    assert (outcome.status, outcome.err) == (0, "")
    assert "(identifier): 'id'" in outcome.out
    assert "1 row without a label" in outcome.out
    header, *removed = (line.split(";", 3) for line in lines_of("survey.clean.removed.csv"))
    assert header == ["row", "noise_score", "suggested_label", survey[0]]
    assert all(survey[int(row) - 1] == line for row, *_, line in removed)
    assert all(float(score.replace(",", ".")) > 0.5 for _, score, *_ in removed)
    assert {row: label for row, _, label, _ in removed}["7"] == "dog"
    gone = {line for *_, line in removed}
    assert lines_of("survey.clean.csv") == [line for line in survey if line not in gone]
    assert survey[11] not in gone


@pytest.mark.parametrize("name", FILTERS)
def test_every_filter_is_offered_and_finds_the_wrong_label(gpucx, survey, name):
    assert name in gpucx("clean --help").out
    result = gpucx(f"clean survey.csv --ignore noise,site --filter {name.lower()} --json").json
    assert 7 in result["filter"]["rows"]


def test_a_protected_class_loses_no_row(gpucx, survey):
    assert 7 not in gpucx("clean survey.csv --protect cat -k 5 --json").json["filter"]["rows"]


@pytest.mark.parametrize("output", ["kept.svm", "kept.libsvm", "kept"])
def test_clean_writes_libsvm_under_any_of_its_names(gpucx, output):
    Path("data").write_text(text := "".join(f"{i % 2} 1:{i % 2 * 9 + i / 50}\n" for i in range(24)))
    gpucx("clean data --no-validate -o", output)
    assert Path(output).read_text() == text


def test_clean_copies_the_lines_of_an_arff_file(gpucx, shared):
    source = shared / "data/formats/spect.train.arff"
    gone = gpucx("clean --json -o kept.arff", source).json["filter"]["rows"]
    lines = enumerate(source.read_bytes().splitlines(keepends=True), 1)
    assert Path("kept.arff").read_bytes() == b"".join(line for n, line in lines if n not in gone)
    assert list(pd.read_csv("kept.removed.csv"))[-1] == "OVERALL_DIAGNOSIS"


@pytest.mark.parametrize("method", SELECTORS)
def test_select_keeps_the_telling_column_the_identifier_and_every_row(gpucx, survey, method):
    assert method in gpucx("select --help").out
    result = gpucx(f"select survey.csv --method {method} --features 1 --json").json
    assert result["features"]["selected"] == ["size"]
    expected = [";".join(line.split(";")[i] for i in (0, 1, 4)) for line in survey]
    assert lines_of("survey.selected.csv") == expected


def test_predict_matches_columns_by_name(gpucx, survey):
    assert "Wrote survey.gpucx" in gpucx("train survey.csv").out
    Path("new.csv").write_text("site,extra,noise,size\nwest,007,1,2.5\nSOUTH,x,?,103\n")
    assert gpucx("predict survey.gpucx new.csv --json").json["predictions"] == ["cat", "dog"]
    written = [line.rsplit(",", 3)[::3] for line in lines_of("new.predicted.csv")[1:]]
    assert written == [["west,007,1,2.5", "cat"], ["SOUTH,x,?,103", "dog"]]
    Path("one.csv").write_text("size,noise,site\n104,1,south\n")
    assert gpucx("predict survey.gpucx one.csv --json").json["predictions"] == ["dog"]
    assert gpucx("predict survey.gpucx survey.csv --json").json["accuracy"] == 58 / 59

    Path("survey.gpucx").write_bytes(Path("survey.gpucx").read_bytes()[:-40])
    assert gpucx("predict survey.gpucx new.csv --force").status == 1


def test_analyze_prints_json_alone_and_writes_the_report(gpucx, survey):
    result = gpucx("analyze survey.csv --json --report out.html").json
    assert result["input"]["classes"] == {"cat": 30, "dog": 29}
    assert result["test"]["accuracy"] > 0.9
    assert {"backend", "complexity", "filter", "features"} <= result.keys()
    assert "survey.csv" in Path("out.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["labor.arff", "keel_iris.dat", "iris_scale.libsvm"])
def test_analyze_takes_each_published_format(gpucx, shared, name):
    outcome = gpucx("analyze", shared / "data/formats" / name)
    assert outcome.status == 0
    assert float(outcome.out.split("Balanced accuracy is ")[1].split("%")[0]) > 70


def test_bench_takes_a_file_or_none(gpucx):
    for data in ("", "demo:iris"):
        result = gpucx(f"bench {data} --case knn --rows 100 --repeats 1 --json").json
        assert result["columns"] == (4 if data else 32)


def test_a_scheduler_gives_the_same_rows(gpucx, survey):
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    ) as cluster:
        remote = gpucx("clean survey.csv --json --scheduler", cluster.scheduler_address).json
    assert remote["backend"] == "dask"
    assert remote["filter"] == gpucx("clean survey.csv --json --force").json["filter"]


def test_a_study_s_rules_can_advise(gpucx):
    Path("sets").mkdir()
    table = load_breast_cancer(as_frame=True).frame
    table[:100].to_csv("sets/first.csv", index=False)
    table[-100:].to_csv("sets/last.csv", index=False)
    assert "from 2 files" in gpucx("study sets --filter enn").out
    advice = gpucx("profile demo:iris --rules rules.json --json").json["advice"]
    assert list(advice["filters"]) == ["ENN"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("profile absent.csv", "no file absent.csv"),
        ("audit .", "folder"),
        ("profile demo:irs", "Did you mean 'iris'"),
        ("profile survey.csv --target knd", "Did you mean 'kind'"),
        ("profile survey.csv --backend tpu", "'tpu'"),
        ("profile survey.csv --encoding klingon", "klingon"),
        ("profile survey.csv --sample many", "--sample"),
        ("clean", "DATA"),
        ("clean survey.csv --filter EN", "Did you mean 'ENN'"),
        ("clean survey.csv --filter IPF -k 3", "--k"),
        ("clean survey.csv -o out.json", "must end in"),
        ("clean survey.csv -o absent/out.csv", "no folder"),
        ("clean survey.csv -o a.csv --removed a.csv", "two outputs"),
        ("audit survey.csv -o a.csv --review b.csv --report b.csv", "b.csv is named for two"),
        ("select survey.csv -o survey.csv --force", "is an input"),
        ("predict survey.csv survey.csv", "survey.csv"),
    ],
)
def test_a_user_s_error_takes_one_line_and_writes_nothing(gpucx, survey, line, message):
    outcome = gpucx(line)
    assert outcome.status != 0
    assert message in outcome.err
    assert outcome.err.count("\n") == 1
    assert [path.name for path in Path().iterdir()] == ["survey.csv"]


def test_no_file_is_replaced_without_force(gpucx, survey):
    Path("out.removed.csv").write_text("mine")
    assert "--force" in gpucx("clean survey.csv -o out.csv").err
    assert (Path("out.csv").exists(), lines_of("out.removed.csv")) == (False, ["mine"])
    assert gpucx("clean survey.csv -o out.csv --force").status == 0
    assert lines_of("out.removed.csv") != ["mine"]


def test_if_one_output_fails_neither_appears(gpucx, survey):
    survey[6] = survey[6].replace("006", "x" * 40_000)
    Path("survey.csv").write_text("\n".join(survey))
    assert "cannot hold" in gpucx("clean survey.csv --removed gone.xlsx").err
    assert [path.name for path in Path().iterdir()] == ["survey.csv"]


def test_names_and_labels_cannot_steer_the_terminal(gpucx, survey):
    text = "\n".join(survey).replace("cat", '"\x1b]0;cat\a[bold]"').replace("size", "\x1b[2Jsize")
    Path("survey.csv").write_text(text)
    for command in ("clean", "select"):
        printed = gpucx(f"{command} survey.csv").out
        assert "\x1b" not in printed
        assert r"\x1b]0;cat\x07[bold]" in printed


def test_a_wild_column_is_compressed_and_named(gpucx):
    X, y = two_blobs(400)
    X.assign(a=SENTINELS["a hundredth"](X.a), label=y).to_csv("wild.csv", index=False)
    for command in (
        "profile",
        "clean --force",
        "select --force --method ReliefF",
        "analyze --details",
    ):
        assert "do not squash the rest: 'a'" in gpucx(f"{command} wild.csv").out
    assert "squash" not in gpucx("select wild.csv --force --method Relief --scale minmax").out
    found, plain = (gpucx(f"profile wild.csv --json {o}").json for o in ("", "--scale minmax"))
    assert (found["compressed_columns"], plain["compressed_columns"]) == (["a"], [])
    assert found["complexity"]["N3"] < 0.03 < 0.4 < plain["complexity"]["N3"]


def test_metric_and_scale_reach_the_library(gpucx):
    X, y = load_iris(return_X_y=True)
    found = gpucx("profile demo:iris --metric Cosine --json").json["complexity"]
    assert found == pytest.approx(dict(complexity.profile(X, y, metric="cosine")))
    rows = gpucx("clean demo:iris --filter ENN --metric manhattan --scale none --json").json
    kept = FILTERS["ENN"](metric="manhattan", scale=None).fit(X, y).sample_indices_
    assert rows["filter"]["rows"] == [row + 1 for row in range(150) if row not in kept]
    assert "no metric 'hamming'" in gpucx("profile demo:iris --metric hamming").err
