"""The rules that predict whether a filter helps, their wording for users, and their JSON file.

A rule tests *predictors*: the classic complexity measures, and the editing gain. The editing gain
is how much 1-NN's balanced accuracy rises when it ignores the rows whose labels disagree with their
neighbours (see `gpucx.complexity.editing`). A `Study` holds every filter's rules.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

from gpucx._utils.atomic import atomic_path
from gpucx.complexity import Profile
from gpucx.complexity.catalog import CLASSIC

SHIPPED_STUDY = Path(__file__).with_name("rules.json")
EDITING_GAIN = "editing_gain"
PREDICTORS = (*CLASSIC.measures, EDITING_GAIN)

# Users are not shown the name of the editing gain, but told what was tried.
_EDITING = "ignoring the rows whose labels disagree with their neighbours"


class Condition(NamedTuple):
    """A test of one predictor against a threshold. ``str(condition)`` is its saved form."""

    measure: str
    above: bool  # True for ``value > threshold``, False for ``value <= threshold``
    threshold: float

    def holds(self, values: Mapping[str, Any]) -> Any:
        """Whether the predictors' values, which may be arrays, pass the test."""
        return (values[self.measure] > self.threshold) == self.above

    def describe(self) -> str:
        """The test in words, as a clause."""
        if self.measure == EDITING_GAIN:
            comparison = "more than" if self.above else "at most"
            return (
                f"{_EDITING} gains {comparison} {format_points(self.threshold)} percentage points "
                "of balanced accuracy"
            )
        comparison = "above" if self.above else "at most"
        return f"{describe_measure(self.measure)} is {comparison} {self.threshold:g}"

    def explain(self, value: float) -> str:
        """A table's value and how it compares with the threshold, as a clause."""
        comparison = "above" if self.above else "not above"
        if self.measure == EDITING_GAIN:
            return (
                f"{_describe_editing_gain(value)}, which is {comparison} the threshold of "
                f"{format_points(self.threshold)} points gained"
            )
        return (
            f"{describe_measure(self.measure)} is {value:.3g}, which is {comparison} the "
            f"threshold of {self.threshold:g}"
        )

    def __str__(self) -> str:
        return f"{self.measure} {'>' if self.above else '<='} {self.threshold!r}"

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a condition's saved form."""
        measure, sign, threshold = text.split()
        if measure not in PREDICTORS or sign not in (">", "<="):
            raise ValueError(f"{text!r} is not a condition on a classic measure")
        return cls(measure, sign == ">", float(threshold))


@dataclass(frozen=True)
class Rule:
    """One path through a filter's decision tree. ``str(rule)`` gives it in plain words.

    Attributes
    ----------
    conditions : tuple of Condition
        All of them must hold.
    recommended : bool
        Whether to filter.
    precision : float
        How often this advice was right in validation, where each data file was left out in turn.
        It counts the problems that meet the conditions and got the same advice then, with Laplace
        smoothing.
    gain : float
        The filter's mean gain in balanced accuracy on the problems that meet the conditions.
    problems : int
        How many of the study's problems meet them.
    """

    conditions: tuple[Condition, ...]
    recommended: bool
    precision: float
    gain: float
    problems: int

    def reason(self, values: Mapping[str, float]) -> str:
        """Why the rule applies to a table with these predictor values, as a clause."""
        match self.conditions:
            case ():
                return "the study reached that conclusion whatever a table's measures were"
            # "Filter if the editing gain is above a positive threshold" and its opposite are the
            # usual rules, and the only kind that is shipped. They have a more direct wording.
            case (Condition(measure, above, threshold),) if (
                measure == EDITING_GAIN and above == self.recommended and threshold > 0
            ):
                when = "when" if self.recommended else "only when"
                return (
                    f"{_describe_editing_gain(values[measure])}; filtering usually helps {when} "
                    f"that gains more than {format_points(threshold)} points"
                )
        clauses = [condition.explain(values[condition.measure]) for condition in self.conditions]
        return "; and ".join(clauses)

    def __str__(self) -> str:
        action = "Filter" if self.recommended else "Do not filter"
        if not self.conditions:
            return f"{action} in any case."
        return f"{action} when {' and '.join(map(Condition.describe, self.conditions))}."


@dataclass(frozen=True)
class Study:
    """The outcome of `run_study`, which `advise` reads.

    Attributes
    ----------
    rules : dict
        For each filter, its rules. Exactly one of them applies to any table.
    validation : dict
        For each filter, scores from leaving out one data file at a time:

        - ``accuracy``: how often the rules were right about whether the filter helps.
        - ``majority_accuracy``: the same for always giving the more common answer.
        - ``measures_only_accuracy``: the same for the paper's trees, which lack the editing gain.
        - ``gain_by_rules``: the mean gain in balanced accuracy from following the rules.
        - ``gain_always``, ``gain_never``: the same for always filtering, and for never filtering.
        - ``gain_best``: the same for filtering exactly the problems where it gains.
    ranking : list of str
        The classic measures, starting with those that the paper's trees use nearest the root.
    ranges : dict
        The minimum and maximum, over the problems, of each measure and of the table's size.
    problems : int
        How many problems the rules were learned from.
    sources : list of str
        The files that those came from.
    skipped : dict
        For each file that could not be used, the reason.
    backend : str
        Where the study ran.

    Examples
    --------
    >>> list(Study.load().rules)
    ['ENN', 'ENNTh', 'NCNEdit', 'RNG', 'CF', 'CVCF', 'EF', 'IPF']
    """

    rules: dict[str, list[Rule]]
    validation: dict[str, dict[str, float]]
    ranking: list[str]
    ranges: dict[str, list[float]]
    problems: int
    sources: list[str]
    skipped: dict[str, str]
    backend: str

    def to_dict(self) -> dict[str, Any]:
        """The study as values that JSON can store."""
        saved_rules = {
            name: [vars(rule) | {"conditions": list(map(str, rule.conditions))} for rule in rules]
            for name, rules in self.rules.items()
        }
        return asdict(self) | {"rules": saved_rules}

    def save(self, path: str | PathLike[str]) -> None:
        """Write the study as JSON."""
        with atomic_path(Path(path)) as temporary:
            temporary.write_text(json.dumps(self.to_dict(), indent=1) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: str | PathLike[str] = SHIPPED_STUDY) -> Self:
        """Read a saved study; by default, the one that comes with gpucx."""
        try:
            saved = json.loads(Path(path).read_bytes())
            parsed_rules = {
                name: [
                    Rule(**rule | {"conditions": tuple(map(Condition.parse, rule["conditions"]))})
                    for rule in rules
                ]
                for name, rules in saved["rules"].items()
            }
            return cls(**saved | {"rules": parsed_rules})
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"{path} is not a saved study: {error}.") from error


def predictor_values(profile: Profile) -> dict[str, float]:
    """A profile's measures, with its editing gain if it has one."""
    values = dict(profile)
    if profile.editing_gain is not None:
        values[EDITING_GAIN] = profile.editing_gain
    return values


def table_size_values(profile: Profile) -> dict[str, float]:
    """A table's size and class balance, which show whether it is like those of the study."""
    return {
        "rows": profile.n_rows,
        "columns": profile.n_columns,
        "classes": profile.n_classes,
        "imbalance": float(profile.class_sizes.max() / profile.class_sizes.min()),
    }


def describe_measure(name: str) -> str:
    """A classic measure's name, followed by what it means."""
    return f"{name} ({CLASSIC.measures[name].description})"


def format_points(gain: float) -> str:
    """A change in balanced accuracy as a number of percentage points."""
    return f"{100 * gain:.2f}"


def _describe_editing_gain(gain: float) -> str:
    """What a table's editing gain says, as a clause."""
    size = format_points(abs(gain))
    if float(size) == 0:
        effect = "did not change balanced accuracy"
    else:
        effect = (
            f"{'raised' if gain > 0 else 'lowered'} balanced accuracy by {size} percentage points"
        )
    return f"in a quick trial, {_EDITING} {effect}"
