import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_wine, make_blobs

from gpucx.complexity import profile
from gpucx.data import add_label_noise
from gpucx.efficacy import Rule, Study, advise, advise_from, measure
from gpucx.efficacy.rules import PREDICTORS, Condition
from gpucx.efficacy.study import PAPER_FILTERS


def test_exactly_one_shipped_rule_applies_to_any_values():
    study = Study.load()
    assert tuple(study.rules) == PAPER_FILTERS
    assert len(study.sources) >= 30
    rng = np.random.default_rng(0)
    for rules in study.rules.values():
        limits = [0, np.inf, *(c.threshold for rule in rules for c in rule.conditions)]
        for _ in range(100):
            values = dict(zip(PREDICTORS, rng.choice(limits, len(PREDICTORS)), strict=True))
            assert sum(all(c.holds(values) for c in rule.conditions) for rule in rules) == 1


@pytest.mark.parametrize("load", [load_breast_cancer, load_digits])
def test_advice_agrees_with_measurement(load):
    X, y = load(return_X_y=True)
    noisy = add_label_noise(y, 0.15, random_state=0)
    assert advise(X, y).best is None
    assert measure(X, noisy, advise(X, noisy).best, repeats=2).helps


def test_a_profile_gives_the_same_advice():
    X, y = load_wine(return_X_y=True)
    y = add_label_noise(y, 0.1, random_state=0)
    advice = advise(X, y)
    assert advise_from(profile(X, y)).to_dict() == advice.to_dict()
    assert advise(X.tolist(), np.array(["z", "a", "m"])[y]).to_dict() == advice.to_dict()
    assert not advice.outside
    json.dumps(advice.to_dict(), allow_nan=False)


def test_own_rules():
    def rules(gain):
        return [
            Rule((Condition("N3", False, 0.25),), False, 0.9, 0.0, 10),
            Rule((Condition("N3", True, 0.25),), True, 0.8, gain, 10),
        ]

    validation = {"MENN": {"gain_by_rules": 0.005}, "GE": {"gain_by_rules": 0.01}}
    own = {"MENN": rules(0.03), "GE": rules(0.02)}
    study = replace(Study.load(), rules=own, validation=validation)
    advice = advise(np.arange(60)[:, None], np.arange(60) % 2, study=study)
    n3 = "N3 (share of rows whose nearest neighbour has another label)"
    assert advice["GE"].rule == f"Filter when {n3} is above 0.25."
    assert advice["GE"].reason == f"{n3} is 1, which is above the threshold of 0.25"
    assert (advice["GE"].confidence, advice.best) == (0.8, "GE")
    assert advice.outside[-1].startswith(
        f"{n3} is 1, but in the tables that the advice was learned"
    )


@pytest.mark.parametrize(
    ("gain", "effect", "when"),
    [
        (-0.0915, "lowered balanced accuracy by 9.15 percentage points", "only when"),
        (1e-9, "did not change balanced accuracy", "only when"),
        (0.0067, "raised balanced accuracy by 0.67 percentage points", "only when"),
        (0.05, "raised balanced accuracy by 5.00 percentage points", "when"),
    ],
)
def test_the_summary_puts_the_editing_gain_in_plain_words(gain, effect, when):
    measured = profile(*load_wine(return_X_y=True), measures="N3")
    summary = advise_from(replace(measured, editing_gain=gain)).summary
    assert f"{effect}; filtering usually helps {when} that gains more than 1.33 points." in summary
    assert "editing_gain" not in summary


def test_an_unusual_rule_on_the_editing_gain_makes_no_claim_about_filtering():
    rule = Rule((Condition("editing_gain", True, 0.2),), False, 0.9, 0.0, 10)
    assert rule.reason({"editing_gain": 0.3}).endswith("above the threshold of 20.00 points gained")


@pytest.mark.parametrize(
    ("sizes", "phrase"),
    [
        ([400, 10], "largest class to the smallest is 40"),
        ([4] * 300, "classes is 300"),
        ([6000] * 2, "rows is 12,000"),
    ],
)
def test_says_when_the_table_is_unlike_the_study(sizes, phrase):
    advice = advise(*make_blobs(sizes, 3, random_state=0))
    assert any(phrase in sentence for sentence in advice.outside)
    assert set(advice) == set(PAPER_FILTERS)


@pytest.mark.parametrize("options", [{"convention": "survey"}, {"measures": ["T2"]}])
def test_a_profile_that_the_rules_cannot_read(options):
    with pytest.raises(ValueError, match="need a classic profile"):
        advise_from(profile(*load_wine(return_X_y=True), **options))


def test_rules_on_pairs_of_classes_read_the_largest_classes():
    rules = [Rule((Condition("F3", above, 0.99),), above, 0.9, 0.0, 10) for above in (False, True)]
    study = replace(Study.load(), rules={"ENN": rules})
    # Fifty classes apart from each other, and fifty smaller ones in a heap.
    y = np.repeat(np.arange(100), [3] * 50 + [2] * 50)
    assert advise(np.minimum(y, 50)[:, None], y, study=study).best == "ENN"


def test_the_docs_give_the_shipped_figures(pytestconfig):
    page = (pytestconfig.rootpath / "docs/advice.md").read_text(encoding="utf-8")
    for name, scores in Study.load().validation.items():
        assert f"| {name} | {scores['accuracy']:.3f} | {scores['majority_accuracy']:.3f} |" in page
