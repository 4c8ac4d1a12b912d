"""What a study learns: rules on the complexity measures, and how well they held up."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

from gpucx._utils.atomic import atomic_path
from gpucx.backends.protocol import Indices
from gpucx.complexity import Profile
from gpucx.complexity.catalog import CLASSIC

SHIPPED = Path(__file__).with_name("rules.json")
EDITING_GAIN = "editing_gain"
# What a rule may read, with a few words on each.
PREDICTORS = {name: measure.description for name, measure in CLASSIC.measures.items()} | {
    EDITING_GAIN: "what 1-NN gains by skipping outvoted neighbours"
}


class Condition(NamedTuple):
    """A classic measure, or the editing gain, on one side of a threshold."""

    measure: str
    above: bool
    threshold: float

    def holds(self, values: Mapping[str, Any]) -> Any:
        return (values[self.measure] > self.threshold) == self.above

    def __str__(self) -> str:
        return f"{self.measure} {'>' if self.above else '<='} {self.threshold!r}"

    @classmethod
    def parse(cls, text: str) -> Self:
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
        Of the problems under this rule that got the same advice with their source held out, the
        share for which it was right, counting one more right and one more wrong.
    gain : float
        The filter's mean gain in balanced accuracy on the problems under this rule.
    problems : int
        How many those are.
    """

    conditions: tuple[Condition, ...]
    recommended: bool
    precision: float
    gain: float
    problems: int

    def reason(self, values: Mapping[str, float]) -> str:
        """Why it applies to a table with these values, as a clause."""
        clauses = [
            f"{name} ({PREDICTORS[name]}) is {values[name]:.3g}, "
            f"{'above' if above else 'not above'} {limit:g}"
            for name, above, limit in self.conditions
        ]
        return " and ".join(clauses) or "the study found that for every table"

    def __str__(self) -> str:
        action = "Filter" if self.recommended else "Do not filter"
        clauses = [
            f"{name} ({PREDICTORS[name]}) is {'above' if above else 'at most'} {limit:g}"
            for name, above, limit in self.conditions
        ]
        return f"{action} when {' and '.join(clauses)}." if clauses else f"{action} in any case."


@dataclass(frozen=True)
class Study:
    """The outcome of `run_study`, which `advise` reads.

    Attributes
    ----------
    rules : dict
        For each filter, its rules. Exactly one of them applies to any table.
    validation : dict
        For each filter, with whole sources held out: the rules' ``accuracy`` beside the
        ``majority_accuracy`` and the ``measures_only_accuracy`` of the paper's trees, which lack
        the editing gain; and the mean gain in balanced accuracy from following them
        (``gain_by_rules``) beside ``gain_always``, ``gain_never`` and ``gain_best``, which
        filters exactly where that gains.
    ranking : list of str
        The classic measures, from the one that the paper's trees use earliest.
    ranges : dict
        The least and greatest value, over the problems, of each measure and of their sizes.
    problems : int
        How many problems were solved.
    sources : list of str
        The files they came from.
    skipped : dict
        Why each other file gave none.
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
        """Plain JSON values."""
        rules = {
            name: [vars(rule) | {"conditions": list(map(str, rule.conditions))} for rule in rules]
            for name, rules in self.rules.items()
        }
        return asdict(self) | {"rules": rules}

    def save(self, path: str | PathLike[str]) -> None:
        """Write the study as JSON."""
        with atomic_path(Path(path)) as temporary:
            temporary.write_text(json.dumps(self.to_dict(), indent=1) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: str | PathLike[str] = SHIPPED) -> Self:
        """Read a saved study; by default, the one that comes with gpucx."""
        try:
            saved = json.loads(Path(path).read_bytes())
            rules = {
                name: [
                    Rule(**rule | {"conditions": tuple(map(Condition.parse, rule["conditions"]))})
                    for rule in rules
                ]
                for name, rules in saved["rules"].items()
            }
            return cls(**saved | {"rules": rules})
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"{path} is not a saved study: {error}.") from error


def predictors_of(profile: Profile) -> dict[str, float]:
    """The values of a profile that rules may read."""
    return dict(profile) | (
        {} if profile.editing_gain is None else {EDITING_GAIN: profile.editing_gain}
    )


def extent_of(class_sizes: Indices, columns: int) -> dict[str, float]:
    """What the measures do not say of a table, but limits where a rule can be trusted."""
    return {
        "rows": int(class_sizes.sum()),
        "columns": columns,
        "classes": len(class_sizes),
        "imbalance": float(class_sizes.max() / class_sizes.min()),
    }
