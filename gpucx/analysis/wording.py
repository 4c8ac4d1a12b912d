"""The findings of an analysis in plain sentences."""

from typing import Any

import numpy as np

from gpucx.analysis.findings import Data, Scores, Trial
from gpucx.analysis.testing import REPEATS
from gpucx.data.repeats import observations
from gpucx.data.table import Table
from gpucx.data.text import counted, listing, quoted

MEASURES = {"balanced": "balanced accuracy", "accuracy": "accuracy"}
_TESTED_ON = {
    "hold-out": "on {:,} held-out rows",
    "cross-validation": f"over {{:,}} rows, in the middle one of {REPEATS} cross-validations",
    "time": "on the latest {:,} rows",
    "test table": "on the {:,} test rows",
    "labelled": "on the {:,} labelled rows",
}
_FEW_TEST_ROWS, _MOST_RECALLS, _STABLE = 50, 4, 0.8
_UNTRIED = "no row could be spared to validate it"


def performance(test: Scores, goal: str, method: str) -> list[str]:
    """How good the model is: at its goal, and then at each class."""
    balanced = goal == "balanced"
    low, high = test.interval if balanced else test.accuracy_interval
    baseline = test.balanced_baseline if balanced else test.baseline
    lead = (
        f"{MEASURES[goal].capitalize()} is {test.score(goal):.1%} (95% interval {low:.1%} to "
        f"{high:.1%}) {_TESTED_ON[method].format(test.rows)}; guessing gets {baseline:.1%}."
    )
    if len(test.recall) == 1:
        lead += " Those rows are all of one class, so this says little."
    elif low <= baseline:
        shown = "is" if test.score(goal) <= baseline else "may be"
        lead += f" So the model {shown} no better than guessing."
    other = "accuracy" if balanced else "balanced"
    auc = "" if test.auc is None else f", and AUC {test.auc:.3f}"
    return [lead, f"{_recalls(test.recall)} Its {MEASURES[other]} is {test.score(other):.1%}{auc}."]


def _recalls(recall: dict[Any, float]) -> str:
    """Of the classes that the model misses most."""
    missed = sorted((item for item in recall.items() if item[1] < 1), key=lambda item: item[1])
    if not missed:
        return "It finds all of every class."
    worst = missed[:_MOST_RECALLS]
    found = ", ".join(f"{min(share, 0.99):.0%} of {quoted(label)}" for label, share in worst)
    rest = "no less of any other class" if missed[_MOST_RECALLS:] else "all of the rest"
    return f"It finds {found}, and {rest}." if len(recall) > len(worst) else f"It finds {found}."


def untested(data: Data) -> str:
    return f"The model was built from all {counted(data.rows, 'row')}, so none is left to test."


def drift(latest: Scores, calendar: str | None, goal: str) -> str:
    """What is left of the scores when the test rows come after the training rows."""
    auc = "" if latest.auc is None else f" and AUC {latest.auc:.3f}"
    return (
        f"Trained on earlier dates of {quoted(calendar)} and tested on the latest "
        f"{counted(latest.rows, 'row')}, {MEASURES[goal]} is {latest.score(goal):.1%}{auc}. If "
        "that column says when a row happened, expect this on future rows, and name it (--time) "
        "to build the model for them."
    )


def giveaway(names: list[str]) -> str:
    return (
        f"Alone, each of these columns all but gives the label away: {listing(names)}. Leave out "
        "any that would not be known when you predict."
    )


def difficulty(data: Data) -> str:
    """How hard the table is. Every class counts alike, so a large one cannot hide a rare one."""
    degree = "little" if data.overlap < 0.1 else "moderately" if data.overlap < 0.25 else "heavily"
    return (
        f"The classes overlap {degree}: for {data.overlap:.1%} of a class's training rows, on "
        "average, the most similar row has another label."
    )


def steadiness(stability: dict[str, float]) -> str:
    """How much of a selection recurs on other rows."""
    stable = sum(share >= _STABLE for share in stability.values())
    return (
        f"Selection picks {counted(len(stability), 'column')}, and at least {_STABLE:.0%} of "
        f"resamples keep {stable:,} of them."
    )


def why_unsplittable(table: Table) -> str:
    if table.times is not None:
        return "The earlier rows must hold two classes, and the later ones a group of their own."
    if table.groups is not None:
        return "Every class needs a second group of rows, or a row that is not a copy."
    return "Every class has only one row. Is the target the right column?"


def filter_reason(flagged: int, sure: int, conclusive: bool, trials: list[Trial], goal: str) -> str:
    """Why the model was, or was not, trained without the rows that the audit is sure of."""
    if not trials:
        return f"Filtering is left out: {_UNTRIED}."
    if not sure:
        found = (
            "is sure of no wrong label" if conclusive else "cannot tell wrong labels from overlap"
        )
        said, removed = f"The audit {found}, so no row is removed.", 0
    else:
        used, effect = _effect(trials, "filter", goal)
        removed = sure * used
        said = (
            f"The audit removed {counted(sure, 'row')} as wrongly labelled; that {effect}."
            if used
            else f"The audit's filter is left out: it {effect}."
        )
    return said + f" Worth a look: {counted(flagged - removed, 'row')}." * (flagged > removed)


def sample_audit(flagged: int, audited: int, conclusive: bool) -> str:
    found = (
        f"doubts {flagged:,} of those {audited:,} labels"
        if conclusive
        else "cannot tell wrong labels from overlap there"
    )
    return f"Only a sample was audited, so no row is removed. The audit {found}."


def selection_reason(selected: int, columns: int, trials: list[Trial], goal: str) -> str:
    """Why the model does, or does not, read only the selected columns."""
    if not trials:
        return f"Feature selection is left out: {_UNTRIED}."
    kept = f"{selected:,} of {counted(columns, 'column')}"
    used, effect = _effect(trials, "selection", goal)
    if used:
        return f"Feature selection kept {kept}; it {effect}."
    return f"Feature selection, which would keep {kept}, is left out: it {effect}."


def bounded(rows: int, sampled: int, fitted: int) -> list[str]:
    """Which stages saw only some of the training rows."""
    parts = [
        f"the profile and the audit used {sampled:,} of the {rows:,} training rows, and validation "
        "a sample too"
    ] * (sampled < rows)
    parts += [f"the SVM was fitted on {fitted:,} rows, most of them near its boundary"] * (
        fitted < rows
    )
    cure = "exact=True (--exact) uses every row, which is what a GPU is for."
    return [f"To bound the time, {'; '.join(parts)}. {cure}"] * bool(parts)


def set_aside(rows: int) -> list[str]:
    reason = "as a copy, a group or a time would link the training rows to the test rows"
    return [f"Neither trained on nor tested: {counted(rows, 'row')}, {reason}."] * (rows > 0)


def notes(
    classes: list[Any], training: Table, test: Scores | None, *, validated: bool
) -> list[str]:
    """Cautions about the rows that trained and tested the model."""
    sizes = np.bincount(training.y, minlength=len(classes))
    about_classes = {
        "These classes have no training row, so the model cannot predict them": sizes == 0,
        "These classes have only one training row": sizes == 1,
        "These classes have no test row, so no score covers them": [
            test is not None and label not in test.recall for label in classes
        ],
    }
    said = [
        f"{text}: {listing(classes[code] for code in np.flatnonzero(marked))}."
        for text, marked in about_classes.items()
        if any(marked)
    ]
    copies = len(training) - int(observations(training.cells, training.copies).max()) - 1
    if copies > len(training) / 100:
        rows = counted(copies, "training row")
        said.append(f"Copies of other rows: {rows}. No split parts a row from its copies.")
    if test and test.rows < _FEW_TEST_ROWS:
        said.append(f"With only {counted(test.rows, 'test row')}, the test scores are rough.")
    if not validated:
        said.append("No row could be spared for validation, so probabilities are not calibrated.")
    return said


def _effect(trials: list[Trial], stage: str, goal: str) -> tuple[bool, str]:
    """Whether a stage was chosen, and what it does with the other stage as chosen."""
    chosen = next(trial for trial in trials if trial.chosen)
    other = "selection" if stage == "filter" else "filter"
    without, with_it = (t for t in trials if getattr(t, other) == getattr(chosen, other))
    before, after = without.score(goal), with_it.score(goal)
    if after != before and (after > before) == with_it.chosen:
        digits = 1 if abs(after - before) > 0.001 else 2
        span = f"from {before:.{digits}%} to {after:.{digits}%}"
        return (
            with_it.chosen,
            f"{'raises' if after > before else 'lowers'} validation {MEASURES[goal]} {span}",
        )
    if after == before and with_it.chosen:
        return True, f"leaves validation {MEASURES[goal]} at {before:.1%}"
    change = "raises" if with_it.chosen else "lowers"
    return with_it.chosen, f"{change} validation AUC from {without.auc:.3f} to {with_it.auc:.3f}"
