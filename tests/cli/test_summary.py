"""What `analyze` and `train` print by default, and with --details."""

import re

import numpy as np
import pandas as pd
import pytest

from gpucx import analyze
from tests.analysis.test_splits import drifting

pytestmark = pytest.mark.usefixtures("held_out")
QUESTIONS = [
    "How good is the model?",
    "Do any labels look wrong?",
    "Which columns matter?",
    "What next?",
]


def questions_in(text):
    return [line for line in text.splitlines() if line in QUESTIONS]


@pytest.mark.parametrize("command", ["analyze", "train"])
def test_the_default_is_one_screen_and_details_follow_it(gpucx, command):
    line = f"{command} demo:breast-cancer --model svm --force"
    short = gpucx(line).out
    assert questions_in(short) == QUESTIONS
    assert len(short.splitlines()) <= 30
    assert "Complexity" not in short

    detailed = gpucx(f"{line} --details").out
    assert detailed.startswith(short.partition("  For every finding")[0])
    assert all(title in detailed for title in ("Complexity", "Time by stage", "Most suspect rows"))
    result = gpucx(f"{line} --json").json
    assert all(detailed.count(text) == 1 for text in [*result["verdict"], *result["notes"]])


def test_cautions_and_notes_on_reading_need_no_option(gpucx):
    X, y = drifting(300)
    X.assign(id=range(300), leak=y, label=y).to_csv("t.csv", index=False)
    printed = gpucx("analyze t.csv --model svm").out
    cautions = printed.partition("\nCautions\n")[2].partition("\n\n")[0]
    assert "almost perfectly by itself: 'leak'" in cautions
    assert "Trained on earlier dates" in cautions
    assert printed.count("(identifier): 'id'") == printed.count("(dates): 'date'") == 1


def test_a_suspect_is_named_by_its_line(gpucx, survey):
    assert "Line 7 is labelled 'cat', but looks like 'dog'." in gpucx("train survey.csv").out


def test_printing_an_analysis_answers_the_same_questions():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])
    analysis = analyze(X.assign(id=range(200)), X.a > 0)
    printed = str(analysis)
    assert questions_in(printed) == QUESTIONS
    assert printed.splitlines()[1].strip() == analysis.verdict[0]
    assert "(identifier): 'id'" in printed
    assert ".model.predict(X)" in printed
    assert ".model.predict(X)" not in str(analyze(X, np.arange(200) % 2))


@pytest.mark.parametrize("command", ["", "analyze", "predict"])
def test_help_shows_no_python_types(gpucx, command):
    assert not re.search(r"<(bool|str|path)>", gpucx(f"{command} --help").out, re.IGNORECASE)
