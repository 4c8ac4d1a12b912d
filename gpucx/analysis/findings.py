"""The plain records in which an `Analysis` holds its findings. Their fields are its JSON keys.

The model is a blend of *members*: an SVM, boosted trees, or both. A *pilot* is a quick fit on a
sample of the training rows, which is scored on validation rows.
"""

from dataclasses import dataclass, field
from heapq import nlargest
from typing import Any, Literal

from gpucx.auditing.suspects import Conflict, Suspect

Evidence = Literal["identifier", "oversampling", "near duplicates", "similar rows"]
Scope = Literal["every split", "test", "none"]  # the splits that keep the inferred groups whole


class _HasAccuracies:
    """A record with the measures that the two *goals*, "accuracy" and "balanced", aim at."""

    accuracy: Any
    balanced_accuracy: Any

    def score(self, goal: str) -> float:
        """The measure that the goal names."""
        return self.balanced_accuracy if goal == "balanced" else self.accuracy


@dataclass(frozen=True)
class Data:
    """The table and how it was split."""

    rows: int
    columns: int
    training_rows: int
    test_rows: int
    classes: list[Any]
    method: str | None  # of testing: "hold-out", "cross-validation", "time" or "test table"
    overlap: float  # the balanced leave-one-out error of 1-NN on the training rows
    calendar: str | None  # the date column that was used to find the latest rows


@dataclass(frozen=True, kw_only=True)
class ValidationScores(_HasAccuracies):
    """Scores on validation rows, which are held out from the training rows."""

    accuracy: float
    balanced_accuracy: float
    auc: float | None
    log_loss: float
    brier: float
    rows: int


@dataclass(frozen=True, kw_only=True)
class Trial(ValidationScores):
    """A pilot of the model, with or without filtering and feature selection."""

    filter: bool
    selection: bool
    chosen: bool


@dataclass(frozen=True)
class MemberScores(_HasAccuracies):
    """The validation scores of one member alone. They are None if there were no validation rows."""

    name: str  # "svm" or "trees"
    weight: float  # its share of the blend; 0 if it was dropped
    training_rows: int
    accuracy: float | None = None
    balanced_accuracy: float | None = None
    auc: float | None = None
    log_loss: float | None = None
    brier: float | None = None
    rows: int = 0


@dataclass(frozen=True)
class Repeats:
    """Training rows that duplicate an earlier one, exactly or nearly."""

    rows: int
    conflicts: int  # rows whose label differs from that of one of their duplicates
    worst_conflicts: list[Conflict]
    set_aside: int  # rows that were neither trained on nor tested, to prevent a leak


@dataclass(frozen=True)
class Filtering:
    """What the audit flagged, and how many of those rows the model was trained without."""

    name: str
    used: bool
    reason: str
    audited: int  # rows
    conclusive: bool  # whether the classes are separable enough to tell wrong labels from overlap
    flagged: int
    removed: int
    suspects: list[Suspect]  # the most suspect few, in descending order


@dataclass(frozen=True)
class Redundant:
    """A column that carries nearly the same information as a more relevant one."""

    column: str
    repeats: str
    likeness: float  # absolute rank correlation or, for few values, symmetric uncertainty


@dataclass(frozen=True)
class Curves:
    """Curves for the positive class of two, or else for all the classes together."""

    positive: Any  # that class, or None
    roc: list[tuple[float, float]]  # false and true positive rates
    calibration: list[tuple[float, float, int]]  # each bin's probability, observed share and rows
    precision_recall: list[tuple[float, float]] | None = None  # recall and precision
    average_precision: float | None = None


@dataclass(frozen=True)
class Threshold:
    """The result of predicting the positive class when its probability is at least `threshold`."""

    threshold: float
    flagged: int  # rows
    precision: float
    recall: float
    lift: float  # the precision divided by the positive class's share of all the rows
    chosen: bool  # whether the model uses this threshold


@dataclass(frozen=True)
class Selection:
    """The columns that the model reads, and what DCBFS and the column checks found."""

    used: bool
    reason: str
    selected: list[str]
    relevance: dict[str, float]  # symmetric uncertainty with the class, highest first
    clusters: list[list[str]]  # each starts with its representative column
    redundant: list[Redundant]  # among the most relevant
    stability: dict[str, float] | None  # on a wide table, the share of resamples that keep each
    giveaways: list[str]  # columns that alone predict the label almost perfectly


@dataclass(frozen=True)
class Scores(_HasAccuracies):
    """A model's scores on rows that it has not seen, with 95% confidence intervals."""

    rows: int
    accuracy: float
    balanced_accuracy: float  # the mean of `recall`
    interval: tuple[float, float]  # of the balanced accuracy
    accuracy_interval: tuple[float, float]
    baseline: float  # the accuracy of always guessing the commonest training class
    balanced_baseline: float
    recall: dict[Any, float]  # of the classes that have test rows
    precision: dict[Any, float]  # of the classes that were predicted
    auc: float | None  # one-vs-rest, averaged over the classes
    confusion: list[list[int]]  # [true class][predicted class]
    curves: Curves | None = field(repr=False)
    thresholds: list[Threshold] = field(repr=False)  # for two classes

    def interval_for(self, goal: str) -> tuple[float, float]:
        return self.interval if goal == "balanced" else self.accuracy_interval

    def baseline_for(self, goal: str) -> float:
        return self.balanced_baseline if goal == "balanced" else self.baseline

    def beats_guessing(self, goal: str) -> bool:
        """Whether the whole interval lies above the baseline."""
        return self.interval_for(goal)[0] > self.baseline_for(goal)

    def commonest_mistakes(self, n_mistakes: int) -> list[tuple[int, int, int]]:
        """The largest off-diagonal counts, as (true class, predicted class, rows)."""
        mistakes = (
            (true, predicted, count)
            for true, counts in enumerate(self.confusion)
            for predicted, count in enumerate(counts)
            if count and true != predicted
        )
        return nlargest(n_mistakes, mistakes, key=lambda mistake: mistake[2])


@dataclass(frozen=True)
class Subjects:
    """Groups of rows, such as one patient's, that were inferred because the user named none."""

    evidence: Evidence
    columns: list[str]  # in which a group's rows agree
    classes: list[Any]  # that were oversampled
    groups: int  # that have more than one row
    rows: int  # in those groups
    scope: Scope
    seen: Scores | None  # of a model that ignores the groups, on other rows of its training groups


@dataclass(frozen=True)
class Stage:
    """How long a stage took, and where it ran."""

    name: str
    seconds: float
    host_seconds: float  # the part that no backend could speed up
    backend: str


def chosen_trial(trials: list[Trial]) -> Trial | None:
    """The trial that the model follows. There is none if there were no validation rows."""
    return next((trial for trial in trials if trial.chosen), None)


def is_stage_used(trials: list[Trial], stage: Literal["filter", "selection"]) -> bool:
    """Whether the chosen trial applied this stage."""
    trial = chosen_trial(trials)
    return trial is not None and getattr(trial, stage)
