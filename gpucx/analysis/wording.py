"""The findings of an analysis in plain sentences."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpucx._utils.text import pluralize, quoted, quoted_list
from gpucx.analysis.findings import Data, MemberScores, Scores, Subjects, Trial
from gpucx.analysis.model import Model
from gpucx.analysis.settings import AnalysisSettings
from gpucx.backends.protocol import Flags
from gpucx.data.derived import CalendarParts, Recipe
from gpucx.data.table import Table

MEASURES = {"balanced": "balanced accuracy", "accuracy": "accuracy"}
MEMBER_NAMES = {"svm": "the SVM", "trees": "boosted trees"}
_TESTED_ON = {
    "hold-out": "on {:,} held-out rows",
    "cross-validation": "over {:,} rows, in the middle one of "
    f"{AnalysisSettings.repeats} cross-validations",
    "time": "on the latest {:,} rows",
    "test table": "on the {:,} test rows",
    "labelled": "on the {:,} labelled rows",
    "new": "on the {:,} other labelled rows",
}
_FEW_TEST_ROWS, _MOST_RECALLS, _STABLE = 50, 4, 0.8
_UNTRIED = "no row could be spared to validate it"


def performance(test: Scores, goal: str, method: str) -> list[str]:
    """How good the model is: at its goal, and then at each class."""
    balanced = goal == "balanced"
    low, _ = test.interval if balanced else test.accuracy_interval
    baseline = test.balanced_baseline if balanced else test.baseline
    lead = (
        f"{MEASURES[goal].capitalize()} is {_with_interval(test, goal)} "
        f"{_TESTED_ON[method].format(test.rows)}; guessing gets {baseline:.1%}."
    )
    if len(test.recall) == 1:
        lead += " Those rows are all of one class, so this says little."
    elif low <= baseline:
        shown = "is" if test.score(goal) <= baseline else "may be"
        lead += f" So the model {shown} no better than guessing."
    other = "accuracy" if balanced else "balanced"
    auc = "" if test.auc is None else f", and AUC {test.auc:.3f}"
    details = [_recalls(test.recall), *_precision(test)]
    return [lead, f"{' '.join(details)} Its {MEASURES[other]} is {test.score(other):.1%}{auc}."]


def _with_interval(test: Scores, goal: str) -> str:
    low, high = test.interval if goal == "balanced" else test.accuracy_interval
    return f"{test.score(goal):.1%} (95% interval {low:.1%} to {high:.1%})"


def _precision(test: Scores) -> list[str]:
    """Of the positive class, or else of the class that is predicted wrongly most often."""
    label = test.curves.positive if test.curves else None
    if label is None:
        label = min(test.precision, key=test.precision.__getitem__)
    if test.precision.get(label, 1) == 1:
        return []
    share = min(test.precision[label], 0.99)
    return [f"When it predicts {quoted(label)}, it is right {share:.0%} of the time (precision)."]


def decision(model: Model) -> str:
    """How probabilities become a prediction."""
    if model.cutoff is None:
        if model.goal == "balanced":
            return (
                "Each row gets the class that is likeliest against its usual share, so that all "
                "classes count alike. That need not be the class with the highest probability."
            )
        return "Each row gets its likeliest class."
    said = f"{quoted(model.positive)} is predicted from a probability of {model.threshold:.3g}"
    if model.preference and model.preference.threshold is not None:
        return f"{said}."
    if model.goal == "balanced":
        said += ", its usual share, so that both classes count alike"
    return f"{said}. To change that, give a threshold or a cost (--threshold, --cost)."


def training_rows(right: Flags, labelled: int) -> str:
    """Of the labelled rows that a model learned from, given which of those it gets right."""
    rows = "these rows" if len(right) == labelled else f"{len(right):,} of the {labelled:,} rows"
    return (
        f"The model was trained on {rows}, so they test nothing. It gets {right.mean():.1%} of "
        "them right, which is more than to expect on new rows; gpucx analyze measures that."
    )


def derived_file(command: str) -> str:
    """A caution for a file that `clean` or `select` wrote."""
    effect = {
        "clean": "removed the rows that are hardest to predict, test rows too",
        "select": "chose its columns by the labels of every row, test rows too",
    }[command]
    return (
        f"This file looks like the output of gpucx {command}, which {effect}. So the scores here "
        "may flatter: analyze the original file, which tries that step on the training rows alone."
    )


def subjects(found: Subjects, goal: str, *, tested: bool) -> list[str]:
    """Which rows were kept together and why, and what a model gets where they are not."""
    rows, groups = pluralize(found.rows, "row"), pluralize(found.groups, "group")
    columns = quoted_list(found.columns, 4)
    seen_as = {
        "identifier": f"Rows with the same {columns} tend to share their label: {rows} in {groups}",
        "similar rows": f"{rows} form {groups} that agree closely in {columns} and tend to share "
        "their label, as one subject's rows would",
        "near duplicates": f"{rows} form {groups} of near duplicates",
        "oversampling": f"The rows of {quoted_list(found.classes)} look oversampled, as {rows} repeat "
        f"{pluralize(found.groups, 'pattern')}",
    }[found.evidence]
    if found.scope == "none" or (found.scope == "test" and not tested):
        return [
            f"{seen_as}. So scores do not show how the model does on new ones. If those are what "
            "you will predict, name the groups (--group), and test on other groups."
        ]
    scores = [] if found.seen is None else [_with_interval(found.seen, goal)]
    seen = [
        f"On further rows of subjects that it has seen, a model gets {score}." for score in scores
    ]
    if found.scope == "test":
        return [
            f"{seen_as}. So the test is of values that the model has not seen. If those are what "
            "you will predict, name it as the group (--group), and it is not learned from.",
            *seen,
        ]
    said = f"{seen_as}. No split parts such rows, so the model is built for new ones"
    if found.evidence == "oversampling":
        return [
            f"{said}. Probabilities and precision are too high for the class's real share: the "
            "table is better used without its copies."
        ]
    if found.evidence == "identifier":
        said += ", and does not learn from that column"
    return [
        f"{said}. To predict more rows of the same ones, pass groups=False (--no-group).",
        *seen,
    ]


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
    return f"The model was built from all {pluralize(data.rows, 'row')}, so none is left to test."


def drift(latest: Scores, calendar: str | None, goal: str) -> str:
    """What is left of the scores when the test rows come after the training rows."""
    auc = "" if latest.auc is None else f" and AUC {latest.auc:.3f}"
    return (
        f"Trained on earlier dates of {quoted(calendar)} and tested on the latest "
        f"{pluralize(latest.rows, 'row')}, {MEASURES[goal]} is {_with_interval(latest, goal)}{auc}. "
        "If that column says when a row happened, expect this on future rows, and name it (--time) "
        "to build the model for them."
    )


def derived_columns(recipes: Mapping[str, Recipe]) -> list[str]:
    """What the model reads of dates."""
    return [
        f"The model reads the {' and '.join(recipe.parts)} of {quoted(name)}, which helped in "
        "validation."
        for name, recipe in recipes.items()
        if isinstance(recipe, CalendarParts)
    ]


def giveaway(names: list[str]) -> str:
    return (
        f"Alone, each of these columns all but gives the label away: {quoted_list(names)}. Leave out "
        "any that would not be known when you predict."
    )


def difficulty(data: Data, error: float | None) -> str:
    """How hard the table is. Every class counts alike, so a large one cannot hide a rare one.

    Columns that are noise make classes look mixed. The model's balanced `error` bounds the real
    overlap: by Cover and Hart, the nearest row in the right columns errs less than twice as often.
    """
    measured = _degree(data.overlap)
    neighbors = (
        f"for {data.overlap:.1%} of a class's training rows, on average, the most similar row has "
        "another label."
    )
    degree = measured if error is None else _degree(min(data.overlap, 2 * error))
    if degree == measured:
        return f"The classes overlap {degree}: {neighbors}"
    return (
        f"The classes overlap {degree} in the columns that the model relies on. With all columns "
        f"counting alike they look more mixed: {neighbors}"
    )


def _degree(overlap: float) -> str:
    return "little" if overlap < 0.1 else "moderately" if overlap < 0.25 else "heavily"


def steadiness(stability: dict[str, float]) -> str:
    """How much of a selection recurs on other rows."""
    stable = sum(share >= _STABLE for share in stability.values())
    return (
        f"Selection picks {pluralize(len(stability), 'column')}, and at least {_STABLE:.0%} of "
        f"resamples keep {stable:,} of them."
    )


def why_unsplittable(table: Table) -> str:
    if table.times is not None:
        return "The earlier rows must hold two classes, and the later ones a group of their own."
    if table.groups is not None:
        return "Every class needs a second group of rows, or a row that is not a copy."
    return "Every class has only one row. Is the target the right column?"


def members(found: list[MemberScores], goal: str) -> list[str]:
    """What the model is made of, and so whether a kernel suits the table."""
    if len(found) < 2:
        return []
    kept = sorted((one for one in found if one.weight), key=lambda one: -one.weight)
    scores = " and ".join(
        f"{one.balanced_accuracy if goal == 'balanced' else one.accuracy:.1%}"
        f"{'' if one.auc is None else f' (AUC {one.auc:.3f})'} for {MEMBER_NAMES[one.name]}"
        for one in found
    )
    if len(kept) == 1:
        other = next(MEMBER_NAMES[one.name] for one in found if not one.weight)
        made = f"is {MEMBER_NAMES[kept[0].name]} alone, as {other} added too little"
    else:
        made = "blends " + " with ".join(f"{MEMBER_NAMES[k.name]} ({k.weight:.0%})" for k in kept)
    return [f"The model {made}. Validation {MEASURES[goal]} is {scores}."]


def filter_reason(flagged: int, sure: int, conclusive: bool, trials: list[Trial], goal: str) -> str:
    """Why the model was, or was not, trained without the rows that the audit is sure of."""
    if not trials:
        return f"Filtering is left out: {_UNTRIED}."
    removed = 0
    if not any(trial.filter for trial in trials):
        found = (
            "is sure of no wrong label" if conclusive else "cannot tell wrong labels from overlap"
        )
        said = f"The audit {found}, so no row is removed."
    else:
        rows = pluralize(sure, "row whose label looks", "rows whose labels look")
        used, effect = _effect(trials, "filter", goal)
        removed = sure if used else 0
        said = (
            f"The model is trained without {rows} wrong: that {effect}."
            if used
            else f"No row is removed. Leaving out {rows} wrong {effect}."
        )
    if flagged > removed:
        return f"{said} Worth checking: {pluralize(flagged - removed, 'row')}."
    return said


def selection_reason(selected: int, columns: int, trials: list[Trial], goal: str) -> str:
    """Why the model does, or does not, read only the selected columns."""
    if not trials:
        return f"Feature selection is left out: {_UNTRIED}."
    if selected == columns:
        return "Feature selection would keep every column."
    kept = f"{selected:,} of {pluralize(columns, 'column')}"
    used, effect = _effect(trials, "selection", goal)
    if used:
        return f"Feature selection kept {kept}: that {effect}."
    return f"Every column is kept. Selecting {kept} {effect}."


def bounded(given: int, profiled: int, rows: int, found: list[MemberScores]) -> list[str]:
    """Which stages saw only some of the training rows. The members were `given` so many."""
    parts = [
        f"{MEMBER_NAMES[one.name]} learned from {one.training_rows:,} rows"
        for one in found
        if one.weight and one.training_rows < given
    ]
    if profiled < rows:
        sample = f"{profiled:,} of the {rows:,} training rows"
        parts.insert(0, f"the profile and the audit's neighbours come from {sample}")
    cure = "exact=True (--exact) does, which is what a GPU is for."
    return [f"Not every stage used every row: {'; '.join(parts)}. {cure}"] if parts else []


def sampled_pairs(pairs: int | None) -> list[str]:
    if pairs is None:
        return []
    return [f"The F and L measures are means over {pairs:,} pairs of classes, drawn at random."]


def set_aside(rows: int) -> list[str]:
    reason = "as a copy, a group or a time would link the training rows to the test rows"
    return [f"Neither trained on nor tested: {pluralize(rows, 'row')}, {reason}."] * (rows > 0)


def notes(
    classes: list[Any], training: Table, test: Scores | None, *, validated: bool
) -> list[str]:
    """Cautions about the rows that trained and tested the model."""
    sizes = np.bincount(training.target.codes, minlength=len(classes))
    about_classes = {
        "These classes have no training row, so the model cannot predict them": sizes == 0,
        "These classes have only one training row": sizes == 1,
        "These classes have no test row, so no score covers them": [
            test is not None and label not in test.recall for label in classes
        ],
    }
    said = [
        f"{text}: {quoted_list(classes[code] for code in np.flatnonzero(marked))}."
        for text, marked in about_classes.items()
        if any(marked)
    ]
    copies = len(training) - int(training.observations.max()) - 1
    if copies > len(training) / 100:
        rows = pluralize(copies, "training row")
        said.append(f"Copies of other rows: {rows}. No split parts a row from its copies.")
    if test and test.rows < _FEW_TEST_ROWS:
        said.append(f"With only {pluralize(test.rows, 'test row')}, the test scores are rough.")
    if not validated:
        said.append("No row could be spared for validation, so probabilities are not calibrated.")
    return said


def _effect(trials: list[Trial], stage: str, goal: str) -> tuple[bool, str]:
    """Whether a stage was chosen, and what it did in the trial that first had it."""
    with_it = next(trial for trial in trials if getattr(trial, stage))
    filtered = stage == "selection" and with_it.filter
    without = next(t for t in trials if t.filter == filtered and not t.selection)
    used = any(trial.chosen and getattr(trial, stage) for trial in trials)
    if used:
        judged = "improves the probabilities"
    else:
        judged = "would not improve the probabilities beyond chance"
    change = f"from {without.score(goal):.1%} to {with_it.score(goal):.1%}"
    return used, f"{judged} (validation {MEASURES[goal]} goes {change})"
