import sys

import numpy as np
import pandas as pd
import pytest

from gpucx import analyze, pages
from gpucx.analysis import require_report, train
from tests.analysis.tables import advise, flowers
from tests.pages.reading import Page

pytestmark = pytest.mark.usefixtures("held_out")
MARKUP = '"><script>alert(1)</script><img src=x>{{7*7}}'


@pytest.fixture(scope="module")
def analysis():
    return analyze(*flowers())


def test_the_page_answers_a_reader_s_questions_in_order(analysis):
    texts = Page(analysis.to_html("flowers.csv", notes=["Left out: id."])).texts
    expected = [
        "flowers.csv",
        "What was read",
        "150 rows in 3 classes, with 4 numeric and 1 nominal columns and 4 missing cells.",
        "Left out: id.",
        *analysis.verdict,
        "Where do the rows lie?",
        "Which labels look wrong?",
        "Duplicates and leaks",
        "Confusion matrix",
        "Recall and precision by class",
        "ROC curve",
        "Calibration",
        "Which columns matter?",
        "What the model relies on",
        "How hard is it?",
        "Will a noise filter help?",
    ]
    assert [text for text in texts if text in expected] == expected
    assert {*analysis.complexity, *analysis.complexity.descriptions.values()} <= set(texts)
    assert {advice.rule for advice in analysis.advice.values()} <= set(texts)
    matrix = [text for text in texts[texts.index("Confusion matrix") :] if text.isdigit()]
    counts = [str(count) for line in analysis.test.confusion for count in line if count]
    assert matrix[: len(counts)] == counts
    assert texts.count(analysis.advice.summary) == 1


def test_users_text_stays_text_and_nothing_is_fetched(monkeypatch):
    advise(monkeypatch, "ENN")
    X, y = flowers()
    X = X.rename(columns={"petal length": MARKUP, "petal width": "\x1b[2J\u202e"})
    y = y.replace("virginica", f"a{MARKUP}")
    y[0] = "<b>"
    html = analyze(X, y).to_html(MARKUP)
    page = Page(html)
    assert {MARKUP, f"a{MARKUP}", "<b>", r"\x1b[2J\u202e", "N3 > 0.1 & T2 < 9"} <= set(page.texts)
    assert not {"script", "img", "link", "iframe"} & set(page.tags)
    assert not {"src", "href"} & page.attributes
    assert "url(" not in html


def test_only_columns_that_are_really_alike_are_redundant():
    rng = np.random.default_rng(0)
    hour = rng.random(600)
    wind = rng.random(600)
    grade = rng.integers(4, size=600)
    X = pd.DataFrame({"hour": hour, "left": np.exp(-hour), "wind": wind + hour / 2, "grade": grade})
    X["letter"], X["gust"] = np.array(list("dacb"))[grade], X.wind + rng.normal(size=600) / 4
    analysis = train(X, hour + wind + grade / 3 > 1.5)
    pairs = {frozenset([one.column, one.repeats]) for one in analysis.features.redundant}
    assert pairs == {frozenset(["hour", "left"]), frozenset(["grade", "letter"])}
    assert Page(analysis.to_html()).after("Likeness")[2] == "1.00"


def test_sparse_columns_are_not_alike_for_sharing_their_zeros():
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    X = pd.DataFrame(rng.random((400, 2)) * (rng.random((400, 1)) < 0.15 * y[:, None]))
    found = train(X.add_prefix("x").assign(twice=2 * X[0]), y).features.redundant
    assert [{one.column, one.repeats} for one in found] == [{"x0", "twice"}]


def test_a_check_that_was_skipped_gives_no_all_clear():
    y = np.arange(26) % 2
    html = train(np.c_[y, y, np.arange(26)], y).to_html()
    assert html.count("too few rows to tell") == 2


def test_a_test_table_and_its_leak_are_named():
    X, y = np.random.default_rng(0).normal(size=(90, 2)), np.arange(90) % 2
    page = Page(analyze(X[:80], y[:80], test=(X[70:], y[70:])).to_html())
    assert "Those figures include the test table's 20 rows." in page.texts
    assert "Set aside to prevent a leak: 10 rows." in page.after("Duplicates and leaks")


def test_duplicates_and_their_conflicts_are_counted_and_listed():
    X, y = np.r_[np.arange(40), 3, 3, 30][:, None], np.r_[np.arange(40) < 20, True, False, False]
    found = train(X, y).to_dict()["duplicates"]
    conflict = {"row": 41, "label": False, "duplicate_of": 3, "other_label": True}
    assert found == {"rows": 3, "conflicts": 3, "worst_conflicts": [conflict], "set_aside": 0}


def test_no_precision_is_claimed_outside_the_study_s_range():
    rng = np.random.default_rng(0)
    usual, lopsided = (train(rng.normal(size=(400, 3)), np.arange(400) < n) for n in (200, 4))
    assert f"by {100 * abs(usual.complexity.editing_gain):.2f} percentage" in usual.advice.summary
    for analysis, claimed in (usual, True), (lopsided, False):
        texts = Page(analysis.to_html()).after("Will a noise filter help?")
        assert (
            any("%" in text for text in texts[: texts.index("How was the model built?")]) == claimed
        )


def test_many_classes_get_a_list_of_mistakes_instead_of_a_matrix():
    y = np.arange(41 * 4) // 4
    analysis = analyze(pd.DataFrame({"x": np.minimum(y, 39)}), y)
    page = Page(analysis.to_html())
    after = page.after("Predicted class")[1:]
    assert (sorted(after[:2]), after[2:4]) == (["39", "40"], ["1", "ROC curve"])
    assert "Confusion matrix" not in page.texts


def test_a_notebook_gets_a_fragment_whose_styles_stay_inside_it(analysis):
    fragment = analysis._repr_html_()
    assert not {"html", "head", "body"} & set(Page(fragment).tags)
    rules = fragment.split("<style>")[1].split("</style>")[0].split("}")
    rules = [rule for rule in rules if rule.strip()]
    selectors = [part.strip() for rule in rules for part in rule.split("{")[-2].split(",")]
    assert all(selector.startswith(".gpucx") for selector in selectors)


def test_a_missing_extra_names_its_install_command(analysis, monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    pages._environment.cache_clear()
    for needs_it in require_report, analysis.to_html:
        with pytest.raises(ModuleNotFoundError, match=r"pip install '\.\[report\]'"):
            needs_it()
    assert analysis._repr_html_() is None
