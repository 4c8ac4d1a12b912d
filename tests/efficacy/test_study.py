import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

from gpucx.backends import CpuBackend
from gpucx.efficacy import Study, run_study
from gpucx.efficacy.learning import learn_rules
from gpucx.efficacy.problems import make_problems
from gpucx.efficacy.rules import PREDICTORS

OPTIONS = {"filters": ["ENN"], "max_rows": 60, "backend": "cpu"}


def write_table(path, classes, seed):
    X, y = make_blobs(80, 2, centers=classes, cluster_std=2, random_state=seed)
    pd.DataFrame(X, columns=["a", "b"]).assign(label=y).to_csv(path, index=False)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    write_table(folder / "one.csv", 2, 0)
    write_table(folder / "two.csv", 2, 1)
    shutil.copy(folder / "two.csv", folder / "two_again.csv")
    (folder / "tiny.csv").write_text("a,label\n1,x\n2,y\n")
    (folder / "empty.csv").touch()
    return folder, run_study(folder, journal=folder / "journal", **OPTIONS)


def sources_recorded_since(earlier_text, journal):
    """The source of each problem that has been run since the journal held that text."""
    text = journal.read_text()
    assert text.startswith(earlier_text)
    return [json.loads(line)[1]["source"] for line in text[len(earlier_text) :].splitlines()[1:]]


def test_files_are_used_or_accounted_for(finished):
    _, study = finished
    assert (study.sources, study.problems) == (["one.csv", "two.csv"], 14)
    assert set(study.skipped) == {"two_again.csv", "tiny.csv", "empty.csv"}
    assert study.skipped["two_again.csv"] == "It is a copy of two.csv."
    assert study.ranges["rows"] == [60, 60]
    assert set(study.ranking) == set(PREDICTORS) - {"editing_gain"}


def test_resumes_after_a_kill_in_mid_line(finished, tmp_path):
    folder, study = finished
    journal = tmp_path / "journal"
    lines = (folder / "journal").read_text().splitlines()
    cut_short = "\n".join(lines[:-2])[:-20]
    journal.write_text(cut_short)
    options = OPTIONS | {"backend": CpuBackend(threads=2), "journal": journal}
    assert run_study(folder, **options).validation == study.validation
    assert len(sources_recorded_since(cut_short, journal)) == 3
    assert run_study(folder, **options).rules == study.rules
    assert len(sources_recorded_since(cut_short, journal)) == 3


def test_a_changed_file_is_solved_again(finished, tmp_path):
    folder = shutil.copytree(finished[0], tmp_path / "copy")
    write_table(folder / "one.csv", 2, 5)
    earlier_text = (folder / "journal").read_text()
    run_study(folder, journal=folder / "journal", **OPTIONS)
    assert set(sources_recorded_since(earlier_text, folder / "journal")) == {"one.csv"}


def test_another_file_is_never_taken_for_a_journal(finished, tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("mine")
    with pytest.raises(ValueError, match="not a study journal"):
        run_study(finished[0], journal=notes, **OPTIONS)
    assert notes.read_text() == "mine"


def test_one_file_cannot_be_validated(tmp_path):
    write_table(tmp_path / "one.csv", 2, 0)
    with pytest.raises(ValueError, match="at least two usable data files"):
        run_study(tmp_path)


@pytest.mark.parametrize("arguments", [{"filters": ["enn"]}, {"filters": []}, {"max_rows": 5}])
def test_bad_options(tmp_path, arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        run_study(tmp_path, **arguments)


def test_many_classes_give_two_class_problems_and_the_whole(tmp_path):
    write_table(tmp_path / "four.csv", 4, 0)
    problems = make_problems(tmp_path / "four.csv", 500, 0)
    clean = [
        np.unique(p.labels, return_counts=True)[1].tolist() for p in problems if not p.noise_rate
    ]
    assert clean == [[20, 20], [20, 20], [40, 40], [20, 20, 20, 20]]
    assert len({problem.key for problem in problems}) == 4 * 7


def test_saves_and_loads(finished, tmp_path):
    _, study = finished
    study.save(tmp_path / "rules.json")
    assert Study.load(tmp_path / "rules.json") == study
    json.dumps(study.to_dict(), allow_nan=False)


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", '{"rules": {"ENN": [{"conditions": ["Q7 > 1"]}]}}', '{"rules": 3}']
)
def test_a_damaged_study_is_named(tmp_path, text):
    (tmp_path / "rules.json").write_text(text)
    with pytest.raises(ValueError, match="is not a saved study"):
        Study.load(tmp_path / "rules.json")


def records(truth, count=400):
    rng = np.random.default_rng(0)
    for number in range(count):
        source = number % 20
        measures = dict(zip(PREDICTORS, rng.random(len(PREDICTORS)), strict=True))
        measures |= {"F2": 10 ** (-80 * measures["F2"]), "T2": source, "F1": np.inf}
        helps = bool(truth(measures))
        yield {
            "source": str(source),
            "measures": measures,
            "extent": {"rows": 100},
            "helps": {"ENN": helps},
            "gains": {"ENN": 0.02 if helps else -0.01},
        }


def test_finds_a_planted_rule():
    study = learn_rules(
        list(records(lambda m: m["N2"] > 0.3 and m["F2"] > 1e-60)), ["ENN"], {}, "cpu"
    )
    (rule,) = [rule for rule in study.rules["ENN"] if rule.recommended]
    limits = {c.measure: c.threshold for c in rule.conditions if c.above}
    assert limits["N2"] == pytest.approx(0.3, abs=0.02)
    assert 1e-62 < limits["F2"] < 1e-58
    assert set(study.ranking[:2]) == {"N2", "F2"}
    assert rule.precision > 0.95
    assert rule.gain == 0.02
    scores = study.validation["ENN"]
    assert scores["accuracy"] > 0.97 > 0.6 > scores["majority_accuracy"]
    assert scores["gain_best"] >= scores["gain_by_rules"] > scores["gain_always"]
    json.dumps(study.to_dict(), allow_nan=False)


def test_validation_gives_no_credit_for_recognising_a_source():
    # T2 names the source, and neighbouring sources disagree: only memory could predict this.
    study = learn_rules(list(records(lambda m: m["T2"] % 2)), ["ENN"], {}, "cpu")
    assert study.validation["ENN"]["accuracy"] < 0.5


def test_a_filter_that_never_helps():
    (rule,) = learn_rules(list(records(lambda m: False, 40)), ["ENN"], {}, "cpu").rules["ENN"]
    assert str(rule) == "Do not filter in any case."
