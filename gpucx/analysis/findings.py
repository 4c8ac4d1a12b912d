"""What each stage of an analysis found, as plain values."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Data:
    """The table and how it was split."""

    rows: int
    columns: int
    training_rows: int
    test_rows: int
    classes: list[Any]


@dataclass(frozen=True)
class Trial:
    """Validation accuracy with or without each optional stage."""

    filter: bool
    selection: bool
    accuracy: float
    rows: int  # validated on
    chosen: bool


@dataclass(frozen=True)
class Suspect:
    """A training row whose label is more likely wrong than right."""

    row: int
    label: Any
    suggested: Any
    score: float  # the chance that the label is wrong


@dataclass(frozen=True)
class Filtering:
    """What the audit flagged, and how many of those rows the model was trained without."""

    name: str
    used: bool
    reason: str
    flagged: int
    removed: int
    suspects: list[Suspect]  # the worst few, worst first


@dataclass(frozen=True)
class Selection:
    """The columns that the model reads, and what DCBFS made of all of them."""

    used: bool
    reason: str
    selected: list[str]
    relevance: dict[str, float]  # symmetric uncertainty with the class, highest first
    clusters: list[list[str]]  # each led by the column that stands for it


@dataclass(frozen=True)
class Scores:
    """The model on the held-out rows."""

    accuracy: float
    balanced_accuracy: float  # over the classes that have test rows
    baseline: float  # of always guessing the commonest training class
    confusion: list[list[int]]  # [true class][predicted class]


@dataclass(frozen=True)
class Stage:
    """How long a stage took, and where it ran."""

    name: str
    seconds: float
    backend: str


def leading_backend(names: Iterable[str]) -> str:
    """One name for work that several backends shared: under "auto" the CPU takes the small jobs."""
    return next((name for name in names if name != "cpu"), "cpu")
