"""What each stage of an analysis found, as plain values."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from heapq import nlargest
from typing import Any, Literal

from gpucx.auditing.suspects import Conflict, Suspect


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


@dataclass(frozen=True)
class Trial:
    """Validation scores with or without each optional stage."""

    filter: bool
    selection: bool
    accuracy: float
    balanced_accuracy: float
    auc: float | None
    rows: int  # validated on
    chosen: bool

    def score(self, goal: str) -> float:
        return self.balanced_accuracy if goal == "balanced" else self.accuracy


@dataclass(frozen=True)
class Repeats:
    """Training rows with the same cells as an earlier one."""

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
    audited: int  # rows, which on a large table are a sample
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
    """How good the probabilities are: the rarer of two classes', or else those of all classes."""

    positive: Any  # the rarer class, or None
    roc: list[tuple[float, float]]  # false and true positive rates, averaged over the classes
    calibration: list[tuple[float, float, int]]  # probability, observed share and rows, in bins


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
    auc: float | None  # each class against the rest, averaged
    confusion: list[list[int]]  # [true class][predicted class]
    curves: Curves | None = field(repr=False)

    def mistakes(self, most: int) -> list[tuple[int, int, int]]:
        """The commonest, as (true class, predicted class, rows)."""
        cells = ((a, b, n) for a, line in enumerate(self.confusion) for b, n in enumerate(line))
        return nlargest(most, (c for c in cells if c[2] and c[0] != c[1]), key=lambda c: c[2])

    def score(self, goal: str) -> float:
        return self.balanced_accuracy if goal == "balanced" else self.accuracy


@dataclass(frozen=True)
class Stage:
    """How long a stage took, and where it ran."""

    name: str
    seconds: float
    backend: str


def uses(trials: list[Trial], stage: Literal["filter", "selection"]) -> bool:
    """Whether the chosen trial has this stage. With no trials, neither is used."""
    return any(trial.chosen and getattr(trial, stage) for trial in trials)


def leading_backend(names: Iterable[str]) -> str:
    """One name for work that several backends shared: under "auto" the CPU takes the small jobs."""
    return next((name for name in names if name != "cpu"), "cpu")
