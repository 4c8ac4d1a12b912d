import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from gpucx import analyze, pages
from gpucx.analysis import report, require_report, train
from tests.analysis.tables import advise, flowers

pytestmark = pytest.mark.usefixtures("held_out")
MARKUP = '"><script>alert(1)</script><img src=x>{{7*7}}'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        if data.strip() and self.lasttag != "style":
            self.texts.append(data.strip())


@pytest.fixture(scope="module")
def analysis():
    return analyze(*flowers())


def test_the_verdict_comes_first_and_every_section_follows(analysis):
    texts = Page(analysis.to_html("flowers.csv")).texts
    headings = [
        "How hard is it?",
        "Will filtering help?",
        "Most suspect rows",
        "Which columns matter?",
        "Columns that say the same thing",
        "Confusion matrix",
        "With and without each stage",
        "Time per stage",
    ]
    expected = ["flowers.csv", *analysis.verdict, *headings]
    assert [text for text in texts if text in expected] == expected
    assert {*analysis.complexity, *analysis.complexity.descriptions.values()} <= set(texts)
    assert {advice.rule for advice in analysis.advice.values()} <= set(texts)
    assert str(analysis.test.confusion[0][0]) in texts[texts.index("Confusion matrix") :]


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


def test_a_longer_bar_means_harder():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 2)), np.arange(100) % 2
    easy, hard = (report._hardness(train(X + gap * y[:, None], y)) for gap in (20, 0))
    assert all(0 <= easy[name] <= hard[name] <= 1 for name in easy)


def test_many_classes_get_a_list_of_mistakes_instead_of_a_matrix():
    y = np.arange(41 * 4) // 4
    analysis = analyze(pd.DataFrame({"x": np.minimum(y, 39)}), y)
    texts = Page(analysis.to_html()).texts
    after = texts[texts.index("Predicted class") + 2 :]
    assert (sorted(after[:2]), after[2:4]) == (["39", "40"], ["1", "With and without each stage"])


def test_a_notebook_gets_a_fragment_whose_styles_stay_inside_it(analysis):
    fragment = analysis._repr_html_()
    assert not {"html", "head", "body"} & set(Page(fragment).tags)
    rules = fragment.split("<style>")[1].split("</style>")[0].split("}")[:-1]
    selectors = [part.strip() for rule in rules for part in rule.split("{")[0].split(",")]
    assert all(selector.startswith(".gpucx") for selector in selectors)


def test_a_missing_extra_names_its_install_command(analysis, monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    pages._environment.cache_clear()
    for needs_it in require_report, analysis.to_html:
        with pytest.raises(ModuleNotFoundError, match=r"pip install '\.\[report\]'"):
            needs_it()
    assert analysis._repr_html_() is None
