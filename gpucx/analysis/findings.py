"""What each stage of an analysis found, as plain values."""

from dataclasses import dataclass, field
from heapq import nlargest
from typing import Any, Literal

from gpucx.auditing.suspects import Conflict, Suspect

Evidence = Literal["identifier", "oversampling", "near duplicates", "similar rows"]
Scope = Literal["every split", "test", "none"]  # which splits keep some groups whole


@dataclass(frozen=True)
class Data:
    """The table and how it was split."""

    rows: int
    columns: int
    training_rows: int
    test_rows: int
    classes: list[Any]
    method: str | None  # of testing: "hold-out", "cross-validation", "time" or "test table"
    overlap: float  # the share of a class whose nearest training row is of another, on average
    calendar: str | None  # the date column that says which rows are the latest


@dataclass(frozen=True, kw_only=True)
class Validated:
    """Scores on validation rows, which are held out from the training rows."""

    accuracy: float
    balanced_accuracy: float
    auc: float | None
    log_loss: float
    brier: float
    rows: int

    def score(self, goal: str) -> float:
        return self.balanced_accuracy if goal == "balanced" else self.accuracy


@dataclass(frozen=True, kw_only=True)
class Trial(Validated):
    """A pilot of the model, with or without each optional stage."""

    filter: bool
    selection: bool
    chosen: bool


@dataclass(frozen=True)
class MemberScores:
    """One member alone, as `Validated`. It has no scores if no row could be spared."""

    name: str  # "svm" or "trees"
    weight: float  # its share of the blend's scores; 0 if it was left out
    training_rows: int
    accuracy: float | None = None
    balanced_accuracy: float | None = None
    auc: float | None = None
    log_loss: float | None = None
    brier: float | None = None
    rows: int = 0


@dataclass(frozen=True)
class Repeats:
    """Training rows that repeat an earlier one, exactly or nearly."""

    rows: int
    conflicts: int  # rows whose label differs from that of one of their duplicates
    worst_conflicts: list[Conflict]
    set_aside: int  # rows that would have linked the training rows to the test rows


@dataclass(frozen=True)
class Filtering:
    """What the audit flagged, and how many of those rows the model was trained without."""

    name: str
    used: bool
    reason: str
    audited: int  # rows
    conclusive: bool  # as in `Audit`
    flagged: int
    removed: int
    suspects: list[Suspect]  # the worst few, worst first


@dataclass(frozen=True)
class Redundant:
    """A column that says nearly the same as a more relevant one."""

    column: str
    repeats: str
    likeness: float  # rank correlation without its sign or, for few values, symmetric uncertainty


@dataclass(frozen=True)
class Curves:
    """How good the probabilities are: of two classes the positive one's, or else those of all."""

    positive: Any  # that class, or None
    roc: list[tuple[float, float]]  # false and true positive rates, averaged over the classes
    calibration: list[tuple[float, float, int]]  # probability, observed share and rows, in bins
    precision_recall: list[tuple[float, float]] | None = None  # recall and precision
    average_precision: float | None = None


@dataclass(frozen=True)
class Threshold:
    """What comes of predicting the positive class from this probability on."""

    threshold: float
    flagged: int  # rows
    precision: float
    recall: float
    lift: float  # the precision over the positive class's share of all the rows
    chosen: bool  # whether it is the model's own


@dataclass(frozen=True)
class Selection:
    """The columns that the model reads, and what DCBFS made of all of them."""

    used: bool
    reason: str
    selected: list[str]
    relevance: dict[str, float]  # symmetric uncertainty with the class, highest first
    clusters: list[list[str]]  # each led by the column that stands for it
    redundant: list[Redundant]  # among the most relevant
    stability: dict[str, float] | None  # on a wide table, the share of resamples that keep each
    giveaways: list[str]  # columns that alone all but tell the label


@dataclass(frozen=True)
class Scores:
    """A model on rows that it has not seen. Intervals are for 95%."""

    rows: int
    accuracy: float
    balanced_accuracy: float  # the mean of `recall`
    interval: tuple[float, float]  # of the balanced accuracy
    accuracy_interval: tuple[float, float]
    baseline: float  # the accuracy of always guessing the commonest training class
    balanced_baseline: float
    recall: dict[Any, float]  # of the classes that have test rows
    precision: dict[Any, float]  # of the classes that were predicted
    auc: float | None  # each class against the rest, averaged
    confusion: list[list[int]]  # [true class][predicted class]
    curves: Curves | None = field(repr=False)
    thresholds: list[Threshold] = field(repr=False)  # for two classes

    def mistakes(self, most: int) -> list[tuple[int, int, int]]:
        """The commonest, as (true class, predicted class, rows)."""
        cells = ((a, b, n) for a, line in enumerate(self.confusion) for b, n in enumerate(line))
        return nlargest(most, (c for c in cells if c[2] and c[0] != c[1]), key=lambda c: c[2])

    def score(self, goal: str) -> float:
        return self.balanced_accuracy if goal == "balanced" else self.accuracy


@dataclass(frozen=True)
class Subjects:
    """Rows that evidently belong together, although no groups were named."""

    evidence: Evidence
    columns: list[str]  # in which a group's rows agree
    classes: list[Any]  # that were oversampled
    groups: int  # of several rows
    rows: int  # in those
    scope: Scope
    seen: Scores | None  # on further rows of its training subjects, of a model that is built for it


@dataclass(frozen=True)
class Stage:
    """How long a stage took, and where it ran."""

    name: str
    seconds: float
    host_seconds: float  # the part that no backend could speed up
    backend: str


def uses(trials: list[Trial], stage: Literal["filter", "selection"]) -> bool:
    """Whether the chosen trial has this stage. With no trials, neither is used."""
    return any(trial.chosen and getattr(trial, stage) for trial in trials)
