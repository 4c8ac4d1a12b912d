"""The sentences in which an analysis reports its findings.

Each function turns one finding into a sentence, or into a list that is empty if there is nothing
to report. The terminal, the HTML report and `Analysis.verdict` all use them.

The *goal* is the score that the model aims at. Its *members* are an SVM and boosted trees. A
*trial* is a quick fit, with or without filtering and feature selection, scored on validation rows.
"""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from gpucx._utils.text import pluralize, quoted, quoted_list
from gpucx.analysis.findings import Data, MemberScores, Scores, Subjects, Trial, is_stage_used
from gpucx.analysis.model import Model
from gpucx.analysis.settings import DEFAULT_SETTINGS, AnalysisSettings
from gpucx.backends.types import Flags
from gpucx.data.derived import CalendarParts, Recipe
from gpucx.data.table import Table

MEASURE_NAMES = {"balanced": "balanced accuracy", "accuracy": "accuracy"}
_MEMBER_NAMES = {"svm": "the SVM", "trees": "boosted trees"}
_TESTED_ON = {
    "hold-out": "on {:,} held-out rows",
    "cross-validation": "in cross-validation on {:,} rows "
    f"(the median of {DEFAULT_SETTINGS.cross_validation_repeats} repeats)",
    "time": "on the latest {:,} rows",
    "test table": "on the {:,} test rows",
    "labelled": "on the {:,} labelled rows",
    "new": "on the {:,} other labelled rows",
}
_MAX_RECALLS_LISTED = 4
_NO_VALIDATION = "no rows could be held out to check that it helps"


# How good the model is.


def performance(test: Scores, goal: str, method: str) -> list[str]:
    """Two paragraphs: the score that the goal names, and then recall, precision and the rest."""
    baseline = test.baseline_for(goal)
    headline = (
        f"{MEASURE_NAMES[goal].capitalize()} is {_score_with_interval(test, goal)} "
        f"{_TESTED_ON[method].format(test.rows)}; guessing gets {baseline:.1%}."
    )
    if len(test.recall) == 1:
        headline += " Those rows are all of one class, so this says little."
    elif not test.beats_guessing(goal):
        verb = "is" if test.score(goal) <= baseline else "may be"
        headline += f" So the model {verb} no better than guessing."
    other_goal = "accuracy" if goal == "balanced" else "balanced"
    auc = "" if test.auc is None else f", and AUC {test.auc:.3f}"
    other_scores = f"Its {MEASURE_NAMES[other_goal]} is {test.score(other_goal):.1%}{auc}."
    return [headline, " ".join([_recalls(test.recall), *_precision(test), other_scores])]


def _score_with_interval(test: Scores, goal: str) -> str:
    low, high = test.interval_for(goal)
    return f"{test.score(goal):.1%} (95% interval {low:.1%} to {high:.1%})"


def _imperfect_percent(share: float) -> str:
    """A share below 1 as a percentage, never rounded up to 100%."""
    return f"{min(share, 0.99):.0%}"


def _recalls(recall: dict[Any, float]) -> str:
    """The recall of the classes that the model misses most."""
    imperfect = sorted((label for label in recall if recall[label] < 1), key=recall.__getitem__)
    if not imperfect:
        return "It finds every row of every class."
    listed = imperfect[:_MAX_RECALLS_LISTED]
    shares = [f"{_imperfect_percent(recall[label])} of {quoted(label)}" for label in listed]
    if len(listed) == len(recall):
        *first, last = shares
        return f"It finds {', '.join(first)} and {last}." if first else f"It finds {last}."
    rest = "all of the rest" if listed == imperfect else "at least as much of every other class"
    return f"It finds {', '.join(shares)}, and {rest}."


def _precision(test: Scores) -> list[str]:
    """The precision of the positive class, or else the lowest of any class, unless it is 1."""
    label = test.curves.positive if test.curves else None
    if label is None:
        label = min(test.precision, key=test.precision.__getitem__)
    if test.precision.get(label, 1) == 1:
        return []
    share = _imperfect_percent(test.precision[label])
    return [f"When it predicts {quoted(label)}, it is right {share} of the time (precision)."]


def untested(data: Data) -> str:
    return f"The model was built from all {pluralize(data.rows, 'row')}, so none is left to test."


def validation_score(trial: Trial, goal: str) -> str:
    """The nearest thing to a test score for a model that was trained on every row."""
    return (
        f"In validation, {MEASURE_NAMES[goal]} is {trial.score(goal):.1%}. That can be optimistic, "
        "as the same rows were used to choose the model."
    )


def already_trained_on(is_correct: Flags, n_labelled: int) -> str:
    """A caution that the model was trained on some labelled rows, which `is_correct` covers."""
    rows = "these rows"
    if len(is_correct) < n_labelled:
        rows = f"{len(is_correct):,} of the {n_labelled:,} rows"
    return (
        f"The model was trained on {rows}, so they are not a fair test. It gets "
        f"{is_correct.mean():.1%} of them right, but expect less on new rows. For a fair score, "
        "run gpucx analyze."
    )


def decision_rule(model: Model) -> str:
    """How probabilities become a prediction."""
    if model.cutoff is None:
        if model.goal == "balanced":
            return (
                "So that rare classes count as much as common ones, each probability is "
                "divided by its class's share of the training rows before the highest is chosen. "
                "The predicted class may therefore not be the most probable one."
            )
        return "Each row gets its most probable class."
    positive = quoted(model.positive)
    rule = f"{positive} is predicted when its probability is at least {model.threshold:.3g}."
    if model.preference and model.preference.threshold is not None:
        return rule
    if model.goal == "balanced":
        rule += " That is about its share of the rows, so that both classes count equally."
    return f"{rule} To change it, give a threshold or a cost (--threshold, --cost)."


def class_overlap(data: Data, balanced_error: float | None, settings: AnalysisSettings) -> str:
    """How hard the table is.

    Irrelevant columns make the classes look more mixed than they are, so the model's error caps the
    estimate. By Cover and Hart's bound, the nearest neighbour in the relevant columns is wrong at
    most twice as often as the best model.
    """

    def degree(overlap: float) -> str:
        if overlap < settings.moderate_overlap:
            return "little"
        return "moderately" if overlap < settings.heavy_overlap else "heavily"

    evidence = (
        f"in an average class, {data.overlap:.1%} of the rows are most similar to a row of another "
        "class."
    )
    capped = data.overlap if balanced_error is None else min(data.overlap, 2 * balanced_error)
    if degree(capped) == degree(data.overlap):
        return f"The classes overlap {degree(capped)}: {evidence}"
    return (
        f"The classes overlap {degree(capped)} in the columns that the model relies on. Over all "
        f"columns they look more mixed: {evidence}"
    )


# Reasons to doubt the score.


def derived_file(command: str) -> str:
    """A caution for a file that `clean` or `select` wrote."""
    effect = {
        "clean": "removed the rows that are hardest to predict, including would-be test rows",
        "select": "chose its columns using every row's label, including those of the test rows",
    }[command]
    return (
        f"This file looks like the output of gpucx {command}, which {effect}. So these scores may "
        "be too high. Analyze the original file, which tries that step on the training rows alone."
    )


def inferred_groups(subjects: Subjects, goal: str, *, is_tested: bool) -> list[str]:
    """Which rows seem to belong together, what was done about it, and what the user can do.

    `subjects.scope` says which splits kept the groups whole: "every split", "test" or "none".
    """
    evidence = _group_evidence(subjects)
    if subjects.scope == "none" or (subjects.scope == "test" and not is_tested):
        scoring = "test" if is_tested else "validate"
        return [
            f"{evidence} The same groups were used to train and to {scoring}, so the scores do not "
            "show how the model does on new ones. If you will predict new groups, name their "
            "column (--group), and test on groups that the training rows lack."
        ]
    if subjects.scope == "test":
        action = (
            "So the model was tested only on values of that column that it has not seen. If you "
            "will predict new values, name the column as the group (--group), so that it is not "
            "learned from."
        )
    elif subjects.evidence == "oversampling":
        return [
            f"{evidence} Copies were kept on the same side of every split. But oversampling makes "
            "a class's probabilities and precision too high, so use the table without the copies."
        ]
    else:
        action = "Each group was kept on one side of every split, so the scores are for new groups."
        if subjects.evidence == "identifier":
            action += " That column is not learned from."
        action += " To predict more rows of the same groups, pass groups=False (--no-group)."
    sentences = [f"{evidence} {action}"]
    if subjects.seen:
        score = _score_with_interval(subjects.seen, goal)
        sentences.append(f"On further rows of groups that it has seen, a model gets {score}.")
    return sentences


def _group_evidence(subjects: Subjects) -> str:
    rows = pluralize(subjects.rows, "row")
    groups = pluralize(subjects.groups, "group")
    columns = quoted_list(subjects.columns, 4)
    return {
        "identifier": f"Rows with the same {columns} tend to share a label ({rows} in {groups}).",
        "similar rows": f"{rows} form {groups} that agree closely in {columns} and tend to share "
        "a label, as repeated records of one person or thing would.",
        "near duplicates": f"{rows} form {groups} of near duplicates.",
        "oversampling": f"The rows of {quoted_list(subjects.classes)} look oversampled: {rows} "
        f"are copies of {pluralize(subjects.groups, 'distinct row')}.",
    }[subjects.evidence]


def score_on_latest_rows(latest: Scores, date_column: str | None, goal: str) -> str:
    """The score when the test rows come after the training rows."""
    auc = "" if latest.auc is None else f" and AUC {latest.auc:.3f}"
    return (
        f"Trained on earlier dates of {quoted(date_column)} and tested on the latest "
        f"{pluralize(latest.rows, 'row')}, a model's {MEASURE_NAMES[goal]} is "
        f"{_score_with_interval(latest, goal)}{auc}. If that column says when each row happened, "
        "expect this score on future rows, and name the column (--time) to build a model for them."
    )


def giveaways(names: list[str]) -> str:
    return (
        "Each of these columns predicts the label almost perfectly by itself: "
        f"{quoted_list(names)}. Leave out any that would not be known when you predict (--ignore)."
    )


def set_aside(n_rows: int) -> list[str]:
    if not n_rows:
        return []
    return [
        f"To keep the test fair, {pluralize(n_rows, 'row')} had to be left out of both training "
        "and testing. Otherwise the two would have shared duplicate rows, a group or a time period."
    ]


def small_samples(
    classes: list[Any],
    training: Table,
    test: Scores | None,
    settings: AnalysisSettings,
    *,
    is_validated: bool,
) -> list[str]:
    """Cautions about classes and splits that have too few rows."""
    sizes = np.bincount(training.target.codes, minlength=len(classes))
    is_untested = [test is not None and label not in test.recall for label in classes]
    class_masks = {
        "These classes have no training row, so the model cannot predict them": sizes == 0,
        "These classes have only one training row": sizes == 1,
        "These classes have no test row, so no score covers them": is_untested,
    }
    cautions = [
        f"{problem}: {quoted_list(classes[code] for code in np.flatnonzero(mask))}."
        for problem, mask in class_masks.items()
        if any(mask)
    ]
    if test and test.rows < settings.few_test_rows:
        cautions.append(f"With only {pluralize(test.rows, 'test row')}, the test scores are rough.")
    if not is_validated:
        cautions.append(
            "No rows could be held out for validation, so the probabilities are not calibrated."
        )
    return cautions


def why_unsplittable(table: Table) -> str:
    """The likely reason why no row could be held out for testing."""
    if table.times is not None:
        return (
            "The earlier rows must hold two classes, and the later rows a group that the earlier "
            "ones lack."
        )
    if table.groups is not None:
        return "Every class needs a second group of rows, or a row that is not a copy."
    return "Every class has only one row. Is the target the right column?"


# How the model was built.


def members(member_scores: list[MemberScores], goal: str) -> list[str]:
    """Whether the model is an SVM, trees or a blend, if both were tried."""
    if len(member_scores) < 2:
        return []
    kept = [member for member in member_scores if member.weight]
    kept.sort(key=lambda member: -member.weight)
    if len(kept) == 1:
        dropped = next(member for member in member_scores if not member.weight)
        makeup = (
            f"is {_MEMBER_NAMES[kept[0].name]} alone, as {_MEMBER_NAMES[dropped.name]} added too "
            "little"
        )
    else:
        parts = (f"{_MEMBER_NAMES[member.name]} ({member.weight:.0%})" for member in kept)
        makeup = f"blends {' with '.join(parts)}"
    scores = []
    for member in member_scores:
        auc = "" if member.auc is None else f" (AUC {member.auc:.3f})"
        scores.append(f"{member.score(goal):.1%}{auc} for {_MEMBER_NAMES[member.name]}")
    return [f"The model {makeup}. Validation {MEASURE_NAMES[goal]} is {' and '.join(scores)}."]


def filter_reason(
    n_flagged: int, n_sure: int, is_conclusive: bool, trials: list[Trial], goal: str
) -> str:
    """Why the model was, or was not, trained without the rows whose labels are surely wrong."""
    if not trials:
        return f"Filtering is left out: {_NO_VALIDATION}."
    n_left_to_check = n_flagged
    rows = pluralize(n_sure, "row whose label looks wrong", "rows whose labels look wrong")
    if is_stage_used(trials, "filter"):
        n_left_to_check -= n_sure
        reason = f"The model is trained without {rows}, which {_effect(trials, 'filter', goal)}."
    elif any(trial.filter for trial in trials):
        reason = f"No row is removed. Leaving out {rows} {_effect(trials, 'filter', goal)}."
    elif is_conclusive:
        reason = "The audit finds no label that is surely wrong, so no row is removed."
    else:
        reason = "The audit cannot tell wrong labels from overlapping classes, so it removes none."
    if n_left_to_check > 0:
        reason += f" Worth checking: {pluralize(n_left_to_check, 'row')}."
    return reason


def selection_reason(n_selected: int, n_columns: int, trials: list[Trial], goal: str) -> str:
    """Why the model does, or does not, read only the selected columns."""
    if not trials:
        return f"Feature selection is left out: {_NO_VALIDATION}."
    if n_selected == n_columns:
        return "Feature selection would keep every column."
    columns = f"{n_selected:,} of {pluralize(n_columns, 'column')}"
    effect = _effect(trials, "selection", goal)
    if is_stage_used(trials, "selection"):
        return f"Feature selection kept {columns}, which {effect}."
    return f"Every column is kept. Selecting {columns} {effect}."


def _effect(trials: list[Trial], stage: Literal["filter", "selection"], goal: str) -> str:
    """What a stage did in validation, against the trial that differs only in lacking it."""
    after = next(trial for trial in trials if getattr(trial, stage))
    # Selection is tried after the filter, and on top of it if the filter helped.
    was_filtered = stage == "selection" and after.filter
    before = next(trial for trial in trials if trial.filter == was_filtered and not trial.selection)
    outcome = "improved" if is_stage_used(trials, stage) else "did not clearly improve"
    return (
        f"{outcome} the predicted probabilities in validation ({MEASURE_NAMES[goal]} went from "
        f"{before.score(goal):.1%} to {after.score(goal):.1%})"
    )


def selection_stability(
    shares: dict[str, float], settings: AnalysisSettings = DEFAULT_SETTINGS
) -> str:
    """How much of a selection recurs on resamples of the rows."""
    n_stable = sum(share >= settings.min_stable_share for share in shares.values())
    return (
        f"Feature selection picks {pluralize(len(shares), 'column')}. Repeated on random subsets "
        f"of the rows, it picks {n_stable:,} of them at least {settings.min_stable_share:.0%} of "
        "the time."
    )


def date_parts(recipes: Mapping[str, Recipe]) -> list[str]:
    """The parts of dates that the model reads."""
    return [
        f"The model reads the {' and '.join(recipe.parts)} of {quoted(name)}, which helped in "
        "validation."
        for name, recipe in recipes.items()
        if isinstance(recipe, CalendarParts)
    ]


def sampled_stages(
    n_training_rows: int, n_profiled_rows: int, n_kept_rows: int, member_scores: list[MemberScores]
) -> list[str]:
    """Which stages used only a sample. `n_kept_rows` is the training rows after any filtering."""
    stages = []
    if n_profiled_rows < n_training_rows:
        stages.append(
            "the complexity measures and the audit's neighbour search used "
            f"{n_profiled_rows:,} of the {n_training_rows:,} training rows"
        )
    stages += [
        f"{_MEMBER_NAMES[member.name]} learned from {member.training_rows:,} rows"
        for member in member_scores
        if member.weight and member.training_rows < n_kept_rows
    ]
    if not stages:
        return []
    return [
        f"To save time, {'; '.join(stages)}. To use every row, pass exact=True (--exact), which is "
        "slow without a GPU."
    ]


def sampled_class_pairs(n_pairs: int | None) -> list[str]:
    if n_pairs is None:
        return []
    return [
        "To save time, the complexity measures F1 to F4 and L1 to L3 are averaged over "
        f"{n_pairs:,} pairs of classes, drawn at random."
    ]


def copies(training: Table, settings: AnalysisSettings) -> list[str]:
    """A note if many training rows are copies of others."""
    n_originals = int(training.observation_ids.max()) + 1  # copies share an ID, counted from 0
    n_copies = len(training) - n_originals
    if n_copies <= settings.notable_copy_share * len(training):
        return []
    return [
        f"Copies of other rows: {pluralize(n_copies, 'training row')}. A row and its copies stay "
        "on the same side of every split, so they do not inflate the scores."
    ]
